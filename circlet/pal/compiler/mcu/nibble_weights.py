"""Makes a dot's 4-bit weights unsigned, so that `recode_weights` can store two in a byte.

Each column's least weight comes off, and the epilogue adds it back, times the sum of the row's inputs.
"""

from __future__ import annotations

import math

import numpy as np

from circlet.pal.compiler.mcu.codes import LARGEST_NIBBLE, LEAST_SAVED_BYTES
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.byte_weights import with_row_sums
from circlet.pal.ir import intervals
from circlet.pal.ir.program import Compute, Dot, Program, Step

LEAST_NIBBLES = 2 * LEAST_SAVED_BYTES


def make_nibbles_unsigned(program: Program, options: Options) -> Program:
    def change(step: Compute) -> list[Step]:
        if not isinstance(step, Dot) or not _may_have_nibbles(step):
            return [step]
        by_column = step.weights.unbroadcast().array.astype(np.int32)
        by_column = by_column.reshape(-1, by_column.shape[-1])
        least = by_column.min(0)
        return with_row_sums(step, least) if (by_column - least).max() <= LARGEST_NIBBLE else [step]

    return program.transformed(change)


def _may_have_nibbles(dot: Dot) -> bool:
    """Whether its weights are many and small, and its sums would fit 32 bits."""
    x, weights = dot.x, dot.weights
    if "f" in (x.dtype.kind, weights.dtype.kind) or not weights.is_constant or x.dtype.itemsize > 2:
        return False
    largest_x, largest_weight = (intervals.magnitude(intervals.of_view(view)) for view in (x, weights))
    is_shallow = largest_x * LARGEST_NIBBLE * math.prod(dot.depth) < 2**31
    is_many = weights.unbroadcast().size >= LEAST_NIBBLES
    return largest_weight <= LARGEST_NIBBLE and is_shallow and is_many
