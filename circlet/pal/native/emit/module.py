"""Routines to an object file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from circlet.limits import Limits
from circlet.pal.native.abi import Driver
from circlet.pal.native.emit.driver import emit_driver
from circlet.pal.native.emit.entry import emit_entry
from circlet.pal.native.emit.routines import emit_routine
from circlet.pal.native.routine import Routine
from circlet.pal.native.targets import Target


def write_ir(routines: Sequence[Routine | Driver], target: Target, limits: Limits) -> str:
    """The IR of routines named r0, r1 and so on."""
    module, size = ir.Module(), 0
    module.triple = llvm.get_process_triple()
    for number, routine in enumerate(routines):
        if isinstance(routine, Driver):
            emit_driver(module, target)
            emit_entry(module, routine)
            continue
        emit_routine(module, f"r{number}", routine, target)
        size += sum(len(block.instructions) for block in module.globals[f"r{number}"].blocks)
        limits.check("code_size", size, "the number of generated instructions")
    return str(module)


def compile_object(
    routines: Sequence[Routine | Driver], target: Target, machine: Any, limits: Limits
) -> bytes:
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(write_ir(routines, target, limits), context) as module,
    ):
        module.verify()  # LLVM aborts the process on IR that it was not asked to verify
        return bytes(machine.emit_object(module))
