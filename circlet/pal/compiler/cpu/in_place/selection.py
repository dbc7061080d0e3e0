"""Chooses the dense layers that read their weights as the file stores them, and expand them in registers.

Packed copies are quicker while they fit in cache. Past that, a layer of few rows is bound by the bytes that
it reads, and a copy doubles a model's memory, or for 4-bit codes multiplies it by nine. The choice orders a
float sum, so it is made before fusion and batching, and only integer sums may heed the size of a batch.
"""

from __future__ import annotations

import math
from typing import TypeGuard

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import OrderedDot, SumOrder, depth_runs, is_blockwise
from circlet.pal.ir.coding import LEAST_CODED_ELEMENTS, CodedBuffer, coding_of
from circlet.pal.ir.program import Compute, Dot, Program, Step, all_steps
from circlet.pal.ir.weights import is_by_column

_FEW_ROWS = 4
# The weights of a program, past which a layer keeps its own in place.
_MOST_EXPANDED = 2**23
"""For quantized weights and few rows: expanded to floats, so many take 32 MiB."""
_MOST_PACKED = 2**26
"""The limit for most other layers: past it, memory matters more than the little that packing gains."""
_MOST_PACKED_FLOATS = 2**27
"""The limit for float32 and many rows, where packing gains a fifth."""

_LEAST_DEPTH = 128
"""A vector's lanes run along the depth, and must be added up at the end."""
_MOST_INTEGER_DEPTH = 2**16
"""The most products of bytes whose sum fits 32 bits."""
_BLOCKS = [32 << doublings for doublings in range(6)]
"""The supported sizes of quantization blocks: no lane straddles two of them."""
_INTEGER_FORMATS = ("int4", "uint4", "int8")
_FLOAT_FORMATS = (*_INTEGER_FORMATS, "uint8", "float16", "float32")


def keep_weights_in_place(program: Program, options: Options) -> Program:
    dots = [step for step in all_steps(program.steps) if _can_stay(step, options)]
    count = sum({dot.weights.buffer: dot.weights.size for dot in dots}.values())
    if count <= _MOST_EXPANDED:  # before asking after rows, which would guard an open shape
        return program
    chosen = [dot for dot in dots if count > _most_weights(dot, options.samples)]
    marked: dict[Compute, Step] = {dot: OrderedDot.of(dot, SumOrder.IN_PLACE) for dot in chosen}
    return program.transformed(lambda step: [marked.get(step, step)])


def _most_weights(dot: Dot, samples: int) -> int:
    is_exact = dot.weights.dtype.kind != "f"
    if dot.rows * (samples if is_exact else 1) <= _FEW_ROWS or is_blockwise(dot):
        return _MOST_EXPANDED if isinstance(dot.weights.buffer, CodedBuffer) else _MOST_PACKED
    return _MOST_PACKED_FLOATS if coding_of(dot.weights).format == "float32" else _MOST_PACKED


def _can_stay(step: Step, options: Options) -> TypeGuard[Dot]:
    if not isinstance(step, Dot) or step.batch_rank:
        return False
    weights, depth = step.weights, math.prod(step.depth)
    if not weights.is_constant or weights.size < LEAST_CODED_ELEMENTS or depth < _LEAST_DEPTH:
        return False
    if step.x.dtype.kind != "f" and (step.x.dtype.itemsize > 1 or depth > _MOST_INTEGER_DEPTH):
        return False
    coding = coding_of(weights)
    return (
        is_by_column(weights)
        and depth_runs(step) == [(depth, 1)]
        and coding.format in (_FLOAT_FORMATS if weights.dtype.kind == "f" else _INTEGER_FORMATS)
        and (coding.format != "float16" or options.target.converts_float16)
        and depth % coding.unit == 0
        and (coding.block in (0, depth) or (coding.block in _BLOCKS and depth % coding.block == 0))
    )
