"""Sums consecutive integers a register at a time, as dots with offset weights need for each row."""

from __future__ import annotations

import numpy as np

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Index, moved
from circlet.pal.compiler.llvm.builder import I32, const
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Routine
from circlet.pal.ir.operations import Op

_UNROLLED_REGISTERS = 8
_LEAST_RUN_BYTES = 8


def is_row_sum(routine: Routine, target: Microcontroller) -> bool:
    """Whether it sums long runs of narrow integers, on a core with an instruction for that."""
    is_plain = [(each.op, each.type) for each in routine.inner] == [(Op.LOAD, "i32"), (Op.REDUCE, "i32")]
    if routine.reduction != "sum" or not is_plain:
        return False
    dtype, strides = routine.operands[routine.inner[0].detail]
    is_long = (routine.extents[-1] or 0) * np.dtype(dtype).itemsize >= _LEAST_RUN_BYTES
    return target.sums_registers and dtype in ("int8", "uint8", "int16") and strides[-1] == 1 and is_long


class RowSumEmitter(Emitter):
    """Emits a routine that `is_row_sum`, one output at a time."""

    target: Microcontroller

    def tile(self, patch: Patch) -> None:
        builder, operands, loops = self.builder, self.operands, self.loops
        source, (*outer, last) = self.routine.inner[0].detail, loops.depth_axes
        dtype, extent = np.dtype(self.routine.operands[source].dtype), operands.extents[last]
        count = self.target.vector_bytes // dtype.itemsize
        whole, totals = extent - extent % count, [const(I32, 0)]
        for at in loops.depths(patch.at, outer, totals, 1):
            for start, length, _ in loops.stretches(
                last, count * _UNROLLED_REGISTERS, carry=totals, extent=whole
            ):
                addresses = [
                    operands.address(source, moved(at, last, start), i) for i in range(0, length, count)
                ]
                totals[0] = self.target.add_registers(builder, totals[0], addresses, dtype)
            rest = operands.address(source, moved(at, last, Index(None, whole)))
            totals[0] = self.target.add_leading(builder, totals[0], rest, dtype, extent - whole)
        (lanes,) = loops.registers(patch, 1)
        self.formulas.store([(lanes, operands.assemble(I32, totals))])
