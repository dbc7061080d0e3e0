"""Prefetches in-place weights, which are read in an order that the hardware does not predict."""

from __future__ import annotations

import itertools
import math

from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Operands, Position, moved
from circlet.pal.compiler.cpu.in_place.formats import StoredWeights
from circlet.pal.compiler.routine import SCALES, WEIGHTS
from circlet.pal.ir.constants import ALIGNMENT

_STREAM_AHEAD_BYTES = 16 * 1024
"""How far ahead weights are prefetched. Nearer, they come too late to keep memory busy."""
_COLUMN_AHEAD_BYTES = 1024
"""The same for each of several long columns, which the hardware also follows."""
_USUAL_ROWS = 16
"""Assumed when the number of rows is only known at run time."""


def prefetch_step(operands: Operands, weights: StoredWeights, at: Position, patch: Patch) -> None:
    storage = operands.routine.storage
    assert storage is not None
    if storage.has_scratch:
        _prefetch_next_columns(operands, weights, at, patch.size[1])
        return
    pitch = 3 if storage.format == "float24" else 1
    if operands.routine.tile.streams:
        _prefetch_each_column(operands, at, patch.size[2], weights.per_step * pitch)
    else:
        _prefetch_stream(operands, WEIGHTS, at, patch.size[2], weights.per_step, pitch)
    if weights.scales_sums:
        _prefetch_stream(operands, SCALES, at, patch.size[2], weights.per_step, block=storage.block)


def prefetch_epilogue(operands: Operands, patch: Patch) -> None:
    """Prefetches what the epilogue touches, since the output's rows are far apart and seldom in cache."""
    axis, (_, height, width) = operands.routine.kept - 1, patch.size
    for number, operand in enumerate(operands.routine.operands):
        if operand.strides[axis] == 1 and operand.strides[axis - 1] != 0:
            for row in range(height):
                operands.prefetch(number, operands.at_point(patch.at, (0, row, width - 1)))


def _prefetch_stream(
    operands: Operands, operand: int, at: Position, width: int, per_step: int, pitch: int = 1, block: int = 1
) -> None:
    """A tile's columns lie end to end, and memory is quickest when it is asked for them in that order."""
    builder, kept, item = operands.builder, operands.routine.kept, operands.routine.operands[operand].itemsize
    *pieces, last = at[kept:]
    spread = [index.times(builder, width) for index in (*pieces, last.over(builder, block))]
    tile = width * math.prod(operands.extents[kept:]) * pitch // block
    ahead = max(_STREAM_AHEAD_BYTES // item // block, tile)
    for line in range(0, -(-width * per_step * pitch // block), ALIGNMENT // item):
        operands.prefetch(operand, (*at[:kept], *spread), ahead + line)


def _prefetch_each_column(operands: Operands, at: Position, width: int, per_step: int) -> None:
    item = operands.routine.operands[WEIGHTS].itemsize
    for column, line in itertools.product(range(width), range(0, per_step, ALIGNMENT // item)):
        start = operands.at_point(at, (0, 0, column))
        operands.prefetch(WEIGHTS, start, _COLUMN_AHEAD_BYTES // item + line, is_soon=True)


def _prefetch_next_columns(operands: Operands, weights: StoredWeights, at: Position, height: int) -> None:
    """Prefetches the next tile's columns of weights, evenly over the steps of all the rows."""
    builder, routine, depth = operands.builder, operands.routine, operands.extents[-1]
    axis, width = routine.kept - 1, routine.tile.size[2]
    rows = routine.extents[axis - 1] or _USUAL_ROWS
    done = at[axis - 1].modulo(builder, rows).times(builder, depth)
    done = done.add(builder, at[-1].times(builder, height))
    share = done.times(builder, width).over(builder, rows)
    ahead = moved(at, axis, at[axis].plus(width).add(builder, share.over(builder, depth)))
    ahead = moved(ahead, len(at) - 1, share.modulo(builder, depth))
    for start in range(0, -(-width * height * weights.per_step // rows), weights.per_vector):
        operands.prefetch(WEIGHTS, ahead, start)
