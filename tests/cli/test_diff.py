"""The `diff` command and what it prints."""

import numpy as np
import pytest

import circlet
from circlet import ModelBuilder
from circlet.workbench.diff import diff
from circlet.workbench.inputs import random_samples
from tests.support import corpus, peers
from tests.support.commands import MODELS, affine, call
from tests.support.comparisons import (
    DIGITS,
    FLOAT,
    HURT,
    INT8,
    loaded,
)


def test_the_layer_that_quantization_hurt_is_named(capsys, tmp_path):
    shown = call(capsys, "diff", FLOAT, HURT, DIGITS, "--json", "--plot", tmp_path / "layers.png")
    assert (shown.status, shown.json["samples"]) == (1, 100)
    assert shown.json["first_divergence"]["b"]["name"] == shown.json["most_hurt"]["b"]["name"] == "hidden"
    assert (tmp_path / "layers.png").read_bytes().startswith(b"\x89PNG")
    assert call(capsys, "diff", FLOAT, INT8, DIGITS).status == 0
    assert call(capsys, "diff", INT8, FLOAT, DIGITS, "--min-sqnr", 60).status == 1


def test_numerics_part_where_the_peers_do(capsys):
    case = corpus.case("tinyml/ad01_int8")
    words = ["diff", case.model_path, case.model_path, "--random", 20, "--pal", "reference", "--json"]
    assert call(capsys, *words, "--pal-b", "native").status == 0
    output = call(capsys, *words, "--numerics-b", "litert").json["layers"][-1]
    steps = [list(sample) for sample in random_samples(*loaded(case.model_path), 20)]
    tflm, litert = (
        np.array(peer(case.model_path.read_bytes(), steps), int) for peer in (peers.tflm, peers.litert)
    )
    assert (output["differing"], output["max_steps"]) == ((tflm != litert).sum(), abs(tflm - litert).max())
    assert call(capsys, *words, "--numerics-b", "litert", "--steps", 255).status == 0


def test_models_that_cannot_be_compared_are_refused(capsys):
    assert "inputs" in call(capsys, "diff", INT8, MODELS / "add_int8.circle", "--random", 1).err
    assert "model B: cannot read" in call(capsys, "diff", INT8, "absent.tflite", "--random", 1).err
    with pytest.raises(circlet.InputError, match="no samples"):
        diff(*loaded(INT8, INT8), [])


def test_no_layer_of_a_healthy_model_is_called_hurt(capsys):
    assert call(capsys, "diff", FLOAT, INT8, DIGITS).out.endswith("is within the tolerance.\n")


def test_a_tolerance_without_effect_is_pointed_out(capsys):
    notes = call(capsys, "diff", FLOAT, INT8, DIGITS, "--steps", 1, "--atol", 1).err
    assert "steps have no effect" in notes
    assert "atol and rtol have no effect" in notes


def test_a_large_model_gets_totals_and_the_layers_that_matter(capsys, tmp_path):
    for name, fault in (("a", 1), ("b", 2)):
        builder = ModelBuilder()
        graph = builder.subgraph()
        x = graph.input("x", "float32", [1, 3])
        for node in range(100):
            factor = graph.constant(np.float32(fault if node == 60 else 1))
            graph.operator("MUL", [x, factor], [x := graph.tensor("float32", [1, 3], name=f"layer{node}")])
        graph.outputs(x)
        (tmp_path / f"{name}.tflite").write_bytes(builder.build())
    words = ["diff", tmp_path / "a.tflite", tmp_path / "b.tflite", "--random", 2, "--pal", "reference"]
    lines = call(capsys, *words).out.splitlines()
    assert lines[2].split()[:3] == ["MUL", "100", "40"]
    assert [line.split()[-1] for line in lines if "MUL *" in line] == [
        f"layer{n}" for n in (60, 61, 62, 63, 64, 99)
    ]
    assert len(lines) < 20
    assert call(capsys, *words, "--all").out.count("MUL *") == 40


def test_shape_sets_the_open_dimensions_of_random_samples(capsys, tmp_path):
    (model := tmp_path / "open.tflite").write_bytes(affine(signature=(-1, 3)))
    shown = call(capsys, "diff", model, model, "--random", 2, "--shape", "7,3", "--json")
    assert {layer["values"] for layer in shown.json["layers"]} == {2 * 7 * 3}


def test_weights_of_another_type_are_pointed_out(capsys):
    if not corpus.cases():
        pytest.skip("the corpus is absent")
    a, b = (corpus.ROOT / f"converter/cnn_{kind}/model.tflite" for kind in ("float32", "float16"))
    assert "--min-sqnr 15" in call(capsys, "diff", a, b, "--random", 5).err
    assert call(capsys, "diff", a, b, "--random", 5, "--min-sqnr", 15).status == 0


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ("pressure_float.tflite pressure_negated.tflite pressure_samples.npy", 1),
        ("pressure_float.tflite pressure_int8.tflite pressure_samples.npy", 0),
        ("relu_fused_float.circle relu_apart_quantized.circle relu_samples.npy", 0),
    ],
)
def test_real_conversions_get_the_right_verdict(capsys, files, status):
    if not corpus.cases():
        pytest.skip("the corpus is absent")
    paths = [corpus.ROOT.parent / "failing/models" / name for name in files.split()]
    shown = call(capsys, "diff", *paths, "--pal", "reference", "--json")
    assert (shown.status, shown.json["passed"]) == (status, not status)


def test_a_pass_names_the_signatures_that_it_leaves_out(capsys, tmp_path):
    model, golden = corpus.case("converter/signatures_float32").model_path, tmp_path / "golden.npz"
    for flags in ([], ["--signature", "serving_default"]):
        shown = [
            call(capsys, "diff", model, model, "--random", 2, *flags).err,
            call(capsys, "golden", "record", model, "--random", 2, "-o", golden, "--force", *flags).err,
            call(capsys, "golden", "check", model, golden).out,
        ]
        assert ["signature(s) 'side'" in text for text in shown] == [not flags] * 3
