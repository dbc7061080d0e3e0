"""Writes a routine's function, with the emitter for its method."""

from __future__ import annotations

from circlet.pal.compiler.codegen.convention import Convention
from circlet.pal.compiler.codegen.depthwise import DepthwiseEmitter
from circlet.pal.compiler.codegen.dot import DotEmitter
from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.map import MapEmitter
from circlet.pal.compiler.codegen.operands import Operands
from circlet.pal.compiler.codegen.reduce import ReduceAlongEmitter, ReduceEmitter
from circlet.pal.compiler.cpu.in_place.emitter import StoredDotEmitter
from circlet.pal.compiler.cpu.winograd_emitter import TransformEmitter
from circlet.pal.compiler.mcu.scalar_dot import ScalarDotEmitter
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Method, Multiply, Routine
from circlet.pal.compiler.target import Target

_EMITTERS: dict[Method, type[Emitter]] = {
    Method.MAP: MapEmitter,
    Method.REDUCE: ReduceEmitter,
    Method.REDUCE_ALONG: ReduceAlongEmitter,
    Method.DEPTHWISE: DepthwiseEmitter,
    Method.TRANSFORM: TransformEmitter,
    Method.DOT: DotEmitter,
    Method.STORED_DOT: StoredDotEmitter,
}


def emit_routine(routine: Routine, target: Target, convention: Convention) -> None:
    is_integer_dot = routine.method is Method.DOT and routine.multiply is not Multiply.FLOAT
    is_scalar = is_integer_dot and isinstance(target, Microcontroller)
    (ScalarDotEmitter if is_scalar else _EMITTERS[routine.method])(
        Operands(routine, target, convention)
    ).emit()
    convention.succeed()
