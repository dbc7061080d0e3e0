"""Multiplies once the inputs that many rows of a float dot share.

DeepLab and PointNet concatenate one pooled vector to every pixel or point, and then apply a dense layer. That
vector's part of each sum is the same everywhere. Adding it last rounds differently, so this goes with the
order of sums, and looks only at what writes the inputs: a trace adds readers.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import depth_slice
from circlet.pal.formula import Kind, load
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Dot, Map, Program, Step
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.rewriting import pull, with_accumulator
from circlet.pal.ir.views import Buffer, Role, View, allocate

_LEAST_SAVED_PRODUCTS = 2**18
"""Fewer do not repay a further step."""


def multiply_shared_inputs_once(program: Program, options: Options) -> Program:
    copies: dict[Buffer, list[Map]] = defaultdict(list)

    def source_of(view: View) -> View:
        """The same elements, as they were before any copies."""
        for copy in copies[view.buffer]:
            if source := pull(copy.reads[0].broadcast(copy.out.shape), copy.out, view):
                return source_of(source)
        return view

    def ends(dot: Dot) -> Iterator[tuple[range, range]]:
        """Each range of depths, first or last, that may come from one copy, and the other depths."""
        depths = range(dot.depth[-1])
        for count in (copy.out.shape[-1] for copy in copies[dot.x.buffer]):
            if not is_symbolic(count) and count < len(depths):
                yield from ((depths[:count], depths[count:]), (depths[-count:], depths[:-count]))

    def part(dot: Dot, depths: range) -> Dot:
        dot = depth_slice(dot, len(dot.depth) - 1, depths.start, len(depths))
        source = source_of(dot.x)
        return replace(dot, x=source) if source.strides[-1] == 1 else dot

    def change(step: Step) -> list[Step]:
        if isinstance(step, Map) and _is_plain_copy(step):
            copies[step.out.buffer].append(step)
        if type(step) is Dot and copies[step.x.buffer] and _is_dense_layer(step):
            for shared, rest in ends(step):
                if steps := _once(part(step, shared), part(step, rest)):
                    return steps
        return [step]

    return program.with_steps([new for step in program.steps for new in change(step)])


def _is_plain_copy(step: Map) -> bool:
    """Whether it copies floats that stay as they are to a temporary, with no symbols in its shape."""
    if step.value.op is not Op.LOAD or step.value.args or step.offset is not None or not step.out.rank:
        return False
    source, out = step.value.detail, step.out
    is_stable = source.buffer.role in (Role.TEMPORARY, Role.INPUT) and source.buffer is not out.buffer
    is_fixed = out.buffer.role is Role.TEMPORARY and not is_symbolic(*out.shape[1:], *out.strides)
    return is_stable and is_fixed and source.dtype == out.dtype == np.float32


def _is_dense_layer(dot: Dot) -> bool:
    is_plain = dot.weights.is_constant and not dot.batch_rank and dot.x.dtype == np.float32
    return is_plain and not is_symbolic(*dot.depth) and set(dot.depth[:-1]) <= {1} and bool(dot.depth)


def _once(shared: Dot, rest: Dot) -> list[Step]:
    """A dot for the distinct rows of `shared`, and `rest`, which adds its sums. Empty if few rows repeat."""
    x, rows = shared.x.unbroadcast(), shared.out.rank - 1
    repeated = [n for n, stride in zip(shared.out.shape[:rows], shared.x.strides, strict=False) if not stride]
    repeats = math.prod(n for n in repeated if not is_symbolic(n))
    if (repeats - 1) * shared.weights.size < _LEAST_SAVED_PRODUCTS:
        return []
    sums = allocate(np.float32, (*x.shape[:rows], shared.out.shape[-1]))
    total = accumulator(Kind.FLOAT32, intervals.ANY)
    value = with_accumulator(rest.value, total + load(sums))
    return [Dot(shared.origin, sums, total, x, shared.weights), replace(rest, value=value)]
