"""Sliding windows over a stream, such as sound or the frames made from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from circlet.pal.ir.views import Array

_ELEMENTS_AT_ONCE = 2**18


class Windows:
    """`count` windows of `length` rows, each starting `hop` rows after the one before it."""

    def __init__(self, count: int, length: int, hop: int, rows: int = 0) -> None:
        self.count, self.length, self.hop = count, length, hop
        self.rows = rows or self.span
        """The length of the stream, with any rows after the last window."""

    @staticmethod
    def within(rows: int, length: int, hop: int) -> Windows:
        """As many windows as fit in so many rows."""
        return Windows(max((rows - length) // hop + 1, 0), length, hop, rows)

    @property
    def span(self) -> int:
        """The rows from the start of the first to the end of the last."""
        return (self.count - 1) * self.hop + self.length

    def slide(self, read: Callable[[int], Array], width: int) -> Iterator[Array]:
        """Stacks of shape [windows, length, width], from a flat stream of rows of that width."""
        step = max(_ELEMENTS_AT_ONCE // (max(self.length, self.hop) * width), 1)
        rows, end = np.empty((0, width)), 0
        for first in range(0, self.count, step):
            span = Windows(min(step, self.count - first), self.length, self.hop).span
            fresh = read((first * self.hop + span - end) * width).reshape(-1, width)
            rows, end = (np.concatenate([rows, fresh]) if end else fresh)[-span:], end + len(fresh)
            yield np.lib.stride_tricks.sliding_window_view(rows, self.length, 0)[:: self.hop].swapaxes(1, 2)
