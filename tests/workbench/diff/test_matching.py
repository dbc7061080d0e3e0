"""Layers find their counterparts, whatever a converter has done to the graph."""

import itertools
import math

import numpy as np
import pytest

import circlet
from circlet import InputError, ModelBuilder
from circlet.workbench.diff import diff
from circlet.workbench.inputs import random_samples
from tests.support import corpus
from tests.support.commands import identity
from tests.support.comparisons import (
    ROWS,
    from_corpus,
    loaded,
)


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


def with_outputs(*names):
    """Of x, "double" and "constant", those that are named."""
    builder = ModelBuilder()
    graph = builder.subgraph()
    x, double = graph.input("x", "float32", [1, 3]), graph.tensor("float32", [1, 3], name="double")
    graph.operator("ADD", [x, x], [double])
    tensors = {"x": x, "double": double, "constant": graph.constant(ROWS[:1])}
    graph.outputs(*map(tensors.get, names))
    return builder.build()


def test_an_output_that_b_lacks_is_not_passed_over():
    with pytest.raises(InputError, match="nothing like A's output"):
        diff(*loaded(with_outputs("x", "double"), identity()), ROWS[:, None])
    assert diff(*loaded(identity(), with_outputs("x", "double")), ROWS[:, None]).first_divergence is None


def test_a_constant_output_is_compared():
    found = diff(*loaded(with_outputs("double"), with_outputs("constant")), ROWS[:, None])
    assert found.first_divergence.b.operator == "constant"


def dense_stack(steps, ruined=None, width=32):
    """Three dense layers, each with a batch norm and a ReLU; `steps` are the nodes that are left unfused."""
    rng, builder = np.random.default_rng(0), ModelBuilder()
    graph = builder.subgraph()
    x = graph.input("x", "float32", [1, width])
    for layer in range(3):
        weights = rng.normal(size=(width, width)) / width**0.5 * (-1 if layer == ruined else 1)
        gain, offset = rng.uniform(0.9, 1.1, width), rng.uniform(0, 1, width)
        constants = {"MUL": [gain], "ADD": [offset], "RESHAPE": [np.int32([1, width])], "RELU": []}
        folded = [weights if "MUL" in steps else weights * gain[:, None], offset * ("ADD" not in steps)]
        for name, given in [("FULLY_CONNECTED", folded), *((step, constants[step]) for step in steps)]:
            is_last = "RELU" not in steps and name == ["FULLY_CONNECTED", *steps][-1]
            operands = [graph.constant(c if c.dtype == np.int32 else np.float32(c)) for c in given]
            y = graph.tensor("float32", [1, width], name=f"{layer}.{name}")
            graph.operator(
                name, [x, *operands], [x := y], **{"fused_activation_function": "RELU"} if is_last else {}
            )
    graph.outputs(x)
    return builder.build()


FUSIONS = [(), ("RELU",), ("RESHAPE", "RELU"), ("ADD",), ("ADD", "RELU"), ("MUL", "ADD", "RELU")]


@pytest.mark.parametrize("width", [2, 32])
@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(FUSIONS, 2)), ids=str)
def test_layers_match_however_much_each_side_has_fused(first, second, width):
    a, b, ruined = loaded(
        *(dense_stack(*form, width) for form in ((first, None), (second, None), (second, 1)))
    )
    samples = list(random_samples(a, 2))
    found = diff(a, b, samples)
    assert found.passed
    assert {(x.a.name[0], x.b.name[0]) for x in found.layers} == {(n, n) for n in "x012"}
    assert diff(a, ruined, samples).first_divergence.b.name[0] == "1"


def test_a_pair_that_merely_resembles_each_other_fails_nothing():
    def detour(operator, *constants):
        builder = ModelBuilder()
        graph = builder.subgraph()
        x, near = graph.input("x", "float32", [1, 32]), graph.tensor("float32", [1, 32])
        graph.operator(operator, [x, *map(graph.constant, np.float32(constants))], [near])
        graph.operator("MAXIMUM", [x, near], [y := graph.tensor("float32", [1, 32])])
        graph.outputs(y)
        return builder.build()

    a, b = loaded(detour("ADD", -0.04), detour("SUB", 0.05))
    found = diff(a, b, random_samples(a, 2))
    assert (found.passed, [layer.operator for layer in found.only_in_b]) == (True, ["SUB"])
    assert "resembles" in found.notes[0]


@pytest.mark.parametrize(("names", "passes"), [("pq", True), ("uv", False)])
def test_outputs_in_another_order_are_pointed_out(names, passes):
    def two_outputs(names, step):
        builder = ModelBuilder()
        graph = builder.subgraph()
        x, outputs = (
            graph.input("x", "float32", [1, 3]),
            [graph.tensor("float32", [1, 3], name=n) for n in names],
        )
        for operator, y in zip(("NEG", "SQUARE"), outputs, strict=True):
            graph.operator(operator, [x], [y])
        graph.outputs(*outputs[::step])
        return builder.build()

    found = diff(*loaded(two_outputs("pq", 1), two_outputs(names, -1)), ROWS[:, None])
    assert found.passed == passes
    assert "outputs in another order" in found.notes[0]


def residual(is_nchw, gain=1.0):
    """Three convolutions. TICO transposes around each, and here every shape is the same either way."""
    builder, shape = ModelBuilder(), [1, 4, 4, 4]
    graph = builder.subgraph()

    def node(name, *inputs, **options):
        graph.operator(name, inputs, [y := graph.tensor("float32", shape)], **options)
        return y

    def turned(x, *axes):
        return node("TRANSPOSE", x, graph.constant(np.int32([0, *axes]))) if is_nchw else x

    def conv(x, seed, gain=1.0):
        weights = graph.constant(np.float32(gain * np.random.default_rng(seed).normal(size=(4, 1, 1, 4))))
        bias = graph.constant(np.zeros(4, np.float32))
        return turned(node("CONV_2D", turned(x, 2, 3, 1), weights, bias, stride_w=1, stride_h=1), 3, 1, 2)

    first = node("RELU", conv(turned(graph.input("x", "float32", shape), 3, 1, 2), 0))
    graph.outputs(turned(conv(node("ADD", first, node("RELU", conv(first, 1, gain))), 2), 2, 3, 1))
    return builder.build()


@pytest.mark.parametrize("is_nchw", [False, True])
def test_layers_in_different_layouts_are_no_pair(is_nchw):
    a, b, wrong = loaded(residual(is_nchw), residual(not is_nchw), residual(not is_nchw, gain=1.02))
    assert diff(a, b, random_samples(a, 4)).passed
    first = diff(a, wrong, random_samples(a, 4)).first_divergence
    assert first.sqnr == pytest.approx(-20 * math.log10(0.02), abs=0.01)


def test_an_inner_layer_stands_for_an_output_only_in_a_larger_model():
    a, twice, fewer = loaded(*(with_outputs(*names) for names in (("x", "double"), ("x", "x"), ("x",))))
    with pytest.raises(InputError, match="nothing like A's output 'double'"):
        diff(a, twice, ROWS[:, None])
    assert "A has 2 output(s) and B 1" in diff(a, fewer, ROWS[:, None]).notes[0]


def test_inputs_pair_up_by_name_even_where_the_wiring_is_equal():
    def weighted_sum(*names):
        builder = ModelBuilder()
        graph = builder.subgraph()
        terms = [graph.tensor("float32", [1, 32]) for _ in names]
        for name, term in zip(names, terms, strict=True):
            weights = graph.constant(np.float32(np.random.default_rng(ord(name)).normal(size=(32, 32))))
            graph.operator("FULLY_CONNECTED", [graph.input(name, "float32", [1, 32]), weights, None], [term])
        graph.operator("ADD", terms, [y := graph.tensor("float32", [1, 32])])
        graph.outputs(y)
        return builder.build()

    a, b = loaded(weighted_sum("p", "q"), weighted_sum("q", "p"))
    assert diff(a, b, random_samples(a, 2)).passed
