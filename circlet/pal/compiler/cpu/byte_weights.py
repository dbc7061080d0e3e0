"""Narrows the 9-bit weights of uint8 models to bytes, where the CPU then multiplies them twice as fast.

Dots go as in `rewrites.byte_weights`, if they are large enough to gain. A depthwise layer reads a tap twice,
for two halves of its weight. That is free for the middle of three taps, since a word holds four, and the
middle is where the few large weights nearly always are.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.byte_weights import DEEPEST, has_nine_bit_weights, with_row_sums
from circlet.pal.compiler.steps import SumOrder, depth_runs, has_order
from circlet.pal.ir.constants import derived
from circlet.pal.ir.program import Compute, Depthwise, Dot, Program, Step
from circlet.pal.ir.views import Array

_INT8 = np.dtype(np.int8)
_ROW_INSTRUCTIONS = 4
"""For combining the lanes of a row's sum, and storing it."""


def narrow_weights(program: Program, options: Options) -> Program:
    def narrow(step: Compute) -> list[Step]:
        if not isinstance(step, Dot | Depthwise) or has_order(step, SumOrder.IN_PLACE):
            return [step]
        if not has_nine_bit_weights(step):
            return [step]
        if isinstance(step, Depthwise):
            return [_with_repeated_taps(step)]
        return with_row_sums(step) if _repays_row_sums(step, options.target.lanes) else [step]

    return program.transformed(narrow) if options.target.quad_input else program


def _repays_row_sums(dot: Dot, lanes: int) -> bool:
    """Compares the instructions for each row. Two units can multiply, and four can do the rest."""
    runs = depth_runs(dot)
    if not runs or runs[-1][1] != 1 or math.prod(dot.depth) > DEEPEST:
        return False
    *outer, inner = (extent for extent, _ in runs)
    vectors = dot.out.shape[-1] / lanes
    saved = 2 * vectors * math.prod(outer) * (-(-inner // 2) - -(-inner // 4))
    return saved > 2 * math.prod(outer) * -(-inner // lanes) + _ROW_INSTRUCTIONS + vectors


def _with_repeated_taps(step: Depthwise) -> Depthwise:
    x, weights = step.x, step.weights.array
    rest = weights - weights.clip(-128, 127)
    if step.depth[-1:] == (3,) and not rest[..., ::2, :].any():

        def arrange() -> Array:
            taps = (weights - rest)[..., [0, 1, 1, 2], :]
            taps[..., 2, :] = rest[..., 1, :]
            return np.asarray(taps.reshape(*taps.shape[:-2], 2, 2, -1))

        x = x.strided((*x.shape[:-2], 2, 2, x.shape[-1]), (*x.strides[:-1], *x.strides[-2:]))
        return replace(step, x=x, weights=derived(step.weights, "middle twice", arrange, _INT8))
    rows = step.out.rank - 1
    x = x.strided((*x.shape[:rows], 2, *x.shape[rows:]), (*x.strides[:rows], 0, *x.strides[rows:]))
    halves = derived(step.weights, "all twice", lambda: np.stack([weights - rest, rest]), _INT8)
    return replace(step, x=x, weights=halves)
