"""Runs a kernel's steps on short integer tensors whose elements may be symbolic, or unknown (None).

That follows shape arithmetic, such as SHAPE, STRIDED_SLICE, MUL and PACK on the way to a RESHAPE.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from circlet.pal.formula import Kind, Value, walk
from circlet.pal.ir import extents, intervals
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Map, Reduce, Repeat, Step, work_of
from circlet.pal.ir.views import Array, Buffer, Counter, Extents, Role, View

_OPERATIONS: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.QUOTIENT: lambda a, b: abs(a) // abs(b or 1) * (1 if (a < 0) == (b < 0) else -1),
    Op.ABSOLUTE: abs,
    Op.MINIMUM: min,
    Op.MAXIMUM: max,
    Op.SHIFT_RIGHT: operator.rshift,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.LESS: operator.lt,
    Op.LESS_EQUAL: operator.le,
    Op.EQUAL: operator.eq,
    Op.SELECT: lambda condition, a, b: a if condition else b,
    Op.CHECK: lambda value, holds: value if holds else None,
}
"""Any other gives an unknown."""
_REDUCTIONS: dict[str, Callable[[list[int]], int]] = {
    "sum": sum,
    "product": math.prod,
    "minimum": min,
    "maximum": max,
}
_MOST_WORK = 300_000
"""In the units of `work_of`: some hundreds of small steps."""


def follow(steps: Sequence[Step], given: Mapping[View, Array], results: Sequence[View]) -> list[Array]:
    """The elements of `results`, as objects. `given` has those of the views that the steps read."""
    memory = _Memory(given)
    if extents.is_symbolic(work := work_of(steps)) or work > _MOST_WORK or not memory.run(steps):
        memory.elements.clear()
    return [
        np.fromiter((memory.read(view, at) for at in np.ndindex(view.shape)), object).reshape(view.shape)
        for view in results
    ]


class _Memory:
    def __init__(self, given: Mapping[View, Array]) -> None:
        self.elements: dict[tuple[Buffer, np.dtype[Any], int], Any] = {
            (view.buffer, view.dtype, position): element
            for view, array in given.items()
            for position, element in enumerate(array.flat)
        }
        self._counters: dict[Counter, int] = {}

    def run(self, steps: Sequence[Step]) -> bool:
        """Run the steps. Gives False if it cannot tell what is written where."""
        for step in steps:
            if isinstance(step, Repeat):
                for turn in range(step.counter.count):
                    self._counters[step.counter] = turn
                    if not self.run(step.body):
                        return False
            elif not (isinstance(step, Map | Reduce) and self._compute(step)):
                return False
        return True

    def _compute(self, step: Map | Reduce) -> bool:
        out, offset = step.out, 0
        if isinstance(step, Map) and step.offset is not None:
            offset = self._evaluate(step.offset, (), None)
        if offset is None or extents.is_symbolic(offset):
            return False
        low, high = intervals.of_type(out.dtype)
        for at in np.ndindex(out.shape):
            total = None
            if isinstance(step, Reduce):
                terms = [self._evaluate(step.terms, at + depth, None) for depth in np.ndindex(step.over)]
                total = None if None in terms else _REDUCTIONS[step.how](terms)
            element = self._evaluate(step.value, at, total)
            is_whole = element is not None and low <= element <= high
            self.elements[out.buffer, out.dtype, self._position(out, at) + offset] = (
                element if is_whole else None
            )
        return True

    def read(self, view: View, at: Extents, offset: int = 0) -> Any:
        position = self._position(view, at) + offset
        if extents.is_symbolic(position):
            return None
        if view.buffer.role is Role.CONSTANT:
            return view.strided((), (), position - view.offset).array.item()
        return self.elements.get((view.buffer, view.dtype, position))

    def _position(self, view: View, at: Extents) -> int:
        """The view broadcasts against `at`."""
        axes = zip(reversed(at), reversed(view.shape), reversed(view.strides), strict=False)
        moved = sum(self._counters[counter] * stride for counter, stride in view.moves)
        return view.offset + moved + sum(index * stride for index, extent, stride in axes if extent != 1)

    def _evaluate(self, formula: Value, at: Extents, total: int | None) -> Any:
        values: dict[Value, Any] = {}
        for node in walk([formula]):
            args = [values[arg] for arg in node.args]
            if None in args or node.kind not in (Kind.INT, Kind.BOOL):
                values[node] = None
            elif node.op is Op.LOAD:
                values[node] = self.read(node.detail, at, *args)
            elif node.op in _OPERATIONS:
                value = _OPERATIONS[node.op](*args)
                values[node] = value if value is None or abs(extents.hint(value)) < 2**63 else None
            else:
                values[node] = (
                    node.detail if node.op in (Op.LITERAL, Op.EXTENT) else None if node.args else total
                )
        return values[formula]
