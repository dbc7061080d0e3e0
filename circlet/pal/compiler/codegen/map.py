"""A formula at each position."""

from __future__ import annotations

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index, Lanes


class MapEmitter(Emitter):
    def emit(self) -> None:
        self.offset = None
        if self.routine.inner:
            origin = Lanes((Index(),) * self.routine.kept, ((0, 0, 0),), self.loops.column_axis)
            self.offset = self.vectors.lane(self.formulas.evaluate(self.routine.inner, origin)[-1], 0)
        super().emit()

    def tile(self, patch: Patch) -> None:
        registers = self.loops.registers(patch, self.routine.lanes)
        self.formulas.store([(lanes, None) for lanes in registers], self.offset)
