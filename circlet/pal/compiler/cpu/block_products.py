"""Multiplies quantized inputs and blockwise weights as integers, and scales only the sum of each block.

A kernel records such a layer as a float dot, of inputs less their zero point. With the codes as the inputs,
that zero point leaves through the epilogue, times the sum of each column's weights.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.formula import Kind, Value, load, to_float, walk
from circlet.pal.ir import intervals
from circlet.pal.ir.coding import CodedBuffer
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Dot, Map, Program, Step, all_steps, views_of
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.rewriting import with_accumulator
from circlet.pal.ir.views import allocate
from circlet.pal.ir.weights import is_by_column, real_column_sums

_BLOCKS = range(4, 2**15, 4)
"""The block sizes that fill whole words, and whose sums fit 32 bits."""


def multiply_blocks_as_integers(program: Program, options: Options) -> Program:
    steps = list(all_steps(program.steps))
    dots = [step for step in steps if isinstance(step, Dot) and _has_blocks(step)]
    if not dots:
        return program
    uses = Counter(view.buffer for step in steps for view in views_of(step))
    producers = {step.out: step for step in steps if isinstance(step, Map) and uses[step.out.buffer] == 2}
    changes: dict[Compute, Step] = {}
    for dot in dots:
        if (producer := producers.get(dot.x)) and (terms := _codes_and_zero_point(producer.value)):
            dtype = np.dtype(options.target.quad_input or np.int8)
            codes, zero_point = (term + 128 if dtype == np.uint8 else term for term in terms)
            total = accumulator(Kind.FLOAT32, intervals.ANY)
            total -= to_float(zero_point) * load(real_column_sums(dot.weights))
            x, value = allocate(dtype, dot.x.shape), with_accumulator(dot.value, total)
            changes[producer] = Map(producer.origin, x, codes)
            changes[dot] = Dot(dot.origin, dot.out, value, x, dot.weights)
    return program.transformed(lambda step: [changes.get(step, step)])


def _has_blocks(dot: Dot) -> bool:
    weights = dot.weights
    if not isinstance(weights.buffer, CodedBuffer) or weights.rank != 2 or not is_by_column(weights):
        return False
    coding = weights.buffer.coding
    is_whole = coding.block in _BLOCKS and weights.shape[0] % coding.block == 0
    return is_whole and coding.format in ("int4", "int8") and coding.zero_points is None


def _codes_and_zero_point(real: Value) -> tuple[Value, ...]:
    """The two terms of `real`, if it is int8 codes less a zero point for each row; otherwise empty."""
    if real.op is not Op.FLOAT32 or real.args[0].op is not Op.SUBTRACT:
        return ()
    codes, zero_point = real.args[0].args
    is_by_row = all(node.detail.shape[-1:] == (1,) for node in walk([zero_point]) if node.op is Op.LOAD)
    return (codes, zero_point) if codes.kind is Kind.INT and codes.fits(np.int8) and is_by_row else ()
