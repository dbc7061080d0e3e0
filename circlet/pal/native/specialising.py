"""Decides which of a routine's numbers are compiled in, and which are arguments.

Everything is compiled in at first. When an interpreter meets the same step with other extents or
strides, those that differ become arguments for good. So a model that is run at one shape gets code for
exactly that shape, even if its signature allows others, and after the first few new shapes nothing more
is compiled.
"""

from __future__ import annotations

from collections.abc import Hashable

from circlet.pal.native.routine import Number, Routine
from circlet.pal.native.targets import Target
from circlet.pal.native.tiling import choose_tile


class Specialiser:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._steady: dict[Hashable, list[Number]] = {}
        self._tiled: dict[Routine, Routine] = {}

    def specialise(self, place: Hashable, routine: Routine) -> tuple[Routine, list[int]]:
        """The routine to compile for the step at `place`, and the numbers that it takes as arguments."""
        numbers = routine.numbers
        key = (place, routine.with_numbers(_structure(routine)))
        # Borders are many, small and all alike, so one routine fills them all.
        is_fill = len(routine.operands) == len(routine.value) == 1
        before = self._steady.get(key, key[1].numbers if is_fill else numbers)
        steady = self._steady[key] = [
            old if old == new else None for old, new in zip(before, numbers, strict=True)
        ]
        general = routine.with_numbers(steady)
        if general not in self._tiled:
            self._tiled[general] = general._replace(tile=choose_tile(general, self._target))
        return self._tiled[general], [
            n for n, kept in zip(numbers, steady, strict=True) if kept is None and n is not None
        ]


def _structure(routine: Routine) -> list[Number]:
    """The numbers that emitters need to know: unit and zero strides, and the shape of packed weights."""
    rank, numbers = len(routine.extents), routine.numbers
    has_fixed_weights = routine.is_packed or routine.method == "depthwise"
    extents = [
        n if has_fixed_weights and axis >= routine.kept - 1 else None for axis, n in enumerate(numbers[:rank])
    ]
    return extents + [stride if stride in (0, 1) else None for stride in numbers[rank:]]
