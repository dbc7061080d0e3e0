"""SOFTMAX and LOG_SOFTMAX, along the last axis.

TFLite's integer recipes each have one output scale. A tensor with another is computed in float32.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from circlet.kernels.api.forms import FLOATS, QUANTIZED, form, unary
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.options import real_option
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.api.rows import per_row, sum_per_row
from circlet.kernels.api.values import evaluate
from circlet.kernels.quantization.checks import (
    holds_codes,
    require_scales,
    require_symmetric_int16,
    suits_recipe,
)
from circlet.kernels.quantization.in_float32 import in_float32
from circlet.kernels.quantization.tables import interpolate, interpolation_table
from circlet.pal.formula import Value, bit_length, clamp, load, look_up, maximum, minimum, saturate
from circlet.pal.ir.operations import Op
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, constant
from circlet.pal.math import fixedmath, floatmath
from circlet.pal.math.fixedpoint import Multiplier, high_product, rescale, rounding_shift_right

_INT16_EXP_STEP = 10 / 65535
"""The int16 table of exponentials covers -10..0."""


@operator("SOFTMAX", unary(FLOATS, QUANTIZED), form("T -> int16", T="int8 uint8"), traits=Trait.ROW_WISE)
def softmax(node: Node) -> Kernel:
    x, out, beta = node.inputs[0], node.output, real_option(node, "beta")
    x.require_axes(1)
    if holds_codes(x) and beta >= 0:
        require_scales(x)
        if x.dtype.itemsize == 2:
            require_symmetric_int16(node)
            if suits_recipe(node, 2**-15, 0):
                return Kernel([x.shape], lambda pal: _softmax_int16(pal, node, beta))
        elif suits_recipe(node, 256.0**-out.dtype.itemsize, out.code_range[0]):
            return Kernel([x.shape], lambda pal: _softmax_8bit(pal, node, beta))
    return in_float32(node, lambda pal, result, reals: float_softmax(pal, result, reals, beta))


@operator("LOG_SOFTMAX", unary(FLOATS, QUANTIZED), traits=Trait.ROW_WISE)
def log_softmax(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    x.require_axes(1)
    if out.dtype.itemsize == 1 and suits_recipe(node, 1 / 16, out.code_range[1]):
        require_scales(x)
        return Kernel([x.shape], lambda pal: _log_softmax_8bit(pal, node))
    return in_float32(node, _float_log_softmax)


def float_softmax(pal: Recorder, out: View, x: View, beta: float = 1.0) -> None:
    """Record the softmax of `beta * x` along the last axis of float32 views."""
    below_peak = load(x) - per_row(pal, np.float32, x.shape, "maximum" if beta >= 0 else "minimum", x)
    powers = pal.computed(
        np.float32, x.shape, floatmath.decay(below_peak if beta == 1 else below_peak * beta)
    )
    pal.map(out, per_row(pal, np.float32, x.shape, "sum", powers, lambda total: 1 / total) * powers)


def _float_log_softmax(pal: Recorder, out: View, x: View) -> None:
    below_peak = load(x) - per_row(pal, np.float32, x.shape, "maximum", x)
    pal.map(
        out, below_peak - per_row(pal, np.float32, x.shape, "sum", floatmath.decay(below_peak), floatmath.log)
    )


class _Gaps(NamedTuple):
    """Tables by how many codes an element lies below the largest of its row."""

    exponent: View
    """In Q5."""
    power: View
    """Its exponential in Q0."""
    term: View
    """The same in Q12, in which they are summed."""

    @staticmethod
    def of(step: float) -> _Gaps:
        by = Multiplier.of(min(step * 2**26, 2**31 - 1))
        gaps = np.arange(256)
        fits_q5 = gaps <= (31 * 2**26) >> max(int(by.exponent), 0)
        exponents = np.where(fits_q5, evaluate(lambda gap: rescale(-gap, by), gaps), -(2**31))
        powers = np.where(fits_q5, evaluate(lambda a: fixedmath.exp(a, 5), exponents), 0)
        terms = evaluate(lambda power: rounding_shift_right(power, 12), powers)
        return _Gaps(*(constant(table.astype(np.int32)) for table in (exponents, powers, terms)))


def _gaps(pal: Recorder, x: View) -> Value:
    return maximum(per_row(pal, x.dtype, x.shape, "maximum", x) - x, 0)


def _softmax_8bit(pal: Recorder, node: Node, beta: float) -> None:
    x, out = node.inputs[0], node.output
    tables, gaps = node.once("tables", lambda: _Gaps.of(beta * x.scale)), _gaps(pal, x.view)
    inverse, shift = sum_per_row(
        pal, x.view.shape, look_up(tables.term, gaps), lambda total: fixedmath.reciprocal(total, 12)
    )
    share = high_product(inverse, look_up(tables.power, gaps))
    # Halving last rounds as one shift would, and needs no 64-bit rounding term.
    steps = ((share >> (shift + (30 - 8 * out.dtype.itemsize))) + 1) >> 1
    pal.map(out.view, saturate(steps + out.zero_point, out.dtype))


def _log_softmax_8bit(pal: Recorder, node: Node) -> None:
    x, out = node.inputs[0], node.output
    tables, gaps = node.once("tables", lambda: _Gaps.of(x.scale)), _gaps(pal, x.view)
    log_total = per_row(pal, np.int32, x.view.shape, "sum", look_up(tables.term, gaps), fixedmath.log)
    steps = rounding_shift_right(look_up(tables.exponent, gaps) - log_total, 22)
    pal.map(out.view, saturate(steps + out.zero_point, out.dtype))


def _softmax_int16(pal: Recorder, node: Node, beta: float) -> None:
    x, shape = node.inputs[0], node.output.view.shape
    exponentials, inverses = _int16_tables(node.profile.int16_softmax_tables_use_float64)
    exponents = rescale(-_gaps(pal, x.view), Multiplier.of(x.scale * beta / _INT16_EXP_STEP))
    powers = pal.computed(np.int16, shape, interpolate(exponentials, saturate(exponents + 32767, np.int16)))

    def invert(total: Value) -> tuple[Value, Value]:
        bits = bit_length(total)
        # The total's leading 17 bits, rounded, are 1 + v in steps of 2^-16.
        leading = (((clamp(total, 0, 2**45) << 18) >> bits) + 1) >> 1
        return maximum(interpolate(inverses, saturate(leading - (2**16 + 2**15), np.int16)), 0), bits - 2

    inverse, shift = sum_per_row(pal, shape, load(powers), invert)
    share = minimum(inverse, 32767) * powers
    pal.map(node.output.view, clamp(((share >> shift) + 1) >> 1, 0, 32767))


@cache
def _int16_tables(in_float64: bool) -> tuple[View, View]:
    """e^v over -10..0, and 1 / (1 + v) over 0..1."""
    real = np.float64 if in_float64 else np.float32
    out_scale = real(2 / 65535)
    return (
        interpolation_table(
            lambda v: floatmath.c_library(Op.EXP, v), real(_INT16_EXP_STEP), 32767, out_scale
        ),
        interpolation_table(lambda v: 1 / (v + 1), real(1 / 65535), -32768, out_scale),
    )
