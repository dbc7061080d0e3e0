"""A layer's input and weights in the types that get multiplied, and the epilogue for their sums.

Integer inputs are multiplied as they are stored, since narrow factors are what makes a PAL fast.
Their zero point z leaves through the epilogue, because sum((x - z) * w) = sum(x * w) - z * sum(w).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from circlet.pal.formula import Value, clamp
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import capacity
from circlet.pal.ir.recorder import Epilogue, Recorder
from circlet.pal.ir.views import Array, Extents, View
from circlet.pal.ir.weights import column_sums

Finish: TypeAlias = Callable[[Value, Value, Extents], Value]
"""From a sum, the part of it that is due to the input's zero point, and the shape in which the channels
broadcast against them, to the output."""


class Factors(NamedTuple):
    """A layer's input and weights in the types that get multiplied, and what becomes of the sums."""

    x: View
    weights: View
    zero: Value
    """The element of `x` that means 0, and so pads it."""
    finish: Finish
    weight_offsets: Array | None = None
    """For each channel, the true weights less `weights`. `dot` adds it times the sum of each row of `x`."""

    def dot(self, pal: Recorder, out: View, x: View, weights: View, groups: int = 1) -> None:
        """`Recorder.dot` on arrangements of the factors. Several `groups` of channels lead every view."""
        channels = out.shape[-1:] if groups == 1 else (groups, *(1,) * (out.rank - 2), out.shape[-1])
        if out.size:
            finish = self._epilogue(pal, out, weights, x.rank - out.rank + 1, channels)
            missing = self._missing(pal, x, out.rank - 1, channels)
            pal.dot(out, x, weights, finish if missing is None else lambda total: finish(total + missing))

    def depthwise(self, pal: Recorder, out: View, x: View, weights: View) -> None:
        """`Recorder.depthwise` on arrangements of the factors."""
        assert self.weight_offsets is None
        pal.depthwise(out, x, weights, self._epilogue(pal, out, weights, weights.rank - 1, out.shape[-1:]))

    def _missing(self, pal: Recorder, x: View, row_rank: int, channels: Extents) -> Value | None:
        if self.weight_offsets is None:
            return None
        rows, depth = x.shape[:row_rank], x.shape[row_rank:]
        sums, reach = pal.temporary(np.int32, rows), 255 * math.prod(depth)
        pal.reduce(sums, "sum", x, depth, lambda total: total - self.zero * math.prod(depth))
        return clamp(sums.reshape(*rows, 1), -reach, reach) * spread(self.weight_offsets, channels)

    def _epilogue(
        self, pal: Recorder, out: View, weights: View, depth_rank: int, channels: Extents
    ) -> Epilogue:
        surplus = self.zero
        if not surplus.is_known or surplus.known.any():
            sums = _weight_sums(pal, weights, depth_rank)
            surplus *= sums.reshape(*sums.shape[:-1], *(1,) * (out.rank - sums.rank), sums.shape[-1])
        return lambda total: self.finish(total, surplus, channels)


def _weight_sums(pal: Recorder, weights: View, depth_rank: int) -> View:
    """Integer `weights` [..., *depth, n] summed over their depth, as [..., n]. Constants are summed once."""
    if weights.is_constant:
        return column_sums(weights, depth_rank)
    batch_rank = weights.rank - depth_rank - 1
    batch, depth = weights.unbroadcast().shape[:batch_rank], weights.shape[batch_rank:-1]
    distinct = weights.strided((*batch, *weights.shape[batch_rank:]), weights.strides)
    is_narrow = weights.dtype.itemsize <= 2 and math.prod(depth) < 2**15
    sums = pal.temporary(np.int32 if is_narrow else np.int64, (*batch, weights.shape[-1]))
    pal.reduce(sums, "sum", distinct.move_axis(-1, batch_rank), depth)
    if is_narrow:  # so that the epilogue need not allow for an overflow
        reach = capacity(math.prod(depth)) * intervals.magnitude(intervals.of_view(weights))
        sums.buffer.intervals[sums.dtype] = -min(reach, 2**31), min(reach, 2**31 - 1)
    return sums


def spread(per_channel: Array, channels: Extents) -> Array:
    """One number or one for each channel, shaped to broadcast against the sums."""
    return per_channel.reshape(tuple(map(int, channels)) if per_channel.size > 1 else ())
