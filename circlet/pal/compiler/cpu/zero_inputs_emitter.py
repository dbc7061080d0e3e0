"""A float dot that skips each depth at which all the rows of a tile are zero. See `zero_inputs`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from llvmlite import ir

from circlet.pal.compiler.codegen.dot import DotEmitter, Row
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index, Position, moved
from circlet.pal.compiler.llvm.builder import I32, I64, IR, const, vector
from circlet.pal.compiler.routine import X

_MASK_BITS = 64


class SkippingDotEmitter(DotEmitter):
    """A bit mask marks the depths that count, and a loop takes its bits from the lowest up."""

    _rows: list[Row]

    def tile(self, patch: Patch) -> None:
        self._rows = [rows[0] for rows in self.row_groups(patch)]
        super().tile(patch)

    def depths(self, at: Position, axes: Sequence[int], totals: list[IR], budget: int) -> Iterator[Position]:
        builder, (*outer, last) = self.builder, axes
        for start in self.loops.depths(at, outer, totals, 1):
            for stretch in self.loops.stretches(last, _MASK_BITS, carry=totals):
                mask = self._mask(moved(start, last, stretch.start), stretch.length)
                for bit in builder.set_bits(builder.pure("or_", mask, const(I64, 1)), totals):  # never empty
                    yield moved(start, last, stretch.start.add(builder, Index(bit)))

    def inputs(self, at: Position, rows: Sequence[Row], count: int, part: int) -> IR:
        self.builder.touch([])  # or LLVM loads every row's input first, and runs out of registers
        return super().inputs(at, rows, count, part)

    def _mask(self, at: Position, length: int) -> IR:
        """A bit for each of the next `length` depths, set unless every row has the bits of +0 there."""
        builder, kind = self.builder, vector(I32, length)
        rows = (self.operands.address(X, self.operands.at_point(at, (*row, 0))) for row in self._rows)
        union = reduce(partial(builder.pure, "or_"), (builder.read(row, kind, pinned=True) for row in rows))
        counts = builder.pure("icmp_signed", "!=", union, const(kind, 0))
        return builder.pure("zext", builder.pure("bitcast", counts, ir.IntType(length)), I64)
