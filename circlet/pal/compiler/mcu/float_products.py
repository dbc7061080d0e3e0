"""Sums of float products on a microcontroller, where the target multiplies a whole row of them at a time."""

from __future__ import annotations

import itertools

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.formulas import Formulas
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Lanes, Operands
from circlet.pal.compiler.codegen.reduce import ReduceEmitter
from circlet.pal.compiler.llvm.builder import F32, I8, I16, I32, IR, const, const_lanes, vector
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import SCALES, WEIGHTS, ZERO_POINTS, Instruction, X


class FloatDotEmitter(Emitter):
    """Emits a float dot whose weights are packed, as floats or codes. Each input multiplies a row of sums.

    Weights of uint8 are pairs of nibbles, and those of int8 are the bits of unsigned bytes.
    """

    target: Microcontroller

    def tile(self, patch: Patch) -> None:
        loops, lanes = self.loops, self.routine.lanes
        registers, width = loops.registers(patch, lanes), -(-patch.size[2] // lanes)
        rows = list(itertools.product(range(patch.size[0]), range(patch.size[1])))
        totals = [const(vector(F32, lanes), 0)] * len(registers)
        for at in loops.depths(patch.at, loops.depth_axes, totals, loops.unroll_budget(patch)):
            addresses = [self.operands.address(X, self.operands.at_point(at, (*row, 0))) for row in rows]
            inputs = [self.builder.read(address, F32, pinned=True) for address in addresses]
            weights = [self._weights(each._replace(at=at), i) for i, each in enumerate(registers[:width])]
            for start, x in zip(range(0, len(totals), width), inputs, strict=True):
                factors = [(self.vectors.splat(x, lanes), each) for each in weights]
                row = slice(start, start + width)
                totals[row] = self.target.add_float_products(self.vectors, totals[row], factors)
        for register, total in zip(registers, totals, strict=True):
            self.formulas.store([(register, total)])

    def _weights(self, columns: Lanes, position: int) -> IR:
        """The vector at a `position` of the panel, which is for those `columns`, in float32."""
        builder, vectors, lanes = self.builder, self.vectors, self.routine.lanes
        start, scalar = self.operands.address(WEIGHTS, columns.at), self.operands.types[WEIGHTS]
        if self.routine.operands[WEIGHTS].dtype == "uint8":
            codes = self._nibbles(start, lanes * position)
        else:
            address = builder.advance(start, scalar, lanes * position)
            if scalar is I16:
                return self.target.from_float16(vectors, builder.fetch(address, vector(I16, lanes), 2))
            stored = builder.read(address, vector(scalar, lanes), pinned=True)
            if scalar is F32:
                return stored
            codes = vectors.resize(stored, I32, signed=False)
        zero_points = vectors.resize(self.operands.load(ZERO_POINTS, columns), I32)
        steps = builder.pure("sitofp", builder.pure("sub", codes, zero_points), vector(F32, lanes))
        return builder.pure("fmul", steps, self.operands.load(SCALES, columns))

    def _nibbles(self, start: IR, first: int) -> IR:
        """A vector of successive nibbles, from that number on."""
        builder, lanes = self.builder, self.routine.lanes
        stored = builder.read(builder.advance(start, I8, first // 2), I8 if lanes == 1 else I16, pinned=True)
        spread = self.vectors.splat(builder.pure("zext", stored, I32), lanes)
        shifts = const_lanes(I32, tuple(4 * (first % 2 + lane) for lane in range(lanes)))
        return builder.pure("and_", builder.pure("lshr", spread, shifts), const(spread.type, 15))


class _Float16Formulas(Formulas):
    """Also loads finite float16 constants."""

    target: Microcontroller

    def widened(self, instruction: Instruction, value: IR) -> IR:
        if self.operands.routine.operands[instruction.detail].dtype == "float16":
            return self.target.from_float16(self.vectors, value)
        return super().widened(instruction, value)


class FloatReduceEmitter(ReduceEmitter):
    """Emits a float sum whose terms are products, as in a depthwise layer."""

    target: Microcontroller

    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.formulas = _Float16Formulas(operands)

    def include_all(self, totals: list[IR], registers: list[Lanes]) -> list[IR]:
        return self.target.add_float_products(self.vectors, totals, list(map(self.factors, registers)))
