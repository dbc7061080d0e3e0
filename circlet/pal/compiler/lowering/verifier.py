"""Rejects a program that a required stage has missed, whose code would be wrong and not say so.

It takes one look at each step, so every compilation runs it on the way into `assemble`.
"""

from __future__ import annotations

from circlet.pal.compiler.lowering.float_order import depends_on_order
from circlet.pal.compiler.lowering.rescales import needs_spelling
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import OrderedDot, OrderedReduce, PackedProduct, SumOrder, has_order
from circlet.pal.compiler.target import Target
from circlet.pal.ir.program import Compute, Dot, Product, Program, Reduce, Step, all_steps
from circlet.pal.ir.verifier import InvalidProgram, is_in_bounds


def verify_ready(program: Program, options: Options) -> None:
    if program.samples != options.samples:
        raise InvalidProgram(None, f"the program is not batched for {options.samples} samples")
    for step in all_steps(program.steps):
        if reason := _what_is_missing(step, options.target):
            raise InvalidProgram(step, reason)


def _what_is_missing(step: Step, target: Target) -> str | None:
    if isinstance(step, Compute) and needs_spelling(step, target):
        return "its rescales are not spelled out"
    if isinstance(step, PackedProduct):
        is_laid_out = step.x.dtype == step.layout.dtype and is_in_bounds(step.x, step.layout.read)
        return None if is_laid_out else "its inputs are not laid out for its instruction"
    is_float_sum = isinstance(step, Reduce) and depends_on_order(step)
    is_float_dot = isinstance(step, Dot) and step.x.dtype.kind == "f"
    if (is_float_sum or is_float_dot) and not isinstance(step, OrderedReduce | OrderedDot):
        return "the order of its float sum is not settled"
    if has_order(step, SumOrder.IN_PLACE):
        return "its in-place weights are not expanded"
    if has_order(step, SumOrder.WINOGRAD):
        return "its transforms are not expanded"
    return "its weights are not packed" if isinstance(step, Product) else None
