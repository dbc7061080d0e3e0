"""Matrix products with weights as a file stores them: a column after another, in any format."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import TypeAlias

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.nibbles import unshifted_sum
from circlet.pal.compiler.codegen.operands import Operands, Point, Position, moved
from circlet.pal.compiler.cpu.in_place.formats import StoredWeights
from circlet.pal.compiler.cpu.in_place.prefetch import prefetch_epilogue, prefetch_step
from circlet.pal.compiler.llvm.builder import F32, I32, IR, const, is_float, vector
from circlet.pal.compiler.routine import OUT, Multiply, X

Factor: TypeAlias = Callable[[int, int], IR]
"""Gives one step's vector of weights, for a column of the tile and a part. Scales follow the last part."""


class StoredDotEmitter(Emitter):
    """Emits a `StoredDot`. Each output has a vector whose lanes run along the depth, summed after each piece.

    With many rows, the first tile leaves its expanded weights in a stack scratch buffer for the rest.
    """

    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        assert self.routine.storage is not None
        self._storage, self._weights = self.routine.storage, StoredWeights(operands)
        self._products = vector(F32 if self.routine.multiply is Multiply.FLOAT else I32, self.routine.lanes)
        self._sums = vector(F32, self.routine.lanes) if self._weights.scales_sums else self._products
        self._columns_per_vector = self._storage.columns_per_vector
        self._parts = self._weights.parts * self._columns_per_vector
        self._per_column = self._parts + self._weights.scales_sums
        self._scratch: IR | None = None

    def emit(self) -> None:
        if not self._storage.has_scratch:
            super().emit()
            return
        width, axis = self.routine.tile.size[2], self.loops.column_axis
        steps = -(-self.operands.extents[-1] // self._weights.per_step)
        self._scratch_pitch = width // self._columns_per_vector * self._per_column
        """The vectors that the scratch buffer has for each step."""
        self._scratch = self.builder.reserve(self._products, steps * self._scratch_pitch)
        for columns in self.loops.stretches(axis, width):
            for patch in self.loops.tiles(columns):
                prefetch_epilogue(self.operands, patch)
                place = reduce(lambda a, b: a.add(self.builder, b), patch.at[:axis])
                if place.variable is None or place.constant:
                    self.tile(patch, reads_scratch=place.constant > 0)
                    continue
                for test in ("==", "!="):
                    first = const(self.builder.index, 0)
                    with self.builder.when(self.builder.pure("icmp_signed", test, place.variable, first)):
                        self.tile(patch, reads_scratch=test == "!=")

    def tile(self, patch: Patch, reads_scratch: bool = False) -> None:
        (planes, height, width), columns_per_vector = patch.size, self._columns_per_vector
        points = list(itertools.product(range(planes), range(height), range(0, width, columns_per_vector)))
        is_by_row = self.routine.operands[OUT].strides[self.loops.column_axis] == 1
        order = sorted(range(len(points)), key=lambda i: 0 if is_by_row else points[i][2])
        outputs: list[list[Point | None]] = [
            [(plane, row, i) if i < width else None for i in range(first, first + columns_per_vector)]
            for plane, row, first in (points[i] for i in order)
        ]
        add = "fadd" if is_float(self._sums.element) else "add"
        split, (*pieces, last) = self.routine.lanes // columns_per_vector, self.loops.depth_axes
        sums = [const(self._sums, -0.0)] * -(-len(points) // split)
        for piece in self.loops.depths(patch.at, pieces, sums, 1):
            totals = [const(self._sums, 0)] * len(points)
            for start, length, _ in self.loops.stretches(last, self._weights.per_step, carry=totals):
                at = moved(piece, last, start)
                prefetch_step(self.operands, self._weights, at, patch)
                factor = (
                    partial(self._from_scratch, at) if reads_scratch else self._expanded(at, length, width)
                )
                self._accumulate(at, points, totals, factor, by_column=not reads_scratch)
            registers = self.unsplit(patch, outputs, [totals[i] for i in order], split)
            for i, (_, total) in enumerate(registers):
                sums[i] = self.builder.pure(add, sums[i], self._unshifted(total))
        for (lanes, _), total in zip(registers, sums, strict=True):
            self.formulas.store([(lanes, total)])

    def _expanded(self, at: Position, length: int, width: int) -> Factor:
        """Expands the stored weights. Any scratch buffer keeps a copy."""

        @cache
        def factor(first: int, part: int) -> IR:
            columns = (min(column, width - 1) for column in range(first, first + self._columns_per_vector))
            whole, share = divmod(part, self._columns_per_vector)
            starts = (self.operands.at_point(at, (0, 0, column)) for column in columns)
            sources = [self._weights.step(start, length)[whole] for start in starts]
            if self._columns_per_vector > 1:
                words = [self.vectors.cast(source, I32) for source in sources]
                sources = self.vectors.deal_all(words, self.routine.lanes // self._columns_per_vector)
            if self._scratch is not None:
                self.builder.write(sources[share], self._in_scratch(at, first, part))
            return sources[share]

        return factor

    def _from_scratch(self, at: Position, column: int, part: int) -> IR:
        kind = self._sums if part == self._parts else self._products
        return self.builder.read(self._in_scratch(at, column, part), kind, pinned=True)

    def _accumulate(
        self, at: Position, points: list[Point], totals: list[IR], factor: Factor, by_column: bool
    ) -> None:
        """`by_column` keeps fewer vectors waiting in registers, when one load of weights gives several."""
        weights, lanes = self._weights, self.routine.lanes
        words = vector(self._products.element, lanes // self._columns_per_vector)
        products = [const(self._products, 0)] * len(totals) if weights.scales_sums else totals
        turns = itertools.product(range(self._parts), range(len(points)))
        for part, i in sorted(turns, key=lambda turn: (0 if by_column else turn[0], points[turn[1]][2])):
            plane, row, column = points[i]
            start = part * weights.per_vector // self._columns_per_vector
            address = self.operands.address(X, self.operands.at_point(at, (plane, row, 0)), start)
            x = self.builder.read(address, words, pinned=True)
            x = self.vectors.shuffle(x, [lane % words.count for lane in range(lanes)])
            products[i] = self.multiply_add(products[i], x, factor(column, part))
            if weights.scales_sums and part == self._parts - 1:
                totals[i] = self.add_scaled(totals[i], products[i], factor(column, self._parts))

    def _unshifted(self, total: IR) -> IR:
        if self._storage.format != "int4" or self.routine.multiply is Multiply.FLOAT:
            return total
        return unshifted_sum(self.builder, total)

    def _in_scratch(self, at: Position, column: int, part: int) -> IR:
        step = at[-1].over(self.builder, self._weights.per_step).times(self.builder, self._scratch_pitch)
        index = step.plus(column // self._columns_per_vector * self._per_column + part)
        return index.address_in(self.builder, self._scratch, self._products)
