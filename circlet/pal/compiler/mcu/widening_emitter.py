"""Copies bytes to int16 a word at a time, on a core with instructions for that."""

from __future__ import annotations

from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.map import MapEmitter
from circlet.pal.compiler.llvm.builder import I32
from circlet.pal.compiler.mcu.targets.cortex_m import Dsp
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import OUT, Method, Routine
from circlet.pal.ir.operations import Op

_SOURCE = 1


def is_widening(routine: Routine, target: Microcontroller) -> bool:
    """Whether the routine only copies consecutive bytes to int16, on a core that does so by words."""
    is_copy = routine.method is Method.MAP and [each.op for each in routine.value] == [Op.LOAD]
    return (
        target.widens_inputs
        and is_copy
        and not routine.inner
        and routine.operands[OUT].dtype == "int16"
        and routine.operands[_SOURCE].dtype in ("int8", "uint8")
        and all(operand.strides[-1] == 1 for operand in routine.operands)
    )


class WideningEmitter(MapEmitter):
    target: Dsp

    def tile(self, patch: Patch) -> None:
        builder, columns = self.builder, patch.size[2]
        if columns % 4:
            return super().tile(patch)
        source, out = (self.operands.address(operand, patch.at) for operand in (_SOURCE, OUT))
        is_unsigned = self.routine.operands[_SOURCE].dtype == "uint8"
        words = [builder.fetch(builder.advance(source, I32, i), I32, 1) for i in range(columns // 4)]
        pairs = (pair for word in words for pair in self.target.widened(builder, word, is_unsigned))
        for i, pair in enumerate(pairs):
            builder.effect("store", pair, builder.advance(out, I32, i), align=2)
        return None
