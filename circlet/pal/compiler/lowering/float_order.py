"""Settles the order of each float sum, before fusion changes any layout.

Float addition rounds, so its order is part of the result. Decided here, it depends on the operator alone
and not on its neighbours, and a trace, which keeps every tensor, gives the very bytes that a run does.
"""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.compiler.assembly import Axis
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import OrderedDot, OrderedReduce, SumOrder, term_views
from circlet.pal.formula import Kind, Value, load, rewrite
from circlet.pal.ir.constants import derived
from circlet.pal.ir.extents import capacity
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Depthwise, Dot, Program, Reduce, Step
from circlet.pal.ir.rewriting import reloaded
from circlet.pal.ir.views import View, merge_axes


def settle_float_order(program: Program, options: Options) -> Program:
    def settle(step: Compute) -> list[Step]:
        if isinstance(step, OrderedDot):
            return [step]
        if isinstance(step, Dot) and _is_not_worth_staging(step):
            step = as_reduction(step)
        elif isinstance(step, Dot) and step.weights.dtype.kind == "f":
            step = OrderedDot.of(step, SumOrder.CHAINED if step.rows == 1 else SumOrder.SEQUENTIAL)
        if isinstance(step, Reduce) and depends_on_order(step):
            step = _ordered(step)
        return [step]

    return program.transformed(settle)


def depends_on_order(step: Reduce) -> bool:
    return step.terms.kind is not Kind.INT and step.how in ("sum", "product")


def axes_of(views: Sequence[View]) -> list[Axis]:
    """The axes of views that have one shape."""
    return list(map(Axis, views[0].shape, zip(*(view.strides for view in views), strict=True)))


def merged(axes: Sequence[Axis]) -> list[Axis]:
    strides = list(zip(*(axis.strides for axis in axes), strict=True))
    return list(map(Axis._make, merge_axes([axis.extent for axis in axes], strides)))


def outermost_first(axis: Axis) -> int:
    return -max(map(abs, axis.strides))


def in_epilogue(step: Compute, view: View) -> View:
    """A view of the output's shape, over the output's axes and then the depth."""
    strides = view.broadcast(step.out.shape).strides + (0,) * len(step.depth)
    return view.strided(step.out.shape + step.depth, strides)


def runs_along(kept: Sequence[Axis], depth: Sequence[Axis]) -> bool:
    """Whether a reduction's lanes do better along its depth than across its outputs."""
    if not depth or not _is_contiguous(depth[-1]):
        return False
    return not kept or (
        not _is_contiguous(kept[-1]) and (capacity(depth[-1].extent) > 4 or capacity(kept[-1].extent) < 4)
    )


def _is_contiguous(axis: Axis) -> bool:
    return all(stride in (0, 1) for stride in axis.strides)


def as_reduction(step: Dot | Depthwise) -> Reduce:
    """A product as a plain sum of products."""
    rows, x, weights = step.out.rank - 1, step.x, step.weights
    if weights.is_constant and weights.strides[-1] != 1:
        source = weights.unbroadcast()
        weights = derived(source, "dense", lambda: source.array).broadcast(weights.shape)
    if isinstance(step, Depthwise):
        x, weights = x.move_axis(-1, rows), weights.move_axis(-1, 0)
    else:
        batch = step.batch_rank
        x = x.reshape(*x.shape[:rows], 1, *step.depth)
        weights = weights.move_axis(-1, batch)
        weights = weights.reshape(*weights.shape[:batch], *[1] * (rows - batch), *weights.shape[batch:])
    return Reduce(step.origin, step.out, step.value, "sum", load(x) * load(weights), step.depth)


def in_given_order(step: Reduce) -> OrderedReduce:
    return OrderedReduce(step.origin, step.out, step.value, step.how, step.terms, step.over, False, True)


def _is_not_worth_staging(step: Dot) -> bool:
    """Rearranging weights that come from data costs more than it saves, if only a row or two uses them."""
    weights = step.weights
    is_ready = weights.is_constant or (weights.dtype.kind == "f" and weights.strides[-1] == 1)
    return not is_ready and step.rows <= 2


def _ordered(step: Reduce) -> OrderedReduce:
    out, rank, domain = step.out, step.out.rank, step.out.shape + step.over
    axes = axes_of([in_epilogue(step, out), *(view.broadcast(domain) for view in term_views(step))])
    order = sorted(range(rank, len(domain)), key=lambda axis: outermost_first(axes[axis]))
    depth = merged([axes[axis] for axis in order])
    over = tuple(extent for extent, _ in depth)

    def rearranged(node: Value) -> Value:
        view = node.detail.broadcast(domain).transpose(*range(rank), *order)
        return reloaded(node, view.reshape(*out.shape, *over))

    terms, is_along = rewrite(step.terms, rearranged, Op.LOAD), runs_along(merged(axes[:rank]), depth)
    is_fused = terms.op is Op.MULTIPLY
    return OrderedReduce(step.origin, out, step.value, step.how, terms, over, is_along, is_fused)
