"""Matrix products, a register tile at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from circlet.pal.compiler.codegen.emitter import UNROLLED_OPERATIONS, Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.nibbles import shifted_nibbles, unshifted_sum
from circlet.pal.compiler.codegen.operands import Index, Lanes, Point, Position, moved
from circlet.pal.compiler.llvm.builder import (
    F32,
    I32,
    IR,
    const,
    vector,
)
from circlet.pal.compiler.routine import SCALES, WEIGHTS, Multiply, X

_BLOCK_STEPS = 8
"""Those of the usual block, of 32 bytes, unroll."""


class DotEmitter(Emitter):
    """Each row's next word of inputs is broadcast, and multiplied by a few vectors of weights."""

    def tile(self, patch: Patch) -> None:
        routine, axis = self.routine, self.loops.column_axis
        planes, height, columns = patch.size
        rows = list(itertools.product(range(planes), range(height)))
        width = routine.lanes // routine.split_k
        starts = range(0, columns, width)
        count = len(rows) * len(starts)
        points = [
            [(plane, row, column) if column < columns else None for column in range(start, start + width)]
            for plane, row in rows
            for start in starts
        ]
        zero = const(vector(F32 if routine.multiply is Multiply.FLOAT else I32, routine.lanes), 0)
        totals = [zero] * (count * routine.chains)
        if self.bias:
            totals[:count] = [self.start(Lanes(patch.at, tuple(each), axis, patch.live)) for each in points]

        def accumulate(at: Position, chain: int, words: int = routine.split_k) -> None:
            weights = [self.weights(at, start, patch) for start in starts]
            for start in starts if routine.tile.prefetches else ():
                ahead = moved(at, axis, at[axis].plus(routine.panel))
                self.operands.prefetch(WEIGHTS, ahead, start * routine.split_k)
            for part, factors in enumerate(zip(*map(self._parts, weights), strict=True)):
                for number, (plane, row) in enumerate(rows):
                    x = self.inputs(at, plane, row, words, part)
                    for i, factor in enumerate(factors, chain * count + number * len(starts)):
                        totals[i] = self.multiply_add(totals[i], x, factor)

        budget = self.loops.unroll_budget(patch) or UNROLLED_OPERATIONS // (2 * count)
        *outer, last = self.loops.depth_axes
        if routine.multiply is Multiply.FLOAT and 0 < routine.last_depths < routine.split_k:
            extent = self.operands.extents[last]
            final = (
                extent - 1
                if isinstance(extent, int)
                else self.builder.pure("sub", extent, const(extent.type, 1))
            )
            for at in self.loops.depths(patch.at, outer, totals, 1):
                for stretch in self.loops.stretches(last, 1, carry=totals, extent=final):
                    accumulate(moved(at, last, stretch.start), 0)
                index = Index(None, final) if isinstance(final, int) else Index(final)
                accumulate(moved(at, last, index), 0, routine.last_depths)
        elif routine.has_blocks:
            reals = [const(vector(F32, routine.lanes), 0)] * count
            for block in self.loops.depths(patch.at, outer, reals, 1):
                totals[:] = [zero] * count
                for at in self.loops.depths(block, [last], totals, _BLOCK_STEPS):
                    accumulate(at, 0)
                for i, each in enumerate(points):
                    scales = self.operands.load(SCALES, Lanes(block, tuple(each), axis, patch.live))
                    reals[i] = self.add_scaled(reals[i], self._unshifted(totals[i]), scales)
            totals = reals
        elif routine.chains == 1:
            for at in self.loops.depths(patch.at, self.loops.depth_axes, totals, budget):
                accumulate(at, 0)
        else:
            for at in self.loops.depths(patch.at, outer, totals, 1):
                for stretch in self.loops.stretches(last, routine.chains, carry=totals):
                    for step in range(stretch.length):
                        accumulate(
                            moved(at, last, stretch.start.plus(step)),
                            step * (stretch.length == routine.chains),
                        )
        for i in range(count, len(totals)):
            totals[i % count] = self.builder.pure(
                "fadd" if routine.multiply is Multiply.FLOAT else "add", totals[i % count], totals[i]
            )
        self.finish(patch, points, list(map(self._unshifted, totals[:count])), len(starts))

    @property
    def _has_nibbles(self) -> bool:
        return self.routine.multiply is Multiply.NIBBLES

    def _parts(self, weights: IR) -> list[IR]:
        return shifted_nibbles(self.vectors, weights) if self._has_nibbles else [weights]

    def _unshifted(self, total: IR) -> IR:
        is_shifted = self._has_nibbles and total.type.element is I32
        return unshifted_sum(self.builder, total) if is_shifted else total

    def inputs(self, at: Position, plane: int, row: int, count: int, part: int = 0) -> IR:
        """One row's words for a `part` of the next `count`, and zeros up to `split_k`, over and over."""
        lanes, split_k = self.routine.lanes, self.routine.split_k
        at = self.operands.at_point(at, (plane, row, 0))
        word = F32 if self.routine.multiply is Multiply.FLOAT else I32
        pitch = 2 if self._has_nibbles else 1
        length = (count - 1) * pitch + 1
        words = self.builder.read(self.operands.address(X, at, 4 * part), vector(word, length), pinned=True)
        picks = [min(lane % split_k * pitch, length) for lane in range(lanes)]
        return self.vectors.shuffle(words, picks, const(words.type, 0))

    def weights(self, at: Position, start: int, patch: Patch) -> IR:
        routine = self.routine
        if not routine.is_packed:
            points = tuple(
                (0, 0, i) if i < patch.size[2] else None for i in range(start, start + routine.lanes)
            )
            return self.operands.load(
                WEIGHTS, Lanes(at, points, self.loops.column_axis, patch.live), pinned=True
            )
        kind = vector(self.operands.types[WEIGHTS], routine.lanes)
        # A few weights stay in registers from tile to tile; more would only be spilled.
        steps = math.prod(routine.extents[axis] or 99 for axis in self.loops.depth_axes)
        spare = self.target.registers - math.prod(routine.tile.size) * routine.split_k // routine.lanes - 4
        is_many = steps * routine.panel * routine.split_k // routine.lanes > spare
        return self.builder.read(
            self.operands.address(WEIGHTS, at, start * routine.split_k), kind, pinned=is_many
        )

    def finish(
        self, patch: Patch, points: Sequence[list[Point | None]], totals: list[IR], per_row: int
    ) -> None:
        registers = self.unsplit(patch, points, totals, self.routine.split_k)
        together = (
            1
            if patch.live is not None
            else len(registers)
            if per_row < 3 or self.routine.split_k > 1
            else per_row
        )
        for start in range(0, len(registers), together):
            self.formulas.store(registers[start : start + together])
