"""Cuts a step into bands of rows. Its rows are the positions along its output's outermost axis in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from circlet.pal.formula import Value, walk
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Dot, Map, Product, Reduce
from circlet.pal.ir.views import Role, View


def row_axis(step: Compute) -> int | None:
    """The axis along which the step can be cut into bands that write one after the other."""
    out = step.out
    axes = [axis for axis, extent in enumerate(out.shape) if extent > 1]
    axis = max(axes, key=out.strides.__getitem__, default=None)
    if axis is None or step.can_fail or out.buffer.role not in (Role.TEMPORARY, Role.OUTPUT):
        return None
    if isinstance(step, Map) and step.offset is not None:
        return None
    first = step.batch_rank if isinstance(step, Dot) else 0
    if isinstance(step, Product) and not first <= axis < out.rank - 1:  # every band takes all of the weights
        return None
    low, high = out.slice(axis, 0, 1).span()
    is_plain = high - low < out.strides[axis] and all(view.buffer is not out.buffer for view in step.reads)
    return axis if is_plain else None


def domains(step: Compute) -> list[tuple[Value, tuple[int, ...]]]:
    """Each formula, with the shape that its loads broadcast to."""
    terms = [(step.terms, step.out.shape + step.over)] if isinstance(step, Reduce) else []
    return [(step.value, step.out.shape), *terms]


def with_other_views(formula: Value, change: Callable[[View], View]) -> Value:
    """A copy of `formula` with other loads. Nothing folds and every interval stays, so it lowers alike."""
    copies: dict[Value, Value] = {}
    for node in walk([formula]):
        detail = change(node.detail) if node.op is Op.LOAD else node.detail
        args = tuple(copies[arg] for arg in node.args)
        copies[node] = Value(node.op, node.kind, args, detail, (node.low, node.high))
    return copies[formula]


def with_rows(step: Compute, cut: Callable[[View], View]) -> Compute:
    """`step` on the rows that `cut` takes of each view."""
    formulas = [
        with_other_views(formula, lambda view, domain=domain: cut(view.broadcast(domain)))  # type: ignore[misc]
        for formula, domain in domains(step)
    ]
    step = replace(step, out=cut(step.out), value=formulas[0])
    if isinstance(step, Reduce):
        return replace(step, terms=formulas[1])
    return replace(step, x=cut(step.x)) if isinstance(step, Product) else step
