"""Cuts a large call into one part for each thread. Each output is computed just as it would have been."""

from __future__ import annotations

from circlet.pal.native.lowering import Call
from circlet.pal.native.tiling import estimate_cycles

_SMALLEST_PART_CYCLES = 8000
"""Handing a part to another core and waiting for it costs up to a few thousand cycles."""


def share_out(call: Call, threads: int) -> list[Call]:
    routine, extents = call.routine, call.extents
    parts = min(threads, estimate_cycles(routine, extents) // _SMALLEST_PART_CYCLES)
    if parts < 2 or call.messages:
        return [call]
    columns = routine.kept - 1
    units = [1] * columns + [routine.panel or 4 * routine.lanes]

    def waste(axis: int) -> float:
        """The time that the longest part takes, against a perfect share."""
        count = -(-extents[axis] // units[axis])
        longest = min(-(-count // parts) * units[axis], extents[axis])
        return longest * parts / extents[axis]

    # The outermost axis that shares evenly, so that a core mostly reads what it wrote in the layer before.
    order = range(routine.kept)
    axis = next((axis for axis in order if waste(axis) < 1.15), min(order, key=waste))
    size = -(-extents[axis] // (units[axis] * parts)) * units[axis]
    return [
        call.part(axis, start, min(size, extents[axis] - start)) for start in range(0, extents[axis], size)
    ]
