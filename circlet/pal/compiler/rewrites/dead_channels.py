"""Removes the channels that no result depends on, from the steps and from the buffers between them.

Training leaves channels whose weights are all zero. Buffers that are joined channel by channel (by padding,
depthwise layers, pools and residuals) form a *bundle*, which dots write and dots read. A channel of a bundle
goes if each reading dot gives it no weight, or finds the same number in it everywhere, which then joins that
dot's bias. Only integer dots count: a float sum would change its order, and zero times infinity is not zero.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeGuard

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import SumOrder, has_order
from circlet.pal.formula import Kind, Value, rewrite, value_of, walk
from circlet.pal.ir.constants import derived
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Depthwise, Dot, Map, Program, Reduce, Step, all_steps, views_of
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.rewriting import reloaded, same_as
from circlet.pal.ir.views import Array, Buffer, Role, View

_LEAST_UNIT = 4
"""Channels stay in whole vectors, and in whole words of bytes, since a part of either costs no less."""


@dataclass(eq=False)
class _Bundle:
    is_live: Array
    buffers: list[Buffer] = field(default_factory=list)


class _Constants(NamedTuple):
    """For each channel: whether it holds one number everywhere, and that number."""

    is_constant: Array
    numbers: Array


def remove_dead_channels(program: Program, options: Options) -> Program:
    dots = [step for step in program.steps if _is_plain_dot(step)]
    if not any(_has_unweighted_channel(dot.weights) for dot in dots):
        return program
    steps = [step for step in program.steps if _is_by_channel(step)]
    bundles = _bundles(program.steps, steps)
    constants = _constant_channels(steps, bundles)
    _mark_live([dot for dot in dots if dot.x.buffer in bundles], bundles, constants)
    narrower = _Narrower(bundles, constants, max(options.target.lanes, _LEAST_UNIT))
    return program.transformed(lambda step: [narrower.step(step)])


def _is_plain_dot(step: Step) -> TypeGuard[Dot]:
    if not isinstance(step, Dot) or has_order(step, SumOrder.IN_PLACE) or step.batch_rank or not step.depth:
        return False
    return step.weights.is_constant and step.weights.dtype.kind in "iu"


def _is_by_channel(step: Step) -> TypeGuard[Compute]:
    """Whether the step could compute any choice of the positions along the last axis of its output."""
    if not isinstance(step, Compute) or step.can_fail or not step.out.rank or is_symbolic(step.out.shape[-1]):
        return False
    if isinstance(step, Map):
        return step.offset is None
    if isinstance(step, Reduce):
        return step.terms.kind is Kind.INT
    return _is_plain_dot(step) or (isinstance(step, Depthwise) and step.weights.dtype.kind in "iu")


def _weighted(weights: View, axis: int) -> Array:
    """Which positions along `axis` have any weight but zero."""
    others = tuple(each for each in range(weights.rank) if each != axis % weights.rank)
    return weights.once(
        ("weighted", axis), lambda: np.asarray(np.bitwise_or.reduce(weights.array, others), bool)
    )


def _has_unweighted_channel(weights: View) -> bool:
    return not (_weighted(weights, -1).all() and _weighted(weights, -2).all())


def _varies(view: View, axis: int) -> bool:
    return view.rank >= -axis and view.shape[axis] > 1 and view.strides[axis] != 0


def _channel_axes(step: Compute) -> Iterator[tuple[Value, int]]:
    """Each formula, with the axis of its loads that the output's channels run along."""
    return zip(step.formulas, (-1, -1 - len(step.depth)), strict=False)


def _bundles(everything: Sequence[Step], steps: Sequence[Compute]) -> dict[Buffer, _Bundle]:
    """The bundles that only `steps` touch, and only with the channels innermost."""
    chosen = set(steps)
    pinned = {view.buffer for step in all_steps(everything) if step not in chosen for view in views_of(step)}
    bundles: dict[Buffer, _Bundle] = {}
    widths: dict[Buffer, tuple[int, int]] = {}

    def join(views: Sequence[tuple[View, int]]) -> None:
        bundle = _Bundle(np.zeros(views[0][0].shape[-1], bool))
        for view, axis in views:
            width = view.shape[axis], view.dtype.itemsize
            if not _is_innermost(view, axis) or widths.setdefault(view.buffer, width) != width:
                pinned.add(view.buffer)
            other = bundles.setdefault(view.buffer, _Bundle(bundle.is_live, [view.buffer]))
            if other is not bundle:
                smaller, bundle = sorted((bundle, other), key=lambda each: len(each.buffers))
                bundle.buffers += smaller.buffers
                bundles.update(dict.fromkeys(smaller.buffers, bundle))

    for step in steps:
        joined = [(step.out, -1)]
        if isinstance(step, Dot):
            join([(step.x, -1)])
        else:
            joined += [(view, -1) for view in step.factors if not view.is_constant or view is step.factors[0]]
        for formula, axis in _channel_axes(step):
            for node in walk([formula]):
                if node.op is Op.LOAD and not node.is_known:
                    if _varies(node.detail, axis):
                        joined.append((node.detail, axis))
                    if node.args or not _varies(node.detail, axis):
                        pinned.add(node.detail.buffer)
        join(joined)
    fixed = {
        each for buffer, each in bundles.items() if buffer in pinned or buffer.role is not Role.TEMPORARY
    }
    return {buffer: bundle for buffer, bundle in bundles.items() if bundle not in fixed}


def _is_innermost(view: View, axis: int) -> bool:
    """Whether an element's channel is its position in the buffer, modulo the number of channels."""
    count, axis = view.shape[axis], axis % view.rank
    others = [stride for each, stride in enumerate(view.strides) if each != axis and view.shape[each] > 1]
    return view.strides[axis] == 1 and all(number % count == 0 for number in (view.offset, *others))


def _constant_channels(steps: Sequence[Compute], bundles: dict[Buffer, _Bundle]) -> dict[Buffer, _Constants]:
    found: dict[Buffer, _Constants] = {}
    for step in steps:
        if step.out.buffer in bundles:
            own = _written_by(step, found)
            is_constant, numbers = found.get(step.out.buffer, own)
            is_constant = is_constant & own.is_constant & (numbers == own.numbers)
            found[step.out.buffer] = _Constants(is_constant, numbers)
    return found


def _written_by(step: Compute, found: dict[Buffer, _Constants]) -> _Constants:
    count = step.out.shape[-1]
    is_constant, unknown = np.ones(count, bool), _Constants(np.zeros(count, bool), np.zeros(count, np.int64))

    def evaluate(formula: Value, axis: int, total: Array) -> Array:
        """The formula at each channel, with any number at all where `is_constant` turns false."""

        def substitute(node: Value) -> Value:
            if node.op is Op.ACCUMULATOR:
                return value_of(total)
            if node.op is not Op.LOAD:
                return node
            view = node.detail
            if node.is_known and view.unbroadcast().size == (count if _varies(view, axis) else 1):
                return value_of(node.known.ravel())
            read = found.get(view.buffer, unknown)
            is_constant[:] &= read.is_constant
            return value_of(read.numbers)

        return np.broadcast_to(rewrite(formula, substitute).known, count)

    if any(node.kind not in (Kind.INT, Kind.BOOL) for node in step.nodes) or step.value.kind is not Kind.INT:
        return unknown
    total = unknown.numbers
    if isinstance(step, Reduce):
        if step.how == "product":
            return unknown
        terms = evaluate(step.terms, -1 - len(step.over), total)
        total = terms * (math.prod(step.over) if step.how == "sum" else 1)
    elif isinstance(step, Dot):
        is_constant &= ~_weighted(step.weights, -1)
    elif isinstance(step, Depthwise):
        if not step.weights.is_constant:
            return unknown
        x = found.get(step.x.buffer, unknown)
        is_constant &= x.is_constant | ~_weighted(step.weights, -1)
        total = x.numbers * step.weights.array.reshape(-1, count).sum(0, np.int64)
    if not is_constant.any():
        return unknown
    return _Constants(is_constant, evaluate(step.value, -1, total).astype(step.out.dtype).astype(np.int64))


def _mark_live(
    dots: Sequence[Dot], bundles: dict[Buffer, _Bundle], constants: dict[Buffer, _Constants]
) -> None:
    """Marks the channels that are needed, from the outputs backward, until nothing changes."""
    is_changed = True
    while is_changed:
        is_changed = False
        for dot in reversed(dots):
            weights, source = dot.weights.array, bundles[dot.x.buffer]
            if dot.out.buffer in bundles:
                weights = weights[..., bundles[dot.out.buffer].is_live]
            needed = weights.any((*range(weights.ndim - 2), -1)) & ~constants[dot.x.buffer].is_constant
            is_changed |= bool((needed & ~source.is_live).any())
            source.is_live = source.is_live | needed


class _Narrower:
    def __init__(
        self, bundles: dict[Buffer, _Bundle], constants: dict[Buffer, _Constants], unit: int
    ) -> None:
        self._constants = constants
        self._kept: dict[Buffer, Array] = {}
        self._homes: dict[Buffer, Buffer] = {}
        for bundle in set(bundles.values()):
            count = len(bundle.is_live)
            left = max(-(-int(bundle.is_live.sum()) // unit), 1) * unit
            if left < count:
                kept = np.sort(np.argsort(~bundle.is_live, kind="stable")[:left])
                for buffer in bundle.buffers:
                    self._kept[buffer] = kept
                    self._homes[buffer] = replace(buffer, nbytes=-(-buffer.nbytes * left // count))

    def step(self, step: Compute) -> Compute:
        if (kept := self._kept.get(step.out.buffer)) is not None:
            step = self._with_outputs(step, kept)
        if isinstance(step, Dot) and (kept := self._kept.get(step.x.buffer)) is not None:
            step = self._with_inputs(step, kept)
        return step

    def _with_outputs(self, step: Compute, kept: Array) -> Compute:
        def narrowed(formula: Value, axis: int) -> Value:
            return rewrite(formula, lambda node: reloaded(node, self._view(node.detail, axis, kept)), Op.LOAD)

        value, *terms = (narrowed(formula, axis) for formula, axis in _channel_axes(step))
        step = replace(step, out=self._view(step.out, -1, kept), value=value)
        if isinstance(step, Reduce):
            return replace(step, terms=terms[0])
        if isinstance(step, Depthwise):
            return replace(step, x=self._view(step.x, -1, kept), weights=self._view(step.weights, -1, kept))
        return replace(step, weights=self._view(step.weights, -1, kept)) if isinstance(step, Dot) else step

    def _with_inputs(self, dot: Dot, kept: Array) -> Dot:
        is_constant, numbers = self._constants[dot.x.buffer]
        gone = np.where(is_constant, numbers, 0)
        gone[kept] = 0
        tap_sums = dot.weights.array.sum(tuple(range(dot.weights.rank - 2)), np.int64)
        bias = value_of(gone @ tap_sums)

        def with_bias(total: Value) -> Value:
            return same_as(accumulator(Kind.INT, (total.low, total.high)) + bias, total)

        x, weights = self._view(dot.x, -1, kept), self._view(dot.weights, -2, kept)
        return replace(dot, x=x, weights=weights, value=rewrite(dot.value, with_bias, Op.ACCUMULATOR))

    def _view(self, view: View, axis: int, kept: Array) -> View:
        """`view` with the `kept` positions along `axis`."""
        if view.rank < -axis or view.shape[axis] == 1:
            return view
        shape, count = list(view.shape), view.shape[axis]
        shape[axis] = len(kept)
        if not view.strides[axis]:
            return view.strided(shape, view.strides)
        if view.is_constant:
            source, key = view.unbroadcast(), ("channels", axis, kept.tobytes())
            return derived(source, key, lambda: source.array.take(kept, axis)).broadcast(shape)
        strides = [stride // count * len(kept) for stride in view.strides]
        strides[axis] = 1
        offset = view.offset // count * len(kept)
        return View(self._homes[view.buffer], view.dtype, tuple(shape), tuple(strides), offset)
