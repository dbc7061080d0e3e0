"""Rescales sums in float32, exactly, on a target that can round toward minus infinity.

`(x * M + A) >> s` with a 31-bit M takes seven instructions, since even and odd lanes go through 64 bits
apart. Write it as `(t * M + R) >> s`, where t is x plus A // M, and split M into its high 7 bits and its low
24. Then four do: convert t, `low = t * M_low + R`, `t * M_high + low`, and convert back, all rounding down.

While |t| < 2^24, `low` is rounded to a multiple of 2^24 at worst. `t * M_high` and 2^s are such multiples,
so the floor cannot change. Larger t are clamped anyway. That leaves R, which may itself not fit 24 bits: each
channel is checked to have no code begin within what R loses. Formulas that fail any of this stay as they are.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.simplify import lane_bits, split_constant
from circlet.pal.formula import Kind, Value, apply, clamp, rebuilt, select, to_float, value_of, walk
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import hint
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Program
from circlet.pal.ir.rewriting import same_as
from circlet.pal.ir.views import Array

_LEAST_ELEMENTS = 512
"""A smaller step waits on latency, which is no shorter in floats."""
_MOST_CODES = 512
"""The check takes time, and fails, in proportion to the codes that a result can have."""
_LOW_BITS = 24
_EXACT = 2**_LOW_BITS - 2**9
"""The largest t, with room for R."""


class _Rescale(NamedTuple):
    """`(x * factor + addend) >> shift`, with 2^31 off the addend where `x < pivot`."""

    x: Value
    factor: Array
    addend: Array
    shift: Array
    pivot: Array | None = None


def rescale_in_floats(program: Program, options: Options) -> Program:
    def change(step: Compute) -> list[Compute]:
        if hint(step.out.size) < _LEAST_ELEMENTS or step.can_fail:
            return [step]
        value = _in_floats(step.value)
        return [step if value is step.value else replace(step, value=value)]

    return program.transformed(change) if options.target.can_round_down else program


def _is_clamp(value: Value) -> bool:
    return value.op in (Op.MINIMUM, Op.MAXIMUM) and value.args[1].op is Op.LITERAL


def _in_floats(formula: Value) -> Value:
    nodes = walk([formula])
    clamped = {node.args[0] for node in nodes if _is_clamp(node)}
    done: dict[Value, Value] = {}
    for node in nodes:
        done[node] = same_as(rebuilt(node, tuple(done[arg] for arg in node.args)), node)
        if node.kind is Kind.INT and node.high - node.low < _MOST_CODES and node not in clamped:
            shifted = done[node]
            while _is_clamp(shifted):
                shifted = shifted.args[0]
            zero = 0
            if shifted.op is Op.ADD and shifted.args[1].op is Op.LITERAL and shifted.fits(np.int32):
                shifted, zero = shifted.args[0], shifted.args[1].detail
            rescale = _rounded_twice(shifted) or _rounded_once(shifted)
            if rescale and (scaled := _scaled(rescale, zero, node.low - zero, node.high - zero)) is not None:
                done[node] = clamp(scaled, node.low, node.high)
    return done[formula]


def _rounded_once(value: Value) -> _Rescale | None:
    if not (shift := split_constant(value, Op.SHIFT_RIGHT)) or lane_bits(shift[0]) <= 32:
        return None
    product, addend = split_constant(shift[0], Op.ADD) or (shift[0], value_of(0))
    if not (factors := split_constant(product, Op.MULTIPLY)):
        return None
    x, factor, total = factors[0], factors[1].known, addend.known
    if intervals.magnitude((shift[0].low, shift[0].high)) >= 2**62:
        return None
    if biased := split_constant(x, Op.ADD):
        x, total = biased[0], total + biased[1].known * factor
    return _Rescale(x, factor, total, shift[1].known)


def _rounded_twice(value: Value) -> _Rescale | None:
    """`(v + (v >> 63) + half) >> count`, where v is rounded once: ties go away from zero."""
    shift = split_constant(value, Op.SHIFT_RIGHT)
    half = shift and split_constant(shift[0], Op.ADD)
    if not (shift and half) or half[0].op is not Op.ADD:
        return None
    v, sign = half[0].args
    is_sign = sign.op is Op.SHIFT_RIGHT and sign.args[0] is v and sign.args[1].low >= lane_bits(v) - 1
    first = _rounded_once(v) if is_sign and lane_bits(shift[0]) <= 32 and half[1].fits(np.int32) else None
    if first is None or (first.shift != 31).any():
        return None
    pivot = -(first.addend // np.maximum(first.factor, 1))
    return _Rescale(first.x, first.factor, first.addend + (half[1].known << 31), 31 + shift[1].known, pivot)


def _scaled(rescale: _Rescale, zero: int, low: int, high: int) -> Value | None:
    """`zero` plus the same number where that lies in `low..high`, and one beyond the same end elsewhere."""
    x, factor, addend, count, pivot = rescale
    largest_x = intervals.magnitude((x.low, x.high))
    if largest_x >= 2**29 or count.min() < _LOW_BITS or count.max() > 62:
        return None
    if factor.min() < (0 if pivot is None else 1) or factor.max() >= 2**31:
        return None
    ratio, unit = np.ldexp(factor, -count), np.ldexp(1.0, -count)
    # A channel with a tiny ratio reaches only a few codes, and counts t from the nearest of them.
    is_tiny = ratio * _EXACT < max(-low, high) + 2
    origin = np.where(is_tiny, ((addend >> (count - 1)) + (factor > 0)) >> 1, 0)
    offset, rest = np.divmod(addend - (origin << count), np.maximum(factor, 1))
    largest_t = largest_x + np.abs(offset)
    is_exact = ~is_tiny | (largest_t < _EXACT) | (largest_t * ratio < 0.9)
    offset, is_far = np.clip(offset, -(2**30), 2**30), np.abs(offset) > 2**30
    if not is_exact.all() or (largest_t * ratio).max() >= 2**30 or (is_far & ~is_tiny).any():
        return None
    rests = [rest] if pivot is None else [rest, rest - 2**31]
    if not all(_loses_no_code(factor, each, count, low - origin, high - low + 1) for each in rests):
        return None
    t = x + offset
    start = value_of(rest * unit, Kind.FLOAT32)
    if pivot is not None:
        start = select(t < np.clip(pivot + offset, -(2**31) + 1, 2**31 - 1), rests[1] * unit, start)
    low_part = factor % 2**_LOW_BITS
    parts = [factor] if (factor.astype(np.float32) == factor).all() else [low_part, factor - low_part]
    real, total = to_float(t), start
    for part in parts:
        total = apply(Op.MULTIPLY_ADD_DOWN, real, value_of(part * unit, Kind.FLOAT32), total)
    reach = int((largest_t * ratio).max() * 1.01) + 2**9
    return apply(Op.TRUNCATE, apply(Op.FLOOR, total), detail=(-reach, reach)) + (origin + zero)


def _loses_no_code(factor: Array, rest: Array, count: Array, first: Array, codes: int) -> bool:
    """Whether rounding `rest` to float32 leaves the least t of each of so many codes as it is.

    Code k begins at t = (k * 2^count - rest) / factor, so it is enough that none of those is nearly whole.
    Their fractions are stepped through in 32-bit fixed point, which wraps by itself.
    """
    factor, rest, count, first = (each.ravel() for each in np.broadcast_arrays(factor, rest, count, first))
    lost = np.abs(rest.astype(np.float32).astype(np.int64) - rest)
    factor, rest, count, first, lost = (each[lost > 0] for each in (factor, rest, count, first, lost))
    step = (1 << count) % factor
    margin = (lost * 2.0**32 / factor).astype(np.int64) + codes
    start = ((first % factor * step - rest) % factor << 32) // factor + margin
    fractions = np.arange(codes, dtype=np.uint32)[:, None] * ((step << 32) // factor).astype(np.uint32)
    fractions += start.astype(np.uint32)
    return bool((fractions.min(0) > margin * 2 - codes + 1).all())
