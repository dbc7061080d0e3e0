"""What every method's emitter shares: a loop over the tiles of the output."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.compiler.codegen.formulas import Formulas
from circlet.pal.compiler.codegen.loops import Loops, Patch
from circlet.pal.compiler.codegen.operands import Lanes, Operands, Point
from circlet.pal.compiler.llvm.builder import IR
from circlet.pal.compiler.routine import SEGMENT_WORDS, Multiply

UNROLLED_OPERATIONS = 112
"""Depth loops unroll up to about this many accumulating instructions; more only slows compiling."""
_PLAIN_INTEGER_PRODUCTS = (Multiply.QUAD, Multiply.PAIR, Multiply.WIDENING_QUAD, Multiply.WIDENING_PAIR)
"""Their sums need no correction, so they can start from the bias."""


class Emitter:
    def __init__(self, operands: Operands) -> None:
        self.operands, self.routine = operands, operands.routine
        self.builder, self.vectors = operands.builder, operands.vectors
        self.target = operands.target
        self.loops, self.formulas = Loops(operands), Formulas(operands)
        is_integer_product = self.routine.multiply in _PLAIN_INTEGER_PRODUCTS
        is_split = self.routine.split_k > 1 or self.routine.storage is not None
        self.bias = self.formulas.take_bias() if is_integer_product and not is_split else ()

    def emit(self) -> None:
        for patch in self.loops.tiles():
            self.tile(patch)

    def tile(self, patch: Patch) -> None:
        raise NotImplementedError

    def start(self, lanes: Lanes) -> IR:
        """What the sums at `lanes` start from."""
        return self.formulas.evaluate(self.bias, lanes)[-1]

    def multiply_add(self, total: IR, x: IR, weights: IR) -> IR:
        assert self.routine.multiply is not None
        multiply = Multiply.QUAD if self.routine.multiply is Multiply.NIBBLES else self.routine.multiply
        return self.target.multiply_add(self.vectors, multiply, total, x, weights)

    def add_scaled(self, total: IR, sums: IR, scales: IR) -> IR:
        """The float `total`, plus the integer `sums` of a block times its `scales`."""
        reals = self.builder.pure("sitofp", sums, total.type)
        return self.target.multiply_add(self.vectors, Multiply.FLOAT, total, reals, scales)

    def unsplit(
        self, patch: Patch, points: Sequence[list[Point | None]], totals: list[IR], split: int
    ) -> list[tuple[Lanes, IR]]:
        """Add up each `split` neighbouring lanes, which packs the outputs at `points` into fewer vectors."""
        for level in range(split.bit_length() - 1):
            run, span = 1, 0
            if split == self.routine.lanes >= SEGMENT_WORDS:  # the same sums, by cheaper shuffles
                run, span = (1, SEGMENT_WORDS) if 2**level < SEGMENT_WORDS else (SEGMENT_WORDS, 0)
            if len(totals) % 2:
                totals, points = [*totals, totals[-1]], [*points, [None] * len(points[0])]
            pairs = zip(totals[::2], totals[1::2], strict=True)
            totals = [self.vectors.add_neighbours(a, b, run, span) for a, b in pairs]
            points = [a + b for a, b in zip(points[::2], points[1::2], strict=True)]
        return list(zip(map(patch.lanes, points), totals, strict=True))
