"""A depthwise layer for an Arm core that has no dot product for its factors, and so interleaves no taps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce

from circlet.pal.compiler.codegen.depthwise import DepthwiseEmitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index, Lanes, Position
from circlet.pal.compiler.cpu.targets.aarch64 import widening_product
from circlet.pal.compiler.llvm.builder import I32, IR
from circlet.pal.compiler.routine import WEIGHTS, X

_UNROLLED_TAPS = 25
"""A larger window loops over its rows."""


class WideningDepthwiseEmitter(DepthwiseEmitter):
    """Multiplies half a vector of channels at a time. The products of two taps of bytes share 16 bits."""

    def tile(self, patch: Patch) -> None:
        self.weigh(patch, self.loops.registers(patch, self.routine.lanes * self.group))

    def shares(self, lanes: Lanes) -> list[Lanes]:
        width = self.routine.lanes
        return [
            lanes._replace(points=lanes.points[i : i + width]) for i in range(0, len(lanes.points), width)
        ]

    def accumulate(self, patch: Patch, registers: Sequence[Lanes], totals: list[IR]) -> None:
        """Taps go down each column in turn, since the planes of a tile share those inputs."""
        axes, count = self.loops.depth_axes, self.group // 2
        extents = [self.routine.extents[axis] or 0 for axis in axes]
        unrolled = len(axes) if math.prod(extents) <= _UNROLLED_TAPS else 1
        taps = [tap[::-1] for tap in itertools.product(*map(range, reversed(extents[-unrolled:])))]
        for at in self.loops.depths(patch.at, axes[:-unrolled], totals, 1):
            places = [(*at[:-unrolled], *(Index(None, i) for i in tap)) for tap in taps]
            for together in (places[first : first + count] for first in range(0, len(places), count)):
                products = [each for lanes in registers for each in self._products(lanes, together)]
                totals[:] = map(partial(self.builder.pure, "add"), totals, products)

    def _products(self, lanes: Lanes, places: list[Position]) -> Iterator[IR]:
        """The products of one or two taps, added up, in vectors of 32-bit lanes."""
        vectors, width = self.vectors, self.routine.lanes
        factors = [[self.operands.load(f, lanes._replace(at=at)) for f in (X, WEIGHTS)] for at in places]
        for half in (0, 1):
            products = (widening_product(vectors, x, weights, half) for x, weights in factors)
            total = reduce(partial(self.builder.pure, "add"), products)
            for first in range(0, total.type.count, width):
                yield vectors.resize(vectors.shuffle(total, range(first, first + width)), I32)
