"""The steps of a convolution by Winograd's method, which integers and floats share.

The output is cut into tiles. The patch of inputs under each tile is transformed, and each of its points meets
transformed weights of its own in a dot. Transforming those sums back gives the tile.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from circlet.pal.compiler.routine import Stages
from circlet.pal.compiler.steps import OrderedDot, SumOrder, Transform
from circlet.pal.formula import Kind, Value, load
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.program import Compute, Dot, Repeat, Step
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.rewriting import sliced, with_accumulator, with_positions
from circlet.pal.ir.views import Array, Counter, View, allocate, constant

TAPS = 3


class Scheme(NamedTuple):
    """The transforms along an axis of three taps. An axis of one tap has none."""

    inputs: Stages
    outputs: Stages
    weights: Array

    def tile(self, dot: Dot) -> list[int]:
        """The height and width of a tile."""
        return [len(self.outputs[-1]) if taps == TAPS else 1 for taps in dot.depth[:2]]

    def patch(self, dot: Dot) -> list[int]:
        return [side + taps - 1 for side, taps in zip(self.tile(dot), dot.depth, strict=False)]

    def transformed(self, taps: Array) -> View:
        """Weights of [down, across, column, depth], transformed, as [point, depth, column]."""
        for _ in range(2):  # down, and then across
            if len(taps) == TAPS:
                taps = np.stack([a * taps[0] + b * taps[1] + c * taps[2] for a, b, c in self.weights], 1)
            else:
                taps = taps.swapaxes(0, 1)
        return constant(taps.reshape(-1, *taps.shape[2:])).transpose(0, 2, 1)


def is_convolution(dot: Dot) -> bool:
    """Whether it has known weights and one or three taps each way, which move by one pixel."""
    x, out = dot.x, dot.out
    if out.rank != 4 or x.rank != 6 or dot.batch_rank or not dot.weights.is_constant or dot.can_fail:
        return False
    if is_symbolic(*x.shape[1:], *x.strides, *out.shape[1:], *out.strides):
        return False
    moves_by_one = (x.shape[3 + i] == 1 or x.strides[1 + i] == x.strides[3 + i] for i in (0, 1))
    return x.shape[3:5] in ((TAPS, TAPS), (1, TAPS), (TAPS, 1)) and all(moves_by_one) and x.strides[-1] == 1


def whole_tiles(dot: Dot, scheme: Scheme) -> tuple[Dot, list[Dot]]:
    """The part of `dot` that tiles cover, and those at its edges."""
    edges = []
    for axis, side in enumerate(scheme.tile(dot), 1):
        if rest := dot.out.shape[axis] % side:
            edges.append(sliced(dot, axis, dot.out.shape[axis] - rest, rest))
            dot = sliced(dot, axis, 0, dot.out.shape[axis] - rest)
    return dot, edges


def in_bands(
    dot: Dot, scheme: Scheme, weights: View, band_tiles: int, threads: int, finish: Callable[[Value], Value]
) -> list[Step]:
    """A dot of whole tiles, as three steps for each band of about `band_tiles` a thread.

    Args:
        weights: the transformed weights, as [point, depth, column].
        finish: gives the convolution's sum from that of the last transform.
    """
    (images, height, width, columns), depth = dot.out.shape, dot.x.shape[-1]
    tile, patch, kind = scheme.tile(dot), scheme.patch(dot), Kind.of(weights.dtype)
    rows, across = height // tile[0], width // tile[1]
    # Each thread goes down its own part of the image, as it does in the layers before and after.
    parts = math.gcd(threads, rows)
    down = _nearest_divisor(rows // parts, threads * band_tiles / (parts * across))
    wanted_images = threads * band_tiles / (parts * down * across)
    together = 1 if is_symbolic(images) else _nearest_divisor(images, wanted_images)
    band = parts, together, down, across
    counters = Counter(images // together), Counter(rows // parts // down)
    loops = [counter for counter in counters if is_symbolic(counter.count) or counter.count > 1]

    def tiled(view: View, sides: list[int]) -> View:
        """A band of the overlapping or adjacent rectangles of an image, as [*band, *sides, channel]."""
        image, row, column, channel = view.strides
        strides = (height // parts * row, image, tile[0] * row, tile[1] * column, row, column, channel)
        moves = zip(counters, (together * image, down * tile[0] * row), strict=True)
        return view.strided((*band, *sides, view.shape[-1]), strides)._replace(
            moves=(*view.moves, *((counter, step) for counter, step in moves if step and counter in loops))
        )

    points = allocate(weights.dtype, (*band, *patch, depth))
    sums = allocate(np.int32 if kind is Kind.INT else np.float32, (*band, *patch, columns))
    shares = math.gcd(threads, math.prod(band))  # outermost, so that a core multiplies what it transformed
    if shares == 1 < threads and math.prod(band) * (depth + columns) > depth * columns:
        shares = together * down  # or threads would share out the weights, which here are the fewer bytes
    shape = shares, math.prod(band) // shares, math.prod(patch)
    out, x = (view.reshape(*shape, view.shape[-1]).transpose(0, 2, 1, 3) for view in (sums, points))
    total = accumulator(kind, intervals.ANY)
    products = Dot(dot.origin, out, total, x, weights.broadcast((shares, *weights.shape)))
    epilogue = with_accumulator(with_positions(dot, lambda view: tiled(view, tile)), finish(total))
    steps: list[Step] = [
        _transform(Compute(dot.origin, points, total), tiled(dot.x.at(3, 0).at(3, 0), patch), scheme.inputs),
        products if kind is Kind.INT else OrderedDot.of(products, SumOrder.SEQUENTIAL),
        _transform(Compute(dot.origin, tiled(dot.out, tile), epilogue), sums, scheme.outputs),
    ]
    for counter in reversed(loops):
        steps = [Repeat(counter, steps)]
    return steps


def _nearest_divisor(number: int, wanted: float) -> int:
    divisors = (size for size in range(1, number + 1) if number % size == 0)
    return min(divisors, key=lambda size: max(size / wanted, wanted / size))


def _transform(result: Compute, patches: View, stages: Stages) -> Transform:
    sides, matrix = patches.shape[-3:-1], reduce(np.matmul, map(np.array, reversed(stages)))
    factors = np.einsum("ik,jl->ijkl", *(matrix if side > 1 else [[1]] for side in sides))[:, :, None]
    x = patches.move_axis(-1, -3)
    x = x.strided((*x.shape[:-3], 1, 1, *x.shape[-3:]), (*x.strides[:-3], 0, 0, *x.strides[-3:]))
    terms = load(x) * factors.astype(np.float32 if x.dtype.kind == "f" else np.int16)
    return Transform(result.origin, result.out, result.value, "sum", terms, sides, False, False, stages)
