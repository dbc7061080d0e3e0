"""Writes a routine's function for a CPU, with the emitter for its method."""

from __future__ import annotations

from circlet.pal.compiler.codegen.convention import Convention
from circlet.pal.compiler.codegen.operands import Operands
from circlet.pal.compiler.codegen.routines import EMITTERS
from circlet.pal.compiler.cpu.in_place.emitter import StoredDotEmitter
from circlet.pal.compiler.cpu.winograd_emitter import TransformEmitter
from circlet.pal.compiler.routine import Method, Routine
from circlet.pal.compiler.target import Target

_EMITTERS = {**EMITTERS, Method.TRANSFORM: TransformEmitter, Method.STORED_DOT: StoredDotEmitter}


def emit_routine(routine: Routine, target: Target, convention: Convention) -> None:
    _EMITTERS[routine.method](Operands(routine, target, convention)).emit()
    convention.succeed()
