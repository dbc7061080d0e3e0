"""Unusual things that TensorFlow's converter writes for ordinary Keras models."""

import numpy as np
import pytest

import circlet
from circlet import ModelError, UnsupportedError
from tests.support.models import OneOperator, assert_matches_peer, const, feed, random_values, result, seeded


def lstm_with_float16_state(initial):
    rng, builder = seeded("float16 state"), circlet.ModelBuilder()
    graph = builder.subgraph()
    x, out = graph.input("x", "float32", [1, 3, 4]), graph.tensor("float32", [1, 3, 4])
    state = [graph.tensor("float32", [1, 4], variable=True) for _ in range(2)]
    for variable in state:
        graph.operator("DEQUANTIZE", [graph.constant(np.full((1, 4), initial, np.float16))], [variable])
    weights = [graph.constant(random_values(rng, "float32", (4, 4), -1, 1)) for _ in range(8)]
    biases = [graph.constant(random_values(rng, "float32", (4,))) for _ in range(4)]
    inputs = [x, *weights, *[None] * 3, *biases, None, None, *state, *[None] * 4]
    graph.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [out], fused_activation_function="TANH")
    graph.outputs(out)
    return builder.build("tflite")


def test_lstm_state_that_is_dequantized_from_float16_carries_over():
    steps = [[random_values(seeded("steps"), "float32", (1, 3, 4))]] * 3
    assert_matches_peer(lstm_with_float16_state(0), steps, "litert", atol=1e-6)


def test_dequantized_state_must_start_from_zero():
    with pytest.raises(UnsupportedError, match="float16 zeros only"):
        circlet.Interpreter(lstm_with_float16_state(1))


def masked_softmax(mask):
    codes = random_values(seeded("scores"), "int16", (9, 8), -3, 3)
    codes[:, 5:] = random_values(seeded("masked"), "int16", (9, 3), -32767, -32760)
    out = result("int16", codes.shape, scale=2**-15)
    return OneOperator("SOFTMAX", [feed(codes, scale=mask / 32767)], [out], beta=1.0)


@pytest.mark.parametrize("peer", ["tflm", "litert"])
def test_int16_softmax_of_masked_scores(peer):
    masked_softmax(1e4).check(peer)


@pytest.mark.parametrize("pal", ["reference", "native"])
@pytest.mark.parametrize("mask", [1e6, 1e9])
def test_a_mask_that_overflows_in_the_peers_still_masks(mask, pal):
    # The exponential's table ends at e^-10, which is two steps.
    assert masked_softmax(mask).run(pal)[0][:, 5:].max() <= 2


@pytest.mark.parametrize(("name", "sign"), [("ADD", 1), ("SUB", -1), ("MUL", 0)])
def test_a_constant_of_zeros_may_have_scale_zero(name, sign):
    codes = np.arange(-30000, 30000, 1000, np.int16)
    operands = [const(np.zeros_like(codes), scale=0.0), feed(codes, scale=0.001)]
    OneOperator(name, operands, [result("int16", codes.shape, scale=0.001)]).expect(codes * np.int16(sign))


@pytest.mark.parametrize("type", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("boundaries", [[0.5], [-2.0, 0.0, 0.0, 1.5, 3.0]])
def test_bucketize_matches_litert(type, boundaries):
    x = feed(np.arange(-8, 8).reshape(2, 8) / 2, type)
    OneOperator("BUCKETIZE", [x], [result("int32")], boundaries=boundaries).check("litert")


def test_bucketize_needs_ascending_boundaries():
    model = OneOperator("BUCKETIZE", [feed([1], "int32")], [result("int32")], boundaries=[1.0, 0.0])
    model.refused(ModelError, "ascending")


def test_float_hard_swish_is_exact_because_16x8_models_quantize_it():
    x = np.append(random_values(seeded("swish"), "float32", 50000), np.float32([np.inf, 1e30, -1e30, 1e-30]))
    OneOperator("HARD_SWISH", [feed(x)], [result("float32", x.shape)]).check("tflm")


@pytest.mark.parametrize("zero_point", [0, 74, 128, 255])
@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED"])
def test_wide_uint8_layers_with_weight_zero_points(name, zero_point):
    rng, is_convolution = seeded(name, zero_point), name == "CONV_2D"
    shape, weight_shape = ((2, 5, 6, 7), (35, 3, 3, 7)) if is_convolution else ((5, 63), (35, 63))
    inputs = [
        feed(random_values(rng, "uint8", shape), scale=0.02, zero_point=117),
        const(random_values(rng, "uint8", weight_shape), scale=0.01, zero_point=zero_point),
        const(random_values(rng, "int32", (35,)), scale=0.0002),
    ]
    options = {"padding": "SAME", "stride_w": 2, "stride_h": 1} if is_convolution else {}
    OneOperator(name, inputs, [result("uint8", scale=0.5, zero_point=130)], **options).check("litert")


def test_a_wide_uint8_convolution_with_one_channel_in_each_group():
    rng = seeded("one channel")
    x, weights = random_values(rng, "uint8", (1, 6, 6, 32)), random_values(rng, "uint8", (32, 6, 6, 1))
    inputs = [feed(x, scale=1.0, zero_point=117), const(weights, scale=1.0, zero_point=74), None]
    sums = np.einsum("nhwc,chwk->nkc", x - 117.0, weights - 74.0)[None]
    out, window = result("uint8", scale=4096.0, zero_point=128), {"stride_w": 1, "stride_h": 1}
    model = OneOperator("CONV_2D", inputs, [out], padding="VALID", **window)
    model.expect((np.round(sums / 4096) + 128).astype(np.uint8), atol=1)
