"""Large constants that stay as the file stores them, until something needs their elements in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from circlet.pal.ir.views import Array, Buffer, Role, View, constant, dense_strides

LEAST_CODED_ELEMENTS = 2**16
"""The size from which a constant stays coded. A smaller one is simply expanded."""
NIBBLE_RANGES = {"int4": (-8, 7), "uint4": (0, 15)}


class Coding(NamedTuple):
    """A buffer's element i is `(code[i] - zero_points[i // block]) * scales[i // block]`. All are flat."""

    format: str
    """The name of the codes' type."""
    codes: View
    """For a 4-bit format, bytes: each holds two codes, the first in its low half."""
    block: int = 0
    scales: View | None = None
    """float32, or float16."""
    zero_points: View | None = None
    """float32."""

    @property
    def unit(self) -> int:
        """How many codes each element of `codes` holds."""
        return 2 if self.format in NIBBLE_RANGES else 1


class CodedBuffer(Buffer):
    """A constant whose `data` is worked out on first use. What can read its `coding` never uses it."""

    def __init__(self, nbytes: int, coding: Coding, expand: Callable[[], Array]) -> None:
        self.role, self.nbytes, self.intervals = Role.CONSTANT, nbytes, {}
        self.coding, self._expand = coding, expand

    @cached_property
    def data(self) -> Array | None:  # type: ignore[override]
        return constant(self._expand()).buffer.data


def coded(dtype: DTypeLike, shape: Sequence[int], coding: Coding, expand: Callable[[], Array]) -> View:
    """A dense constant, whose elements `expand` gives."""
    element, size = np.dtype(dtype), math.prod(shape)
    if size < LEAST_CODED_ELEMENTS and not coding.block:
        return constant(expand().reshape(shape))
    buffer = CodedBuffer(size * element.itemsize, coding, expand)
    if element.kind != "f":
        buffer.intervals[element] = NIBBLE_RANGES[coding.format]
    return View(buffer, element, tuple(shape), dense_strides(shape))


def coding_of(view: View) -> Coding:
    """How all of a constant's buffer is stored."""
    if isinstance(view.buffer, CodedBuffer):
        return view.buffer.coding
    return Coding(view.dtype.name, view.whole_buffer())


def unpacked(format: str, stored: Array) -> Array:
    """Signed codes as int8. Those in 4-bit pairs double the last axis."""
    if format not in NIBBLE_RANGES:
        return stored
    halves = np.stack([stored << 4, stored], -1).reshape(*stored.shape[:-1], -1)
    return halves.view(np.int8) >> 4
