"""Computes integer 3x3 convolutions with a quarter of the products, by Winograd's F(4x4, 3x3).

Each 6x6 patch of the input is transformed, and each of its 36 points meets transformed weights of its own in
a dot. Transforming those sums back gives 4x4 outputs. The factors need 16 bits, where bytes would multiply
twice as fast, so only layers with many channels and positions gain.

All of it is exact. The weights are scaled to whole numbers, which makes each sum 576 = 9 * 64 times too
large. Sums wrap at 32 bits, but 9 has an inverse there, so the true sum comes back if it fits the other 26.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Stages
from circlet.pal.compiler.steps import Transform
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind, Value, load, rewrite, wrap
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Dot, Program, Reduction, Repeat, Step
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.rewriting import reloaded, with_accumulator
from circlet.pal.ir.views import Counter, Extents, View, allocate, constant

_TILE, _PATCH, _POINTS = 4, 6, 36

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
                upper, lower = _split(step, 1)
                tiles, right = _split(upper, 2)
                return [
                    *_in_bands(tiles, weights, options.threads),
                    *(edge for edge in (right, lower) if edge.out.size),
                ]
        return [step]

    return program.transformed(change)


def _is_3x3(dot: Dot) -> bool:
    """Whether it is a convolution of bytes, with strides of 1."""
    x, out = dot.x, dot.out
    if out.rank != 4 or x.rank != 6 or dot.batch_rank or not dot.weights.is_constant or dot.can_fail:
        return False
    if x.dtype.itemsize > 1 or is_symbolic(*x.shape, *x.strides, *out.shape, *out.strides):
        return False
    return x.shape[3:5] == (3, 3) and x.strides[1:] == (*x.strides[3:5], *x.strides[3:5], 1)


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


def _with_positions(dot: Dot, place: Callable[[View], View]) -> Value:
    """The epilogue, where `place` makes a view of the output's shape into one of other positions."""
    return rewrite(dot.value, lambda n: reloaded(n, place(n.detail.broadcast(dot.out.shape))), Op.LOAD)


def _split(dot: Dot, axis: int) -> tuple[Dot, Dot]:
    """The whole tiles along an axis, and the rest."""

    def part(start: int, count: int) -> Dot:
        cut = partial(View.slice, axis=axis, start=start, count=count)
        return replace(dot, out=cut(dot.out), x=cut(dot.x), value=_with_positions(dot, cut))

    rest = dot.out.shape[axis] % _TILE
    return part(0, dot.out.shape[axis] - rest), part(dot.out.shape[axis] - rest, rest)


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
    for _ in range(2):  # down, and then across
        taps = np.stack([a * taps[0] + b * taps[1] + c * taps[2] for a, b, c in _WEIGHTS], 1)
    return constant(taps.reshape(_POINTS, *taps.shape[2:])).transpose(0, 2, 1)


def _in_bands(dot: Dot, weights: View, threads: int) -> list[Step]:
    (images, height, width, columns), depth = dot.out.shape, dot.x.shape[-1]
    across = width // _TILE
    down = _largest_divisor(height // _TILE, threads * _BAND_TILES // across)
    band = _largest_divisor(images, threads * _BAND_TILES // (down * across)), down, across
    counters = Counter(images // band[0]), Counter(height // _TILE // down)

    def tiled(view: View, side: int) -> View:
        """A band of the overlapping or adjacent squares of an image, as [*band, side, side, channel]."""
        image, row, column, channel = view.strides
        strides = (image, _TILE * row, _TILE * column, row, column, channel)
        moves = zip(counters, (band[0] * image, down * _TILE * row), strict=True)
        return view.strided((*band, side, side, view.shape[-1]), strides)._replace(
            moves=(*view.moves, *((counter, step) for counter, step in moves if step and counter.count > 1))
        )

    def epilogue(scaled: Value) -> Value:
        total = wrap(scaled * _INVERSE_OF_9, np.int32) >> _SURPLUS_BITS
        value = _with_positions(dot, lambda view: tiled(view, _TILE))
        return with_accumulator(value, total)

    points, sums = (
        allocate(dtype, (*band, _PATCH, _PATCH, count))
        for dtype, count in ((np.int16, depth), (np.int32, columns))
    )
    parts = math.gcd(threads, math.prod(band))  # outermost, so that a core multiplies what it transformed
    by_point = [
        view.reshape(parts, math.prod(band) // parts, _POINTS, view.shape[-1]).transpose(0, 2, 1, 3)
        for view in (sums, points)
    ]
    total = accumulator(Kind.INT, intervals.ANY)
    steps: list[Step] = [
        Transform(dot.origin, points, total, *_terms(tiled(dot.x.at(3, 0).at(3, 0), _PATCH), _INPUT)),
        Dot(dot.origin, by_point[0], total, by_point[1], weights.broadcast((parts, *weights.shape))),
        Transform(dot.origin, tiled(dot.out, _TILE), epilogue(total), *_terms(sums, _OUTPUT)),
    ]
    for counter in reversed(counters):
        steps = [Repeat(counter, steps)] if counter.count > 1 else steps
    return steps


def _largest_divisor(number: int, most: int) -> int:
    return max(size for size in range(1, max(most, 1) + 1) if number % size == 0)


def _terms(patches: View, stages: Stages) -> tuple[Reduction, Value, Extents, Stages]:
    """The fields of a `Transform` after its epilogue."""
    matrix = reduce(np.matmul, map(np.array, reversed(stages)))
    factors = np.einsum("ik,jl->ijkl", matrix, matrix)[:, :, None].astype(np.int16)
    x = patches.move_axis(-1, -3)
    x = x.strided((*x.shape[:3], 1, 1, *x.shape[3:]), (*x.strides[:3], 0, 0, *x.strides[3:]))
    return "sum", load(x) * factors, (_PATCH, _PATCH), stages
