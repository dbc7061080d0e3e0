"""A depthwise layer for an Arm core that has no dot product for its factors, and so interleaves no taps."""

from __future__ import annotations

import itertools
import math
from functools import partial, reduce

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index, Lanes, Position
from circlet.pal.compiler.cpu.targets.aarch64 import widening_product
from circlet.pal.compiler.llvm.builder import I32, IR, bits
from circlet.pal.compiler.routine import WEIGHTS, X

_UNROLLED_TAPS = 25


class WideningDepthwiseEmitter(Emitter):
    """Multiplies half a vector of channels at a time. The products of two taps of bytes share 16 bits."""

    def tile(self, patch: Patch) -> None:
        width, axes = self.routine.lanes, self.loops.depth_axes
        per_word = 32 // bits(self.operands.types[X])
        registers = self.loops.registers(patch, width * per_word)
        shares = [
            [lanes._replace(points=lanes.points[i : i + width]) for i in range(0, len(lanes.points), width)]
            for lanes in registers
        ]
        totals = [self.start(share if any(share.points) else each[0]) for each in shares for share in each]
        extents = [self.routine.extents[axis] or 0 for axis in axes]
        inner = len(axes) if math.prod(extents) <= _UNROLLED_TAPS else 1
        # Down each column in turn, since the planes of a tile share those inputs.
        taps = [tap[::-1] for tap in itertools.product(*map(range, reversed(extents[-inner:])))]
        for at in self.loops.depths(patch.at, axes[:-inner], totals, 1):
            places = [(*at[:-inner], *(Index(None, i) for i in tap)) for tap in taps]
            for first in range(0, len(places), per_word // 2):
                for number, lanes in enumerate(registers):
                    for i, products in enumerate(
                        self._products(lanes, places[first : first + per_word // 2]), number * per_word
                    ):
                        totals[i] = self.builder.pure("add", totals[i], products)
        for number, each in enumerate(shares):
            pairs = zip(each, totals[number * per_word :], strict=False)
            self.formulas.store([(share, total) for share, total in pairs if any(share.points)])

    def _products(self, lanes: Lanes, places: list[Position]) -> list[IR]:
        """Those of one or two taps, added up and in vectors of 32-bit lanes."""
        vectors, width = self.vectors, self.routine.lanes
        factors = [[self.operands.load(f, lanes._replace(at=at)) for f in (X, WEIGHTS)] for at in places]
        sums = [
            reduce(
                partial(self.builder.pure, "add"),
                [widening_product(vectors, x, w, half) for x, w in factors],
            )
            for half in (0, 1)
        ]
        return [
            vectors.resize(vectors.shuffle(each, range(i, i + width)), I32)
            for each in sums
            for i in range(0, each.type.count, width)
        ]
