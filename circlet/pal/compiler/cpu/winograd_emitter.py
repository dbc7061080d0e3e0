"""A small matrix, applied down the columns of a patch of vectors and then along its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index
from circlet.pal.compiler.llvm.builder import IR, const


class TransformEmitter(Emitter):
    """Emits a `Transform`. A tile is all the results of one patch, for a vector of channels."""

    def tile(self, patch: Patch) -> None:
        registers = self.loops.registers(patch, self.routine.lanes)
        *terms, total = self.routine.inner
        x = tuple(terms[: terms[total.args[0]].args[0] + 1])  # the stages stand in for the other factor

        def element(row: int, column: int) -> IR:
            at = (*patch.at[:-2], Index(None, row), Index(None, column))
            return self.formulas.evaluate(x, registers[0]._replace(at=at))[-1]

        if total.type == "f32":
            self.formulas.store(list(zip(registers, self.in_order(element), strict=True)))
            return
        side = range(len(self.routine.stages[0][0]))
        columns = [self.applied([element(row, column) for row in side]) for column in side]
        for number, row in enumerate(zip(*columns, strict=True)):
            results = self.applied(row)
            self.formulas.store(list(zip(registers[number * len(results) :], results, strict=False)))

    def in_order(self, element: Callable[[int, int], IR]) -> Iterator[IR]:
        """Float sums, with factors of 0, 1 and -1. They share nothing, so as to round as a reduction does."""
        (matrix,) = self.routine.stages
        for down, across in product(*(matrix if side != 1 else [[1]] for side in self.routine.extents[-2:])):
            total = const(element(0, 0).type, -0.0)
            for (row, a), (column, b) in product(enumerate(down), enumerate(across)):
                if a * b:
                    total = self.builder.pure("fadd" if a * b > 0 else "fsub", total, element(row, column))
            yield total

    def applied(self, values: Sequence[IR]) -> Sequence[IR]:
        for matrix in self.routine.stages:
            values = [self.weighted_sum(values, factors) for factors in matrix]
        return values

    def weighted_sum(self, values: Sequence[IR], factors: Sequence[int]) -> IR:
        """Positive terms go first, so that none needs negating."""
        builder, total = self.builder, None
        terms = [(factor, value) for factor, value in zip(factors, values, strict=True) if factor]
        for factor, value in sorted(terms, key=lambda term: term[0] < 0):
            if abs(factor) > 1:
                value = builder.pure("mul", value, const(value.type, abs(factor)))
            total = value if total is None else builder.pure("add" if factor > 0 else "sub", total, value)
        return total
