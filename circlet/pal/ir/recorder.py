"""What kernels execute on: it records primitives into a program, and proves each one in bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from circlet.errors import Origin
from circlet.limits import Limits
from circlet.pal.formula import Kind, Operand, Value, value_of
from circlet.pal.ir import intervals
from circlet.pal.ir.bounds import assert_in_bounds
from circlet.pal.ir.extents import capacity, hint, is_symbolic, maximum
from circlet.pal.ir.intervals import Interval
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import (
    LEAST_OPERATIONS,
    Compute,
    Depthwise,
    Dot,
    Map,
    Reduce,
    Reduction,
    Repeat,
    Step,
)
from circlet.pal.ir.views import Counter, Role, View, allocate, bits

Epilogue: TypeAlias = Callable[[Value], Value]

_USUAL_DEPTH = 2**13
"""The first bound on a symbolic depth. So many products of bytes, less their zero points, fit 32 bits."""


def unchanged(value: Value) -> Value:
    return value


class Recorder:
    """Collects steps in order. Storing an integer keeps its low bits, so saturate in the formula."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.steps: list[Step] = []
        self.origin = Origin("the graph")
        self.operations = 0
        self._table_bytes = 0
        self._repeats = 1

    def temporary(self, dtype: DTypeLike, shape: Sequence[int], role: Role = Role.TEMPORARY) -> View:
        """Working memory. Ask for `Role.MUTABLE` if any element will be written twice."""
        view = allocate(dtype, shape, role)
        self.limits.check("tensor_bytes", view.buffer.nbytes, "the byte size of its working tensor")
        return view

    def reserve_table(self, nbytes: int) -> None:
        """Count a table against the limit before it is made, since a small file can state huge shapes."""
        self._table_bytes += nbytes
        self.limits.check("table_bytes", self._table_bytes, "the byte size of the tables up to here")

    def map(self, out: View, value: Operand, offset: Value | None = None) -> None:
        """Fill `out` from a formula, a view or a number, broadcast to its shape."""
        if isinstance(value, View) and value.dtype == out.dtype:
            out, value = bits(out), bits(value)
        if out.size:
            self._add(Map(self.origin, out, value_of(value, Kind.of(out.dtype)), offset))

    def computed(self, dtype: DTypeLike, shape: Sequence[int], value: Operand) -> View:
        """A dense temporary, filled by `map`."""
        out = self.temporary(dtype, shape)
        self.map(out, value)
        if isinstance(value, Value) and value.kind is Kind.INT and value.fits(out.dtype):
            out.buffer.intervals[out.dtype] = value.low, value.high
        return out

    def reduce(
        self, out: View, how: Reduction, terms: Operand, over: Sequence[int], epilogue: Epilogue = unchanged
    ) -> None:
        """Combine `terms`, broadcast to `out.shape + over`, along the trailing axes `over`.

        With no terms at all, the accumulator is 0, 1, or the far end of the terms' range.
        """
        terms = value_of(terms)
        count = math.prod(over)
        if not count:
            self.map(out, epilogue(value_of(identity(how, terms), terms.kind)))
        elif out.size:
            counts = (1, capacity(count)) if is_symbolic(count) else (count, count)
            interval = {
                "sum": intervals.of_operation(Op.MULTIPLY, [counts, (terms.low, terms.high)]),
                "product": intervals.ANY,
            }
            total = accumulator(terms.kind, interval.get(how, (terms.low, terms.high)))
            self._add(Reduce(self.origin, out, epilogue(total), how, terms, tuple(over)))

    def dot(self, out: View, x: View, weights: View, epilogue: Epilogue = unchanged) -> None:
        """See `Dot`. The factors are both float32, or integers of any types."""
        depth = x.shape[out.rank - 1 :]
        batch = out.shape[: weights.rank - len(depth) - 1]
        assert x.shape == (*out.shape[:-1], *depth), (x.shape, out.shape)
        assert weights.shape == (*batch, *depth, out.shape[-1]), (weights.shape, out.shape)
        self._add_product(Dot, out, x, weights, depth, epilogue)

    def depthwise(self, out: View, x: View, weights: View, epilogue: Epilogue = unchanged) -> None:
        """See `Depthwise`."""
        assert x.shape == (*out.shape[:-1], *weights.shape), (x.shape, weights.shape, out.shape)
        self._add_product(Depthwise, out, x, weights, weights.shape[:-1], epilogue)

    def padded(self, x: View, padding: Sequence[tuple[int, int]], fill: Operand) -> View:
        """`x` inside a border of `fill`, given as (before, after) for each axis."""
        if not any(map(any, padding)):
            return x
        out = self.temporary(x.dtype, [sum(pair) + size for pair, size in zip(padding, x.shape, strict=True)])
        self.pad(out, x, padding, fill)
        return out

    def pad(self, out: View, x: View, padding: Sequence[tuple[int, int]], fill: Operand) -> None:
        """`padded`, into a given view."""
        for axis, (before, after) in enumerate(padding):
            extent = x.shape[axis]
            if before and before == after:
                edge = out.slice(axis, 0, before)
                self.map(
                    edge.strided((2, *edge.shape), ((before + extent) * out.strides[axis], *edge.strides)),
                    fill,
                )
            else:
                self.map(out.slice(axis, 0, before), fill)
                self.map(out.slice(axis, before + extent, after), fill)
            out = out.slice(axis, before, extent)
        self.map(out, x)

    @contextmanager
    def block(self) -> Iterator[list[Step]]:
        """Divert steps into a list, to become part of a loop or a branch."""
        outer, self.steps = self.steps, []
        try:
            yield self.steps
        finally:
            self.steps = outer

    @contextmanager
    def repeat(self, count: int) -> Iterator[Counter]:
        """A loop at run time. Index views by the counter with `View.at`."""
        counter = Counter(count)
        outer, self._repeats = self._repeats, self._repeats * count
        try:
            with self.block() as body:
                yield counter
        finally:
            self._repeats = outer
        if body:
            self.steps.append(Repeat(counter, body))

    def _add_product(
        self,
        primitive: type[Dot | Depthwise],
        out: View,
        x: View,
        weights: View,
        depth: Sequence[int],
        epilogue: Epilogue,
    ) -> None:
        kind = Kind.of(x.dtype)
        assert kind is Kind.of(weights.dtype), (x.dtype, weights.dtype)
        if not math.prod(depth):
            self.map(out, epilogue(value_of(0, kind)))
        elif out.size:
            total = accumulator(kind, product_interval(x, weights, len(depth)))
            self._add(primitive(self.origin, out, epilogue(total), x, weights))

    def _add(self, step: Compute) -> None:
        if not self._repeats:
            return
        assert step.value.kind is Kind.of(step.out.dtype), (step.value.kind, step.out.dtype)
        assert step.out.buffer.role not in (Role.CONSTANT, Role.INPUT)
        assert_in_bounds(step)
        self.operations += maximum(step.operations, LEAST_OPERATIONS) * self._repeats
        self.limits.check("operations", hint(self.operations), "the number of operations up to here")
        self.steps.append(step)


def accumulator(kind: Kind, interval: Interval) -> Value:
    return Value(Op.ACCUMULATOR, kind, interval=interval if kind is Kind.INT else intervals.ANY)


def identity(how: Reduction, terms: Value) -> int | float:
    """What a reduction starts from."""
    low, high = (terms.low, terms.high) if terms.kind is Kind.INT else (-math.inf, math.inf)
    return {"sum": 0, "product": 1, "minimum": high, "maximum": low}[how]


def product_interval(x: View, weights: View, depth_rank: int) -> Interval:
    """Bounds on any part of a sum of products over the `depth_rank` axes before the last of `weights`."""
    if x.dtype.kind == "f":
        return intervals.ANY
    largest_x = intervals.magnitude(intervals.of_view(x))
    gain = capacity(math.prod(weights.shape[-1 - depth_rank : -1]), _USUAL_DEPTH) * intervals.magnitude(
        intervals.of_view(weights)
    )
    if gain * largest_x >= 2**30 and weights.is_constant and weights.dtype.itemsize < 8:
        # Near the end of 32 bits it pays to look at the weights themselves.
        gain = weights.once(("gain", depth_rank), lambda: _largest_gain(weights, depth_rank))
    return intervals.wrapped(-gain * largest_x, gain * largest_x)


def _largest_gain(weights: View, depth_rank: int) -> int:
    """The largest sum of the weights' magnitudes in any one column."""
    magnitudes = np.abs(weights.unbroadcast().array.astype(np.int64))
    spread = np.broadcast_to(
        magnitudes, magnitudes.shape[: -1 - depth_rank] + weights.shape[-1 - depth_rank :]
    )
    return int(spread.sum(axis=tuple(range(-1 - depth_rank, -1))).max())
