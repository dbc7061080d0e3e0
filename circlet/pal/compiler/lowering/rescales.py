"""Spells out each rescale in plain arithmetic, for a target that has no instruction for it.

`simplify` does the same on its way, so as to fold constants into the result, but it is optional.
"""

from __future__ import annotations

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.simplify import with_rescales_chosen
from circlet.pal.compiler.target import Target
from circlet.pal.ir.operations import RESCALES
from circlet.pal.ir.program import Compute, Program
from circlet.pal.ir.rewriting import with_formulas


def spell_out_rescales(program: Program, options: Options) -> Program:
    def spell(step: Compute) -> list[Compute]:
        if not needs_spelling(step, options.target):
            return [step]
        return [with_formulas(step, lambda formula: with_rescales_chosen(formula, options.target))]

    return program.transformed(spell)


def needs_spelling(step: Compute, target: Target) -> bool:
    return not target.has_rescale and any(node.op in RESCALES for node in step.nodes)
