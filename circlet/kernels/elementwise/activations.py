"""The RELU family, ELU, GELU and HARD_SWISH."""

from __future__ import annotations

import math

import numpy as np

from circlet.kernels.api import shapes
from circlet.kernels.api.forms import FLOATS, INDEX, QUANTIZED, binary, form, unary
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.options import real_option
from circlet.kernels.elementwise.builders import (
    elementwise,
    elementwise_operator,
    quantized_elementwise,
    real_elementwise,
    sampled,
)
from circlet.kernels.quantization.activation import ACTIVATION_RANGES, bound, code_bounds
from circlet.kernels.quantization.checks import holds_codes, require_scales, require_symmetric_int16
from circlet.kernels.quantization.multipliers import requantized
from circlet.kernels.quantization.tables import precisely
from circlet.pal.formula import Value, clamp, minimum, multiply_add, quotient, saturate, select
from circlet.pal.ir.operations import Op
from circlet.pal.math import floatmath
from circlet.pal.math.fixedpoint import Multiplier, high_product, rescale, rounding_shift_right
from circlet.pal.math.floatmath import c_library
from circlet.schema.model import TensorType

_REAL = unary(FLOATS, QUANTIZED)
_CLAMPS = {**ACTIVATION_RANGES, "RELU_0_TO_1": (0.0, 1.0)}


@elementwise_operator("RELU", unary(FLOATS, INDEX, QUANTIZED))
@elementwise_operator("RELU6", _REAL)
@elementwise_operator("RELU_N1_TO_1", _REAL)
@elementwise_operator("RELU_0_TO_1", _REAL)
def relu(node: Node) -> Kernel:
    x, out, limits = node.inputs[0], node.output, _CLAMPS[node.name]
    if not holds_codes(out):
        return elementwise(node, lambda real: bound(real, limits))
    require_scales(x, out)
    require_symmetric_int16(node)
    keeps_codes = node.name == "RELU6" and node.profile.int8_relu6_keeps_codes and out.type is TensorType.INT8
    if keeps_codes or (x.scale, x.zero_point) == (out.scale, out.zero_point):
        return elementwise(node, lambda codes: clamp(codes, *code_bounds(x, limits)))
    return quantized_elementwise(
        node, lambda steps: requantized(steps, Multiplier.of(x.scale / out.scale), out, limits)
    )


@elementwise_operator("LEAKY_RELU", _REAL)
def leaky_relu(node: Node) -> Kernel:
    x, out, alpha = node.inputs[0], node.output, real_option(node, "alpha")
    if not holds_codes(out):
        return elementwise(node, lambda real: select(real > 0, real, real * alpha))

    def formula(steps: Value) -> Value:
        leaked = rescale(steps, Multiplier.of(x.scale * abs(alpha) / out.scale))
        return _rectified(node, steps, -leaked if alpha < 0 else leaked)

    return quantized_elementwise(node, formula)


@elementwise_operator("PRELU", binary(FLOATS), form("T, uint4|int8|uint8|int16 -> T", T=QUANTIZED))
def prelu(node: Node) -> Kernel:
    (x, alpha), out = node.inputs, node.output
    if not holds_codes(out):
        return elementwise(node, lambda real, slope: select(real >= 0, real, real * slope))
    require_scales(x, out)
    scales, zero_points = alpha.per_channel()

    def formula(codes: Value, slopes: Value) -> Value:
        steps = codes - x.zero_point
        leaked = rescale(steps * (slopes - zero_points), Multiplier.of(x.scale * scales / out.scale))
        return _rectified(node, steps, leaked)

    return elementwise(node, formula, shapes.broadcast(x.shape, alpha.shape))


def _rectified(node: Node, steps: Value, leaked: Value) -> Value:
    """The output's codes for the input's `steps`, or for `leaked` where they are negative."""
    out = node.output
    passed = rescale(steps, Multiplier.of(node.inputs[0].scale / out.scale))
    return clamp(select(steps >= 0, passed, leaked) + out.zero_point, *out.code_range)


@elementwise_operator("ELU", _REAL)
def elu(node: Node) -> Kernel:
    def formula(x: Value) -> Value:
        return select(x < 0, floatmath.expm1(x), x)

    def for_table(x: Value) -> Value:
        tail = precisely(math.expm1)(-abs(x)) if node.profile.elu_uses_expm1 else c_library(Op.EXP, x) - 1
        return select(x < 0, tail, x)

    return (
        real_elementwise(node, formula)
        if node.output.dtype == np.int16
        else sampled(node, formula, for_table)
    )


@elementwise_operator("GELU", _REAL)
def gelu(node: Node) -> Kernel:
    def tanh_argument(x: Value) -> Value:
        return (x + x * 0.044715 * x * x) * math.sqrt(2 / math.pi)

    if node.options["approximate"]:
        return sampled(
            node,
            lambda x: x * floatmath.logistic(tanh_argument(x) * 2),
            lambda x: x * 0.5 * (precisely(math.tanh)(tanh_argument(x)) + 1),
        )
    return sampled(
        node,
        lambda x: x * 0.5 * floatmath.erfc(x * -math.sqrt(0.5)),
        lambda x: x * 0.5 * precisely(math.erfc)(x * -math.sqrt(0.5)),
    )


def _real_hard_swish(x: Value) -> Value:
    """TFLite's very bits, since 16x8 models compute it in float32 and then quantize it."""
    product = x * clamp(x + 3, 0.0, 6.0)
    # One correction makes a product with 1/6 the rounded quotient, sooner than a division would give it.
    estimate = minimum(product * (1 / 6), float(np.finfo(np.float32).max))
    return multiply_add(multiply_add(estimate, -6.0, product), 1 / 6, estimate)


@elementwise_operator("HARD_SWISH", _REAL)
def hard_swish(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    # The 16-bit arithmetic below has no room for an output more than 128 times as fine as the input.
    if out.dtype.itemsize > 1 or (to_output := Multiplier.of(x.scale / 128 / out.scale)).exponent > 0:
        return real_elementwise(node, _real_hard_swish)
    to_gate = Multiplier.of(x.scale / 128 / (3 / 32768))

    def formula(steps: Value) -> Value:
        fine, exponent = steps << 7, min(int(to_gate.exponent), 32)
        gate = high_product(saturate(fine << (exponent - 1), np.int16), to_gate.short_mantissa, 15)
        gate = saturate(gate * 2, np.int16) if exponent > 0 else rounding_shift_right(gate, -exponent)
        product = quotient(((gate + 2**15) >> 1) * high_product(fine, to_output.short_mantissa, 15), 2**15)
        return clamp(rounding_shift_right(product, -to_output.exponent) + out.zero_point, *out.code_range)

    return quantized_elementwise(node, formula)
