"""Specialized routines, which have their extents and strides compiled in."""

from __future__ import annotations

from functools import cache

from circlet.pal.compiler.assembly import Assembly, Call
from circlet.pal.compiler.cpu.tiling import choose_tile
from circlet.pal.compiler.routine import Routine
from circlet.pal.compiler.target import Target
from circlet.pal.ir.extents import is_symbolic


def specialize(assembly: Assembly, target: Target) -> Assembly:
    """Compile in every number that is not symbolic, and choose the tiles."""
    tiled = cache(lambda routine: routine._replace(tile=choose_tile(routine, target)))
    return assembly.with_calls(lambda call: call._replace(routine=tiled(_exact(call))))


def _exact(call: Call) -> Routine:
    routine = call.routine
    if len(routine.operands) == len(routine.value) == 1:
        return routine  # borders are many, small and all alike, so one routine fills them all
    numbers = zip(call.numbers, routine.numbers, strict=True)
    return routine.with_numbers([fixed if is_symbolic(n) else n for n, fixed in numbers])
