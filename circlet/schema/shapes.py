"""Shapes whose dimensions may be unknown (None), and scales that run along one of their axes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from circlet.errors import ModelError
from circlet.schema.model import Quantization

Dim: TypeAlias = int | None
Shape: TypeAlias = tuple[Dim, ...]


def show(shape: Iterable[Dim] | None) -> str:
    """A shape as text, such as "[?, 3]"."""
    return "[*]" if shape is None else f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def from_signature(signature: Iterable[int]) -> Shape:
    """A file's `shape_signature`, which has -1 for an unknown dimension, as a shape."""
    return tuple(None if dim < 0 else dim for dim in signature)


def either(a: Shape | None, b: Shape | None) -> Shape | None:
    """What is certain of a shape that may be `a` or `b`."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def allows(signature: Shape | None, shape: Shape) -> bool:
    return signature is None or either(signature, shape) == signature


def lined_up(
    parameters: Quantization, shape: Shape, leading: int = 0, name: str = "a tensor"
) -> tuple[NDArray[Any], NDArray[Any]]:
    """float64 scales and zero points, one or one for each channel, that broadcast against `shape`.

    `leading` axes of `shape`, such as that of a stack of samples, come before the tensor's first.
    """
    count, axis = len(parameters.scale), leading + parameters.axis
    if count > 1 and not (0 <= axis < len(shape) and shape[axis] in (count, None)):
        raise ModelError(f"{name} has {count} scales for axis {axis} of shape {show(shape)}")
    aligned = () if count == 1 else (count, *[1] * (len(shape) - 1 - axis))
    return parameters.scale.astype(np.float64).reshape(aligned), parameters.zero_point.reshape(aligned)
