"""Turns the program for one sample into one for a block of samples, each with the bytes it would have alone.

Inputs and outputs gain a leading axis. So does each step that is bound by its weights or by the cost of a
call: a dot then uses each weight for the whole block. The other steps go one sample at a time in a loop,
which keeps their tensors in the nearest cache. State becomes a temporary that starts afresh.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from circlet.errors import Origin
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import SumOrder, has_order
from circlet.pal.compiler.target import Caches
from circlet.pal.formula import Value, load, rewrite
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import (
    Branch,
    Compute,
    Depthwise,
    Dot,
    Map,
    Product,
    Program,
    Reduce,
    Repeat,
    Step,
    While,
    all_steps,
    blocks_of,
    transform,
    views_of,
    with_blocks,
)
from circlet.pal.ir.rewriting import reloaded, with_views
from circlet.pal.ir.views import Buffer, Counter, Extents, Role, View, constant

_SMALL_STEP_BYTES = 2048
"""A step that touches no more for one sample spends much of its time starting and finishing."""
_STEP_CYCLES = 30
"""About what starting and finishing a step takes."""
_WEIGHT_BYTES_PER_CYCLE = 32
"""The rate at which weights arrive from the second-level cache."""
_IN_PLACE_ROWS = 128
"""A dot with in-place weights takes its depth in pieces, and so many rows of a piece stay in cache."""


def batch_samples(program: Program, options: Options) -> Program:
    if options.samples == 1:
        return program
    steps = [*map(_reset, program.state), *program.steps]
    runs = [(together, list(run)) for together, run in itertools.groupby(steps, _goes_together)]
    block = _Block(options.samples, _kept_between(runs, program))
    batched: list[Step] = []
    for together, run in runs:
        batched += transform(run, block.together) if together else [block.in_turn(run)]
    inputs, outputs = (
        tuple(block.stacked(view, view.shape) for view in side) for side in (program.inputs, program.outputs)
    )
    return replace(program, inputs=inputs, outputs=outputs, steps=batched, samples=options.samples)


def cycles_saved(steps: Sequence[Step]) -> int:
    """Roughly what a block saves for each sample. A `While` rules blocks out: its limit is per sample."""
    if any(isinstance(step, While) for step in all_steps(steps)):
        return 0
    return sum(
        step.counter.count * cycles_saved(step.body)
        if isinstance(step, Repeat)
        else _STEP_CYCLES + _weight_bytes(step) // _WEIGHT_BYTES_PER_CYCLE
        for step in filter(_goes_together, steps)
    )


def most_samples(steps: Sequence[Step], caches: Caches) -> int:
    """The largest block of samples worth running: in a larger one, tensors cost more cache than weights."""
    # What a step may touch. A large dot gains more from using its weights again than it loses in the cache.
    step_bytes, dot_bytes = caches.second // 2, 4 * caches.second

    def most(step: Step) -> int:
        if has_order(step, SumOrder.IN_PLACE) and _weight_bytes(step) > dot_bytes:
            return _IN_PLACE_ROWS
        return max(step_bytes, min(4 * _weight_bytes(step), dot_bytes)) // max(_sample_bytes(step), 1)

    return min(map(most, all_steps(list(filter(_goes_together, steps)))), default=1)


def _is_shared(view: View) -> bool:
    return view.buffer.role is Role.CONSTANT


def _nbytes(view: View) -> int:
    """Overlapping windows count once."""
    return min(view.unbroadcast().size * view.dtype.itemsize, view.buffer.nbytes)


def _sample_bytes(step: Step) -> int:
    return sum(_nbytes(view) for view in set(views_of(step)) if not _is_shared(view))


def _weight_bytes(step: Step) -> int:
    return _nbytes(step.weights) if isinstance(step, Dot) and _is_shared(step.weights) else 0


def _goes_together(step: Step) -> bool:
    if not isinstance(step, Compute):
        return isinstance(step, Repeat) and all(map(_goes_together, step.body))
    if isinstance(step, Map) and step.offset is not None:
        return False
    if has_order(step, SumOrder.WINOGRAD):  # each sample decides for itself whether to fall back
        return False
    if isinstance(step, Depthwise) and not _is_shared(step.weights):
        return False
    return _sample_bytes(step) <= max(_SMALL_STEP_BYTES, _weight_bytes(step) // 4)


def _reset(state: Buffer) -> Map:
    assert state.initial is not None
    whole = View(state, np.dtype(np.uint8), (state.nbytes,), (1,))
    return Map(Origin("fresh state"), whole, load(constant(state.initial)))


def _buffers(steps: Sequence[Step]) -> Iterator[Buffer]:
    return (view.buffer for step in all_steps(steps) for view in views_of(step) if not _is_shared(view))


def _kept_between(runs: Sequence[tuple[bool, list[Step]]], program: Program) -> set[Buffer]:
    """The buffers that each sample needs a copy of: all but those that only one loop over samples uses."""
    kept = {view.buffer for view in program.inputs + program.outputs} | set(program.state)
    seen: set[Buffer] = set()
    for together, run in runs:
        own = set(_buffers(run))
        kept |= own if together else own & seen
        seen |= own
    return kept


class _Block:
    """Holds each kept buffer once for each sample, end to end."""

    def __init__(self, samples: int, kept: set[Buffer]) -> None:
        self._samples = samples
        self._stacks: dict[Buffer, Buffer] = {}
        for buffer in kept:
            role = Role.MUTABLE if buffer.role is Role.STATE else buffer.role
            self._stacks[buffer] = Buffer(role, samples * buffer.nbytes, intervals=dict(buffer.intervals))

    def stacked(self, view: View, shape: Extents) -> View:
        """`view`, broadcast to `shape`, for every sample."""
        view, stride = view.broadcast(shape), view.buffer.nbytes // view.dtype.itemsize
        if _is_shared(view):
            return view.broadcast((self._samples, *shape))
        assert view.buffer.nbytes % view.dtype.itemsize == 0
        return view._replace(
            buffer=self._stacks[view.buffer], shape=(self._samples, *shape), strides=(stride, *view.strides)
        )

    def together(self, step: Compute) -> list[Step]:
        def widened(formula: Value, shape: Extents) -> Value:
            def reload(node: Value) -> Value:
                return node if _is_shared(node.detail) else reloaded(node, self.stacked(node.detail, shape))

            return rewrite(formula, reload, Op.LOAD)

        shape = step.out.shape
        block = replace(step, out=self.stacked(step.out, shape), value=widened(step.value, shape))
        if isinstance(block, Reduce):
            block = replace(block, terms=widened(block.terms, shape + block.over))
        elif isinstance(block, Product):
            weights = block.weights
            if isinstance(step, Dot) and (step.batch_rank or not _is_shared(weights)):
                weights = self.stacked(weights, weights.shape)
            block = replace(block, x=self.stacked(block.x, block.x.shape), weights=weights)
        return [block]

    def in_turn(self, steps: Sequence[Step]) -> Repeat:
        sample = Counter(self._samples)

        def own(view: View) -> View:
            return self.stacked(view, view.shape).at(0, sample) if view.buffer in self._stacks else view

        def moved(step: Step) -> Step:
            if isinstance(step, Compute):
                return with_views(step, own)
            step = with_blocks(step, [list(map(moved, block)) for block in blocks_of(step)])
            return replace(step, flag=own(step.flag)) if isinstance(step, Branch) else step

        return Repeat(sample, list(map(moved, steps)))
