"""Evaluates one computing step on NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from circlet.pal import intervals
from circlet.pal.formula import MEANING, Value, walk
from circlet.pal.program import Compute, Depthwise, Dot, Map, Reduce, Reduction
from circlet.pal.recorder import identity, product_interval
from circlet.pal.views import Array, Buffer, Counter, View

_BLOCK_ELEMENTS = 2**22
"""Windows overlap, so copying them out as a matrix is done a block of rows at a time."""


class Primitives(Protocol):
    def map(self, out: Array, values: Array) -> None: ...
    def reduce(self, how: Reduction, terms: Array, depth_rank: int, initial: float) -> Array: ...
    def dot(self, x: Array, weights: Array, bound: int) -> Array: ...
    def depthwise(self, x: Array, weights: Array, bound: int) -> Array: ...


class Evaluator:
    """Runs steps, given the bytes of each buffer and the position of each loop."""

    def __init__(
        self, primitives: Primitives, memory: Callable[[Buffer], Array], counters: Mapping[Counter, int]
    ) -> None:
        self._primitives, self._memory, self._counters = primitives, memory, counters

    def array(self, view: View, shift: int = 0) -> Array:
        return view.over(self._memory(view.buffer), self._shift(view) + shift)

    def run(self, step: Compute) -> None:
        with np.errstate(all="ignore"):
            values = self._evaluate(step, step.value, self._accumulate(step))
            shift = 0
            if isinstance(step, Map) and step.offset is not None:
                shift = self._evaluate(step, step.offset).item()
            self._primitives.map(self.array(step.out, shift), values)

    def _shift(self, view: View) -> int:
        return sum(self._counters[counter] * stride for counter, stride in view.moves)

    def _accumulate(self, step: Compute) -> Array | None:
        if isinstance(step, Reduce):
            terms = np.broadcast_to(self._evaluate(step, step.terms), step.out.shape + step.over)
            return self._primitives.reduce(step.how, terms, len(step.over), identity(step.how, step.terms))
        if not isinstance(step, Dot | Depthwise):
            return None
        bound = intervals.magnitude(product_interval(step.x, step.weights, len(step.depth)))
        x, weights = self.array(step.x), self.array(step.weights)
        if isinstance(step, Depthwise):
            return self._primitives.depthwise(x, weights, bound)
        batch, depth = math.prod(x.shape[: step.batch_rank]), math.prod(step.depth)
        matrices = weights.reshape(batch, depth, -1)
        return self._dot(x, matrices, bound, step.batch_rank, step.out.rank - 1).reshape(step.out.shape)

    def _dot(self, x: Array, matrices: Array, bound: int, axis: int, rows_end: int) -> Array:
        if x.size <= _BLOCK_ELEMENTS or axis == rows_end:
            return self._primitives.dot(x.reshape(len(matrices), -1, matrices.shape[1]), matrices, bound)
        blocks = np.array_split(x, min(x.shape[axis], -(-x.size // _BLOCK_ELEMENTS)), axis)
        return np.concatenate([self._dot(block, matrices, bound, axis + 1, rows_end) for block in blocks], 1)

    def _evaluate(self, step: Compute, root: Value, accumulator: Array | None = None) -> Array:
        nodes = step.nodes if len(step.formulas) == 1 else walk([root])
        last_user = {arg: node for node in nodes for arg in node.args}
        held: dict[Value, Array] = {}
        for node in nodes:
            args = [held[arg] for arg in node.args]
            if node.op == "load":
                elements = self._gather(node.detail, *args) if args else self.array(node.detail.unbroadcast())
                # A plain copy need not widen.
                held[node] = elements if node is step.value else elements.astype(node.kind.value, copy=False)
            elif node.op == "literal":
                held[node] = node.known
            elif node.op == "accumulator":
                assert accumulator is not None
                held[node] = accumulator
            elif node.op == "check":
                if not args[1].all():
                    raise step.failure(node.detail)
                held[node] = args[0]
            else:
                held[node] = np.asarray(MEANING[node.op](*args))
            for arg in node.args:
                if last_user[arg] is node:
                    held.pop(arg, None)
        return held[root]

    def _gather(self, view: View, offsets: Array) -> Array:
        if offsets.size == 1:
            return self.array(view, offsets.item())
        positions = offsets + (view.offset + self._shift(view))
        for grid, stride in zip(np.indices(view.unbroadcast().shape, sparse=True), view.strides, strict=True):
            positions = positions + grid * stride
        memory = self._memory(view.buffer)
        return np.asarray(
            memory[: len(memory) - len(memory) % view.dtype.itemsize].view(view.dtype)[positions]
        )
