"""Sums of float products on a microcontroller, where the target multiplies a whole row of them at a time."""

from __future__ import annotations

import itertools

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Lanes, Position
from circlet.pal.compiler.codegen.reduce import ReduceEmitter
from circlet.pal.compiler.llvm.builder import F32, IR, const, vector
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller, is_compact
from circlet.pal.compiler.routine import WEIGHTS, X


class FloatDotEmitter(Emitter):
    """For packed weights, of float32 or float16. Each input multiplies a row of the tile's sums."""

    target: Microcontroller

    def tile(self, patch: Patch) -> None:
        loops, lanes = self.loops, self.routine.lanes
        registers, width = loops.registers(patch, lanes), -(-patch.size[2] // lanes)
        rows = list(itertools.product(range(patch.size[0]), range(patch.size[1])))
        totals = [const(vector(F32, lanes), 0)] * len(registers)
        for at in loops.depths(patch.at, loops.depth_axes, totals, loops.unroll_budget(patch)):
            addresses = [self.operands.address(X, self.operands.at_point(at, (*row, 0))) for row in rows]
            inputs = [self.builder.read(address, F32, pinned=True) for address in addresses]
            weights = self._weights(at, width)
            for start, x in zip(range(0, len(totals), width), inputs, strict=True):
                factors = [(self.vectors.splat(x, lanes), each) for each in weights]
                row = slice(start, start + width)
                totals[row] = self.target.add_float_products(self.vectors, totals[row], factors)
        for register, total in zip(registers, totals, strict=True):
            self.formulas.store([(register, total)])

    def _weights(self, at: Position, count: int) -> list[IR]:
        """The next `count` vectors."""
        lanes, start = self.routine.lanes, self.operands.address(WEIGHTS, at)
        if is_compact(self.routine):
            return self.target.load_float16(self.vectors, start, count)
        addresses = [self.builder.advance(start, F32, lanes * i) for i in range(count)]
        return [self.builder.read(address, vector(F32, lanes), pinned=True) for address in addresses]


class FloatReduceEmitter(ReduceEmitter):
    """For terms that are products, as in a depthwise layer."""

    target: Microcontroller

    def include_all(self, totals: list[IR], registers: list[Lanes]) -> list[IR]:
        return self.target.add_float_products(self.vectors, totals, list(map(self.factors, registers)))
