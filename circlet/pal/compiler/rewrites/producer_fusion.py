"""Makes one step of two, where the second alone reads what the first writes.

A map is inlined into its reader's formula. An accumulating step absorbs the map that follows it into its
epilogue. Integers wrap where the buffer between the two would have narrowed them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from circlet.pal.compiler.steps import OrderedReduce
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind, Value, load, rewrite, walk, wrap
from circlet.pal.ir.extents import hint
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Map, Reduce, Step
from circlet.pal.ir.rewriting import Mismatch, covers, fastest_axis, pulled, reloaded, same_as, with_loads
from circlet.pal.ir.views import Role, View, allocate

_LARGEST_MAP = 200
"""The most formula nodes in a fused map."""


def join(producer: Compute, step: Compute, target: Target) -> Compute | None:
    """The two steps as one; or None if they cannot be joined, or are quicker apart."""
    largest = target.largest_epilogue
    try:
        if isinstance(producer, Map):
            joined = _inline(producer, step, largest if step.factors else _LARGEST_MAP)
        else:
            joined = _absorb(producer, step, largest)
    except Mismatch:
        return None
    return joined if joined is not None and _is_in_order(joined) else None


def _moved_to(value: Value, base: View, wanted: View) -> Value:
    """A formula over the positions of `base`, for the positions of `wanted`."""
    return rewrite(value, lambda n: reloaded(n, pulled(n.detail, base, wanted)), Op.LOAD)


def _inline(producer: Map, step: Compute, most_nodes: int) -> Compute | None:
    made = producer.out
    if any(view.buffer is made.buffer for view in step.factors):
        return None
    wanted = {view for view in step.reads if view.buffer is made.buffer}
    # Each element must be computed once: no broadcasts, and no overlapping windows.
    domain = step.operations if isinstance(step, Reduce) else step.out.size
    if len(producer.nodes) > 1 and (
        sum(view.size for view in wanted) > made.size or any(view.size < domain for view in wanted)
    ):
        return None
    if len(step.nodes) + len(wanted) * len(producer.nodes) > most_nodes:
        return None
    values = {view: wrap(_moved_to(producer.value, made, view), made.dtype) for view in wanted}
    if isinstance(step, OrderedReduce) and not all(map(_is_contiguous_like, values.values(), values)):
        return None
    fused = with_loads(step, lambda n: same_as(values[n.detail], n) if n.detail in values else n)
    if isinstance(step, Map) and not step.can_fail and len(producer.nodes) > len(step.nodes):
        fused = replace(fused, origin=producer.origin)  # a profile should blame the one that does the work
    return fused if not step.factors or _has_plain_columns(fused) or not _has_plain_columns(step) else None


def _is_contiguous_like(value: Value, view: View) -> bool:
    """Whether all that a formula loads is contiguous, or the same, along the fastest axis of `view`."""
    axis, loads = fastest_axis(view), [node.detail for node in walk([value]) if node.op is Op.LOAD]
    return axis is None or all(each.strides[axis] in (0, 1) for each in loads)


def _absorb(producer: Compute, step: Compute, most_nodes: int) -> Compute | None:
    made = producer.out
    if not isinstance(step, Map) or step.offset is not None or step.can_fail:
        return None
    wanted = {view for view in step.reads if view.buffer is made.buffer}
    base = next(iter(wanted)).broadcast(step.out.shape)
    if len(wanted) > 1 or not covers(base) or base.dtype != made.dtype:
        return None
    if len(step.nodes) + len(producer.nodes) > most_nodes:
        return None
    stored = wrap(producer.value, made.dtype)

    def substitute(node: Value) -> Value:
        view = node.detail
        return stored if view.buffer is made.buffer else reloaded(node, pulled(view, base, made))

    out = pulled(step.out, base, made)
    fused = replace(producer, out=out, value=rewrite(step.value, substitute, Op.LOAD))
    return fused if not producer.factors or _has_plain_columns(fused) else None


def _has_plain_columns(step: Compute) -> bool:
    """Whether a product's epilogue works on whole vectors."""
    views = [step.out, *step.reads[len(step.factors) :]]
    return all(not view.rank or view.shape[-1] == 1 or view.strides[-1] in (0, 1) for view in views)


def _is_in_order(step: Compute) -> bool:
    """Whether a step that overwrites what it reads does so element by element."""
    out = step.out
    if out.buffer.role not in (Role.MUTABLE, Role.STATE):
        return True
    if step.depth or (isinstance(step, Map) and step.offset is not None):
        return all(view.buffer is not out.buffer for view in step.reads)
    loads = [node for node in step.nodes if node.op is Op.LOAD and node.detail.buffer is out.buffer]
    return all(not node.args and node.detail == out for node in loads)


def without_long_epilogue(step: Compute) -> list[Step]:
    """Moves a reduction's long epilogue into a map, since a reduction may finish one output at a time."""
    if not isinstance(step, Reduce) or hint(step.out.size) < 8 or len(nodes := walk([step.value])) < 32:
        return [step]
    total = next((node for node in nodes if node.op is Op.ACCUMULATOR), None)
    if total is None or total.kind is Kind.BOOL:
        return [step]
    dtype = np.int32 if total.kind is Kind.INT and total.fits(np.int32) else total.kind.value
    totals = allocate(dtype, step.out.shape)
    value = rewrite(step.value, lambda _: same_as(load(totals), total), Op.ACCUMULATOR)
    return [replace(step, out=totals, value=total), Map(step.origin, step.out, value)]
