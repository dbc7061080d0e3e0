"""Brings the 9-bit weights of uint8 models down to bytes, which multiply twice as fast.

A dot takes one offset off all of its weights, and makes up for it with the sum of each row. A depthwise layer
reads a tap twice, for two halves of its weight. That is free for the middle of three taps, since a word
holds four, and the middle is where the few large weights nearly always are.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.options import Options
from circlet.pal.formula import Kind, load
from circlet.pal.ir import intervals
from circlet.pal.ir.constants import derived
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.program import Compute, Depthwise, Dot, Program, Reduce, Step
from circlet.pal.ir.recorder import accumulator, product_interval
from circlet.pal.ir.rewriting import same_as, with_accumulator
from circlet.pal.ir.views import Array, allocate, merge_axes

_INT8 = np.dtype(np.int8)
_DEEPEST = 2**14
"""Deeper sums may pass 32 bits."""
_ROW_INSTRUCTIONS = 4
"""Combining the lanes of a row's sum, and storing it."""


def narrow_weights(program: Program, options: Options) -> Program:
    def narrow(step: Compute) -> list[Step]:
        if not isinstance(step, Dot | Depthwise) or isinstance(step, options.opaque):
            return [step]
        if step.x.dtype.itemsize > 1 or step.weights.dtype != np.int16 or not step.weights.is_constant:
            return [step]
        low, high = intervals.of_view(step.weights)
        if high - low > 255 or low < -256 or high > 254 or is_symbolic(*step.weights.shape):
            return [step]
        if isinstance(options.target, Microcontroller):  # there, bytes save flash
            if isinstance(step, Depthwise) or math.prod(step.depth) > _DEEPEST:
                return [step]
            return _with_row_sums(step, low + 128)
        if isinstance(step, Depthwise):
            return [_with_repeated_taps(step)]
        return _with_row_sums(step, low + 128) if _repays_row_sums(step, options.target.lanes) else [step]

    return program.transformed(narrow) if options.target.quad_input else program


def _repays_row_sums(dot: Dot, lanes: int) -> bool:
    """In instructions for each row. A product takes one of two units, and the others one of four."""
    runs = merge_axes(dot.depth, [dot.x.strides[dot.out.rank - 1 :]])
    if not runs or runs[-1][1] != (1,) or math.prod(dot.depth) > _DEEPEST:
        return False
    *outer, inner = (extent for extent, _ in runs)
    vectors = dot.out.shape[-1] / lanes
    saved = 2 * vectors * math.prod(outer) * (-(-inner // 2) - -(-inner // 4))
    return saved > 2 * math.prod(outer) * -(-inner // lanes) + _ROW_INSTRUCTIONS + vectors


def _with_row_sums(dot: Dot, offset: int) -> list[Step]:
    source = dot.weights.unbroadcast()
    weights = derived(source, "offset", lambda: source.array - offset, _INT8).broadcast(dot.weights.shape)
    terms, rows, count = load(dot.x), dot.out.shape[:-1], math.prod(dot.depth)
    missing = accumulator(Kind.INT, (count * terms.low, count * terms.high)) * offset
    sums = allocate(np.int32, rows)
    total = accumulator(Kind.INT, product_interval(dot.x, weights, len(dot.depth)))
    total += same_as(load(sums.reshape(*rows, 1)), missing)
    value = with_accumulator(dot.value, total)
    return [
        Reduce(dot.origin, sums, missing, "sum", terms, dot.depth),
        replace(dot, weights=weights, value=value),
    ]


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
