"""Writes a routine's function for a microcontroller, with the emitter for its method."""

from __future__ import annotations

from circlet.pal.compiler.codegen.convention import Convention
from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.operands import Operands
from circlet.pal.compiler.codegen.routines import EMITTERS
from circlet.pal.compiler.llvm.internals import add_attributes
from circlet.pal.compiler.mcu.float_products import FloatDotEmitter, FloatReduceEmitter
from circlet.pal.compiler.mcu.paired_depthwise import PairedDepthwiseEmitter
from circlet.pal.compiler.mcu.row_sums import RowSumEmitter, is_row_sum
from circlet.pal.compiler.mcu.scalar_dot import ScalarDotEmitter
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Method, Multiply, Routine


def emit_routine(routine: Routine, target: Microcontroller, convention: Convention) -> None:
    if routine.multiply is Multiply.FLOAT and target.float_product_features:
        add_attributes(convention.builder.function, f'"target-features"="{target.float_product_features}"')
    _emitter(routine, target)(Operands(routine, target, convention)).emit()
    convention.succeed()


def _emitter(routine: Routine, target: Microcontroller) -> type[Emitter]:
    is_float = routine.multiply is Multiply.FLOAT
    if is_row_sum(routine, target):
        return RowSumEmitter
    match routine.method:
        case Method.DOT if not is_float:
            return ScalarDotEmitter
        case Method.DOT if routine.is_packed:
            return FloatDotEmitter
        case Method.REDUCE if is_float:
            return FloatReduceEmitter
        case Method.DEPTHWISE:
            return PairedDepthwiseEmitter
    return EMITTERS[routine.method]
