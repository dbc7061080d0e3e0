"""Invalid files are refused with a message that says what is wrong."""

import contextlib
import json
import random

import numpy as np
import pytest

from circlet.errors import CircletError, LimitError, ModelError
from circlet.limits import Limits
from circlet.schema import load, with_metadata
from circlet.schema.builder import ModelBuilder, Sparsity
from tests.schema.samples import (
    add_model,
    calling_model,
    constant_model,
    edited,
    pack,
    unpack,
    varied_model,
)
from tests.support.links import symlink


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"\x1c\0\0\0TF", "cut off"),
        (add_model()[:200], "cut off"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"PK\x03\x04\0\0\0\0", "zip"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"\n\n<!DOCTYPE html>", "HTML"),
        (b"404: Not Found", "text that starts with '404"),
        (bytes(64), "CIR0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(data, message):
    with pytest.raises(ModelError, match=message):
        load(data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"M.subgraphs": []}, "no subgraph"),
        ({"G.inputs": [3]}, "an input is tensor 3"),
        ({"G.outputs": [-1]}, "an output is tensor -1"),
        ({"G.inputs": [0, 0]}, "already an input"),
        ({"G.inputs": [0, 1]}, "already a constant"),
        ({"G.operators": []}, r"tensor 2 \('y'\) is an output, but nothing writes it"),
        ({"O.0.opcodeIndex": 1}, "operator code 1"),
        ({"O.0.inputs": [0, -2]}, r"node 0 \(ADD\): an input is tensor -2"),
        ({"O.0.inputs": [0, 2]}, r"node 0 \(ADD\): it reads tensor 2 \('y'\)"),
        ({"O.0.outputs": [0]}, "already an input"),
        ({"O.0.outputs": [1]}, "already a constant"),
        ({"O.0.outputs": [2, 2]}, "already written by node 0"),
        ({"O.0.intermediates": [9]}, "an intermediate is tensor 9"),
        ({"O.0.builtinOptions.fusedActivationFunction": 9}, "fused_activation_function is 9"),
        ({"O.0.builtinOptionsType": 21}, "another operator's"),
        ({"M.operatorCodes.0.builtinCode": 32}, "no name"),
        ({"T.1.type": 99}, r"tensor 1 \('w'\): type is 99"),
        ({"T.1.type": 99, "T.1.name": "\x1b[2J"}, r"\\x1b\[2J"),
        ({"T.1.buffer": 9}, "buffer 9"),
        ({"T.1.shape": [5]}, "take 5 bytes, but it has 4"),
        ({"T.1.shape": [-1, 4]}, "unknown dimension"),
        ({"T.0.shape": [1, -4]}, "negative dimension"),
        ({"T.0.shapeSignature": [4]}, "shape signature"),
        ({"M.buffers.1.offset": 2**63, "M.buffers.1.size": 4}, "cut off"),
        *(({"T.0.quantization.scale": [scale]}, "scale of") for scale in (-1.0, np.inf, np.nan)),
        ({"T.0.quantization.zeroPoint": [1, 2]}, "1 scales but 2 zero points"),
        ({"T.0.quantization.zeroPoint": [2**40]}, "32 bits"),
        ({"T.0.quantization.scale": [1.0] * 4}, "4 scales for axis 0"),
        ({"M.metadata.0.buffer": 9}, "metadata 'note'"),
        ({"M.signatureDefs.0.subgraphIndex": 1}, "signature 'add': it refers to subgraph 1"),
        ({"M.signatureDefs.0.inputs.0.tensorIndex": 99}, "is tensor 99, but its subgraph has"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(changes, message):
    with pytest.raises(ModelError, match=message):
        load(edited(add_model(), changes))


@pytest.mark.parametrize(
    ("callees", "message"),
    [((0,), "0 is recursive"), ((1, 2, 1), "1 is recursive"), ((2,), "subgraph 2"), ((-1,), "subgraph -1")],
)
def test_bad_calls(callees, message):
    with pytest.raises(ModelError, match=message):
        load(calling_model(*callees))


@pytest.mark.parametrize(
    ("data", "limit", "needed"),
    [
        (add_model(), "rank", 2),
        (add_model(), "nodes", 1),
        (add_model(), "tensor_bytes", 4),
        (calling_model(*range(1, 2001)), "nesting", 2000),
        (constant_model(np.zeros((8, 8), np.int8), sparsity=Sparsity()), "arena_bytes", 64),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits_are_exact(data, limit, needed):
    load(data, Limits(**{limit: needed}))
    with pytest.raises(LimitError, match=limit):
        load(data, Limits(**{limit: needed - 1}))


def test_an_empty_tensor_cannot_hide_huge_dimensions():
    with pytest.raises(LimitError):
        load(edited(add_model(), {"M.buffers.1.data": None, "T.1.shape": [0, *[2**30] * 4]}))


def test_shared_offsets_cannot_multiply_the_work():
    def repeated(table, times):
        offsets, write = [], table.Pack
        table.Pack = lambda builder: offsets[0] if offsets else offsets.append(write(builder)) or offsets[0]
        return [table] * times

    b = ModelBuilder()
    b.subgraph().tensor("int8", [1])
    model = unpack(b.build())
    model.subgraphs[0].tensors = repeated(model.subgraphs[0].tensors[0], 3000)
    model.subgraphs = repeated(model.subgraphs[0], 3000)
    with pytest.raises(ModelError, match="over and over"):
        load(pack(model))


def test_missing_files_and_plain_folders(tmp_path):
    with pytest.raises(ModelError, match=r"cannot read .*absent\.tflite"):
        load(tmp_path / "absent.tflite")
    with pytest.raises(ModelError, match="no nnpackage"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "names no model"),
        *(
            (json.dumps({"models": models}), message)
            for models, message in [
                (["../m.tflite"], "outside"),
                (["link"], "outside"),
                (["absent"], "no such file"),
                (["a", "b"], "2 models"),
            ]
        ),
    ],
)
def test_bad_packages(tmp_path, manifest, message):
    (tmp_path / "m.tflite").write_bytes(add_model())
    (tmp_path / "package" / "metadata").mkdir(parents=True)
    (tmp_path / "package" / "metadata" / "MANIFEST").write_text(manifest)
    if "link" in manifest:
        symlink(tmp_path / "m.tflite", tmp_path / "package" / "link")
    with pytest.raises(ModelError, match=message):
        load(tmp_path / "package")


@pytest.mark.parametrize("format", ["tflite", "circle"])
@pytest.mark.parametrize("sample", [add_model, varied_model])
def test_damage_raises_nothing_but_circlet_errors(sample, format):
    rng, original = random.Random(0), sample(format)
    for _ in range(1000):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 4, 127, 128, 255, rng.randrange(256)])
        if rng.random() < 0.1:
            del data[rng.randrange(len(data)) :]
        with contextlib.suppress(CircletError):
            with_metadata(load(data, Limits(tensor_bytes=2**20)), "name", b"value")
