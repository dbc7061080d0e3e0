"""Cuts each large call into one part for each thread. Each output is computed just as it would have been."""

from __future__ import annotations

from itertools import pairwise

from circlet.pal.compiler.assembly import Assembly, Call, Parallel
from circlet.pal.compiler.cpu.costs import cycles
from circlet.pal.compiler.routine import TILED_AXES
from circlet.pal.image.abi import WORTH_A_THREAD_CYCLES
from circlet.pal.ir.extents import hint

_SMALLEST_PART_CYCLES = 8000
"""Handing a part to another core and waiting for it costs up to a few thousand cycles."""
_TRANSFORM_WEIGHT = 4
"""A transform is shared out along with the longer dot beside it, so that each core's points stay its own."""
_EVEN_ENOUGH = 1.15
"""The longest part over a perfect share."""


def parallelize(assembly: Assembly, threads: int) -> Assembly:
    if threads == 1 or cycles(assembly.commands) <= 2 * WORTH_A_THREAD_CYCLES:  # cores also trade each layer
        return assembly
    return assembly.with_calls(lambda call: _shared_out(call, threads))


def _shared_out(call: Call, threads: int) -> Call | Parallel:
    routine, extents = call.routine, list(map(hint, call.extents))
    weight = _TRANSFORM_WEIGHT if routine.stages else 1
    parts = min(threads, hint(cycles([call])) * weight // _SMALLEST_PART_CYCLES)
    if parts < 2 or call.messages:
        return call
    units = [1] * (routine.kept - 1) + [routine.panel or 4 * routine.lanes]
    if routine.stages:  # a patch is transformed whole
        units[-TILED_AXES:-1] = extents[routine.kept - TILED_AXES : routine.kept - 1]
    counts = [-(-extent // unit) for extent, unit in zip(extents, units, strict=False)]
    waste = [
        min(-(-n // parts) * unit, whole) * parts / whole
        for n, unit, whole in zip(counts, units, extents, strict=False)
    ]
    # The outermost axis that shares evenly, so that a core mostly reads what it wrote in the layer before.
    axis = next((axis for axis, each in enumerate(waste) if each < _EVEN_ENOUGH), waste.index(min(waste)))
    parts, unit, extent = min(parts, counts[axis]), units[axis], call.extents[axis]
    count = -(-extent // unit)
    if parts < 2 or count < parts:  # the second is the guard that no part is empty
        return call
    ends = [*(-(-count * part // parts) * unit for part in range(parts)), extent]
    return Parallel(tuple(_part(call, axis, start, end - start) for start, end in pairwise(ends)))


def _part(call: Call, axis: int, start: int, count: int) -> Call:
    """The same call on a range of one axis."""
    call = call.shifted([start * stride for stride in call.axes[axis].strides])
    numbers = (*call.numbers[:axis], count, *call.numbers[axis + 1 :])
    routine = call.routine
    if routine.extents[axis] is not None:
        routine = routine._replace(extents=(*routine.extents[:axis], count, *routine.extents[axis + 1 :]))
    return call._replace(routine=routine, numbers=numbers)
