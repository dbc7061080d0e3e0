"""Lists the ways to build a program within an arena budget, in the order to try them for a flash budget.

Row fusion trades time for arena, and unrolling trades flash for time. Code size is known only once the code
is generated, so the caller builds the plans in turn until one fits.
"""

from __future__ import annotations

from typing import NamedTuple

from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.pipeline import balanced, fusions
from circlet.pal.compiler.mcu.tiling import UNROLLINGS, Unrolling
from circlet.pal.compiler.steps import PackedDot
from circlet.pal.ir.constants import round_up
from circlet.pal.ir.program import Program, all_steps
from circlet.pal.memory.layout import Layout
from circlet.pal.memory.overlap import BLOCK_ALIGNMENT, lay_out_arena


class Budgets(NamedTuple):
    """The most bytes that a build may take. None is no limit."""

    arena_bytes: int | None = None
    flash_bytes: int | None = None


class Candidate(NamedTuple):
    """A program that is ready for `lower`."""

    program: Program
    layout: Layout
    unrolling: Unrolling = UNROLLINGS[0]

    @property
    def spare_bytes(self) -> int:
        """How far a dot may read past its inputs, where those meet only the padding of its weights."""
        overruns = (
            (step.multiply.group * step.split_k - step.layout.used - 1) * step.x.dtype.itemsize
            for step in all_steps(self.program.steps)
            if isinstance(step, PackedDot)
        )
        return max(overruns, default=0)

    @property
    def arena_bytes(self) -> int:
        return round_up(self.layout.size + self.spare_bytes, BLOCK_ALIGNMENT)


def plans_within(program: Program, options: McuOptions, budgets: Budgets) -> list[Candidate]:
    """From the fastest code to the shortest. If none fits the arena, only the smallest, to be reported.

    Without an arena budget, the usual balance of memory and time stands unless its code is too large.
    """
    offered, too_large = fusions(program, options), []
    by_speed = (
        Candidate(f.program, lay_out_arena(f.program)) for f in sorted(offered, key=lambda f: f.cycles)
    )
    if budgets.arena_bytes is None:
        plans = [Candidate(*balanced(program, offered))]
        if budgets.flash_bytes is not None:
            plans.append(next(by_speed))
    else:
        for plan in by_speed:
            if plan.arena_bytes <= budgets.arena_bytes:
                plans = [plan]
                break
            too_large.append(plan)
        else:
            return [min(too_large, key=lambda plan: plan.layout.size)]
    return [plan._replace(unrolling=unrolling) for unrolling in UNROLLINGS for plan in plans]
