"""Searches for the fastest build of a program that fits an arena budget and a flash budget.

Row fusion trades time for arena, and unrolling trades flash for time. Code size is known only once the code
is generated, so candidates are built in order of speed until one fits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from circlet.pal.compiler.assembly import Assembly
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.pipeline import balanced, fusions, lower, optimize
from circlet.pal.compiler.mcu.tiling import UNROLLINGS
from circlet.pal.ir.program import Program
from circlet.pal.memory.layout import Layout
from circlet.pal.memory.overlap import lay_out_arena


class Budgets(NamedTuple):
    """The most bytes that a build may take. None is no limit."""

    arena_bytes: int | None = None
    flash_bytes: int | None = None


class Build(Protocol):
    @property
    def arena_bytes(self) -> int: ...

    @property
    def flash_bytes(self) -> int: ...


_B = TypeVar("_B", bound=Build)


def fit_to_budgets(
    program: Program, options: McuOptions, budgets: Budgets, build: Callable[[Program, Layout, Assembly], _B]
) -> _B:
    """The fastest result of `build` that fits. If none does, the smallest, for the caller to report.

    Without an arena budget, the usual balance of memory and time stands unless its code is too large.
    """
    if budgets == Budgets():
        optimized, layout = optimize(program, options)
        return build(optimized, layout, lower(optimized, options, layout))
    arena, flash = (math.inf if budget is None else budget for budget in budgets)

    def built(plan: tuple[Program, Layout], level: int = 0) -> _B:
        return build(*plan, lower(plan[0], options, plan[1], UNROLLINGS[level]))

    offered, too_large = fusions(program, options), []
    for fusion in sorted(offered, key=lambda each: each.cycles):
        fastest = fusion.program, lay_out_arena(fusion.program)
        if fastest[1].size <= arena and (first := built(fastest)).arena_bytes <= arena:
            break
        too_large.append(fastest)
    else:
        return built(min(too_large, key=lambda plan: plan[1].size))
    plans, tried = [balanced(program, offered), fastest] if budgets.arena_bytes is None else [fastest], []
    for level in range(len(UNROLLINGS)):
        for plan in plans:
            tried.append(first if plan is fastest and not level else built(plan, level))
            if tried[-1].flash_bytes <= flash:
                return tried[-1]
    return min(tried, key=lambda each: each.flash_bytes)
