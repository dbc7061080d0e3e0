"""Writes a routine's function for a microcontroller, with the emitter for its method."""

from __future__ import annotations

from circlet.pal.compiler.codegen.convention import Convention
from circlet.pal.compiler.codegen.operands import Operands
from circlet.pal.compiler.codegen.routines import EMITTERS
from circlet.pal.compiler.mcu.paired_depthwise import PairedDepthwiseEmitter
from circlet.pal.compiler.mcu.scalar_dot import ScalarDotEmitter
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.mcu.widening_emitter import WideningEmitter, is_widening
from circlet.pal.compiler.routine import Method, Multiply, Routine


def emit_routine(routine: Routine, target: Microcontroller, convention: Convention) -> None:
    is_integer_dot = routine.method is Method.DOT and routine.multiply is not Multiply.FLOAT
    emitter = ScalarDotEmitter if is_integer_dot else EMITTERS[routine.method]
    if routine.method is Method.DEPTHWISE:
        emitter = PairedDepthwiseEmitter
    if is_widening(routine, target):
        emitter = WideningEmitter
    emitter(Operands(routine, target, convention)).emit()
    convention.succeed()
