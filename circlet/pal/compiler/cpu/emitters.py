"""Writes a routine's function for a CPU, with the emitter for its method."""

from __future__ import annotations

from circlet.pal.compiler.codegen.convention import Convention
from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.operands import Operands
from circlet.pal.compiler.codegen.routines import EMITTERS
from circlet.pal.compiler.cpu.in_place.emitter import StoredDotEmitter
from circlet.pal.compiler.cpu.lane_dot import LaneDotEmitter, MatrixDotEmitter, is_by_lane, is_by_matrices
from circlet.pal.compiler.cpu.sparse_emitter import SparseDotEmitter
from circlet.pal.compiler.cpu.widening_depthwise import WideningDepthwiseEmitter
from circlet.pal.compiler.cpu.winograd_emitter import TransformEmitter
from circlet.pal.compiler.cpu.zero_inputs_emitter import SkippingDotEmitter
from circlet.pal.compiler.routine import Method, Routine
from circlet.pal.compiler.target import Target

_EMITTERS = {
    **EMITTERS,
    Method.TRANSFORM: TransformEmitter,
    Method.STORED_DOT: StoredDotEmitter,
    Method.SPARSE_DOT: SparseDotEmitter,
}


def emit_routine(routine: Routine, target: Target, convention: Convention) -> None:
    _emitter(routine, target)(Operands(routine, target, convention)).emit()
    convention.succeed()


def _emitter(routine: Routine, target: Target) -> type[Emitter]:
    if routine.method is Method.DOT and is_by_matrices(routine, target) and routine.tile.size[:2] != (1, 1):
        return MatrixDotEmitter
    if routine.method is Method.DOT and is_by_lane(routine, target):
        return LaneDotEmitter
    if routine.method is Method.DEPTHWISE and routine.is_widening:
        return WideningDepthwiseEmitter
    return SkippingDotEmitter if routine.skips_zeros else _EMITTERS[routine.method]
