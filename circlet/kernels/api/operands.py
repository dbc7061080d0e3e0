"""Inputs whose values a kernel needs while it configures: axes, sizes and paddings."""

from __future__ import annotations

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Dim, Port, Shape


def need_integer(port: Port) -> Dim:
    """`need` for a tensor of one integer."""
    shapes.require_single(port)
    value = port.need_extents()
    return None if value is None else value.item()


def need_vector(port: Port, count: int) -> Shape:
    """`need_dims` for exactly `count` integers."""
    shapes.require_shape(port, count)
    return port.need_dims() or (None,) * count


def need_sizes(port: Port) -> Shape | None:
    """`need_dims` for a vector with no negative element."""
    sizes = port.need_dims()
    if sizes is not None and any(size is not None and size < 0 for size in sizes):
        raise ModelError(f"{port} is {shapes.show(sizes[:32])}, but a size cannot be negative")
    return sizes


def need_pairs(port: Port, count: int) -> list[tuple[Dim, Dim]]:
    """`need` for the amounts before and after each of `count` axes."""
    shapes.require_shape(port, count, 2)
    value = port.need_extents()
    if value is None:
        return [(None, None)] * count
    if any(amount < 0 for amount in value.flat):
        raise ModelError(f"{port} is {value.tolist()}, but an amount cannot be negative")
    return [(before, after) for before, after in value.tolist()]


def need_axis(x: Port, axis: Port) -> int | None:
    """`need` for one axis of `x`, counted from the front."""
    x.require_axes(1)
    value = need_integer(axis)
    return None if value is None else shapes.normalize_axis(int(value), x.rank)
