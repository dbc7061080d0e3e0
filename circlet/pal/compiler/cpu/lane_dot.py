"""Dots for Arm, where a multiply can take one lane of a register, or two rows at once.

Either way each row's inputs are loaded a whole vector at a time, and that vector serves several steps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from circlet.pal.compiler.codegen.dot import DotEmitter, Points, Row
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index, Operands, Position, moved
from circlet.pal.compiler.cpu.targets.aarch64 import hold, matrix_product
from circlet.pal.compiler.llvm.builder import F32, I32, IR, vector
from circlet.pal.compiler.routine import Multiply, Routine, X
from circlet.pal.compiler.target import Target

_UNROLLED_PRODUCTS = 240
"""A loop's body has about this many multiplies, so that its own three or four instructions hardly count."""
_INSTRUCTIONS: dict[Multiply | None, int] = {Multiply.WIDENING_PAIR: 2, Multiply.WIDENING_QUAD: 3}
"""For each vector of sums in a step, where that is more than one."""
_PAIRED_LOAD_BYTES = 1024
"""How far from its base address an instruction that loads two vectors can reach."""


def is_by_lane(routine: Routine, target: Target) -> bool:
    """Whether a dot's steps each take one word, from a run of known length."""
    is_contiguous = routine.multiply is not Multiply.FLOAT or routine.operands[X].strides[-1] == 1
    return target.multiplies_by_lane and routine.split_k == 1 and is_contiguous and bool(routine.extents[-1])


def is_by_matrices(routine: Routine, target: Target) -> bool:
    """Whether a dot's vectors of weights are two columns of eight bytes, which the target multiplies."""
    is_shaped = routine.multiply is Multiply.QUAD and routine.split_k == 2 and routine.chains == 1
    return target.has_matrix_multiply and is_shaped and bool(routine.extents[-1])


class LaneDotEmitter(DotEmitter):
    """Each step multiplies by the next lane of a row's inputs."""

    @property
    def _step_words(self) -> int:
        """The words of each row that one step takes."""
        return 2 if self.routine.multiply is Multiply.NIBBLES else self.routine.split_k

    def depths(self, at: Position, axes: Sequence[int], totals: list[IR], budget: int) -> Iterator[Position]:
        """Loops with a budget of their own, where each turn along the last axis takes whole vectors."""
        (*outer, last), per_vector = axes, self.routine.lanes // self._step_words
        extent = self.operands.extents[last]
        products = len(totals) * _INSTRUCTIONS.get(self.routine.multiply, 1)
        weight_bytes = 4 * self.routine.panel * self.routine.split_k
        most = max(min(_UNROLLED_PRODUCTS // products, _PAIRED_LOAD_BYTES // weight_bytes), per_vector)
        sizes = range(per_vector, most + 1, per_vector)
        size = extent if extent <= most else min(sizes, key=lambda n: extent % n + extent / n)
        for start in self.loops.depths(at, outer, totals, most // extent):
            yield from self.loops.steps(start, last, size, totals)

    def inputs(self, at: Position, rows: Sequence[Row], count: int, part: int) -> IR:
        words, lane = self._vector_of_inputs(at, rows[0], part)
        return self.spread(words, [lane] * self.routine.lanes)

    def _vector_of_inputs(self, at: Position, row: Row, part: int = 0) -> tuple[IR, int]:
        """The load that holds a step's words, which its neighbours share, and the lane where they start."""
        routine, last, (variable, step) = self.routine, len(at) - 1, at[-1]
        most = routine.lanes // self._step_words
        if variable is None or routine.chains > 1:  # in any other loop, a turn is whole vectors
            end = self.operands.extents[last] if variable is None else routine.chains
            while step - step % most + most > end:
                most //= 2
        first = moved(self.operands.at_point(at, (*row, 0)), last, Index(variable, step - step % most))
        kind = vector(F32 if routine.multiply is Multiply.FLOAT else I32, most * self._step_words)
        words = self.builder.read(self.operands.address(X, first), kind, pinned=True)
        if kind.count == 1:  # or LLVM uses a broadcasting load, whose address takes no offset
            words = hold(self.vectors, self.vectors.extend(words, 4))
        return words, step % most * self._step_words + part


class MatrixDotEmitter(LaneDotEmitter):
    """A vector of sums is two rows by two columns. Its weights are packed as for a `split_k` of 2."""

    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.bias = self.formulas.take_bias()

    def row_groups(self, patch: Patch) -> Sequence[Sequence[Row]]:
        """Pairs. An odd row is paired with itself."""
        rows = [row for (row,) in super().row_groups(patch)]
        return list(zip(rows[::2], [*rows[1::2], rows[-1]], strict=False))

    def inputs(self, at: Position, rows: Sequence[Row], count: int, part: int) -> IR:
        (upper, lane), (lower, _) = (self._vector_of_inputs(at, row) for row in rows)
        below = upper.type.count + lane
        return self.vectors.shuffle(upper, [lane, lane + 1, below, below + 1], lower)

    def multiply_add(self, total: IR, x: IR, weights: IR) -> IR:
        return matrix_product(self.vectors, total, x, weights)

    def finish(self, patch: Patch, points: Sequence[Points], totals: list[IR], per_row: int) -> None:
        """Parts the rows again, from two vectors of sums at a time."""
        for number, rows in enumerate(self.row_groups(patch)):
            span = slice(number * per_row, (number + 1) * per_row)
            sums = [*totals[span], totals[span][-1]]
            places: list[Points] = [*points[span], [None] * 4]
            for half in (0, 2)[: len(set(rows))]:
                registers = []
                for i in range(0, per_row, 2):
                    each = (*places[i][half : half + 2], *places[i + 1][half : half + 2])
                    total = self.vectors.shuffle(sums[i], [half, half + 1, half + 4, half + 5], sums[i + 1])
                    registers.append((patch.lanes(each), total))
                self.formulas.store(registers)
