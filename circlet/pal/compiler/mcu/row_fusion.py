"""Chooses chains of layers to run by bands of rows, so that the tensors between them never exist whole.

Even a chain of one layer saves memory, since the layout then lets its output follow its input through the
same bytes. Calls and moves take time, so `row_fusions` offers several programs, each the quickest for its
memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from circlet.pal.compiler.mcu.line_buffers import Chain, RowStep, estimated_cycles, layers_of
from circlet.pal.ir.program import Compute, Program, Step, all_steps, views_of
from circlet.pal.ir.views import Buffer, Role

_LONGEST_CHAIN = 12
_BAND_COUNTS = (2, 4, 8, 16, 32, 64)
_TIME_EXPONENT = 3
"""One percent of time is worth this many percent of memory."""
_OTHER_BYTES = 1024
"""Added to each estimate of memory, for the stack, so that saving a few bytes never decides."""


@dataclass(frozen=True, eq=False)
class Fusion:
    """One choice of chains for a program, and the program that results."""

    source: Program
    plan: _Plan
    cycles: float
    """An estimate."""
    rank: int
    """Its place among the fusions of its source, from 0 for the best estimated balance of memory and time."""

    @cached_property
    def program(self) -> Program:
        return self.source.with_steps(self.plan.steps())

    def cost(self, memory_bytes: int) -> float:
        return _cost(memory_bytes, self.cycles)


def _cost(memory_bytes: int, cycles: float) -> float:
    """Memory and time as one number, to be minimized."""
    return (memory_bytes + _OTHER_BYTES) * cycles**_TIME_EXPONENT


def row_fusions(program: Program) -> Iterator[Fusion]:
    """Each fusion that no other beats in both estimated memory and time. All give the same results."""
    planner = _Planner(program)
    time = max(
        sum(estimated_cycles(step) for step in all_steps(program.steps) if isinstance(step, Compute)), 1
    )
    for rank, plan in enumerate(sorted(planner.plans(), key=lambda p: _cost(p.peak, time + p.overhead))):
        yield Fusion(program, plan, time + plan.overhead, rank)


class _Option(NamedTuple):
    """A way to run the layers from `start` up to some point."""

    start: int
    part: RowStep | Chain
    overhead: float
    other_bytes: int
    """All that is alive meanwhile, but for the output and any input that it follows."""
    out_bytes: int
    source_bytes: int = 0
    lead: int = 0


@dataclass(frozen=True, eq=False)
class _Plan:
    """A way to run the first layers of a program: the cycles that its bands add, and its peak bytes."""

    overhead: float
    peak: int
    drift: int
    """The room that is lost above the last output, since each that follows its input starts lower."""
    last: tuple[_Plan, RowStep | Chain] | None = None
    """The plan that it continues, and with what."""

    def steps(self) -> list[Step]:
        parts, plan = [], self
        while plan.last:
            plan, part = plan.last
            parts.append(part)
        return [step for part in reversed(parts) for step in part.steps()]

    def followed_by(self, option: _Option) -> _Plan:
        span = option.out_bytes
        if option.source_bytes:
            span = max(span, option.source_bytes + self.drift + option.lead)
        peak = max(self.peak, span + option.other_bytes)
        return _Plan(self.overhead + option.overhead, peak, span - option.out_bytes, (self, option.part))

    def is_as_small(self, other: _Plan) -> bool:
        slack = other.peak // 50
        return self.peak <= other.peak + slack and self.drift <= other.drift + slack


class _Planner:
    """Finds, for each length of the program, the plans that no other beats in both memory and time."""

    def __init__(self, program: Program) -> None:
        self._layers = layers_of(program.steps)
        self._users: dict[Buffer, list[int]] = defaultdict(list, {v.buffer: [-1] for v in program.inputs})
        self._types = defaultdict(set)
        for position, layer in enumerate(self._layers):
            for buffer in layer.buffers:
                if buffer.role not in (Role.CONSTANT, Role.STATE):
                    self._users[buffer].append(position)
            for view in (view for step in layer.steps() for view in views_of(step)):
                self._types[view.buffer].add(view.dtype)
        for view in program.outputs:
            self._users[view.buffer].append(len(self._layers))
        self._live: list[list[Buffer]] = [[] for _ in self._layers]
        for buffer, users in self._users.items():
            for live in self._live[max(users[0], 0) : users[-1] + 1]:
                live.append(buffer)
        self._whole = [sum(buffer.nbytes for buffer in live) for live in self._live]
        fixed = [size for size, layer in zip(self._whole, self._layers, strict=True) if not layer.rows]
        self._floor = max([sum(view.buffer.nbytes for view in program.inputs), *fixed])

    def plans(self) -> list[_Plan]:
        fronts = [[_Plan(0, self._floor, 0)]]
        for stop in range(1, len(self._layers) + 1):
            found = [
                plan.followed_by(option) for option in self._options(stop) for plan in fronts[option.start]
            ]
            front: list[_Plan] = []
            for plan in sorted(found, key=lambda plan: (plan.overhead, plan.peak, plan.drift)):
                if not any(quicker.is_as_small(plan) for quicker in front):
                    front.append(plan)
            fronts.append(front)
        return fronts[-1]

    def _options(self, stop: int) -> Iterator[_Option]:
        last = self._layers[stop - 1]
        yield _Option(stop - 1, last, 0, self._whole[stop - 1], 0)
        for start in range(stop - 1, max(stop - _LONGEST_CHAIN, 0) - 1, -1):
            if not self._layers[start].rows or (start < stop - 1 and not self._is_inner(start, stop)):
                return
            if max(self._whole[start:stop]) > self._floor:
                heights = {-(-last.rows // count) for count in _BAND_COUNTS}
                for height in sorted({height + height % 2 * (height > 1) for height in heights}):
                    yield from self._chain_options(Chain(self._layers[start:stop], height), start, stop)

    def _is_inner(self, position: int, stop: int) -> bool:
        """Whether the output of one layer can be a line buffer, in a chain that ends before `stop`."""
        buffer = self._layers[position].out.buffer
        first, *others = self._users[buffer]
        if first != position or not others or others[-1] >= stop or len(self._types[buffer]) > 1:
            return False
        readers = [self._layers[other] for other in others]
        return all(each.out.buffer is not buffer and buffer not in each.unordered for each in readers)

    def _chain_options(self, chain: Chain, start: int, stop: int) -> Iterator[_Option]:
        """Ways to place a chain's output: apart, or overlapping the largest input that dies in the chain."""
        out, (line_bytes, overhead) = chain.layers[-1].out.buffer, chain.estimate()
        before = [buffer for buffer in self._live[start] if self._users[buffer][0] < start]
        others = sum(buffer.nbytes for buffer in before if buffer is not out) + line_bytes
        yield _Option(start, chain, overhead, others, out.nbytes)
        read = {reach.buffer for layer in chain.layers for reach in layer.reads}
        dying = [buffer for buffer in before if self._users[buffer][-1] < stop and buffer in read]
        if dying and out not in before:
            source = max(dying, key=lambda buffer: buffer.nbytes)
            yield _Option(
                start, chain, overhead, others - source.nbytes, out.nbytes, source.nbytes, chain.lead(source)
            )
