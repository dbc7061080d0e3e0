"""The self-test passes the model that its golden came from, and fails others."""

from pathlib import Path

import numpy as np
import pytest

import circlet
from tests.support import commands
from tests.support.devices import run_on_host

MODELS = Path(__file__).parents[3] / "models"
MAIN = """
    #include <stdio.h>
    #include "net.h"
    static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(16)));
    static uint8_t state[NET_STATE_BYTES + 1] __attribute__((aligned(16)));
    int main(void) { printf("%d", net_self_test(arena, state)); }
"""


def verdict(folder, model, golden, target="host"):
    (said,) = run_on_host(folder, MAIN, circlet.compile_model(model, target, self_test=golden))
    return int(said)


@pytest.fixture
def record(tmp_path, capsys):
    def recorded(model, samples, *flags):
        (tmp_path / "model").write_bytes(model)
        np.save(tmp_path / "x.npy", samples)
        words = [tmp_path / "model", tmp_path / "x.npy", "--stack", "-o", tmp_path / "golden.npz", *flags]
        result = commands.call(capsys, "golden", "record", *words)
        assert result.status == 0, result.err
        return tmp_path / "golden.npz"

    return recorded


@pytest.mark.parametrize("name", ["digits_int8", "digits_float32", "add_int8"])
@pytest.mark.parametrize("target", ["host", "portable"])
def test_a_model_passes_its_own_golden(tmp_path, target, name):
    assert verdict(tmp_path, MODELS / f"{name}.circle", MODELS / f"{name}.golden.npz", target) == 0


def test_one_wrong_code_fails(tmp_path, record):
    def largest(floor):
        builder = circlet.ModelBuilder()
        graph = builder.subgraph()
        out = graph.tensor("int32", [3])
        graph.operator("MAXIMUM", [graph.input("x", "int32", [3]), graph.constant(np.int32(floor))], [out])
        graph.outputs(out)
        return builder.build("tflite")

    golden = record(largest(0), np.array([[5, 6, 7], [5, 6, 7], [5, 6, -1]], np.int32))
    assert verdict(tmp_path, largest(1), golden) == 3


def test_floats_may_be_off_by_rounding_alone(tmp_path, record):
    golden = record(commands.affine(2.0), np.array([[[np.inf, np.nan, 0]], [[1, -2, 3]]], np.float32))
    assert verdict(tmp_path, commands.affine(2.00001), golden) == 0
    assert verdict(tmp_path, commands.affine(2.01), golden) == 2
    assert verdict(tmp_path, commands.affine(np.nan), golden) == 1


@pytest.mark.parametrize(("flags", "wrong"), [(["--sequence"], 2), ([], 0)])
def test_state_carries_on_only_in_a_sequence(tmp_path, record, flags, wrong):
    golden = record(commands.accumulator(), np.ones((3, 1, 1), np.float32), *flags)
    assert verdict(tmp_path, commands.accumulator(), golden) == 0
    assert verdict(tmp_path, commands.accumulator(gain=2), golden) == wrong


def test_a_float_tensor_may_be_two_outputs(tmp_path, record):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x, y = graph.input("x", "float32", [3]), graph.tensor("float32", [3])
    graph.operator("ADD", [x, x], [y])
    graph.outputs(y, y)
    model = builder.build("tflite")
    assert verdict(tmp_path, model, record(model, np.float32([[1, 2, 3], [4, 5, 6]]))) == 0


def test_a_shape_is_for_the_goldens_signature(capsys, tmp_path, record):
    builder = circlet.ModelBuilder()
    for key, signature in (("fixed", None), ("open", [-1, 3])):
        graph = builder.subgraph(key)
        graph.outputs(x := graph.input("x", "float32", [1, 3], signature=signature))
        builder.signature(key, graph, {"x": x}, {"y": x})
    golden = record(builder.build("tflite"), np.ones((1, 2, 3), np.float32), "--signature", "open")
    flags = ["--target", "host", "--self-test", golden, "--shape", "2,3", "-o", tmp_path]
    assert commands.call(capsys, "compile", tmp_path / "model", *flags).status == 0
    assert run_on_host(tmp_path, MAIN) == ["0"]


def test_a_golden_of_other_types_or_shapes_is_refused(record):
    with pytest.raises(circlet.InputError, match="is int8 with scale"):
        circlet.compile_model(
            MODELS / "digits_int8.circle", "host", self_test=MODELS / "digits_float32.golden.npz"
        )
    model = commands.affine(signature=[-1, 3])
    with pytest.raises(circlet.InputError, match=r"\[2, 3\], but the model is compiled for \[1, 3\]"):
        circlet.compile_model(model, "host", self_test=record(model, np.ones((1, 2, 3), np.float32)))
