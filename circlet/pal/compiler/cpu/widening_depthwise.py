"""A depthwise layer for an Arm core that has no dot product for its factors, and so interleaves no taps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial, reduce

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index, Lanes, Position
from circlet.pal.compiler.cpu.targets.aarch64 import widening_product
from circlet.pal.compiler.llvm.builder import I32, IR, bits
from circlet.pal.compiler.routine import WEIGHTS, X

_UNROLLED_TAPS = 25
"""A larger window loops over its rows."""


class WideningDepthwiseEmitter(Emitter):
    """Multiplies half a vector of channels at a time. The products of two taps of bytes share 16 bits."""

    def tile(self, patch: Patch) -> None:
        width, per_word = self.routine.lanes, 32 // bits(self.operands.types[X])
        registers = self.loops.registers(patch, width * per_word)
        shares = [
            [lanes._replace(points=lanes.points[i : i + width]) for i in range(0, len(lanes.points), width)]
            for lanes in registers
        ]
        totals = [self.start(share if any(share.points) else each[0]) for each in shares for share in each]
        for places in self._taps(patch, totals, per_word // 2):
            products = [each for lanes in registers for each in self._products(lanes, places)]
            totals[:] = [self.builder.pure("add", *pair) for pair in zip(totals, products, strict=True)]
        for number, each in enumerate(shares):
            pairs = zip(each, totals[number * per_word :], strict=False)
            self.formulas.store([(share, total) for share, total in pairs if any(share.points)])

    def _taps(self, patch: Patch, totals: list[IR], count: int) -> Iterator[list[Position]]:
        """`count` at a time, down each column in turn, since the planes of a tile share those inputs."""
        axes = self.loops.depth_axes
        extents = [self.routine.extents[axis] or 0 for axis in axes]
        unrolled = len(axes) if math.prod(extents) <= _UNROLLED_TAPS else 1
        taps = [tap[::-1] for tap in itertools.product(*map(range, reversed(extents[-unrolled:])))]
        for at in self.loops.depths(patch.at, axes[:-unrolled], totals, 1):
            places = [(*at[:-unrolled], *(Index(None, i) for i in tap)) for tap in taps]
            yield from (places[first : first + count] for first in range(0, len(places), count))

    def _products(self, lanes: Lanes, places: list[Position]) -> Iterator[IR]:
        """Those of one or two taps, added up, in vectors of 32-bit lanes."""
        vectors, width = self.vectors, self.routine.lanes
        factors = [[self.operands.load(f, lanes._replace(at=at)) for f in (X, WEIGHTS)] for at in places]
        for half in (0, 1):
            products = (widening_product(vectors, x, weights, half) for x, weights in factors)
            total = reduce(partial(self.builder.pure, "add"), products)
            for first in range(0, total.type.count, width):
                yield vectors.resize(vectors.shuffle(total, range(first, first + width)), I32)
