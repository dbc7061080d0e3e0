"""Constants in the forms that generated code reads. Each is made once, and dies with its source."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from circlet.pal.ir.views import Array, Buffer, View, constant

ALIGNMENT = 64
"""A cache line, and the widest vector."""
_LARGEST_COPIED_CONSTANT = 1 << 16


def round_up(size: int, unit: int) -> int:
    return size + -size % unit


def aligned_bytes(count: int) -> Array:
    """Zeroed memory that starts on a cache line."""
    raw = np.zeros(count + 3 * ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    # A masked access is very slow if its idle lanes hang over a page that has never been touched.
    raw[start + count :] = 0
    return raw[start : start + count]


def address_of(array: Array) -> int:
    return array.ctypes.data


def aligned_copy(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    dtype = dtype or array.dtype
    copy = aligned_bytes(array.size * dtype.itemsize).view(dtype).reshape(array.shape)
    np.copyto(copy, array, casting="unsafe")
    return copy


def aligned(buffer: Buffer) -> Array:
    """A constant's bytes, on a cache line unless that would take a large copy."""
    assert buffer.data is not None
    if buffer.nbytes > _LARGEST_COPIED_CONSTANT:
        return buffer.data
    if "aligned" not in buffer.derived:
        buffer.derived["aligned"] = aligned_copy(buffer.data)
    copy: Array = buffer.derived["aligned"]
    return copy


def derived(
    view: View, key: Hashable, derive: Callable[[], Array], dtype: np.dtype[Any] | None = None
) -> View:
    """A dense, aligned constant worked out from the constant `view`."""

    def make() -> View:
        made = constant(aligned_copy(derive(), dtype))
        made.buffer.derived["aligned"] = made.buffer.data  # so that `aligned` does not copy it again
        return made

    return view.once((key, dtype), make)


def converted(view: View, dtype: np.dtype[Any]) -> View:
    """The same elements, at the same positions, in another type."""
    whole = view.whole_buffer()
    return view._replace(buffer=derived(whole, "converted", lambda: whole.array, dtype).buffer, dtype=dtype)


def table(view: View, low: int, high: int, entries: int, dtype: np.dtype[Any]) -> View:
    """The elements at offsets `low..high` from `view`, each placed at its offset modulo `entries`."""

    def arrange() -> Array:
        offsets = low + (np.arange(entries) - low) % entries
        return np.asarray(
            view.whole_buffer().array.take(view.offset + np.minimum(offsets, high), mode="clip")
        )

    return derived(view.unbroadcast(), ("table", low, high, entries), arrange, dtype).at(0, 0)
