"""Replaces a costly requantization by one high-word multiply-add and a constant shift, exactly.

As a function of the accumulator `x`, a requantization to 8 bits is a staircase of at most 255 steps. So is
`((((x + b) * m) >> 32) + c) >> n`. Steps start at whole numbers, so even if `m` is not quite the true slope,
there is usually an offset `b * m + (c << 32)` that puts every step in its place. The search checks each step,
and a layer in which any channel has no such offset stays as it is. Two forms are costly:

- A rescale with a shift for each channel. A common `n` folds into the instruction that saturates.
- A product in float64, which no microcontroller here has in hardware. LiteRT's dense layers round that way.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.simplify import split_constant
from circlet.pal.formula import Kind, Value, clamp, rewrite, to_int, value_of, walk
from circlet.pal.ir import intervals
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Program
from circlet.pal.ir.rewriting import same_as
from circlet.pal.ir.views import Array
from circlet.pal.math.floatmath import nudge_half_away

_LARGEST = 2**29
"""A bound on `x` and `b`, which keeps every sum within 32 bits, and every product within 63."""
_LARGEST_SHIFT = 20
"""It keeps `c`, which is about a code shifted so far, within 32 bits."""
_LARGEST_CODE = 255
_TRIED_OFFSETS = 256


class _Scaling(NamedTuple):
    """`(x + bias) * slope`, rounded by `rounded`, which never falls as its argument rises."""

    x: Value
    bias: Array
    slope: Array
    rounded: Callable[[Array], Array]
    """It takes sums as [level, channel]."""


def fit_staircases(program: Program, options: Options) -> Program:
    target = options.target

    def fitted(node: Value) -> Value:
        if node.kind is not Kind.INT or not node.within(-_LARGEST_CODE, _LARGEST_CODE):
            return node
        scaled, zero = _unclamped(node)
        low, high = node.low - zero, node.high - zero
        if max(high - low, -low, high) > _LARGEST_CODE:
            return node
        scaling = _in_float64(scaled) or (None if target.has_rescale or low < 0 else _by_channel(scaled))
        result = scaling and _fitted(scaling, low, high, zero)
        return node if result is None else same_as(result, node)

    def change(step: Compute) -> list[Compute]:
        value = rewrite(step.value, fitted) if step.depth else step.value
        return [step if value is step.value else replace(step, value=value)]

    return program.transformed(change)


def _unclamped(value: Value) -> tuple[Value, int]:
    """`v` and `zero`, where the value is `v + zero` within its own interval."""
    for op in (Op.MINIMUM, Op.MAXIMUM):
        if value.op is op and value.args[1].op is Op.LITERAL:
            value = value.args[0]
    parts = split_constant(value, Op.ADD)
    return (parts[0], parts[1].detail) if parts and parts[1].op is Op.LITERAL else (value, 0)


def _by_channel(value: Value) -> _Scaling | None:
    """A rescale with a shift for each channel."""
    if value.op is not Op.RESCALE:
        return None
    total, mantissa, count = value.args
    if not (mantissa.is_known and count.is_known and count.low < count.high):
        return None
    mantissas, counts = np.broadcast_arrays(mantissa.known, count.known)
    return _scaling(
        total, np.ldexp(mantissas, -31 - counts), lambda x: intervals.rescaled(x, mantissas, counts)
    )


def _in_float64(value: Value) -> _Scaling | None:
    """A float64 product with a constant, rounded half away from zero and saturated."""
    product = next((n for n in walk([value]) if n.op is Op.MULTIPLY and n.kind is Kind.FLOAT64), None)
    if value.op is not Op.TRUNCATE or product is None:
        return None
    real, ratio = product.args
    if real.op is not Op.FLOAT64 or not ratio.is_known or not _is_same(value, _rounded(product, value)):
        return None
    return _scaling(real.args[0], ratio.known, lambda x: _rounded(value_of(x * ratio.known), value).known)


def _rounded(real: Value, like: Value) -> Value:
    return to_int(nudge_half_away(real), *like.detail)


def _is_same(a: Value, b: Value) -> bool:
    is_alike = (a.op, a.detail, len(a.args)) == (b.op, b.detail, len(b.args))
    return a is b or (is_alike and all(map(_is_same, a.args, b.args)))


def _scaling(total: Value, slope: Array, rounded: Callable[[Array], Array]) -> _Scaling | None:
    if total.kind is not Kind.INT or not total.fits(np.int32) or not ((slope >= 0) & (slope < 0.5)).all():
        return None
    x, bias = _apart_from_constants(total)
    return _Scaling(x, bias.known, slope, rounded) if x.within(-_LARGEST, _LARGEST) else None


def _apart_from_constants(total: Value) -> tuple[Value, Value]:
    """The sum of the terms that vary, and that of the constant ones."""
    if parts := split_constant(total, Op.ADD):
        x, bias = _apart_from_constants(parts[0])
        return x, bias + parts[1]
    if total.op is Op.ADD and not total.args[1].is_known:
        x, bias = _apart_from_constants(total.args[0])
        if x is not total.args[0]:
            return x + total.args[1], bias
    return total, value_of(0)


def _fitted(scaling: _Scaling, low: int, high: int, zero: int) -> Value | None:
    """`zero` plus the scaled value within `low..high`."""
    x, (bias, slope) = scaling.x, np.broadcast_arrays(scaling.bias, scaling.slope)
    # By bisection, the first accumulator to reach each level; or one past the last, if none does.
    levels = np.arange(low + 1, high + 1).reshape(-1, *[1] * bias.ndim)
    starts = np.full((len(levels), *bias.shape), x.low)
    for bit in reversed(range((x.high + 1 - x.low).bit_length())):
        further = np.minimum(starts + (1 << bit), x.high + 1)
        starts = np.where(scaling.rounded(further - 1 + bias) < levels, further, starts)
    shift = int(np.clip(-np.frexp(slope.max())[1] - 1, 0, _LARGEST_SHIFT))
    fit = partial(_fit, levels.ravel() << 32 + shift, (x.low, x.high))
    found = list(map(fit, starts.reshape(len(levels), -1).T, np.ldexp(slope, 32 + shift).ravel().tolist()))
    if None in found:
        return None
    b, m, c = (np.reshape(column, bias.shape) for column in zip(*found, strict=True))
    return clamp(((((x + b) * m) >> 32) + (c + (zero << shift))) >> shift, low + zero, high + zero)


def _fit(levels: Array, xs: intervals.Interval, starts: Array, slope: float) -> tuple[int, int, int] | None:
    """One channel's `b`, `m` and `c`: from each of `starts` on, and not before, it reaches that level."""
    is_reached, is_passed = starts <= xs[1], starts > xs[0]
    nearest = int(slope) | 1  # odd, so that it has an inverse modulo 2^32
    for m in (m for m in (nearest, nearest - 2, nearest + 2) if 0 < m < 2**31):
        at_least, below = (levels - starts * m)[is_reached], (levels - (starts - 1) * m)[is_passed]
        least = int(at_least.max()) if at_least.size else int(below.min()) - _TRIED_OFFSETS
        inverse = pow(m, -1, 2**32)
        for offset in range(least, int(below.min(initial=least + _TRIED_OFFSETS))):
            b = (offset * inverse + 2**31) % 2**32 - 2**31
            if abs(b) < _LARGEST:
                return b, m, (offset - b * m) >> 32
    return None
