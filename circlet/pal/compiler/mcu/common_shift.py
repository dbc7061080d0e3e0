"""Gives all the channels of a rescale one shift, which a scalar core then folds into its saturation.

With ties upward, a rescale and its clamp are a staircase in the accumulator `x`. So is
`((((x + b) * m) >> 32) + c) >> n`, which takes one multiply-add with a high-word result. With `n` common to
all channels, each `m` loses a few bits. But there are at most 255 steps, and they start at whole numbers, so
there is usually still an offset `b * m + (c << 32)` that puts every step in its place. The search checks
each step, and a layer in which any channel has no such offset stays as it is.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.simplify import split_constant
from circlet.pal.formula import Value, clamp, value_of
from circlet.pal.ir.intervals import Interval, magnitude
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Program
from circlet.pal.ir.rewriting import same_as

_LARGEST = 2**28
"""A bound on `x` and `b`, which keeps every sum within 32 bits, and every product within 63."""
_MOST_STEPS = 255
_TRIED_OFFSETS = 256


class _Channel(NamedTuple):
    bias: int
    mantissa: int
    own_shift: int


def use_common_shifts(program: Program, options: Options) -> Program:
    def change(step: Compute) -> list[Compute]:
        value = _with_common_shift(step.value) if step.depth else None
        return [step if value is None else replace(step, value=same_as(value, step.value))]

    target = options.target
    return program.transformed(change) if target.has_high_product and not target.has_rescale else program


def _with_common_shift(value: Value) -> Value | None:
    """For `clamp(rescale(x + bias) + zero)` with a shift for each channel, whose negative results clamp."""
    scaled = value
    for op in (Op.MINIMUM, Op.MAXIMUM):
        if scaled.op is op and scaled.args[1].op is Op.LITERAL:
            scaled = scaled.args[0]
    scaled, zero = split_constant(scaled, Op.ADD) or (scaled, value_of(0))
    if scaled.op is not Op.RESCALE or zero.op is not Op.LITERAL:
        return None
    x, mantissa, count = scaled.args
    if not (mantissa.is_known and count.is_known and 0 < count.low < count.high):
        return None
    if value.low < zero.detail or value.high - value.low > _MOST_STEPS:
        return None
    bias = value_of(0)
    while parts := split_constant(x, Op.ADD):
        x, bias = parts[0], bias + parts[1]
    if magnitude((x.low, x.high)) >= _LARGEST or not (x + bias).fits(np.int32):
        return None
    shift, results = count.low - 1, (value.low - zero.detail, value.high - zero.detail)
    channels = np.broadcast(bias.known, mantissa.known, count.known)
    found = []
    for channel in channels:
        fit = _fit(_Channel(*map(int, channel)), (x.low, x.high), shift, results)
        if fit is None:
            return None
        found.append((*fit[:2], fit[2] + (zero.detail << shift)))
    b, m, c = (np.reshape(column, channels.shape) for column in zip(*found, strict=True))
    return clamp(((((x + b) * m) >> 32) + c) >> shift, value.low, value.high)


def _fit(channel: _Channel, xs: Interval, shift: int, results: Interval) -> tuple[int, int, int] | None:
    """One channel's `b`, `m` and `c`, for accumulators in `xs` and results that are clamped to `results`."""
    bias, mantissa, count = channel
    rounding = (1 << 30) + (1 << 30 + count) + bias * mantissa
    first, last = (min(max((x * mantissa + rounding) >> 31 + count, results[0]), results[1]) for x in xs)
    if first == last:
        return 0, 0, first << shift
    levels = np.arange(first + 1, last + 1)
    starts = -((rounding - (levels << 31 + count)) // mantissa)
    # Pairs of an accumulator and a level: those that must reach it, and those that must stay below it.
    reach = [(starts, levels)] + [(np.array(xs[:1]), np.array([first]))] * (first > results[0])
    below = [(starts - 1, levels)] + [(np.array(xs[1:]), np.array([last + 1]))] * (last < results[1])
    nearest = mantissa >> count - 1 - shift | 1  # odd, so that it has an inverse modulo 2^32
    for m in (m for m in (nearest, nearest - 2, nearest + 2) if 0 < m < 2**31):
        least = max(int(((level << 32 + shift) - x * m).max()) for x, level in reach)
        beyond = min(int(((level << 32 + shift) - x * m).min()) for x, level in below)
        inverse = pow(m, -1, 2**32)
        for offset in range(least, min(beyond, least + _TRIED_OFFSETS)):
            b = (offset * inverse + 2**31) % 2**32 - 2**31
            if abs(b) < _LARGEST:
                return b, m, (offset - b * m) >> 32
    return None
