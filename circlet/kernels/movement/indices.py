"""Positions along an axis: tables of them, and checks on those that come from data."""

from __future__ import annotations

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Dim, Port, Shape
from circlet.pal.formula import Value, check_range, load, value_of
from circlet.pal.ir.extents import capacity, is_symbolic
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, View, constant

_USUAL_COUNT = 2**12


def coordinates(pal: Recorder, count: int, trailing_axes: int = 0) -> Value:
    """0 to `count - 1`, along the axis that `trailing_axes` more follow. Constant, unless it is symbolic."""
    most = capacity(count, _USUAL_COUNT)
    pal.reserve_table(8 * most)
    return load(constant(np.arange(most)).slice(0, 0, count).reshape(count, *[1] * trailing_axes))


def span_text(last: int) -> str:
    """The range 0 to `last`, for an error message. A symbolic one may differ by the time a check fails."""
    return "its range" if is_symbolic(last) else f"0 to {last}"


def along(view: View, axis: int, position: Value) -> Value:
    """The elements of `view` at `position` on one axis. It broadcasts, and must be proved in range."""
    return load(view.slice(axis, 0, 1), position * view.strides[axis])


def require_indices(port: Port, indices: Array | None, extent: Dim) -> None:
    """Check at load what is known of the indices in `port`; `index` checks the rest when it runs."""
    if extent == 0 and shapes.element_count(port.shape):
        raise ModelError(f"{port} indexes an axis that is empty")
    if indices is not None and indices.size and extent is not None:
        for extreme in (int(indices.min()), int(indices.max())):
            if not 0 <= extreme < extent:
                raise ModelError(f"{port} holds the index {extreme}, outside 0 to {extent - 1}")


def index(port: Port, view: View, extent: int) -> Value:
    """The indices in a `view` of `port`, checked against an axis."""
    return check_range(load(view), 0, extent - 1, f"{port} holds an index outside {span_text(extent - 1)}")


def index_depth(indices: Port, shape: Shape) -> Dim:
    """How many leading axes of `shape` the last axis of `indices` gives a position on."""
    indices.require_axes(1)
    depth, known = indices.shape[-1], indices.value
    if depth is not None and depth > len(shape):
        raise ModelError(f"{indices} holds {depth} coordinates for a tensor of rank {len(shape)}")
    for axis in range(depth or 0):
        require_indices(indices, None if known is None else known[..., axis], shape[axis])
    return depth


def offsets(port: Port, positions: View, target: View) -> Value:
    """How far into `target` each of the `positions` lies. Their last axis runs over its leading axes."""
    offset = value_of(0)
    for axis in range(positions.shape[-1]):
        offset += index(port, positions.at(-1, axis), target.shape[axis]) * target.strides[axis]
    return offset
