"""Statistics of each row of a tensor, that is, along its last axis."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from circlet.pal.formula import Kind, Operand, Value, clamp, load, to_float
from circlet.pal.ir.program import Reduction
from circlet.pal.ir.recorder import Epilogue, Recorder, unchanged
from circlet.pal.ir.views import Extents


def per_row(
    pal: Recorder,
    dtype: DTypeLike,
    shape: Extents,
    how: Reduction,
    terms: Operand,
    epilogue: Epilogue = unchanged,
) -> Value:
    """`terms` of `shape` combined along the last axis, as a value that broadcasts against them."""
    result = pal.temporary(dtype, shape[:-1])
    if how == "sum" and result.dtype == np.float32:
        # In float64 the order of the terms all but vanishes, so codes made from the sum agree on every PAL.
        wide = to_float(terms, Kind.FLOAT64)
        pal.reduce(result, how, wide, shape[-1:], lambda total: epilogue(to_float(total)))
    else:
        pal.reduce(result, how, terms, shape[-1:], epilogue)
    return load(result.reshape(*result.shape, 1))


def sum_per_row(
    pal: Recorder, shape: Extents, terms: Value, factor: Callable[[Value], tuple[Value, Value]]
) -> tuple[Value, Value]:
    """`factor` of each row's sum: a mantissa in 0..2^31 - 1 and a shift in 0..63, found in one step."""

    def packed(total: Value) -> Value:
        mantissa, shift = factor(total)
        return clamp(shift, 0, 63) << 32 | mantissa

    both = per_row(pal, np.int64, shape, "sum", terms, packed)
    return both & (2**31 - 1), (both >> 32) & 63
