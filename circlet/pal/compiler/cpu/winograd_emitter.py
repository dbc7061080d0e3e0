"""A small matrix, applied down the columns of a patch of vectors and then along its rows."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index
from circlet.pal.compiler.llvm.builder import IR, const


class TransformEmitter(Emitter):
    """Emits a `Transform`. A tile is all the results of one patch, for a vector of channels."""

    def tile(self, patch: Patch) -> None:
        registers = self.loops.registers(patch, self.routine.lanes)
        side = range(len(self.routine.stages[0][0]))
        *terms, total = self.routine.inner
        x = tuple(terms[: terms[total.args[0]].args[0] + 1])  # the stages stand in for the other factor

        def element(row: int, column: int) -> IR:
            at = (*patch.at[:-2], Index(None, row), Index(None, column))
            return self.formulas.evaluate(x, registers[0]._replace(at=at))[-1]

        columns = [self.applied([element(row, column) for row in side]) for column in side]
        for number, row in enumerate(zip(*columns, strict=True)):
            results = self.applied(row)
            self.formulas.store(list(zip(registers[number * len(results) :], results, strict=False)))

    def applied(self, values: Sequence[IR]) -> Sequence[IR]:
        for matrix in self.routine.stages:
            values = [self.weighted_sum(values, factors) for factors in matrix]
        return values

    def weighted_sum(self, values: Sequence[IR], factors: Sequence[int]) -> IR:
        total = None
        for factor, value in sorted(zip(factors, values, strict=True), key=lambda term: term[0] < 0):
            if abs(factor) > 1:
                value = self.builder.pure("mul", value, const(value.type, abs(factor)))
            if factor:
                total = (
                    value
                    if total is None
                    else self.builder.pure("add" if factor > 0 else "sub", total, value)
                )
        return total
