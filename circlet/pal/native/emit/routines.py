"""One emitter for each method. What is computed is here; how it is tiled comes in the routine."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from circlet.pal.native.emit.code import (
    F32,
    I32,
    I64,
    IR,
    POINTER,
    SCALARS,
    Code,
    bits,
    const,
    is_float,
    vector,
)
from circlet.pal.native.emit.formulas import Formulas
from circlet.pal.native.emit.loops import Loops, Patch
from circlet.pal.native.emit.operands import Index, Lanes, Operands, Point, Position, moved
from circlet.pal.native.emit.vectors import Vectors
from circlet.pal.native.routine import WEIGHTS, Routine, X
from circlet.pal.native.targets import Target

_UNROLLED_OPERATIONS = 112
"""Depth loops unroll up to about this many accumulating instructions; more only slows compiling."""


def emit_routine(module: Any, name: str, routine: Routine, target: Target) -> None:
    code = Code(module, name, POINTER, [POINTER, POINTER])
    code.function.attributes.alignstack = 64  # or spilled vectors straddle cache lines
    operands = Operands(Vectors(code, target), routine)
    _EMITTERS[routine.method](operands).emit()
    code.effect("ret", code.advance(operands.instruction, I64, operands.words))


class _Emitter:
    def __init__(self, operands: Operands) -> None:
        self.operands, self.routine = operands, operands.routine
        self.code, self.vectors = operands.code, operands.vectors
        self.loops, self.formulas = Loops(operands), Formulas(operands)

    def emit(self) -> None:
        for patch in self.loops.tiles():
            self.tile(patch)

    def tile(self, patch: Patch) -> None:
        raise NotImplementedError


class _Map(_Emitter):
    def emit(self) -> None:
        self.offset = None
        if self.routine.inner:
            origin = Lanes((Index(),) * self.routine.kept, ((0, 0, 0),), self.loops.column_axis)
            self.offset = self.vectors.lane(self.formulas.evaluate(self.routine.inner, origin)[-1], 0)
        super().emit()

    def tile(self, patch: Patch) -> None:
        self.formulas.store(
            [(lanes, None) for lanes in self.loops.registers(patch, self.routine.lanes)], self.offset
        )


class _Reduce(_Emitter):
    """Each lane accumulates its own output."""

    def tile(self, patch: Patch) -> None:
        registers = self.loops.registers(patch, self.routine.lanes)
        totals = [self.identity()] * len(registers)
        budget = 3 * _UNROLLED_OPERATIONS // (len(registers) * len(self.routine.inner))
        for at in self.loops.depths(patch.at, self.loops.depth_axes, totals, budget):
            totals[:] = [
                self.include(t, lanes._replace(at=at)) for t, lanes in zip(totals, registers, strict=True)
            ]
        self.formulas.store(list(zip(registers, totals, strict=True)))

    def identity(self) -> IR:
        """The terms' formula ends with the start of the reduction, after its one or two factors."""
        start = self.routine.inner[-1]
        return const(vector(SCALARS[start.type], self.routine.lanes), start.detail)

    def include(self, total: IR, lanes: Lanes) -> IR:
        *terms, start = self.routine.inner
        values = self.formulas.evaluate(tuple(terms), lanes)
        factors = [self.vectors.resize(values[position], SCALARS[start.type]) for position in start.args]
        if self.routine.how == "fma":
            return self.vectors.multiply_add("float", total, *factors)
        return self.combine(total, factors[0])

    def combine(self, a: IR, b: IR) -> IR:
        how = self.routine.how
        if how in ("minimum", "maximum"):
            return self.vectors.extreme(how, a, b)
        return self.code.pure("f" * is_float(a.type.element) + ("mul" if how == "product" else "add"), a, b)


class _ReduceAlong(_Reduce):
    """The lanes run along the last depth axis, and are combined at the end."""

    def tile(self, patch: Patch) -> None:
        width, (*outer, last) = self.routine.lanes, self.loops.depth_axes
        totals = [self.identity()] * self.routine.chains
        for at in self.loops.depths(patch.at, outer, totals, 1):
            for block in self.loops.blocks(last, width * len(totals), width, totals):
                for chain, first in enumerate(range(0, block.length, width)):
                    # The rest goes to one chain, as it must where the extent is an argument.
                    chain *= block.length == width * len(totals)
                    points = tuple(
                        (0, 0, i) if i < block.length else None for i in range(first, first + width)
                    )
                    lanes = Lanes(moved(at, last, block.start), points, last, block.live)
                    totals[chain] = self.operands.only_used(
                        lanes, self.include(totals[chain], lanes), totals[chain]
                    )
        total = totals[0]
        for other in totals[1:]:
            total = self.combine(total, other)
        while (count := total.type.count) > 1:
            total = self.combine(
                *(self.vectors.shuffle(total, range(i, i + count // 2)) for i in (0, count // 2))
            )
        self.formulas.store([(Lanes(patch.at, ((0, 0, 0),), self.loops.column_axis), total)])


class _Depthwise(_Emitter):
    """Interleaves neighbouring taps, so that one dot product takes two or four of them.

    The planes of a tile are rows of the image, which share most of their interleaved inputs.
    """

    def tile(self, patch: Patch) -> None:
        how, vectors = self.routine.how, self.vectors
        group = 32 // bits(self.operands.types[X])
        *outer, last = self.loops.depth_axes
        taps = self.routine.extents[last]
        assert taps is not None
        for lanes in self.loops.registers(patch, self.routine.lanes * group):
            totals = [const(vector(I32, self.routine.lanes), 0)] * group
            for at in self.loops.depths(
                patch.at, outer, totals, _UNROLLED_OPERATIONS // (2 * max(taps, group))
            ):
                for first in range(0, taps, group):
                    places = [
                        moved(at, last, Index(None, tap)) for tap in range(first, min(first + group, taps))
                    ]
                    x, weights = (
                        [self.operands.load(f, lanes._replace(at=p)) for p in places] for f in (X, WEIGHTS)
                    )
                    spare = group - len(places)
                    inputs = vectors.interleave(x + x[-1:] * spare)
                    factors = vectors.interleave(weights + [const(weights[0].type, 0)] * spare)
                    for i in range(group):
                        totals[i] = vectors.multiply_add(how, totals[i], inputs[i][0], factors[i][0])
            shares = [
                lanes._replace(points=tuple(lanes.points[lane] for lane in order)) for _, order in inputs
            ]
            used = [(share, total) for share, total in zip(shares, totals, strict=True) if any(share.points)]
            self.formulas.store(used)


class _Dot(_Emitter):
    """Each row's next word of inputs is broadcast, and multiplied by a few vectors of weights."""

    def tile(self, patch: Patch) -> None:
        routine = self.routine
        planes, height, columns = patch.size
        rows = list(itertools.product(range(planes), range(height)))
        width = routine.lanes // routine.fold
        starts = range(0, columns, width)
        count = len(rows) * len(starts)
        totals = [const(vector(F32 if routine.how == "float" else I32, routine.lanes), 0)] * (
            count * routine.chains
        )

        def accumulate(at: Position, chain: int) -> None:
            weights = [self.weights(at, start, patch) for start in starts]
            for number, (plane, row) in enumerate(rows):
                x = self.inputs(at, plane, row)
                for i, factor in enumerate(weights, chain * count + number * len(starts)):
                    totals[i] = self.vectors.multiply_add(routine.how, totals[i], x, factor)

        budget = _UNROLLED_OPERATIONS // (2 * count)
        if routine.chains == 1:
            for at in self.loops.depths(patch.at, self.loops.depth_axes, totals, budget):
                accumulate(at, 0)
        else:
            *outer, last = self.loops.depth_axes
            for at in self.loops.depths(patch.at, outer, totals, 1):
                for block in self.loops.blocks(last, routine.chains, carry=totals):
                    for step in range(block.length):
                        accumulate(
                            moved(at, last, block.start.plus(step)), step * (block.length == routine.chains)
                        )
        for i in range(count, len(totals)):
            totals[i % count] = self.code.pure(
                "fadd" if routine.how == "float" else "add", totals[i % count], totals[i]
            )
        points = [
            [(plane, row, column) if column < columns else None for column in range(start, start + width)]
            for plane, row in rows
            for start in starts
        ]
        self.finish(patch, points, totals[:count], len(starts))

    def inputs(self, at: Position, plane: int, row: int) -> IR:
        """The next `fold` words of one row, over and over."""
        axis, lanes, fold = self.loops.column_axis, self.routine.lanes, self.routine.fold
        at = moved(moved(at, axis - 2, at[axis - 2].plus(plane)), axis - 1, at[axis - 1].plus(row))
        word = F32 if self.routine.how == "float" else I32
        words = self.code.read(self.operands.address(X, at), vector(word, fold), pinned=True)
        return self.vectors.shuffle(words, [lane % fold for lane in range(lanes)])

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
        spare = (
            self.vectors.target.registers - math.prod(routine.tile.size) * routine.fold // routine.lanes - 4
        )
        is_many = steps * routine.panel * routine.fold // routine.lanes > spare
        return self.code.read(self.operands.address(WEIGHTS, at, start * routine.fold), kind, pinned=is_many)

    def finish(
        self, patch: Patch, points: Sequence[list[Point | None]], totals: list[IR], per_row: int
    ) -> None:
        """Add up folded lanes, which packs several rows into a vector, and apply the epilogue."""
        for _ in range(self.routine.fold.bit_length() - 1):
            if len(totals) % 2:
                totals, points = [*totals, totals[-1]], [*points, [None] * len(points[0])]
            totals = [
                self.vectors.add_neighbours(a, b) for a, b in zip(totals[::2], totals[1::2], strict=True)
            ]
            points = [a + b for a, b in zip(points[::2], points[1::2], strict=True)]
        registers = [
            (Lanes(patch.at, tuple(each), self.loops.column_axis, patch.live), total)
            for each, total in zip(points, totals, strict=True)
        ]
        together = (
            1
            if patch.live is not None
            else len(registers)
            if per_row < 3 or self.routine.fold > 1
            else per_row
        )
        for start in range(0, len(registers), together):
            self.formulas.store(registers[start : start + together])


_EMITTERS: dict[str, type[_Emitter]] = {
    "map": _Map,
    "reduce": _Reduce,
    "reduce_along": _ReduceAlong,
    "depthwise": _Depthwise,
    "dot": _Dot,
}
