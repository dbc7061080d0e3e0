"""Sums, products and extremes of a formula."""

from __future__ import annotations

import itertools
from functools import reduce

from circlet.pal.compiler.codegen.emitter import UNROLLED_OPERATIONS, Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Lanes, moved, row_points
from circlet.pal.compiler.llvm.builder import IR, SCALARS, const, element, is_float, vector


class ReduceEmitter(Emitter):
    """Each lane accumulates its own output."""

    def tile(self, patch: Patch) -> None:
        registers = self.loops.registers(patch, self.routine.lanes)
        totals = [self.identity()] * len(registers)
        budget = 3 * UNROLLED_OPERATIONS // (len(registers) * len(self.routine.inner))
        budget = self.loops.unroll_budget(patch) or budget
        for at in self.loops.depths(patch.at, self.loops.depth_axes, totals, budget):
            terms = [lanes._replace(at=at) for lanes in registers]
            self.formulas.load_together(self.routine.inner, terms)
            totals[:] = self.include_all(totals, terms)
        self.formulas.load_together(self.routine.value, registers)
        self.formulas.store(list(zip(registers, totals, strict=True)))

    def identity(self) -> IR:
        """What the accumulator starts from, which the last instruction of the terms holds."""
        start = self.routine.inner[-1]
        return const(vector(SCALARS[start.type], self.routine.lanes), start.detail)

    def include_all(self, totals: list[IR], registers: list[Lanes]) -> list[IR]:
        return [self.include(total, lanes) for total, lanes in zip(totals, registers, strict=True)]

    def include(self, total: IR, lanes: Lanes) -> IR:
        """`total` combined with the term at `lanes`."""
        factors = self.factors(lanes)
        return self.multiply_add(total, *factors) if self.routine.multiply else self.combine(total, *factors)

    def factors(self, lanes: Lanes) -> list[IR]:
        """The term at `lanes`, or its two factors."""
        *terms, start = self.routine.inner
        values = self.formulas.evaluate(tuple(terms), lanes)
        return [self.vectors.resize(values[position], SCALARS[start.type]) for position in start.args]

    def combine(self, a: IR, b: IR) -> IR:
        how = self.routine.reduction
        if how in ("minimum", "maximum"):
            return self.vectors.extreme("min" if how == "minimum" else "max", a, b)
        return self.builder.pure("f" * is_float(element(a)) + ("mul" if how == "product" else "add"), a, b)


class ReduceAlongEmitter(ReduceEmitter):
    """The lanes run along the last depth axis, and are combined at the end."""

    def tile(self, patch: Patch) -> None:
        width, (*outer, last) = self.routine.lanes, self.loops.depth_axes
        axis, columns, chains = self.loops.column_axis, patch.size[2], self.routine.chains
        totals = [self.identity()] * (columns * chains)
        for at in self.loops.depths(patch.at, outer, totals, 1):
            for stretch in self.loops.stretches(last, width * chains, width, totals):
                for column, first in itertools.product(range(columns), range(0, stretch.length, width)):
                    # The rest goes to one chain, as it must where the extent is an argument.
                    i = column * chains + first // width * (stretch.length == width * chains)
                    start = moved(moved(at, axis, at[axis].plus(column)), last, stretch.start)
                    lanes = Lanes(start, row_points(first, width, stretch.length), last, stretch.live)
                    totals[i] = self.operands.only_used(lanes, self.include(totals[i], lanes), totals[i])
        each = [reduce(self.combine, totals[i : i + chains]) for i in range(0, len(totals), chains)]
        total = self.across_lanes(each)
        self.formulas.store([(Lanes(patch.at, row_points(0, total.type.count, columns), axis), total)])

    def across_lanes(self, totals: list[IR]) -> IR:
        """A lane for each of `totals`. Each is halved again and again, and two share what that frees."""
        width = self.routine.lanes
        while width > 1:
            width, count = width // 2, totals[0].type.count * min(len(totals), 2)
            halves = [[i for i in range(count) if i // width % 2 == half] for half in (0, 1)]
            totals = [
                self.combine(*(self.vectors.shuffle(a, picks, b) for picks in halves))
                for a, b in itertools.zip_longest(totals[::2], totals[1::2])
            ]
        return totals[0]
