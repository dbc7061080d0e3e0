"""Running statistics of an output, for streams too long to keep."""

from __future__ import annotations

import numpy as np

from circlet.pal.ir.views import Array


class Summary:
    """An output's shapes, and the `least`, `greatest` and `mean` of its finite values."""

    def __init__(self) -> None:
        self.shapes: set[tuple[int, ...]] = set()
        self.finite = self.not_finite = 0
        self.least, self.greatest, self.total = np.inf, -np.inf, 0.0

    @property
    def mean(self) -> float:
        return self.total / self.finite if self.finite else np.nan

    def add(self, stack: Array) -> None:
        self.shapes.add(stack.shape[1:])
        values = stack
        if stack.dtype.kind == "f" and not (is_finite := np.isfinite(stack)).all():
            values = stack[is_finite]
        self.finite += values.size
        self.not_finite += stack.size - values.size
        if values.size:
            self.least = min(self.least, values.min().item())
            self.greatest = max(self.greatest, values.max().item())
            with np.errstate(all="ignore"):
                self.total += float(values.sum(dtype=np.float64))
