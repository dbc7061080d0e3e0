"""Shifts a buffer toward its front in place, where a kernel does so through a temporary.

Kernels drop the oldest entries of their state that way, since a step may not read what it overwrites.
On a microcontroller a map runs front to back on one thread, so the temporary and one copy can go.
"""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

from circlet.pal.compiler.options import Options
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Map, Program, Step, all_steps, blocks_of, views_of
from circlet.pal.ir.views import Role, View


class Slide(Map):
    """A copy toward the front of its own buffer. It may overlap its source: a map runs front to back."""


def shift_in_place(program: Program, options: Options) -> Program:
    uses = Counter(view.buffer for step in all_steps(program.steps) for view in views_of(step))
    replaced: dict[Step, list[Step]] = {}
    blocks = [program.steps, *(block for step in all_steps(program.steps) for block in blocks_of(step))]
    for first, second in (pair for block in blocks for pair in pairwise(block)):
        if (there := _dense_copy(first)) and (back := _dense_copy(second)):
            (temporary, source), (out, copied) = there, back
            is_private = temporary.buffer.role is Role.TEMPORARY and uses[temporary.buffer] == 2
            is_shift = out.buffer is source.buffer and out.offset < source.offset
            if is_private and is_shift and copied == temporary:
                assert isinstance(first, Map)
                replaced[first], replaced[second] = [Slide(first.origin, out, first.value)], []
    return program.transformed(lambda step: replaced.get(step, [step]))


def _dense_copy(step: Step) -> tuple[View, View] | None:
    """Its destination and source, if the step copies one run of elements to a fixed place."""
    if type(step) is not Map or step.offset is not None or step.value.op is not Op.LOAD or step.value.args:
        return None
    out, source = step.out, step.value.detail
    is_plain = all(view.is_dense and not view.moves for view in (out, source))
    return (out, source) if is_plain and (out.shape, out.dtype) == (source.shape, source.dtype) else None
