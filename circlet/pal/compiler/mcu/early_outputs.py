"""Writes each output as soon as it can be, where that frees more memory than it takes.

A program copies to its outputs last, and fusion moves a layer's final step into that copy. With several
outputs, the temporaries of all those layers would then wait until the end.
"""

from __future__ import annotations

from collections import Counter

from circlet.pal.compiler.options import Options
from circlet.pal.ir.program import Compute, Program, Step, all_steps, views_of
from circlet.pal.ir.views import Buffer, Role


def write_outputs_early(program: Program, options: Options) -> Program:
    def written(step: Step) -> set[Buffer]:
        return {each.out.buffer for each in all_steps([step]) if isinstance(each, Compute)}

    computing = [step for step in all_steps(program.steps) if isinstance(step, Compute)]
    readers = Counter(buffer for step in computing for buffer in {view.buffer for view in step.reads})
    users = Counter(view.buffer for step in all_steps(program.steps) for view in views_of(step))
    steps: list[Step] = []
    for step in program.steps:
        position = len(steps)
        if isinstance(step, Compute) and step.out.buffer.role is Role.OUTPUT and not step.can_fail:
            sources = {view.buffer for view in step.reads}
            freed = sum(each.nbytes for each in sources if each.role is Role.TEMPORARY and readers[each] == 1)
            if users[step.out.buffer] == 1 and freed >= step.out.buffer.nbytes:
                while position and sources.isdisjoint(written(steps[position - 1])):
                    position -= 1
        steps.insert(position, step)
    return program.with_steps(steps)
