"""Rewriting the views of a step: what every pass over a program is made of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from circlet.pal.formula import Value, load, rewrite
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Dot, Map, Opaque, Product, Reduce
from circlet.pal.ir.views import Extents, View, merge_axes

Sliceable = TypeVar("Sliceable", bound=Map | Reduce | Dot)


def pull(source: View, base: View, wanted: View) -> View | None:
    """The elements of `source` that stand where `wanted`'s elements stand in `base`.

    `source` and `base` have one shape, and `wanted` is another view of `base`'s buffer. So if a step
    computes `base` from `source`, this is what it computed `wanted` from. None if no view can say it.
    """
    if wanted == base:
        return source
    if base.moves or wanted.dtype != base.dtype:
        return None
    rest, offset, axes = wanted.offset - base.offset, source.offset, []
    for extent, stride, step in zip(base.shape, base.strides, source.strides, strict=True):
        if stride < 0:
            rest, offset = rest - (extent - 1) * stride, offset + (extent - 1) * step
            stride, step = -stride, -step
        axes.append((stride, step, extent))
    axes.sort(reverse=True)
    merged = merge_axes([a[2] for a in axes], [[a[0] for a in axes], [a[1] for a in axes]])
    if rest < 0 or any(stride == 0 for _, (stride, _) in merged):
        return None
    low, high = [0] * len(merged), [0] * len(merged)

    def follow(distance: int, times: int, is_start: bool = False) -> int | None:
        """A distance in `base`'s buffer as one in `source`'s, noting how far each index then reaches."""
        left, sign, result = abs(distance), -1 if distance < 0 else 1, 0
        for axis, (_, (stride, step)) in enumerate(merged):
            count, left = divmod(left, stride)
            result += sign * count * step
            low[axis] += sign * count * times * (is_start or sign < 0)
            high[axis] += count * times * (sign > 0)
        return None if left else result

    lengths = [*wanted.shape, *(counter.count for counter, _ in wanted.moves)]
    distances = [*wanted.strides, *(stride for _, stride in wanted.moves)]
    found = [follow(rest, 1, is_start=True)]
    found += [
        follow(d, length - 1) if length > 1 else 0 for d, length in zip(distances, lengths, strict=True)
    ]
    numbers = [number for number in found if number is not None]
    if len(numbers) < len(found) or any(
        first < 0 or last >= extent for first, last, (extent, _) in zip(low, high, merged, strict=True)
    ):
        return None
    shift, *strides = numbers
    moves = tuple(
        (counter, stride) for (counter, _), stride in zip(wanted.moves, strides[wanted.rank :], strict=True)
    )
    return View(
        source.buffer,
        source.dtype,
        wanted.shape,
        tuple(strides[: wanted.rank]),
        offset + shift,
        source.moves + moves,
    )


class Mismatch(Exception):
    """Two steps index a buffer in ways that no view relates."""


def pulled(source: View, base: View, wanted: View) -> View:
    """`pull` for a `source` that broadcasts to `base`, raising `Mismatch` in place of None."""
    view = pull(source.broadcast(base.shape), base, wanted)
    if view is None:
        raise Mismatch
    return view


def fastest_axis(view: View) -> int | None:
    """The last axis along which elements are adjacent."""
    axes = [axis for axis in range(view.rank) if view.shape[axis] > 1 and view.strides[axis] == 1]
    return axes[-1] if axes else None


def covers(view: View) -> bool:
    """Whether the view holds each element of its buffer exactly once."""
    if view.moves or not view.has_buffer_size:
        return False
    order = sorted(range(view.rank), key=lambda axis: -abs(view.strides[axis]))
    return view.strided(view.shape, [abs(stride) for stride in view.strides]).transpose(*order).is_dense


def same_as(value: Value, original: Value) -> Value:
    """`value`, with its interval narrowed to that of `original`, which it is known to equal."""
    value.low, value.high = max(value.low, original.low), min(value.high, original.high)
    return value


def reloaded(node: Value, view: View) -> Value:
    """The load `node`, from another view of the same elements."""
    return node if view is node.detail else same_as(load(view, *node.args), node)


def with_formulas(step: Compute, change: Callable[[Value], Value], **fields: Any) -> Compute:
    """`step` with each of its formulas passed through `change`."""
    fields["value"] = change(step.value)
    if isinstance(step, Reduce):
        fields["terms"] = change(step.terms)
    elif isinstance(step, Map) and step.offset is not None:
        fields["offset"] = change(step.offset)
    return replace(step, **fields)


def with_loads(step: Compute, change: Callable[[Value], Value], **fields: Any) -> Compute:
    """`step` with each load of its formulas passed through `change`."""
    return with_formulas(step, lambda formula: rewrite(formula, change, Op.LOAD), **fields)


def with_views(step: Compute, change: Callable[[View], View]) -> Compute:
    """`step` on other views of the same elements."""
    assert not isinstance(step, Opaque), "the views of a step that Python runs stay as they are"
    fields = {"out": change(step.out)}
    if isinstance(step, Product):
        fields.update(x=change(step.x), weights=change(step.weights))
    return with_loads(step, lambda n: reloaded(n, change(n.detail)), **fields)


def with_positions(step: Compute, place: Callable[[View], View]) -> Value:
    """The step's `value`, where `place` makes a view of the output's shape into one of other positions."""
    return _placed(step.value, step.out.shape, place)


def _placed(formula: Value, shape: Extents, place: Callable[[View], View]) -> Value:
    return rewrite(formula, lambda n: reloaded(n, place(n.detail.broadcast(shape))), Op.LOAD)


def sliced(step: Sliceable, axis: int, start: int, count: int) -> Sliceable:
    """The part of `step` that computes a range of one axis of its output. A dot's batch axes stay whole."""
    cut = partial(View.slice, axis=axis, start=start, count=count)
    fields: dict[str, Any] = {"out": cut(step.out), "value": with_positions(step, cut)}
    if isinstance(step, Reduce):
        fields["terms"] = _placed(step.terms, step.out.shape + step.over, cut)
    elif isinstance(step, Dot) and axis == step.out.rank - 1:
        fields["weights"] = step.weights.slice(-1, start, count)
    elif isinstance(step, Dot):
        fields["x"] = cut(step.x)
    return replace(step, **fields)


def with_accumulator(formula: Value, total: Value) -> Value:
    return rewrite(formula, lambda node: same_as(total, node), Op.ACCUMULATOR)
