"""Copies a dot's bytes to int16 first, where it uses each so often that widening it every time costs more.

The copy is a step of its own, so that row fusion can keep it to a few rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from circlet.pal.compiler.lowering.activation_layout import copied_inputs
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.steps import PackedDot
from circlet.pal.ir.program import Compute, Program, Step

LEAST_USES = (32, 48)
"""The thresholds to try. Copying an element takes what 8 of its products save, but also memory and calls."""


def widen_inputs(program: Program, least_uses: int) -> Program:
    def widen(step: Compute) -> list[Step]:
        if not isinstance(step, PackedDot) or step.multiply is not Multiply.QUAD or step.rows == 1:
            return [step]
        low, high = step.x._replace(moves=()).span()
        if step.x.dtype.itemsize > 1 or step.operations * step.multiply.group < least_uses * (high - low):
            return [step]
        step = replace(step, layout=step.layout._replace(dtype=np.dtype(np.int16), shift=0))
        copy, x = copied_inputs(step)
        x.buffer.intervals[x.dtype] = copy.value.low, copy.value.high
        return [copy, replace(step, x=x)]

    return program.transformed(widen)
