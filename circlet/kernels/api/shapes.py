"""Arithmetic on shapes whose dimensions may be unknown (None)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from circlet.errors import ModelError
from circlet.kernels.api.node import Dim, Port, Shape
from circlet.schema.shapes import allows as allows
from circlet.schema.shapes import either as either
from circlet.schema.shapes import from_signature as from_signature
from circlet.schema.shapes import show as show


def is_known(shape: Shape | None) -> bool:
    return shape is not None and None not in shape


def filled(shape: Shape | None, declared: tuple[int, ...]) -> tuple[int, ...]:
    """`shape`, with the file's hint wherever only data can tell."""
    if shape is None:
        return declared
    hints = declared if len(declared) == len(shape) else (1,) * len(shape)
    return tuple(hint if dim is None else dim for dim, hint in zip(shape, hints, strict=True))


def element_count(shape: Iterable[Dim]) -> Dim:
    dims = list(shape)
    known = [dim for dim in dims if dim is not None]
    return math.prod(known) if len(known) == len(dims) or 0 in known else None


def derive(rule: Callable[..., int], *dims: Dim) -> Dim:
    """`rule(*dims)`, or unknown if any of them is."""
    return None if None in dims else rule(*dims)


def agree(a: Dim, b: Dim, complaint: str) -> Dim:
    """The one dimension that `a` and `b` must both be."""
    if a is not None and b is not None and a != b:
        raise ModelError(complaint)
    return b if a is None else a


def require_shape(port: Port, *wanted: Dim) -> Shape:
    """The port's shape, which must be `wanted` wherever both are known."""
    complaint = f"{port} has shape {show(port.shape)}, not {show(wanted)}"
    agree(port.rank, len(wanted), complaint)
    return tuple(agree(found, dim, complaint) for found, dim in zip(port.shape, wanted, strict=True))


def require_single(port: Port) -> None:
    if any(dim not in (1, None) for dim in port.shape):
        raise ModelError(f"{port} has shape {show(port.shape)}, but must have one element")


def broadcast(*shapes: Shape) -> Shape:
    """The shape that these broadcast to, by NumPy's rules."""
    rank = max(map(len, shapes))
    result: list[Dim] = []
    for dims in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        sizes = [dim for dim in dims if dim not in (1, None)]
        if any(size != sizes[0] for size in sizes):
            raise ModelError(f"shapes {' and '.join(map(show, shapes))} do not broadcast")
        result.append(sizes[0] if sizes else None if None in dims else 1)
    return tuple(result)


def normalize_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} does not exist in a tensor of rank {rank}")
    return axis % rank


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """`shape` with any number of `dims` in place of one axis."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, dim: Dim) -> Shape:
    return (*shape[:axis], dim, *shape[axis:])


def total(dims: Sequence[Dim]) -> Dim:
    return derive(lambda *known: sum(known), *dims)
