"""Specialized routines, which have their extents and strides compiled in."""

from __future__ import annotations

from functools import cache

from circlet.pal.compiler.assembly import Assembly, Call
from circlet.pal.compiler.cpu.tiling import choose_tile, for_distant_weights
from circlet.pal.compiler.routine import Routine
from circlet.pal.compiler.target import Target
from circlet.pal.ir.extents import is_symbolic

_SHORT_FILL = 256
"""A fill of rows up to this long has their length compiled in, unless the target has masks."""

_DISTANT_CACHES = 2.5
"""Weights that would fill the second cache so often are worth prefetching even if it is larger."""


def specialize(assembly: Assembly, target: Target) -> Assembly:
    """Compile in every number that is not symbolic, and choose the tiles."""
    are_distant = sum(each.nbytes for each in assembly.constants) > _DISTANT_CACHES * target.caches.second

    @cache
    def tiled(routine: Routine) -> Routine:
        routine = routine._replace(tile=choose_tile(routine, target))
        return for_distant_weights(routine, target) if are_distant else routine

    return assembly.with_calls(lambda call: call._replace(routine=tiled(_exact(call, target))))


def _exact(call: Call, target: Target) -> Routine:
    routine = call.routine
    if len(routine.operands) == len(routine.value) == 1:
        # Borders are many, small and all alike, so they share routines. But without masks, the last
        # elements of a row of unknown length are stored one at a time.
        width = call.extents[-1]
        is_shared = target.has_masks or is_symbolic(width) or width > _SHORT_FILL
        return routine if is_shared else routine._replace(extents=(*routine.extents[:-1], width))
    numbers = zip(call.numbers, routine.numbers, strict=True)
    return routine.with_numbers([fixed if is_symbolic(n) else n for n, fixed in numbers])
