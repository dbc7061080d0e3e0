"""Integer matrix products on a microcontroller, where each sum has a scalar register."""

from __future__ import annotations

import itertools

import numpy as np

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch, even_share
from circlet.pal.compiler.codegen.operands import Index, Position, moved
from circlet.pal.compiler.llvm.builder import I32, IR, const
from circlet.pal.compiler.mcu.targets.microcontroller import DotStep, Microcontroller
from circlet.pal.compiler.routine import WEIGHTS, X


class ScalarDotEmitter(Emitter):
    """Emits a dot's loops and epilogue, and has the target emit each step's multiplies."""

    target: Microcontroller

    def tile(self, patch: Patch) -> None:
        routine, loops = self.routine, self.loops
        assert routine.multiply is not None
        planes, height, columns = patch.size
        self._copies: dict[int, IR] = {}
        registers = loops.registers(patch, routine.lanes)
        totals = [const(I32, 0)] * (planes * height * columns)
        if self.bias:  # then there is one lane
            totals = [self.vectors.lane(self.start(lanes), 0) for lanes in registers]
        *outer, last = loops.depth_axes
        steps, full = routine.extents[last], routine.multiply.group * routine.split_k
        assert steps is not None
        whole = steps - (routine.last_depths < full)  # a last step that is part padding goes apart
        budget = loops.unroll_budget(patch)
        turn = even_share(whole, budget - (whole < steps))
        for at in loops.depths(patch.at, outer, totals, max(budget // steps, 1)):
            for stretch in loops.stretches(last, turn, carry=totals, extent=whole):
                for step in range(stretch.length):
                    self._step(moved(at, last, stretch.start.plus(step)), patch, full, totals)
            if whole < steps:
                self._step(moved(at, last, Index(None, whole)), patch, routine.last_depths, totals)
        sums = [
            self.target.dot_sums(self.builder, routine.multiply, totals[start : start + columns])
            for start in range(0, len(totals), columns)
        ]
        # A column at a time, since its rows share their multiplier.
        for lanes in sorted(registers, key=lambda each: (each.points[0] or ())[::-1]):
            elements = [point and sums[point[0] * height + point[1]][point[2]] for point in lanes.points]
            self.formulas.load_together(routine.value, [lanes])
            self.formulas.store([(lanes, self.operands.assemble(I32, elements))])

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
        step = DotStep(routine.multiply, rows, input_type, weights, depths)
        self.target.dot_step(self.builder, step, by_row)
        totals[:] = itertools.chain(*by_row)

    def _address(self, operand: int, at: Position, shift: int = 0) -> IR:
        """Outside a loop over the depth, from a copy of the tile's pointer. LLVM would spill the pointer."""
        kept, strides = self.routine.kept, self.operands.strides[operand]
        if any(index.variable is not None for index in at[kept:]):
            self._copies.clear()
            return self.operands.address(operand, at, shift)
        if operand not in self._copies:
            start = self.operands.address(operand, at[:kept] + (Index(),) * (len(at) - kept))
            self._copies[operand] = self.builder.pin(start)
        shift += sum(index.constant * stride for index, stride in zip(at[kept:], strides[kept:], strict=True))
        return self.builder.advance(self._copies[operand], self.operands.types[operand], shift)
