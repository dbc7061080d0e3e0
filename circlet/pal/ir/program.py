"""A program: what executing a graph once, on symbolic buffers, leaves for a PAL to run.

Four primitives compute. Each fills the view `out` from the formula `value`; in all but `Map` the
formula is an epilogue, in which one leaf stands for the accumulator. Three more steer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

from circlet.errors import InputError, LimitError, Origin
from circlet.limits import Limits
from circlet.pal.formula import Value, value_of, walk
from circlet.pal.ir.extents import Symbolic, Symbols, hint, maximum
from circlet.pal.ir.operations import Op
from circlet.pal.ir.views import Buffer, Counter, Extents, Role, View

Reduction: TypeAlias = Literal["sum", "product", "minimum", "maximum"]

LEAST_OPERATIONS = 1000
"""The fewest operations that a step counts as, since even a tiny one takes time."""


@dataclass(frozen=True, eq=False)
class Compute:
    """A step that writes one view. It may read `out` only at the very element it is writing."""

    origin: Origin
    out: View
    value: Value

    @property
    def formulas(self) -> tuple[Value, ...]:
        return (self.value,)

    @property
    def factors(self) -> tuple[View, ...]:
        """The views that are read directly, not through a formula."""
        return ()

    @property
    def depth(self) -> Extents:
        """The axes that each element of `out` accumulates over."""
        return ()

    @property
    def operations(self) -> int:
        return self.out.size * math.prod(self.depth)

    @cached_property
    def nodes(self) -> list[Value]:
        return walk(self.formulas)

    @cached_property
    def reads(self) -> list[View]:
        return [*self.factors, *(node.detail for node in self.nodes if node.op is Op.LOAD)]

    @property
    def moved_by_data(self) -> list[View]:
        """The views that are read or written at an offset computed from data."""
        return [node.detail for node in self.nodes if node.op is Op.LOAD and node.args]

    @cached_property
    def can_fail(self) -> bool:
        return any(node.op is Op.CHECK for node in self.nodes)

    def failure(self, message: str) -> InputError:
        return InputError(message).at(self.origin)


@dataclass(frozen=True, eq=False)
class Map(Compute):
    """`out[i] = value[i]`: arithmetic, and with a bare load as its formula all data movement."""

    offset: Value | None = None
    """One number, computed from data, that moves the whole of `out` along its buffer."""

    @property
    def formulas(self) -> tuple[Value, ...]:
        return (self.value,) if self.offset is None else (self.value, self.offset)

    @property
    def moved_by_data(self) -> list[View]:
        return super().moved_by_data + ([] if self.offset is None else [self.out])


@dataclass(frozen=True, eq=False)
class Reduce(Compute):
    """The accumulator at i combines `terms[i, j]` over all j in `over`. Extrema skip NaN."""

    how: Reduction
    terms: Value
    over: Extents

    @property
    def formulas(self) -> tuple[Value, ...]:
        return (self.value, self.terms)

    @property
    def depth(self) -> Extents:
        return self.over


@dataclass(frozen=True, eq=False)
class Product(Compute):
    """A step that sums products of two views."""

    x: View
    weights: View

    @property
    def factors(self) -> tuple[View, ...]:
        return (self.x, self.weights)


class Dot(Product):
    """The accumulator at [b, i, n] is the sum over k of `x[b, i, k] * weights[b, k, n]`.

    b, i and k each stand for any number of axes. With overlapping windows as `x`, it is a convolution.
    """

    @property
    def depth(self) -> Extents:
        return self.x.shape[self.out.rank - 1 :]

    @property
    def batch_rank(self) -> int:
        return self.weights.rank - len(self.depth) - 1

    @property
    def rows(self) -> int:
        """How many times each weight is used."""
        return math.prod(self.out.shape[self.batch_rank : -1])


class Depthwise(Product):
    """The accumulator at [i, c] is the sum over k of `x[i, k, c] * weights[k, c]`."""

    @property
    def depth(self) -> Extents:
        return self.weights.shape[:-1]


@dataclass(frozen=True, eq=False)
class Opaque(Compute):
    """A step that Python will run, wrapped so that no pass looks inside. Its own formula is a placeholder."""

    step: Compute

    @classmethod
    def around(cls, step: Compute) -> Opaque:
        return cls(step.origin, step.out, value_of(0), step)

    @property
    def factors(self) -> tuple[View, ...]:
        return tuple(self.step.reads)

    @property
    def moved_by_data(self) -> list[View]:
        return self.step.moved_by_data

    @cached_property
    def can_fail(self) -> bool:
        return self.step.can_fail


@dataclass(frozen=True, eq=False)
class Repeat:
    """Run `body` once for each value of `counter`."""

    counter: Counter
    body: Sequence[Step]


@dataclass(frozen=True, eq=False)
class While:
    """Run `test`, which sets the one-element bool `flag`; while that is true, run `body` and test again."""

    origin: Origin
    test: Sequence[Step]
    flag: View
    body: Sequence[Step]
    work: int = 0
    """The `work_of` one iteration as it was recorded, so that every PAL gives up at the same point."""

    def weight(self, limits: Limits) -> int:
        """How many of `loop_iterations` an iteration uses up: several, if `loop_work` would end first."""
        return maximum(1, self.work * limits.loop_iterations // max(limits.loop_work, 1))

    def endless(self, limits: Limits) -> LimitError:
        limit = "loop_iterations" if hint(self.weight(limits)) == 1 else "loop_work"
        return limits.exceeded(limit, "the loop is still running").at(self.origin)


@dataclass(frozen=True, eq=False)
class Branch:
    """Run one of two blocks, by the one-element bool `flag`."""

    flag: View
    if_true: Sequence[Step]
    if_false: Sequence[Step]


Step: TypeAlias = Compute | Repeat | While | Branch


def blocks_of(step: Step) -> tuple[Sequence[Step], ...]:
    match step:
        case Repeat():
            return (step.body,)
        case While():
            return (step.test, step.body)
        case Branch():
            return (step.if_true, step.if_false)
    return ()


def with_blocks(step: Step, blocks: Sequence[Sequence[Step]]) -> Step:
    """`step` with others in place of `blocks_of(step)`."""
    match step:
        case Repeat():
            return Repeat(step.counter, blocks[0])
        case While():
            return While(step.origin, blocks[0], step.flag, blocks[1], step.work)
        case Branch():
            return Branch(step.flag, blocks[0], blocks[1])
    return step


def transform(steps: Sequence[Step], change: Callable[[Compute], Sequence[Step]]) -> list[Step]:
    """`steps` with each computing step, however deep, replaced by what `change` gives for it."""
    changed: list[Step] = []
    for step in steps:
        if isinstance(step, Compute):
            changed += change(step)
        else:
            changed.append(with_blocks(step, [transform(block, change) for block in blocks_of(step)]))
    return changed


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """`steps` and every step nested in them."""
    for step in steps:
        yield step
        if not isinstance(step, Compute):
            for block in blocks_of(step):
                yield from all_steps(block)


def views_of(step: Step) -> list[View]:
    """The views that `step` itself touches."""
    if isinstance(step, Compute):
        return [step.out, *step.reads]
    return [] if isinstance(step, Repeat) else [step.flag]


def work_of(steps: Sequence[Step]) -> int:
    """What one pass through `steps` counts toward `Limits.loop_work`."""
    work = 0
    for step in steps:
        if isinstance(step, Compute):
            work += maximum(step.operations // (32 if step.factors else 1), LEAST_OPERATIONS)
        else:
            passes = step.counter.count if isinstance(step, Repeat) else 1
            work += passes * sum(map(work_of, blocks_of(step)))
    return work


@dataclass(frozen=True, eq=False)
class Program:
    """Steps from dense inputs to dense outputs, each the whole of its own buffer."""

    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    steps: Sequence[Step]
    samples: int = 1
    """With more than one, its inputs and outputs stack that many samples along their first axis."""

    @property
    def symbols(self) -> Symbols | None:
        """The symbols of the inputs' open axes, if there are any."""
        extents = (extent for view in self.inputs for extent in view.shape)
        return next((extent.symbols for extent in extents if isinstance(extent, Symbolic)), None)

    def with_steps(self, steps: Sequence[Step]) -> Program:
        return replace(self, steps=steps)

    def transformed(self, change: Callable[[Compute], Sequence[Step]]) -> Program:
        """See `transform`."""
        return self.with_steps(transform(self.steps, change))

    @cached_property
    def state(self) -> list[Buffer]:
        buffers = (view.buffer for step in all_steps(self.steps) for view in views_of(step))
        return list(dict.fromkeys(buffer for buffer in buffers if buffer.role is Role.STATE))

    @cached_property
    def can_fail(self) -> bool:
        """Whether a call can stop part of the way through."""
        return any(
            isinstance(step, While) or (isinstance(step, Compute) and step.can_fail)
            for step in all_steps(self.steps)
        )
