"""LOGISTIC and TANH, which share their fixed-point methods."""

from __future__ import annotations

import math

import numpy as np

from circlet.kernels.api.forms import FLOATS, QUANTIZED, unary
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.values import ValueFunction
from circlet.kernels.elementwise.builders import (
    elementwise_operator,
    quantized_elementwise,
    real_elementwise,
    sampled,
)
from circlet.kernels.quantization.checks import binary_exponent, require_symmetric_int16, suits_recipe
from circlet.kernels.quantization.tables import precisely
from circlet.pal.formula import Value, saturate, select
from circlet.pal.ir.operations import Op
from circlet.pal.math import fixedmath, floatmath
from circlet.pal.math.fixedpoint import Multiplier, rescale, rounding_shift_right
from circlet.pal.math.floatmath import c_library
from circlet.schema.model import TensorType


@elementwise_operator("LOGISTIC", unary(FLOATS, QUANTIZED))
def logistic(node: Node) -> Kernel:
    if node.output.type is TensorType.INT16:
        return _sigmoid_int16(node, floatmath.logistic, fixedmath.logistic_int16, -12)
    if _takes_int8_recipe(node, 2**-8, -128):
        return _sigmoid_int8(node, lambda v: rounding_shift_right(fixedmath.logistic(v, 4), 23) - 128)
    return sampled(node, floatmath.logistic, lambda x: 1 / (c_library(Op.EXP, -x) + 1))


@elementwise_operator("TANH", unary(FLOATS, QUANTIZED))
def tanh(node: Node) -> Kernel:
    if node.output.type is TensorType.INT16:
        return _sigmoid_int16(node, floatmath.tanh, fixedmath.tanh_int16, -12, -11)
    if _takes_int8_recipe(node, 2**-7, 0):
        return _sigmoid_int8(node, lambda v: rounding_shift_right(fixedmath.tanh(v, 4), 24))
    return sampled(node, floatmath.tanh, precisely(math.tanh))


def _sigmoid_int8(node: Node, function: ValueFunction) -> Kernel:
    """`function` takes Q4 and gives codes. Inputs too large for Q4 saturate."""
    by = Multiplier.of(node.inputs[0].scale * 2**27)
    # With a radius of 0, TFLite Micro would saturate an input of 0 too.
    radius = max((15 * 2**27) >> max(int(by.exponent), 0), 1)

    def formula(steps: Value) -> Value:
        inside = saturate(function(rescale(steps, by)), np.int8)
        return select(steps <= -radius, -128, select(steps >= radius, 127, inside))

    return quantized_elementwise(node, formula)


def _takes_int8_recipe(node: Node, scale: float, zero_point: int) -> bool:
    has_recipe = node.output.type is TensorType.INT8 and node.profile.int8_sigmoids_use_fixed_point
    return has_recipe and suits_recipe(node, scale, zero_point)


def _sigmoid_int16(node: Node, of_reals: ValueFunction, by_table: ValueFunction, *exponents: int) -> Kernel:
    """TFLite's table serves one output scale. Any other is computed in float32."""
    require_symmetric_int16(node)
    if not suits_recipe(node, 2**-15, 0):
        return real_elementwise(node, of_reals)
    return quantized_elementwise(node, lambda steps: by_table(steps, *_table_argument(node, *exponents)))


def _table_argument(node: Node, *exponents: int) -> tuple[int, int]:
    """The multiplier and shift into the int16 table. A scale near 2 to one of `exponents` counts as that."""
    scale = node.inputs[0].scale
    if (exponent := binary_exponent(scale)) in exponents:
        return 3 << (exponent + 12), 0
    multiplier, shift = min(12288 * scale, 2**31), 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return int(multiplier), shift
