"""Turns one computing step into a function on NumPy arrays. Whatever no call changes is worked out once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from circlet.pal.formula import MEANING, Value, walk
from circlet.pal.ir import intervals
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Depthwise, Dot, Map, Reduce, Reduction
from circlet.pal.ir.recorder import identity, product_interval
from circlet.pal.ir.rewriting import sliced
from circlet.pal.ir.views import Array, Buffer, Counter, View
from circlet.pal.math.fixedpoint import spelled_out, with_rescales_spelled

_BLOCK_ELEMENTS = 2**22
"""A step that needs larger arrays runs in blocks. NumPy holds each node of a formula over the step's whole
domain, which for a pool is the output times the window; and it copies a dot's windows out as a matrix."""
_LARGEST_WIDENED_CONSTANT = 2**14


class Primitives(Protocol):
    def map(self, out: Array, values: Array) -> None: ...
    def reduce(self, how: Reduction, terms: Array, depth_rank: int, initial: float) -> Array: ...
    def dot(self, x: Array, weights: Array, bound: int) -> Array: ...
    def depthwise(self, x: Array, weights: Array, bound: int) -> Array: ...


class Memory(NamedTuple):
    """The bytes of each buffer and the position of each loop, in one call."""

    bytes_of: Callable[[Buffer], Array]
    counters: Mapping[Counter, int]

    def shift(self, view: View) -> int:
        return sum(self.counters[counter] * stride for counter, stride in view.moves)

    def array(self, view: View, shift: int = 0) -> Array:
        return view.over(self.bytes_of(view.buffer), shift + self.shift(view) if view.moves else shift)


Reader: TypeAlias = Callable[[Memory], Array]


def prepare(step: Compute, primitives: Primitives) -> Callable[[Memory], None]:
    """A function that runs the step. Call it with NumPy's floating-point errors ignored."""
    if isinstance(step, Map | Reduce | Dot):
        elements = step.x.size if isinstance(step, Dot) else step.operations
        axes = range(step.batch_rank, step.out.rank - 1) if isinstance(step, Dot) else range(step.out.rank)
        if elements > _BLOCK_ELEMENTS and (divisible := [a for a in axes if step.out.shape[a] > 1]):
            return partial(_run_in_blocks, step, divisible[0], elements, primitives)
    value = _Formula(step, step.value, _accumulator(step, primitives))
    offset = _Formula(step, step.offset) if isinstance(step, Map) and step.offset is not None else None
    out, store = step.out, primitives.map

    def run(memory: Memory) -> None:
        store(memory.array(out, offset(memory).item() if offset else 0), value(memory))

    return run


def _run_in_blocks(
    step: Map | Reduce | Dot, axis: int, elements: int, primitives: Primitives, memory: Memory
) -> None:
    """A block that is still too large has one position along `axis`, and is cut along the next."""
    extent = step.out.shape[axis]
    count = max(1, _BLOCK_ELEMENTS * extent // elements)
    for start in range(0, extent, count):
        prepare(sliced(step, axis, start, min(count, extent - start)), primitives)(memory)


class _Formula:
    """Evaluates a formula. Each node's slot is emptied after its last use, so few arrays live at once."""

    def __init__(self, step: Compute, root: Value, accumulator: Reader | None = None) -> None:
        root = with_rescales_spelled(root, spelled_out)  # so that their constant terms are folded
        self._step, self._root, self._accumulator = step, root, accumulator
        nodes = walk([root])
        slot = {node: position for position, node in enumerate(nodes)}
        last_user = {arg: node for node in nodes for arg in node.args}
        self._constants = [node.known if _is_small_constant(node) else None for node in nodes]
        self._operations = [
            (
                slot[node],
                MEANING.get(node.op) or self._special(node),
                [slot[arg] for arg in node.args]
                if node.op in MEANING
                else [-1, *(slot[arg] for arg in node.args)],
                [slot[arg] for arg in node.args if last_user[arg] is node and arg.op is not Op.LITERAL],
            )
            for node, known in zip(nodes, self._constants, strict=True)
            if known is None
        ]

    def __call__(self, memory: Memory) -> Array:
        held: list[Any] = [*self._constants, memory]
        for result, operation, args, dying in self._operations:
            held[result] = operation(*[held[arg] for arg in args])
            for arg in dying:
                held[arg] = None
        return np.asarray(held[-2])

    def _special(self, node: Value) -> Callable[..., Array]:
        """The operations that `MEANING` lacks. They take the memory first."""
        if node.op is Op.ACCUMULATOR:
            assert self._accumulator is not None
            return self._accumulator
        step, detail = self._step, node.detail

        def check(_: Memory, value: Array, holds: Array) -> Array:
            if not holds.all():
                raise step.failure(detail)
            return value

        if node.op is Op.CHECK:
            return check
        # A plain copy need not widen, nor the terms of a plain reduction.
        view, kind = detail.unbroadcast(), detail.dtype if node is self._root else node.kind.value
        if node.args:
            return lambda memory, offsets: _gather(memory, view, offsets).astype(kind, copy=False)
        return lambda memory: memory.array(view).astype(kind, copy=False)


def _is_small_constant(node: Value) -> bool:
    return node.op is Op.LITERAL or (
        node.is_known and node.detail.unbroadcast().size <= _LARGEST_WIDENED_CONSTANT
    )


def _gather(memory: Memory, view: View, offsets: Array) -> Array:
    if offsets.size == 1:
        return memory.array(view, offsets.item())
    positions = np.asarray(offsets + (view.offset + memory.shift(view)))
    for grid, stride in zip(np.indices(view.shape, sparse=True), view.strides, strict=True):
        positions = positions + grid * stride
    raw = memory.bytes_of(view.buffer)
    return np.asarray(raw[: len(raw) - len(raw) % view.dtype.itemsize].view(view.dtype)[positions])


def _accumulator(step: Compute, primitives: Primitives) -> Reader | None:
    if isinstance(step, Reduce):
        terms, shape = _Formula(step, step.terms), step.out.shape + step.over
        initial = identity(step.how, step.terms)
        return lambda memory: primitives.reduce(
            step.how, np.broadcast_to(terms(memory), shape), len(step.over), initial
        )
    if not isinstance(step, Dot | Depthwise):
        return None
    bound = intervals.magnitude(product_interval(step.x, step.weights, len(step.depth)))
    if isinstance(step, Depthwise):
        return lambda memory: primitives.depthwise(memory.array(step.x), memory.array(step.weights), bound)
    return _dot(step, primitives, bound)


def _dot(step: Dot, primitives: Primitives, bound: int) -> Reader:
    batch, depth, fixed = math.prod(step.x.shape[: step.batch_rank]), math.prod(step.depth), None

    def read_only_matrices() -> Array:
        matrices = step.weights.array.reshape(batch, depth, -1)
        matrices.flags.writeable = False
        return matrices

    if step.weights.is_constant and step.weights.unbroadcast().size == step.weights.size:
        fixed = step.weights.once(("matrices", batch, depth), read_only_matrices)

    def accumulate(memory: Memory) -> Array:
        matrices = memory.array(step.weights).reshape(batch, depth, -1).copy() if fixed is None else fixed
        rows = memory.array(step.x).reshape(batch, -1, depth)
        return primitives.dot(rows, matrices, bound).reshape(step.out.shape)

    return accumulate
