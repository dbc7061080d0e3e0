"""Lets a float dot skip the depths at which its inputs are zero, as half of them are after a ReLU.

Neighbouring pixels mostly have their zeros in the same channels, so all the rows of a tile skip together.
With finite weights a product of zero changes at most the sign of a sum of zero, which a bias then erases.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.steps import PackedDot
from circlet.pal.formula import Value
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Program, Step, all_steps

_LEAST_DEPTH, _LEAST_PANEL = 64, 16
"""In a shallower or narrower tile, looking for zeros costs more than it saves."""
_IMAGE_RANK = 4


def skip_zero_inputs(program: Program, options: Options) -> Program:
    if options.target.multiplies_by_lane:  # one load there serves several depths
        return program
    steps = (step for step in all_steps(program.steps) if isinstance(step, Compute))
    rectified = {step.out.buffer for step in steps if _is_rectified(step.value)}

    def mark(step: Compute) -> list[Step]:
        if isinstance(step, PackedDot) and step.x.buffer in rectified and _can_skip(step):
            return [replace(step, skips_zeros=True)]
        return [step]

    return program.transformed(mark)


def _is_rectified(value: Value) -> bool:
    """Whether it ends in a ReLU, with or without an upper limit."""
    if value.op is Op.MINIMUM:
        return any(map(_is_rectified, value.args))
    return value.op is Op.MAXIMUM and any(arg.op is Op.LITERAL and arg.detail == 0 for arg in value.args)


def _can_skip(dot: PackedDot) -> bool:
    if dot.multiply is not Multiply.FLOAT or not dot.is_packed or (dot.split_k, dot.chains) != (1, 1):
        return False
    if dot.out.rank < _IMAGE_RANK and dot.rows != 1:  # unrelated samples seldom share their zeros
        return False
    if dot.x.strides[-1] != 1 or dot.depth[-1] < _LEAST_DEPTH or dot.panel < _LEAST_PANEL:
        return False
    assert dot.weights.buffer.data is not None
    users = [node for node in dot.nodes if any(arg.op is Op.ACCUMULATOR for arg in node.args)]
    is_erased = bool(users) and all(node.op is Op.ADD and any(map(_is_bias, node.args)) for node in users)
    return is_erased and bool(np.isfinite(dot.weights.buffer.data.view(np.float32)).all())


def _is_bias(value: Value) -> bool:
    """Whether it is known, and nowhere -0: adding it then gives the same for either zero."""
    return value.is_known and not np.signbit(value.known[value.known == 0]).any()
