"""Rectangular parts of a tensor.

A start that comes from data only moves a window of fixed shape, so it becomes a checked offset in the
program. Anything that changes the window's shape must be known first.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Dim, Kernel, Node, Port, Shape, concrete
from circlet.kernels.api.operands import need_vector
from circlet.kernels.api.registry import operator
from circlet.kernels.movement.transfer import MOVABLE, Transfer, deliver, overwritable
from circlet.pal.formula import check_range, clamp, load, select, value_of
from circlet.pal.ir import extents
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import bits


class _Run(NamedTuple):
    """`length` positions along one axis. An unknown `start` is element `entry` of the begin tensor."""

    start: Dim
    length: Dim
    step: int = 1
    entry: int = 0

    def starts(self, extent: int) -> tuple[int, int]:
        """The lowest and highest start that keep the run inside an axis."""
        if not self.length:
            return 0, extent
        reach = (self.length - 1) * self.step
        return max(-reach, 0), extent - 1 - max(reach, 0)


def _window(node: Node, runs: Sequence[_Run], shape: Shape, wraps: bool) -> Kernel:
    """One run for each axis of the first input. If it `wraps`, a negative start counts from the end."""
    (x, begin, *_), out = node.inputs, node.output
    transfer = Transfer(node, x, out)
    for axis, (run, extent) in enumerate(zip(runs, x.shape, strict=True)):
        if extent is not None:
            low, high = run.starts(extent)
            if not low <= (low if run.start is None else run.start) <= high:
                start, count = shapes.show([run.start]), shapes.show([run.length])
                raise ModelError(f"begin {start} and size {count} leave axis {axis} of {x}, of size {extent}")

    def execute(pal: Recorder) -> None:
        view, offset = transfer.view(pal), value_of(0)
        for axis, (run, extent) in enumerate(zip(runs, x.view.shape, strict=True)):
            if run.start is None:
                start = load(begin.view.at(0, run.entry))
                start = select(start < 0, start + extent, start) if wraps else start
                complaint = f"{begin} puts the slice outside axis {axis} of {x}"
                complaint += "" if extents.is_symbolic(extent) else f", of size {extent}"
                offset += check_range(start, *run.starts(extent), complaint) * view.strides[axis]
            count = concrete((run.length,))[0]
            view = view.slice(axis, run.start or 0, count, run.step if count > 1 else 1)
        if any(run.start is None for run in runs) and view.size:
            pal.map(bits(out.view).reshape(*view.shape), load(bits(view), offset))
        else:
            deliver(pal, out, view)

    return Kernel([shape], execute)


@operator("SLICE", form("T, int32|int64, int32|int64 -> T", T=MOVABLE))
def slice_(node: Node) -> Kernel:
    x, begin, size = node.inputs
    shapes.require_shape(begin, x.rank)
    starts, counts = begin.known_dims() or (None,) * x.rank, need_vector(size, x.rank)
    runs = []
    for axis, (extent, start, count) in enumerate(zip(x.shape, starts, counts, strict=True)):
        if (start is not None and start < 0) or (count is not None and count < -1):
            raise ModelError(f"axis {axis} has begin {start} and size {count}; only a size may be -1")
        if count == -1:
            if start is None:
                begin.need()
            count = shapes.derive(lambda whole, skipped: max(whole - skipped, 0), extent, start)
        runs.append(_Run(start, count, entry=axis))
    return _window(node, runs, tuple(run.length for run in runs), wraps=False)


@operator("STRIDED_SLICE", form("T, int32|int64, int32|int64, int32|int64 -> T", T=MOVABLE))
def strided_slice(node: Node) -> Kernel:
    """Each entry of begin, end and strides is one item of a NumPy index, of the kind that the masks say."""
    x, begin, end, strides = node.inputs
    steps = strides.need_dims()
    if steps is None:
        return Kernel([None])
    for port in (begin, end):
        shapes.require_shape(port, len(steps))
    if len(steps) > 32:
        raise ModelError(f"it has {len(steps)} entries, but its masks have 32 bits")
    ellipses = [entry for entry in range(len(steps)) if _is_set(node, "ellipsis", entry)]
    new_axes = [e for e in range(len(steps)) if _is_set(node, "new_axis", e) and e not in ellipses]
    unnamed = x.rank - (len(steps) - len(ellipses) - len(new_axes))
    if len(ellipses) > 1:
        raise ModelError("its ellipsis_mask has more than one bit set")
    if unnamed < 0:
        raise ModelError(f"it slices {x.rank - unnamed} axes, but {x} has rank {x.rank}")
    runs: list[_Run] = []
    shape: list[Dim] = []
    for entry in range(len(steps) + (not ellipses)):
        if entry in new_axes:
            shape.append(1)
        elif entry in ellipses or entry == len(steps):
            whole = x.shape[len(runs) : len(runs) + unnamed]
            runs += [_Run(0, extent) for extent in whole]
            shape += whole
        else:
            runs.append(_strided_run(node, entry, x.shape[len(runs)], steps[entry]))
            if not _is_set(node, "shrink_axis", entry):
                shape.append(runs[-1].length)
    return _window(node, runs, tuple(shape), wraps=True)


def _is_set(node: Node, mask: str, entry: int) -> bool:
    return bool(node.options[f"{mask}_mask"] >> entry & 1)


def _entry(port: Port, entry: int, is_needed: bool) -> Dim:
    known = port.known_dims()
    element = None if known is None else known[entry]
    if element is None and is_needed:
        port.need()
    return element


def _strided_run(node: Node, entry: int, extent: Dim, step: Dim) -> _Run:
    _, begin, end, _ = node.inputs
    if step is None:
        return _Run(None, None)
    if step == 0:
        raise ModelError(f"stride {entry} is 0")
    from_edge, to_edge, shrinks = (_is_set(node, mask, entry) for mask in ("begin", "end", "shrink_axis"))
    # With `offset`, end is a distance from begin.
    has_fixed_count = shrinks or (node.options["offset"] and not to_edge)
    start = (0 if step > 0 else -1) if from_edge else _entry(begin, entry, is_needed=not has_fixed_count)
    stop = None if to_edge or shrinks else _entry(end, entry, is_needed=True)
    if has_fixed_count:
        count = 1 if shrinks else None if stop is None else max(-(-stop // step), 0)
        if start is not None and start < 0:
            start = None if extent is None else start + extent if start >= -extent else start
        return _Run(0 if count == 0 else start, count, step, entry)
    if extent is None or start is None or (stop is None and not to_edge):
        return _Run(None, None)
    return _python_slice(extent, start, stop, step)


def _python_slice(extent: int, start: int, stop: int | None, step: int) -> _Run:
    """`range(extent)[start:stop:step]`, for numbers that may be symbolic."""
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def placed(index: int) -> int:
        return max(index + extent, low) if index < 0 else min(index, high)

    first, last = placed(start), (high if step > 0 else low) if stop is None else placed(stop)
    count = max(-((first - last) // step), 0)
    return _Run(first if count else 0, count, step)


@operator("DYNAMIC_UPDATE_SLICE", form("T, T, int32|int64 -> T", T=MOVABLE))
def dynamic_update_slice(node: Node) -> Kernel:
    """Starts are clamped so that the update fits."""
    (x, update, starts), out = node.inputs, node.output
    update.require_rank(x.rank)
    shapes.require_shape(starts, x.rank)
    if any(a is not None and b is not None and a < b for a, b in zip(x.shape, update.shape, strict=True)):
        raise ModelError(
            f"the update of shape {shapes.show(update.shape)} does not fit in {shapes.show(x.shape)}"
        )
    old, new = Transfer(node, x, out), Transfer(node, update, out)

    def execute(pal: Recorder) -> None:
        whole, offset = overwritable(pal, out), value_of(0)
        for axis, (extent, size) in enumerate(zip(whole.shape, update.view.shape, strict=True)):
            offset += clamp(load(starts.view.at(0, axis)), 0, extent - size) * whole.strides[axis]
        pal.map(whole, old.value())
        pal.map(whole.strided(update.view.shape, whole.strides), new.value(), offset)

    return Kernel([x.shape], execute)
