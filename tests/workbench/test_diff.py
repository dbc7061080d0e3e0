"""Layer-by-layer comparisons: their figures, their matching of layers, and dumps from a device."""

import math
import tracemalloc

import numpy as np
import pytest

import circlet
from circlet.workbench.diff import Difference, Tolerance, choose_samples, diff, diff_dump
from circlet.workbench.inputs import random_samples, read_samples
from tests.support import commands, corpus, peers
from tests.support.commands import MODELS, call

FLOAT, INT8, HURT = (MODELS / f"digits_{name}.circle" for name in ("float32", "int8", "miscalibrated"))
DIGITS = MODELS / "digits_samples.npy"


def loaded(*models, **settings):
    return [circlet.Interpreter(model, pal="reference", **settings) for model in models]


def from_corpus(*names):
    return loaded(*(corpus.case(name).model_path for name in names))


def test_figures_are_those_of_their_definitions():
    a, b = loaded(commands.identity(), commands.identity("int8", scale=0.5, zero_point=-128))
    real = np.array([0.0, 1.2, 200.0, 3.0, 3.1, 0.1])
    rounded = np.array([0.0, 1.0, 127.5, 3.0, 3.0, 0.0])
    (layer,) = diff(a, b, real.reshape(2, 1, 3)).layers
    assert (layer.values, layer.differing, layer.max_error, layer.max_steps) == (6, 4, 72.5, 145)
    assert layer.saturated == 1 / 6  # the two lowest codes are true zeros
    assert layer.rms_steps == pytest.approx(np.sqrt(np.mean((real - rounded) ** 2)) / 0.5)
    assert layer.sqnr == pytest.approx(10 * np.log10(np.sum(real**2) / np.sum((real - rounded) ** 2)))
    assert layer.cosine == pytest.approx(real @ rounded / np.linalg.norm(real) / np.linalg.norm(rounded))


def test_the_layer_that_quantization_hurt_is_named(capsys, tmp_path):
    shown = call(capsys, "diff", FLOAT, HURT, DIGITS, "--json", "--plot", tmp_path / "layers.png")
    assert (shown.status, shown.json["samples"]) == (1, 100)
    assert shown.json["first_divergence"]["b"]["name"] == shown.json["most_hurt"]["b"]["name"] == "hidden"
    assert (tmp_path / "layers.png").read_bytes().startswith(b"\x89PNG")
    assert call(capsys, "diff", FLOAT, INT8, DIGITS).status == 0
    assert call(capsys, "diff", INT8, FLOAT, DIGITS, "--min-sqnr", 60).status == 1


def test_the_first_difference_is_found_beyond_the_first_chunk():
    a, b = loaded(commands.affine(offset=1.0), commands.affine(factor=3.0))
    samples = np.zeros((600, 1, 3), np.float32)
    samples[555, 0, 2] = 1
    first = diff(a, b, samples).first_divergence
    assert (first.b.name, first.first_difference, first.differing) == (
        "scaled",
        Difference(555, (0, 2), 2, 3),
        1,
    )
    assert diff(a, b, samples, tolerance=Tolerance(atol=1)).first_divergence is None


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


def test_float_rounding_between_pals_is_no_divergence():
    case = corpus.case("tinyml/ad01_fp32")
    a, b = (circlet.Interpreter(case.model_path, pal=pal) for pal in ("reference", "native"))
    assert diff(a, b, [inputs for inputs, _ in case.steps]).first_divergence is None
    a, b = (circlet.Interpreter(FLOAT, pal=pal) for pal in ("reference", "native"))
    assert diff(a, b, random_samples(a, 10)).most_hurt is None


def test_tflite_equals_its_circle_conversion():
    a, b = from_corpus("tinyml/kws_ref_model", "core/nets/kws_ref_model")
    found = diff(a, b, random_samples(a, 2))
    assert [layer.sqnr for layer in found.layers] == [math.inf] * 14


@pytest.mark.parametrize(
    "names",
    [
        ("converter/cnn_float32", "converter/cnn_uint8_io"),
        ("converter/cnn_float32", "converter/cnn_float16"),
        ("converter/mlp_float16", "converter/mlp_int8"),
        ("converter/unet_float32", "converter/unet_16x8"),
        ("converter/attention_float32", "converter/attention_int8"),
        ("converter/multi_io_int8", "converter/multi_io_int8_float_io"),
        ("tinyml/trained_lstm", "tinyml/trained_lstm_int8"),
    ],
    ids=lambda names: names[1],
)
def test_real_conversions_match_node_for_node(names):
    a, b = from_corpus(*names)
    found = diff(a, b, [corpus.case(names[0]).steps[0][0]])
    assert not found.only_in_a + found.only_in_b
    computed = [layer for layer in found.layers if "QUANTIZE" not in layer.b.operator]
    assert all(layer.a.operator == layer.b.operator for layer in computed)
    assert len({layer.a.tensor for layer in computed}) == len(computed)
    assert found.first_divergence is None or names[1].endswith("float16")


def two_branches(order, *, is_fused=True, gain=1.0, names="lr"):
    """relu(x @ left) - relu(x @ right), with the branches computed in this `order`."""
    weights = dict(
        zip("lr", np.random.default_rng(0).normal(size=(2, 32, 32)).astype(np.float32), strict=True)
    )
    builder, results = circlet.ModelBuilder(), {}
    graph = builder.subgraph()
    x = graph.input("x", "float32", [1, 32])
    for side in order:
        results[side] = dense = graph.tensor("float32", [1, 32], name=names["lr".index(side)] * is_fused)
        kernel = graph.constant(weights[side] * np.float32(gain if side == "l" else 1))
        activation = "RELU" if is_fused else "NONE"
        graph.operator("FULLY_CONNECTED", [x, kernel, None], [dense], fused_activation_function=activation)
        if not is_fused:
            results[side] = graph.tensor("float32", [1, 32], name=side)
            graph.operator("RELU", [dense], [results[side]])
    graph.operator("SUB", [results["l"], results["r"]], [y := graph.tensor("float32", [1, 32], name="y")])
    graph.outputs(y)
    return builder.build()


@pytest.mark.parametrize(
    ("reference", "other", "pairs"),
    [
        pytest.param(two_branches("lr"), two_branches("rl", names="rl"), ["rl", "lr"], id="swapped names"),
        pytest.param(
            two_branches("lr", is_fused=False), two_branches("lr", names="ab"), ["la", "rb"], id="fused"
        ),
        pytest.param(two_branches("lr"), two_branches("rl", gain=-1, names="ab"), ["rb", "la"], id="ruined"),
    ],
)
def test_layers_match_whatever_their_names_and_order(reference, other, pairs):
    a, b = loaded(reference, other)
    assert [x.a.name + x.b.name for x in diff(a, b, random_samples(a, 8)).layers] == ["xx", *pairs, "yy"]


def test_real_values_reach_the_float_model_unclipped_and_codes_are_dequantized():
    a, b = loaded(commands.identity(), commands.identity("int8", scale=0.5))
    for data, error in ((np.float32([[1, 2, 100]]), 36.5), (np.int8([[1, 2, 100]]), 0)):
        samples, source = choose_samples(a, b, lambda runner, data=data: read_samples(runner, [data]))
        assert diff(a, b, samples, source=source).layers[0].max_error == error


def test_state_carries_over_only_in_a_sequence_and_is_put_back():
    a, b = loaded(commands.accumulator(), commands.accumulator(gain=2))
    ones = np.ones((3, 1, 1), np.float32)
    for sequence, differing in ((False, 0), (True, 2)):
        found = diff(a, b, ones, sequence=sequence)
        assert [layer.differing for layer in found.layers if layer.is_output] == [differing]
        assert found.first_divergence.b.name == "step"
    assert a.run(ones[0])[0].item() == 0


def test_nan_equals_nan_and_differs_from_a_number():
    a, b, c = loaded(commands.affine(), commands.affine(), commands.affine(factor=0.0))
    samples = np.float32([[[np.nan, np.inf, 1]]])
    assert diff(a, b, samples).first_divergence is None
    first = diff(a, c, samples).first_divergence
    assert (first.differing, first.sqnr, first.first_difference.index) == (2, -math.inf, (0, 1))


def test_shapes_may_change_between_samples():
    found = diff(
        *loaded(commands.nonzero(), commands.nonzero()), np.float32([[0, 0, 0], [1, 0, 1], [1, 1, 1]])
    )
    assert [layer.values for layer in found.layers] == [9, 5]


def test_memory_does_not_grow_with_the_samples():
    a, b = loaded(*[commands.identity(shape=(1, 20_000))] * 2)
    tracemalloc.start()
    diff(a, b, ([np.ones((1, 20_000), np.float32)] for _ in range(1000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # the samples alone are 80 MB


@pytest.fixture
def device():
    """An interpreter, three samples, and the tensors that it computes for them."""
    (interpreter,) = loaded(INT8)
    samples = list(random_samples(interpreter, 3))
    traces = [interpreter.trace(*sample) for sample in samples]
    return (
        interpreter,
        samples,
        {n: np.stack([t[n] for t in traces]) for n in ("conv", "pool", "hidden", "logits")},
    )


def test_a_dump_in_every_form_shows_where_the_device_parts(device, tmp_path):
    interpreter, samples, tensors = device
    tensors["hidden"][1, 0, 5] ^= 1
    tensors["conv"].tofile(tmp_path / "node0.bin")
    np.save(
        tmp_path / f"tensor_{interpreter.model.subgraphs[0].operators[1].outputs[0]}.npy", tensors["pool"]
    )
    (tmp_path / "hidden.txt").write_text("{" + ", ".join(map(str, tensors["hidden"].ravel())) + "};\r\n")
    (tmp_path / "stray.bin").write_bytes(b"")
    found = diff_dump(interpreter, tmp_path, samples)
    assert [(layer.b.name, layer.differing) for layer in found.layers] == [
        ("conv", 0),
        ("pool", 0),
        ("hidden", 1),
    ]
    assert (
        found.first_divergence.first_difference.sample,
        found.first_divergence.first_difference.index,
    ) == (1, (0, 5))
    assert "'stray.bin'" in found.notes[0]


def test_the_command_takes_an_archive_of_codes_or_real_values(device, capsys, tmp_path):
    interpreter, _, tensors = device
    coding = next(t.quantization for t in interpreter.model.subgraphs[0].tensors if t.name == "logits")
    real = ((tensors["logits"] - coding.zero_point) * coding.scale).astype(np.float32)
    np.savez(tmp_path / "dump.npz", conv=tensors["conv"].astype(np.int32), logits=real)
    shown = call(capsys, "diff", INT8, tmp_path / "dump.npz", "--random", 3, "--json")
    assert (shown.status, [layer["max_steps"] < 1e-3 for layer in shown.json["layers"]]) == (0, [True, True])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (lambda t: {"conv": t["conv"][:2]}, "too few"),
        (lambda t: {"conv": np.tile(t["conv"], 2)}, "but 3 sample"),
        (lambda t: {"conv": t["conv"].view(np.uint8)}, "not uint8"),
        (lambda t: {"conv": t["conv"], "node0": t["conv"]}, "are both tensor"),
        (lambda t: {"conv": np.array([None])}, "never unpickled"),
        (lambda t: {"absent": t["conv"], "node99": t["conv"]}, "nothing in"),
    ],
)
def test_a_dump_that_does_not_fit_is_refused(device, tmp_path, arrays, message):
    interpreter, samples, tensors = device
    np.savez(tmp_path / "dump.npz", **arrays(tensors))
    with pytest.raises(circlet.InputError, match=message):
        diff_dump(interpreter, tmp_path / "dump.npz", samples)


def test_models_that_cannot_be_compared_are_refused(capsys):
    assert "inputs" in call(capsys, "diff", INT8, MODELS / "add_int8.circle", "--random", 1).err
    assert "model B: cannot read" in call(capsys, "diff", INT8, "absent.tflite", "--random", 1).err
    with pytest.raises(circlet.InputError, match="no samples"):
        diff(*loaded(INT8, INT8), [])
