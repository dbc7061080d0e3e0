"""Splits large dots of one row, which are dense layers, to save flash and to allow a quicker multiply.

Columns that would leave a panel part empty get a narrower one, which saves flash. Sums too long for
`Multiply.SUMMED_COLUMNS` go in pieces that are not.
"""

from __future__ import annotations

import numpy as np

from circlet.pal.compiler.lowering.weight_packing import chained
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.routine import SUMMED_REACH, Multiply
from circlet.pal.ir import intervals
from circlet.pal.ir.program import Compute, Dot, Program, Step
from circlet.pal.ir.rewriting import sliced

_LEAST_SAVED_BYTES = 512
_MOST_PIECES = 64


def split_dense_layers(program: Program, options: McuOptions) -> Program:
    target = options.target

    def split(step: Compute) -> list[Step]:
        if not isinstance(step, Dot) or step.rows > 1:
            return [step]
        if step.weights.rank != 2 or not step.weights.is_constant:
            return [step]
        parts = _by_columns(step, target.widest_panel)
        is_bytes = step.x.dtype.itemsize == step.weights.dtype.itemsize == 1
        if is_bytes and Multiply.SUMMED_COLUMNS in target.recodings:
            return [piece for part in parts for piece in _by_depth(part)]
        return [*parts]

    return program.transformed(split)


def _by_columns(dot: Dot, panel: int) -> list[Dot]:
    depth, columns = dot.weights.shape
    whole = columns - columns % panel
    if not whole or (-columns % panel) // 2 * 2 * depth * dot.weights.dtype.itemsize < _LEAST_SAVED_BYTES:
        return [dot]
    return [sliced(dot, dot.out.rank - 1, *part) for part in ((0, whole), (whole, columns - whole))]


def _by_depth(dot: Dot) -> list[Dot]:
    depth, reach = dot.weights.shape[0], intervals.magnitude(intervals.of_view(dot.x))
    magnitudes = np.abs(dot.weights.array.astype(np.int16))
    for count in range(1, _MOST_PIECES + 1):
        size = 4 * -(-depth // (4 * count))
        sums = np.add.reduceat(magnitudes, np.arange(0, depth, size), dtype=np.int64)
        if reach * int(sums.max()) < SUMMED_REACH:
            return chained(dot, 0, size) if count > 1 else [dot]
    return [dot]
