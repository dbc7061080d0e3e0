"""A weighted sum for each channel."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from circlet.pal.compiler.codegen.emitter import UNROLLED_OPERATIONS, Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index, Lanes, Position
from circlet.pal.compiler.llvm.builder import IR, bits, const, vector
from circlet.pal.compiler.routine import WEIGHTS, X


class DepthwiseEmitter(Emitter):
    """Interleaves neighbouring taps, so that one dot product takes two or four of them.

    The planes of a tile are rows of the image, which share most of their interleaved inputs.
    """

    @property
    def group(self) -> int:
        """The taps in a word."""
        return 32 // bits(self.operands.types[X])

    def taps(self) -> tuple[range, list[Position]]:
        """The depth axes to loop over, and the positions along the rest: the last, or a square of four."""
        extents, axes = self.routine.extents, self.loops.depth_axes
        count = 2 if extents[axes[0] :][-2:] == (2, 2) else 1
        positions = ([Index(None, tap) for tap in range(extent or 0)] for extent in extents[-count:])
        return axes[:-count], list(itertools.product(*positions))

    def tile(self, patch: Patch) -> None:
        """Rows of several words have more weights than registers, so each is used for all planes at once."""
        registers = self.loops.registers(patch, self.routine.lanes * self.group)
        for together in [registers] if len(self.taps()[1]) > self.group else [[each] for each in registers]:
            self.weigh(patch, together)

    def weigh(self, patch: Patch, registers: Sequence[Lanes]) -> None:
        """Compute and store the outputs at `registers`, each of which takes `group` vectors of sums."""
        shares = [self.shares(lanes) for lanes in registers]
        totals = [self.start(share if any(share.points) else each[0]) for each in shares for share in each]
        self.accumulate(patch, registers, totals)
        for number, each in enumerate(shares):
            pairs = zip(each, totals[number * self.group :], strict=False)
            self.formulas.store([(share, total) for share, total in pairs if any(share.points)])

    def accumulate(self, patch: Patch, registers: Sequence[Lanes], totals: list[IR]) -> None:
        group, (outer, taps) = self.group, self.taps()
        budget = UNROLLED_OPERATIONS // (2 * max(len(taps), group))
        for first in range(0, len(taps), group):
            for at in self.loops.depths(patch.at, outer, totals, budget):
                places = [(*at[: -len(tap)], *tap) for tap in taps[first : first + group]]
                for number, lanes in enumerate(registers):
                    for i, factors in enumerate(self.interleaved(lanes, places), number * group):
                        totals[i] = self.multiply_add(totals[i], *factors)

    def shares(self, lanes: Lanes) -> list[Lanes]:
        """The positions of `lanes` that each vector of sums stands for, once they are interleaved."""
        blank = const(vector(self.operands.types[X], len(lanes.points)), 0)
        orders = (order for _, order in self.vectors.interleave([blank] * self.group))
        return [lanes._replace(points=tuple(lanes.points[lane] for lane in order)) for order in orders]

    def interleaved(self, lanes: Lanes, places: Sequence[Position]) -> list[tuple[IR, IR]]:
        """The inputs and weights of these taps, for each share."""
        x, weights = ([self.operands.load(f, lanes._replace(at=at)) for at in places] for f in (X, WEIGHTS))
        spare = self.group - len(places)
        inputs = self.vectors.interleave(x + x[-1:] * spare)
        factors = self.vectors.interleave(weights + [const(weights[0].type, 0)] * spare)
        return [(a, b) for (a, _), (b, _) in zip(inputs, factors, strict=True)]
