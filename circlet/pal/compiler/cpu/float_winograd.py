"""Computes float convolutions of 3x3 with 4/9 of the products, and those of 1x3 or 3x1 with 2/3.

The scheme is Winograd's F(2, 3). Larger tiles would save more, but only in this one does an output depend on
nothing outside its own window, and round about as well as the direct sum. It does round differently, so the
layers are chosen with the order of sums, and expanded once fusion has given them their epilogues.

The transforms subtract inputs from each other, which would turn an infinity into NaN. So each call first
looks at the layer's input, and takes the direct sum if anything in it is huge or not finite.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.cpu.winograd_tiles import Scheme, in_bands, is_convolution, whole_tiles
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import OrderedDot, SumOrder, has_order
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind, Value, load, select
from circlet.pal.ir import intervals
from circlet.pal.ir.program import Branch, Compute, Dot, Program, Reduce, Step
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.views import View, allocate

_SCHEME = Scheme(
    inputs=(((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)),),
    outputs=(((1, 1, 1, 0), (0, 1, -1, -1)),),
    weights=np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32),
)

_LARGEST_INPUT, _LARGEST_WEIGHT = 2.0**64, 2.0**32
"""Below these, no transform or sum overflows."""
_LEAST_BAND, _MOST_BAND = 12, 128
"""The tiles that go through all three steps together. Between these, they take twice the weights' bytes."""
_LEAST_TILES = 16
"""With fewer, a layer waits for its weights, of which there are now more."""
_LEAST_PRODUCTS = 2**20
"""Fewer products for one image do not repay compiling the transforms."""
_INPUT_COST, _OUTPUT_COST = 4, 4
"""The cost of one point of a patch for a vector of channels, in the time of multiply instructions."""
_LEAST_ARENA_BYTES = 1 << 26
"""Under a lower limit, the bands might be what gets a model refused."""


def choose_float_winograd(program: Program, options: Options) -> Program:
    """Marks the layers that gain, by their shapes and weights alone."""
    if options.limits.arena_bytes < _LEAST_ARENA_BYTES:
        return program
    room = min(options.target.caches.last, options.limits.weight_bytes // 4)

    def mark(step: Compute) -> list[Step]:
        nonlocal room
        if has_order(step, SumOrder.SEQUENTIAL) and step.x.dtype == np.float32 and is_convolution(step):
            nbytes = 4 * math.prod(_SCHEME.patch(step)) * step.depth[-1] * step.out.shape[-1]
            if nbytes <= room and _gains(step, options.target) and _has_moderate_weights(step):
                room -= nbytes
                return [replace(step, order=SumOrder.WINOGRAD)]
        return [step]

    return program.transformed(mark)


def expand_float_winograd(program: Program, options: Options) -> Program:
    def expand(step: Compute) -> list[Step]:
        if not has_order(step, SumOrder.WINOGRAD):
            return [step]
        direct = OrderedDot.of(step, SumOrder.SEQUENTIAL)
        tiles, edges = whole_tiles(direct, _SCHEME)
        taps = step.weights.array.transpose(0, 1, 3, 2)
        weights = step.weights.once("winograd", lambda: _SCHEME.transformed(taps))
        band = _band_tiles(weights, options.threads, options.target)
        bands = in_bands(tiles, _SCHEME, weights, band, options.threads, _without_negative_zero)
        test = _is_moderate(step, by_rows=options.threads > 1)
        return [*test, Branch(test[-1].out, [*bands, *edges], [direct])]

    return program.transformed(expand)


def _band_tiles(weights: View, threads: int, target: Target) -> int:
    points, depth, columns = weights.shape
    tiles = min(max(2 * depth * columns // (depth + columns), _LEAST_BAND), _MOST_BAND)
    if threads == 1:
        return tiles
    # Threads meet after each step, so each takes as much as its second cache holds.
    return max(tiles, target.caches.second // (4 * points * (depth + columns)))


def _without_negative_zero(total: Value) -> Value:
    """Generic routines add the transforms' products of 0, which may change the sign of a sum of 0."""
    return total + 0.0


def _gains(dot: Dot, target: Target) -> bool:
    (_, height, width, columns), depth = dot.out.shape, dot.depth[-1]
    (down, across), points = _SCHEME.tile(dot), math.prod(_SCHEME.patch(dot))
    tiles = (height // down) * (width // across)
    if tiles < _LEAST_TILES or height * width * dot.weights.size < _LEAST_PRODUCTS:
        return False
    vectors_in, vectors_out = -(-depth // target.lanes), -(-columns // target.lanes)
    saved = (down * across * math.prod(dot.depth) - points * depth) * columns / target.lanes
    return points * (_INPUT_COST * vectors_in + _OUTPUT_COST * vectors_out) < saved


def _has_moderate_weights(dot: Dot) -> bool:
    return bool(np.abs(dot.weights.array).max() < _LARGEST_WEIGHT)


def _is_moderate(dot: Dot, by_rows: bool) -> list[Reduce]:
    """Steps that end by setting a flag if no input is huge or NaN. Threads can share those `by_rows`."""
    images, height, width, down, across, depth = dot.x.shape
    x, largest = dot.x.at(3, 0).at(3, 0), accumulator(Kind.FLOAT32, intervals.ANY)
    x = x.strided((images, height + down - 1, width + across - 1, depth), x.strides)
    is_huge, over = select(abs(load(x)) < _LARGEST_INPUT, np.float32(0), np.float32(1)), x.shape
    steps = []
    if by_rows:
        rows = allocate(np.float32, over[:2])
        steps.append(Reduce(dot.origin, rows, largest, "maximum", is_huge, over[2:]))
        is_huge, over = load(rows), rows.shape
    return [*steps, Reduce(dot.origin, allocate(np.bool_, ()), largest < 1, "maximum", is_huge, over)]
