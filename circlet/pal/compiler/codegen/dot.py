"""Matrix products, a register tile at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from circlet.pal.compiler.codegen.emitter import UNROLLED_OPERATIONS, Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.nibbles import shifted_nibbles, unshifted_sum
from circlet.pal.compiler.codegen.operands import Index, Lanes, Point, Position, moved, row_points
from circlet.pal.compiler.llvm.builder import F32, I16, I32, IR, const, vector
from circlet.pal.compiler.routine import SCALES, WEIGHTS, Multiply, X

_LINE_WORDS, _STREAM_AHEAD_WORDS = 16, 1024
"""A cache line, and how far ahead a stream of weights is prefetched."""
_BLOCK_STEPS = 8
"""The most steps of a block that unroll, which covers the usual one of 32 bytes."""


Row: TypeAlias = tuple[int, int]
"""A plane of a tile, and a row in it."""
Points: TypeAlias = list[Point | None]
"""The outputs that the lanes of a vector of sums stand for."""


class DotEmitter(Emitter):
    """Each row's next word of inputs is broadcast, and multiplied by a few vectors of weights."""

    def tile(self, patch: Patch) -> None:
        points = [
            [(*row, i) if i < patch.size[2] else None for row in rows for i in columns]
            for rows in self.row_groups(patch)
            for columns in self._column_groups(patch)
        ]
        lanes = list(map(patch.lanes, points))
        totals = self._scaled_sums(patch, lanes) if self.routine.has_blocks else self._sums(patch, lanes)
        self.finish(patch, points, totals, len(self._column_groups(patch)))

    def row_groups(self, patch: Patch) -> Sequence[Sequence[Row]]:
        """The rows that share each vector of sums."""
        return [[row] for row in itertools.product(range(patch.size[0]), range(patch.size[1]))]

    def _column_groups(self, patch: Patch) -> list[range]:
        """The columns that share each vector of weights."""
        width = self.routine.lanes // self.routine.split_k
        return [range(start, start + width) for start in range(0, patch.size[2], width)]

    def _zeros(self, count: int, is_float: bool) -> list[IR]:
        return [const(vector(F32 if is_float else I32, self.routine.lanes), 0)] * count

    def _sums(self, patch: Patch, lanes: Sequence[Lanes]) -> list[IR]:
        count, is_float = len(lanes), self.routine.multiply is Multiply.FLOAT
        totals = self._zeros(count * self.routine.chains, is_float)
        if self.bias:
            totals[:count] = map(self.start, lanes)
        for step in self._steps(patch, totals):
            self._accumulate(patch, totals, *step)
        for i in range(count, len(totals)):
            totals[i % count] = self.builder.pure("fadd" if is_float else "add", totals[i % count], totals[i])
        return list(map(self._unshifted, totals[:count]))

    def _scaled_sums(self, patch: Patch, lanes: Sequence[Lanes]) -> list[IR]:
        """The float sum over blocks, of each block's integer sum times its scale."""
        *outer, last = self.loops.depth_axes
        reals = self._zeros(len(lanes), is_float=True)
        for block in self.loops.depths(patch.at, outer, reals, 1):
            totals = self._zeros(len(lanes), is_float=False)
            for at in self.depths(block, [last], totals, _BLOCK_STEPS):
                self._accumulate(patch, totals, at, 0, self.routine.split_k)
            for i, each in enumerate(lanes):
                scales = self.operands.load(SCALES, each._replace(at=block))
                reals[i] = self.add_scaled(reals[i], self._unshifted(totals[i]), scales)
        return reals

    def _steps(self, patch: Patch, totals: list[IR]) -> Iterator[tuple[Position, int, int]]:
        """Each step of depth: its position, the chain that it adds to, and how many words it has."""
        routine, (*outer, last) = self.routine, self.loops.depth_axes
        chains, split_k = routine.chains, routine.split_k
        if routine.multiply is Multiply.FLOAT and 0 < routine.last_depths < split_k:
            extent = self.operands.extents[last]
            is_known = isinstance(extent, int)
            final = extent - 1 if is_known else self.builder.pure("sub", extent, const(self.builder.index, 1))
            for at in self.loops.depths(patch.at, outer, totals, 1):
                yield from ((each, 0, split_k) for each in self.loops.steps(at, last, 1, totals, final))
                yield (
                    moved(at, last, Index(None, final) if is_known else Index(final)),
                    0,
                    routine.last_depths,
                )
        elif chains == 1:
            budget = self.loops.unroll_budget(patch) or UNROLLED_OPERATIONS // (2 * len(totals))
            yield from ((at, 0, split_k) for at in self.depths(patch.at, [*outer, last], totals, budget))
        else:
            for at in self.loops.depths(patch.at, outer, totals, 1):
                for stretch in self.loops.stretches(last, chains, carry=totals):
                    for step in range(stretch.length):
                        chain = step if stretch.length == chains else 0
                        yield moved(at, last, stretch.start.plus(step)), chain, split_k

    def depths(self, at: Position, axes: Sequence[int], totals: list[IR], budget: int) -> Iterator[Position]:
        """The loops of one running sum, with at most `budget` steps in their body."""
        return self.loops.depths(at, axes, totals, budget)

    def _accumulate(self, patch: Patch, totals: list[IR], at: Position, chain: int, words: int) -> None:
        routine, axis, groups = self.routine, self.loops.column_axis, self.row_groups(patch)
        starts = [columns.start for columns in self._column_groups(patch)]
        weights = [self.weights(at, start, patch) for start in starts]
        for start in starts if routine.tile.prefetches else ():
            ahead = moved(at, axis, at[axis].plus(routine.panel))
            self.operands.prefetch(WEIGHTS, ahead, start * routine.split_k)
        for offset in range(0, routine.panel * routine.split_k, _LINE_WORDS) if routine.tile.streams else ():
            self.operands.prefetch(WEIGHTS, at, _STREAM_AHEAD_WORDS + offset, is_soon=True)
        parts = (shifted_nibbles(self.vectors, each) if self._has_nibbles else [each] for each in weights)
        for part, factors in enumerate(zip(*parts, strict=True)):
            for number, rows in enumerate(groups, chain * len(groups)):
                x = self.inputs(at, rows, words, part)
                for i, factor in enumerate(factors, number * len(starts)):
                    totals[i] = self.multiply_add(totals[i], x, factor)

    @property
    def _has_nibbles(self) -> bool:
        return self.routine.multiply is Multiply.NIBBLES

    def _unshifted(self, total: IR) -> IR:
        return unshifted_sum(self.builder, total) if self._has_nibbles else total

    def inputs(self, at: Position, rows: Sequence[Row], count: int, part: int) -> IR:
        """One row's words for a `part` of the next `count`, and zeros up to `split_k`, over and over."""
        lanes, split_k = self.routine.lanes, self.routine.split_k
        at = self.operands.at_point(at, (*rows[0], 0))
        word = F32 if self.routine.multiply is Multiply.FLOAT else I32
        pitch = 2 if self._has_nibbles else 1
        length = (count - 1) * pitch + 1
        words = self.builder.read(self.operands.address(X, at, 4 * part), vector(word, length), pinned=True)
        picks = [min(lane % split_k * pitch, length) for lane in range(lanes)]
        return self.spread(words, picks)

    def spread(self, words: IR, picks: Sequence[int]) -> IR:
        """A word for each lane, as `Target.multiply_add` takes them. A pick past the last is zero."""
        vectors = self.vectors
        if not self.routine.is_widening:
            return vectors.shuffle(words, picks, const(words.type, 0))
        halves = vectors.cast(words, I16)
        return vectors.join([vectors.shuffle(halves, [2 * i + half for i in picks] * 2) for half in (0, 1)])

    def weights(self, at: Position, start: int, patch: Patch) -> IR:
        routine = self.routine
        if not routine.is_packed:
            columns = patch.lanes(row_points(start, routine.lanes, patch.size[2]))
            return self.operands.load(WEIGHTS, columns._replace(at=at), pinned=True)
        kind = vector(self.operands.types[WEIGHTS], routine.lanes)
        # A few weights stay in registers from tile to tile; more would only be spilled.
        steps = math.prod(routine.extents[axis] or 99 for axis in self.loops.depth_axes)
        spare = self.target.registers - math.prod(routine.tile.size) * routine.split_k // routine.lanes - 4
        is_many = steps * routine.panel * routine.split_k // routine.lanes > spare
        address = self.operands.address(WEIGHTS, at, start * routine.split_k)
        return self.builder.read(address, kind, pinned=is_many)

    def finish(self, patch: Patch, points: Sequence[Points], totals: list[IR], per_row: int) -> None:
        registers = self.unsplit(patch, points, totals, self.routine.split_k)
        together = len(registers) if per_row < 3 or self.routine.split_k > 1 else per_row
        if patch.live is not None:  # a mask covers one vector
            together = 1
        for start in range(0, len(registers), together):
            self.formulas.store(registers[start : start + together])
