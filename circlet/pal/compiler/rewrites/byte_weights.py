"""Narrows the 9-bit weights of a uint8 model's dots to bytes.

One offset comes off all of a dot's weights, and the epilogue adds it back, times the sum of the row's inputs.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.formula import Kind, load
from circlet.pal.ir import intervals
from circlet.pal.ir.constants import derived
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.program import Compute, Dot, Product, Program, Reduce, Step
from circlet.pal.ir.recorder import accumulator, product_interval
from circlet.pal.ir.rewriting import same_as, with_accumulator
from circlet.pal.ir.views import Array, allocate

_INT8 = np.dtype(np.int8)
DEEPEST = 2**14
"""The greatest depth whose sums are sure to fit 32 bits."""


def narrow_dots(program: Program, options: Options) -> Program:
    """Every dot that allows it, which halves the size of its weights."""

    def narrow(step: Compute) -> list[Step]:
        if isinstance(step, Dot) and has_nine_bit_weights(step) and math.prod(step.depth) <= DEEPEST:
            return with_row_sums(step)
        return [step]

    return program.transformed(narrow)


def has_nine_bit_weights(step: Product) -> bool:
    """Whether it multiplies bytes by constant weights that are bytes less a zero point."""
    weights = step.weights
    if step.x.dtype.itemsize > 1 or weights.dtype != np.int16 or not weights.is_constant:
        return False
    low, high = intervals.of_view(weights)
    return high - low <= 255 and low >= -256 and high <= 254 and not is_symbolic(*weights.shape)


def with_row_sums(dot: Dot, offsets: Array | None = None) -> list[Step]:
    """`dot` with each column's weights less its offset. By default, one offset makes them all fit int8."""
    offsets = np.array([intervals.of_view(dot.weights)[0] + 128]) if offsets is None else offsets
    source, key = dot.weights.unbroadcast(), ("offset", offsets.tobytes())
    weights = derived(source, key, lambda: source.array - offsets, _INT8).broadcast(dot.weights.shape)
    terms, rows, count = load(dot.x), dot.out.shape[:-1], math.prod(dot.depth)
    shared, own = (int(offsets[0]), 1) if (offsets == offsets[0]).all() else (1, offsets)
    missing = accumulator(Kind.INT, (count * terms.low, count * terms.high)) * shared
    sums = allocate(np.int32, rows)
    total = accumulator(Kind.INT, product_interval(dot.x, weights, len(dot.depth)))
    total += same_as(load(sums.reshape(*rows, 1)), missing) * own
    value = with_accumulator(dot.value, total)
    return [
        Reduce(dot.origin, sums, missing, "sum", terms, dot.depth),
        replace(dot, weights=weights, value=value),
    ]
