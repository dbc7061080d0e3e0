"""How far values may be from the stored ones."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.schema.model import Quantization
from circlet.schema.shapes import lined_up

_FLOAT_RTOL = {2: 2e-3, 4: 1e-4, 8: 1e-9}
"""The default relative tolerance of floats, by their size in bytes."""


@dataclass(frozen=True)
class Tolerance:
    """How far outputs may be off. By default integers are exact, and floats vary as between CPUs."""

    steps: int = 0
    """Quantization steps, for codes and for floats that DEQUANTIZE makes from codes."""
    atol: float | None = None
    """With `rtol`: real values may be off by `atol + rtol * abs(stored)`, in place of the default."""
    rtol: float | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "atol", "rtol"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise InputError(f"a tolerance's {name} is a number from 0 up, not {getattr(self, name)}")

    @property
    def is_stated(self) -> bool:
        return self.atol is not None or self.rtol is not None

    def allowed(self, stored: Array, codes: Quantization | None) -> Array:
        """How far each value may be off, in its own units. `codes` is any quantization behind it."""
        is_float = stored.dtype.kind == "f"
        if not is_float and (codes is None or self == Tolerance()):
            return np.array(0.0)
        scale, zero_point = (
            lined_up(codes, stored.shape, leading=1) if codes else (np.array(0.0), np.array(0))
        )
        size = np.abs(stored.astype(np.float64) if is_float else scale * (stored - zero_point))
        size = np.where(np.isfinite(size), size, 0)
        if codes is None and not self.is_stated:
            return np.asarray(_FLOAT_RTOL[stored.dtype.itemsize] * size)
        stated = (self.atol or 0) + (self.rtol or 0) * size
        # Half a step more absorbs the rounding of dequantized values, and admits no further code.
        steps = self.steps + 0.5 * bool(self.steps)
        with np.errstate(all="ignore"):  # a scale may be 0
            allowed = np.maximum(stated, scale * steps) / (1.0 if is_float else scale)
        return np.asarray(np.nan_to_num(allowed, posinf=0))


def distance(stored: Array, actual: Array) -> Array:
    """Exact for integers of any width, until it is rounded to float64. NaN is near only NaN."""
    if stored.dtype.kind != "f":
        gap = np.maximum(stored, actual).astype(np.uint64) - np.minimum(stored, actual).astype(np.uint64)
        return np.asarray(gap, np.float64)
    with np.errstate(all="ignore"):
        gap = np.abs(stored.astype(np.float64) - actual)
    is_same = (stored == actual) | (np.isnan(stored) & np.isnan(actual))
    return np.where(is_same, 0.0, np.where(np.isnan(gap), np.inf, gap))
