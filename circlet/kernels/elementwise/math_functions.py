"""Mathematical functions: signs, rounding, roots, powers and trigonometry."""

from __future__ import annotations

import numpy as np

from circlet.kernels.api.forms import FLOATS, INDEX, QUANTIZED, binary, unary
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.values import ValueFunction
from circlet.kernels.elementwise.builders import (
    elementwise,
    elementwise_operator,
    formula_operator,
    interpolated,
    quantized_elementwise,
    real_elementwise,
    sampled,
    tabulated,
)
from circlet.kernels.quantization.checks import (
    holds_codes,
    is_plain,
    is_scaled,
    require_scales,
    require_symmetric_int16,
)
from circlet.kernels.quantization.multipliers import requantized
from circlet.pal.formula import (
    Kind,
    Value,
    check,
    check_range,
    clamp,
    equal,
    select,
    to_float,
    to_int,
    value_of,
    wrap,
)
from circlet.pal.ir.operations import Op
from circlet.pal.math import fixedmath, floatmath
from circlet.pal.math.fixedpoint import Multiplier, rescale_by
from circlet.pal.math.floatmath import c_library
from circlet.pal.math.quantization import dequantize
from circlet.schema.model import TensorType

_REAL = unary(FLOATS, QUANTIZED)
_NUMERIC = unary(FLOATS, INDEX, QUANTIZED)

formula_operator("FLOOR", _REAL, floatmath.floor, real_elementwise)
formula_operator("CEIL", _REAL, lambda x: -floatmath.floor(-x), real_elementwise)
formula_operator("ROUND", _REAL, floatmath.round_even, real_elementwise)
formula_operator("SIN", _REAL, floatmath.sin, real_elementwise)
formula_operator("COS", _REAL, floatmath.cos, real_elementwise)
formula_operator("ATAN2", binary(FLOATS, "float64"), lambda y, x: c_library(Op.ATAN2, y, x))


@elementwise_operator("ABS", _NUMERIC)
def absolute(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    if is_plain(node):
        return elementwise(node, abs)
    require_symmetric_int16(node)
    return quantized_elementwise(
        node, lambda steps: requantized(abs(steps), Multiplier.of(x.scale / out.scale), out)
    )


@elementwise_operator("NEG", _NUMERIC)
def negate(node: Node) -> Kernel:
    is_raw = node.profile.negates_codes or not is_scaled(*node.inputs, node.output)
    return (elementwise if is_raw else real_elementwise)(node, Value.__neg__)


@elementwise_operator("SQUARE", _NUMERIC)
def square(node: Node) -> Kernel:
    return (real_elementwise if holds_codes(node.output) else elementwise)(node, lambda x: x * x)


@elementwise_operator("SIGN", unary(FLOATS, "float64", INDEX))
def sign(node: Node) -> Kernel:
    """NaN gives 0."""

    def formula(x: Value) -> Value:
        whole = select(x > 0, 1, select(x < 0, -1, 0))
        return whole if x.kind is Kind.INT else to_float(whole, x.kind)

    return elementwise(node, formula)


@elementwise_operator("EXP", _REAL)
def exp(node: Node) -> Kernel:
    return sampled(node, floatmath.exp, lambda x: c_library(Op.EXP, x))


@elementwise_operator("LOG", _REAL)
def log(node: Node) -> Kernel:
    """A code that is not positive gives the lowest code."""
    out = node.output

    def for_table(x: Value) -> Value:
        return select(x > 0, c_library(Op.LOG, x), (out.code_range[0] - out.zero_point) * out.scale)

    return sampled(node, floatmath.log, for_table)


@elementwise_operator("SQRT", _REAL)
def sqrt(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output

    def formula(steps: Value) -> Value:
        # LiteRT truncates here, where its other kernels round.
        whole = to_int(floatmath.sqrt(dequantize(steps, x.scale, 0)) / out.scale, 0, 2**16)
        return clamp(whole + out.zero_point, *out.code_range)

    return _root(node, formula) if holds_codes(out) else elementwise(node, floatmath.sqrt)


@elementwise_operator("RSQRT", _REAL)
def rsqrt(node: Node) -> Kernel:
    """A code that means 0 gives the highest code."""
    x, out = node.inputs[0], node.output
    if not holds_codes(out):
        return elementwise(node, lambda real: 1 / floatmath.sqrt(real))
    highest = out.code_range[1]

    def for_table(real: Value) -> Value:
        return select(real > 0, 1 / floatmath.sqrt(real), highest * out.scale)

    def in_fixed_point(steps: Value) -> Value:
        mantissa, exponent = fixedmath.inverse_sqrt(steps)
        root = rescale_by(value_of(1), mantissa, exponent + 20)
        by = Multiplier.of(1 / (np.sqrt(x.scale) * out.scale))
        return select(
            equal(steps, 0), highest, requantized(root, Multiplier(by.mantissa, by.exponent - 20), out)
        )

    is_interpolated = node.profile.int16_rsqrt_interpolates and out.dtype == np.int16
    return _root(node, interpolated(node, for_table) if is_interpolated else in_fixed_point)


def _root(node: Node, formula: ValueFunction) -> Kernel:
    """`quantized_elementwise`, for a function that negative numbers have no value of."""
    x = node.inputs[0]
    require_scales(x, node.output)
    require_symmetric_int16(node)
    of_codes = tabulated(node, lambda codes: formula(codes - x.zero_point))
    complaint = f"{x} holds a negative number, whose square root no code can stand for"
    return elementwise(
        node, lambda codes: of_codes(check_range(codes, x.zero_point, x.code_range[1], complaint))
    )


@elementwise_operator("POW", binary(FLOATS, "int32", QUANTIZED))
def power(node: Node) -> Kernel:
    if node.output.type is not TensorType.INT32:
        return real_elementwise(node, floatmath.power)

    def by_squaring(base: Value, exponent: Value) -> Value:
        result = value_of(1)
        for bit in range(exponent.high.bit_length()):
            result = wrap(result * select((exponent & (1 << bit)) > 0, base, 1), np.int32)
            base = wrap(base * base, np.int32)
        return check(result, exponent >= 0, f"{node.inputs[1]} holds a negative integer exponent")

    return elementwise(node, by_squaring)
