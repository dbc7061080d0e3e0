"""What follows from a product's weights alone."""

from __future__ import annotations

import numpy as np

from circlet.pal.ir.coding import LEAST_CODED_ELEMENTS, NIBBLE_RANGES, Coding, coding_of
from circlet.pal.ir.constants import derived
from circlet.pal.ir.views import Array, View


def column_sums(weights: View, depth_rank: int) -> View:
    """Constant integer `weights` [..., *depth, n] summed over their depth, as [..., n].

    Leading axes that only repeat shrink to 1. A zero point and a shift of the inputs share the one result.
    """
    batch_rank = weights.rank - depth_rank - 1
    shape = (*weights.unbroadcast().shape[:batch_rank], *weights.shape[batch_rank:])
    distinct, depth_axes = weights.strided(shape, weights.strides), tuple(range(batch_rank, weights.rank - 1))
    if (
        not batch_rank
        and is_by_column(weights)
        and coding_of(weights).unit == 2
        and weights.strides[-1] % 2 == 0
    ):
        return derived(distinct, ("sums", depth_rank), lambda: _code_sums(coding_of(weights), shape[-1]))
    return derived(distinct, ("sums", depth_rank), lambda: distinct.array.sum(depth_axes, np.int64))


def real_column_sums(weights: View) -> View:
    """`column_sums` for float `weights` [depth, n] that are stored by column, as codes with scales alone."""
    coding = coding_of(weights)

    def sums() -> Array:
        assert coding.scales is not None
        by_block = _code_sums(coding, coding.scales.size) * coding.scales.array.astype(np.float64)
        return np.asarray(by_block.reshape(weights.shape[-1], -1).sum(1))

    return derived(weights, "sums", sums, np.dtype(np.float32))


def is_by_column(weights: View) -> bool:
    """Whether `weights` [*depth, n] are all of their buffer, one column after another."""
    return weights.move_axis(-1, 0).is_dense and weights.has_buffer_size


def _code_sums(coding: Coding, runs: int) -> Array:
    """The sum of each of `runs` equal runs of codes. 4-bit codes are unpacked a piece at a time."""
    stored = coding.codes.array.reshape(runs, -1)
    if coding.format not in NIBBLE_RANGES:
        return np.asarray(stored.sum(1, np.int64))
    low = NIBBLE_RANGES[coding.format][0]
    pieces = (
        piece ^ 0x11 * -low for piece in np.array_split(stored, -(-stored.size // LEAST_CODED_ELEMENTS))
    )
    above_low = np.concatenate([((piece & 15) + (piece >> 4)).sum(1, np.int64) for piece in pieces])
    return np.asarray(above_low + 2 * stored.shape[1] * low)
