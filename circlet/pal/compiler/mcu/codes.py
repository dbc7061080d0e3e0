"""Finds the smallest form that gives back every element of a constant exactly: codes, or float16.

It looks only at the values. So it does not matter whether a kernel or a DEQUANTIZE expanded the file's
weights, nor what the rewrites have since cut out of them or rearranged.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from circlet.pal.ir.views import Array

LARGEST_NIBBLE, _LARGEST_BYTE = 15, 255
LEAST_SAVED_BYTES = 256
"""A compact form that saves less flash is not worth its code."""
_WHOLE_WITHIN = 1e-4
"""More than float32 rounding can move a multiple of a scale, in steps of that scale."""


class Codes(NamedTuple):
    """Element [g, i] of a matrix is `(codes[g, i] - zero_points[g]) * scales[g]`. Each g is a *group*."""

    codes: Array
    """uint8."""
    zero_points: Array
    """One for each group, or one for all."""
    scales: Array | None
    """The same in float32, or None if the elements are integers."""

    @property
    def has_nibbles(self) -> bool:
        return bool(self.codes.max() <= LARGEST_NIBBLE)

    @property
    def nbytes(self) -> int:
        scales = 0 if self.scales is None else self.scales.nbytes
        return (self.codes.size >> self.has_nibbles) + self.zero_points.nbytes + scales

    def packed(self, rows: Array) -> Array:
        """The codes, arranged as `rows`, for flash. Two rows of nibbles share bytes, the even one low."""
        if not self.has_nibbles:
            return rows
        padded = np.concatenate([rows, np.zeros_like(rows[: len(rows) % 2])])
        return np.asarray(padded[0::2] | padded[1::2] << 4)


def as_float16(floats: Array) -> Array | None:
    """The same numbers in float16. None if that would change one, or one is not finite."""
    if not np.abs(floats).max() <= np.finfo(np.float16).max:
        return None
    halves = floats.astype(np.float16)
    return halves if np.array_equal(halves, floats) else None


def as_codes(groups: Array, may_negate: bool = False) -> Codes | None:
    """Codes for a matrix whose rows are groups. None unless each spans at most 256 steps of one scale.

    `may_negate` allows negative scales, as blockwise int4 has, which change the sign of a zero.
    """
    if groups.dtype.kind != "f":
        return _with_zero_points(groups.astype(np.int64), None)
    for shared in (groups.reshape(1, -1), groups):
        if _multiples(shared[:1, :64]) and (found := _multiples(shared)):  # the first fails quickly
            steps, scales = found[0].reshape(groups.shape), found[1]
            if may_negate and len(scales) > 1:
                signs = np.where(steps.max(1) > -steps.min(1), -1, 1).astype(np.int16)
                steps, scales = steps * signs[:, None], scales * signs
            if codes := _with_zero_points(steps, scales):
                return codes
    return None


def _with_zero_points(steps: Array, scales: Array | None) -> Codes | None:
    """The narrowest codes for whole numbers, with one zero point for all groups if that suffices."""
    for largest in (LARGEST_NIBBLE, _LARGEST_BYTE):
        for least in (steps.min().reshape(1), steps.min(1)):
            is_near_zero = -_LARGEST_BYTE <= least.min() <= least.max() <= _LARGEST_BYTE
            if is_near_zero and (steps.max(1) <= least + largest).all():  # a difference could overflow
                return Codes((steps - least[:, None]).astype(np.uint8), (-least).astype(np.int16), scales)
    return None


def _multiples(groups: Array) -> tuple[Array, Array] | None:
    """Whole numbers, and a scale for each group, whose float32 products are the elements.

    It tries each number of steps that a group's largest magnitude could be, from the least.
    """
    sizes = np.abs(groups)
    largest, smallest = sizes.max(1), np.where(sizes > 0, sizes, np.inf).min(1)
    if not (largest.max() < 2.0**120 and smallest.min() > 2.0**-110):  # Helium would flush a tiny scale
        return None
    steps, scales = np.zeros(groups.shape, np.int16), np.ones(len(groups), np.float32)
    is_open = largest > 0
    for count in range(1, _LARGEST_BYTE + 1):
        rows = np.flatnonzero(is_open)
        if not rows.size:
            break
        fewest = smallest[rows] / largest[rows] * count
        rows = rows[np.abs(fewest - np.maximum(np.rint(fewest), 1)) < _WHOLE_WITHIN]
        if not rows.size:
            continue
        near = largest[rows] / np.float32(count)
        for scale in (np.nextafter(near, 0), np.nextafter(near, np.inf), near):
            whole = np.rint(groups[rows] / scale[:, None])
            is_exact = (whole * scale[:, None] == groups[rows]).all(1)
            done = rows[is_exact]
            steps[done], scales[done], is_open[done] = whole[is_exact], scale[is_exact], False
    return None if is_open.any() else (steps, scales)


def smallest_form(*groupings: Array, may_negate: bool = False) -> Codes | Array | None:
    """The codes of one of several `groupings` of the same elements, or the first as float16.

    None if nothing saves enough.
    """
    first = groupings[0]
    if first.nbytes <= LEAST_SAVED_BYTES:
        return None
    forms: list[Codes | Array | None] = [as_codes(groups, may_negate) for groups in groupings]
    forms += [as_float16(first)] if first.dtype.kind == "f" else []
    best = min((form for form in forms if form is not None), key=lambda form: form.nbytes, default=first)
    return best if first.nbytes - best.nbytes >= LEAST_SAVED_BYTES else None
