"""Integer matrix products on a microcontroller, where each sum has a scalar register."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch, even_share
from circlet.pal.compiler.codegen.operands import Index, Position, moved
from circlet.pal.compiler.llvm.builder import I32, IR, const
from circlet.pal.compiler.mcu.targets.microcontroller import DotStep, Microcontroller, is_compact
from circlet.pal.compiler.routine import WEIGHTS, X

_REGISTERS = {X: "r6", WEIGHTS: "r7"}
"""For the two addresses, on a target that names its `sum_registers`."""


class ScalarDotEmitter(Emitter):
    """Emits a dot's loops and epilogue, and has the target emit each step's multiplies."""

    target: Microcontroller
    _is_before_loop = False

    def tile(self, patch: Patch) -> None:
        routine, loops = self.routine, self.loops
        assert routine.multiply is not None
        planes, height, columns = patch.size
        self._copies: dict[int, tuple[IR, int]] = {}
        registers = loops.registers(patch, routine.lanes)
        totals = [const(I32, 0)] * (planes * height * columns)
        if self.bias:  # then there is one lane
            totals = [self.vectors.lane(self.start(lanes), 0) for lanes in registers]
        for at, depths in self._steps(patch, totals):
            self._step(at, patch, depths, totals)
        sums = [
            self.target.dot_sums(self.builder, routine.multiply, totals[start : start + columns])
            for start in range(0, len(totals), columns)
        ]
        # A column at a time, since its rows share their multiplier.
        for lanes in sorted(registers, key=lambda each: (each.points[0] or ())[::-1]):
            elements = [point and sums[point[0] * height + point[1]][point[2]] for point in lanes.points]
            self.formulas.load_together(routine.value, [lanes])
            self.formulas.store([(lanes, self.operands.assemble(I32, elements))])

    def _steps(self, patch: Patch, totals: list[IR]) -> Iterator[tuple[Position, int]]:
        """Opens the loops over the depth. Yields each step's position, and how many of its depths count."""
        routine, loops = self.routine, self.loops
        assert routine.multiply is not None
        *outer, last = loops.depth_axes
        steps, full = routine.extents[last], routine.multiply.group * routine.split_k
        assert steps is not None
        whole = steps - (routine.last_depths < full)  # a last step that is part padding goes apart
        budget, runs = loops.unroll_budget(patch), math.prod(routine.extents[axis] or 1 for axis in outer)
        turn, across = even_share(whole, budget - (whole < steps)), even_share(steps, budget // runs)
        if runs > 1 and turn < whole == steps and turn <= across * runs <= budget:
            # A few steps of each kernel row in one loop, which saves the loop over those rows.
            for stretch in loops.stretches(last, across, carry=totals):
                for at in loops.depths(patch.at, outer, totals, runs):
                    yield from ((moved(at, last, stretch.start.plus(i)), full) for i in range(stretch.length))
            return
        for at in loops.depths(patch.at, outer, totals, max(budget // steps, 1)):
            # What the loop would leave over goes first, while its pointers are still at the start.
            # Loads then reach further, which they cannot on the other cores.
            first = whole % turn if whole >= 2 * turn and self.target.pipelines_loads else 0
            self._is_before_loop = True
            yield from ((moved(at, last, Index(None, i)), full) for i in range(first))
            self._is_before_loop = False
            for start, length, _ in loops.stretches(last, turn, carry=totals, extent=whole - first):
                yield from ((moved(at, last, start.plus(first + i)), full) for i in range(length))
            if whole < steps:
                yield moved(at, last, Index(None, whole)), routine.last_depths

    def _step(self, at: Position, patch: Patch, depths: int, totals: list[IR]) -> None:
        routine, axis, columns = self.routine, self.loops.column_axis, patch.size[2]
        assert routine.multiply is not None
        strides = self.operands.strides[X]
        rows = [
            self._address(X, at, plane * strides[axis - 2] + row * strides[axis - 1])
            for plane, row in itertools.product(*map(range, patch.size[:2]))
        ]
        weights, input_type = self._address(WEIGHTS, at), np.dtype(routine.operands[X].dtype)
        by_row = [totals[start : start + columns] for start in range(0, len(totals), columns)]
        step = DotStep(routine.multiply, rows, input_type, weights, depths, is_compact(routine))
        self.target.dot_step(self.builder, step, by_row)
        totals[:] = itertools.chain(*by_row)

    def _address(self, operand: int, at: Position, shift: int = 0) -> IR:
        """Outside a loop over the depth, from a copy of the tile's pointer. LLVM would spill the pointer."""
        kept, strides = self.routine.kept, self.operands.strides[operand]
        if self._is_before_loop or any(index.variable is not None for index in at[kept:]):
            self._copies.clear()
            return self.operands.address(operand, at, shift)
        offset = sum(index.constant * stride for index, stride in zip(at[kept:], strides[kept:], strict=True))
        copy, first = self._copies.get(operand) or (self.operands.address(operand, at), offset)
        if self.target.sum_registers and not shift:
            copy = self.builder.pin(copy, _REGISTERS[operand])
        elif operand not in self._copies:
            copy = self.builder.pin(copy)
        self._copies[operand] = copy, first
        return self.builder.advance(copy, self.operands.types[operand], offset - first + shift)
