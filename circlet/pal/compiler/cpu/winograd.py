"""Computes integer 3x3 convolutions with a quarter of the products, by Winograd's F(4x4, 3x3).

A 6x6 patch of inputs gives 4x4 outputs (see `winograd_tiles`). The factors need 16 bits, where bytes would
multiply twice as fast, so only layers with many channels and positions gain.

All of it is exact. The weights are scaled to whole numbers, which makes each sum 576 = 9 * 64 times too
large. Sums wrap at 32 bits, but 9 has an inverse there, so the true sum comes back if it fits the other 26.
"""

from __future__ import annotations

import numpy as np

from circlet.pal.compiler.cpu.winograd_tiles import TAPS, Scheme, in_bands, is_convolution, whole_tiles
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Stages
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Value, wrap
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.program import Compute, Dot, Program, Step
from circlet.pal.ir.views import View

_TILE, _POINTS = 4, 36

# Along one axis, for the points 0, 1, -1, 2, -2 and infinity. The stages of each share their sums.
_INPUT: Stages = (
    (
        (1, 0, -1, 0, 0, 0),
        (0, 0, -4, 0, 1, 0),
        (0, -4, 0, 1, 0, 0),
        (0, 0, -1, 0, 1, 0),
        (0, -1, 0, 1, 0, 0),
        (0, 0, 0, -1, 0, 1),
    ),
    (
        (4, 0, 0, 1, 0, 0),
        (0, 1, 1, 0, 0, 0),
        (0, 1, -1, 0, 0, 0),
        (0, 0, 0, 1, 2, 0),
        (0, 0, 0, 1, -2, 0),
        (0, 0, 0, 0, -4, 1),
    ),
)
_OUTPUT: Stages = (
    (
        (1, 0, 0, 0, 0, 0),
        (0, 1, 1, 0, 0, 0),
        (0, 1, -1, 0, 0, 0),
        (0, 0, 0, 1, 1, 0),
        (0, 0, 0, 1, -1, 0),
        (0, 0, 0, 0, 0, 1),
    ),
    ((1, 1, 0, 1, 0, 0), (0, 0, 1, 0, 2, 0), (0, 1, 0, 4, 0, 0), (0, 0, 1, 0, 8, 4)),
)
_WEIGHTS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]], np.int16)
_SCHEME = Scheme(_INPUT, _OUTPUT, _WEIGHTS)
_INVERSE_OF_9, _SURPLUS_BITS = pow(9, -1, 2**32), 6

_BAND_TILES = 32
"""The tiles that go through all three steps together: enough to reuse weights, few enough for the cache."""
_CHANNEL_PAIRS_PER_TILE, _MOST_CHANNEL_PAIRS = 2**10, 2**16
"""Limits on input times output channels, since transformed weights take eight times the memory."""
_LEAST_PRODUCTS, _LEAST_RAGGED_PRODUCTS = 2**21, 2**24
"""The least products that repay compiling three routines for one, or five if tiles leave edges."""
_INPUT_COST, _OUTPUT_COST = 200, 160
"""The cost of transforming one vector's patch, in the time of multiply instructions."""


def use_winograd(program: Program, options: Options) -> Program:
    # Transformed weights that outgrow the last cache gain nothing.
    room = min(options.target.caches.last, options.limits.weight_bytes // 4)

    def change(step: Compute) -> list[Step]:
        nonlocal room
        if room > 0 and type(step) is Dot and _is_3x3(step) and _gains(step, options.target):
            weights = _transformed_weights(step)
            if weights is not None and (room := room - weights.buffer.nbytes) >= 0:
                tiles, edges = whole_tiles(step, _SCHEME)
                return [*in_bands(tiles, _SCHEME, weights, _BAND_TILES, options.threads, _true_sum), *edges]
        return [step]

    return program.transformed(change)


def _is_3x3(dot: Dot) -> bool:
    """Whether it is a convolution of bytes, with strides of 1."""
    is_bytes = dot.x.dtype.itemsize == 1 and not is_symbolic(*dot.out.shape)
    return is_bytes and is_convolution(dot) and dot.depth[:2] == (TAPS, TAPS)


def _gains(dot: Dot, target: Target) -> bool:
    (images, height, width, columns), depth = dot.out.shape, dot.x.shape[-1]
    tiles = images * (height // _TILE) * (width // _TILE)
    if dot.operations < (_LEAST_PRODUCTS if tiles * _TILE**2 == dot.rows else _LEAST_RAGGED_PRODUCTS):
        return False
    if depth * columns > min(tiles * _CHANNEL_PAIRS_PER_TILE, _MOST_CHANNEL_PAIRS):
        return False
    vectors, pairs = -(-columns // target.lanes), -(-depth // 2)
    direct = _TILE**2 * 9 * depth * target.product_cost(is_bytes=True) * vectors
    products = _POINTS * 2 * pairs * target.product_cost(is_bytes=False)
    return (products + _OUTPUT_COST) * vectors + _INPUT_COST * -(-pairs // target.lanes) < direct


def _transformed_weights(dot: Dot) -> View | None:
    """The weights as [point, depth, column], or None if they or the sums would overflow."""
    taps = dot.weights.array.transpose(0, 1, 3, 2).astype(np.int16, order="C")
    total, magnitude = (each.sum((0, 1, 3), np.int64) for each in (taps, np.abs(taps)))
    low, high = intervals.of_view(dot.x)
    if (magnitude * (high - low) + np.abs(total * (high + low))).max() // 2 >= 2 ** (31 - _SURPLUS_BITS):
        return None
    # Sums of these magnitudes bound the points, so that 16 bits never wrap.
    if intervals.magnitude(intervals.of_view(dot.weights)) * np.abs(_WEIGHTS).sum(1).max() ** 2 >= 2**15:
        return None
    return _SCHEME.transformed(taps)


def _true_sum(scaled: Value) -> Value:
    return wrap(scaled * _INVERSE_OF_9, np.int32) >> _SURPLUS_BITS
