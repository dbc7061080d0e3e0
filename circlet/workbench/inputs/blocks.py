"""The `File` that a format's reader gets, and the `Block`s of numbers that it gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.inputs.windows import Windows

Content: TypeAlias = np.dtype[Any] | Literal["numerals", "pixels", "sound"]
"""The kind of a file's numbers: of an element type, untyped text, pixels of 0 to 255, or sound of -1 to 1."""

_NOTHING: Array = np.empty(0)


class File(NamedTuple):
    path: str
    format: str
    key: str | None = None
    """The array that the user picked from it."""


class Timing(NamedTuple):
    """When a recording's first sample ends, and the time from each sample to the next, in seconds."""

    first: float
    period: float


class Block(NamedTuple):
    """An array in a file: one sample or many."""

    shape: tuple[int, ...]
    content: Content
    read: Callable[[int], Array]
    """Gives that many of the next elements, flat and in row-major order."""
    is_sample: bool = False
    """The reader knows that it is exactly one sample."""
    advice: str = ""
    """What to try if the shape does not fit."""
    siblings: int = 1
    """How many blocks its file holds."""
    timing: Timing | None = None
    """Set if it comes from a recording."""
    placement: Placement | None = None
    """Set if it comes from a picture."""
    format: str | None = None
    """The format that it was read as, if not its file's: a .txt may hold C, and C may hold sound."""
    windows: Windows | None = None
    """Set if its samples were cut from the rows of a table or array."""


def in_memory(array: Array, content: Content, advice: str = "") -> Block:
    return Block(array.shape, content, flat_reader(iter([array])), advice=advice)


def one_sample(
    sample: Array, content: Content, siblings: int = 1, placement: Placement | None = None
) -> Block:
    read = flat_reader(iter([sample]))
    return Block(sample.shape, content, read, is_sample=True, siblings=siblings, placement=placement)


def flat_reader(pieces: Iterator[Array]) -> Callable[[int], Array]:
    """A `Block.read` over arrays that arrive in sizes of their own."""
    rest = _NOTHING

    def read(count: int) -> Array:
        nonlocal rest
        parts = []
        while count > rest.size:
            if rest.size:
                parts.append(rest)
            count -= rest.size
            piece = next(pieces, None)
            if piece is None:
                raise InputError("it ends too early")
            rest = piece.reshape(-1)
        last, rest = rest[:count], rest[count:]
        return np.concatenate([*parts, last]) if parts else last

    return read
