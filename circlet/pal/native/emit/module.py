"""Routines to object files."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from circlet.pal.native.abi import Driver
from circlet.pal.native.emit.driver import emit_driver
from circlet.pal.native.emit.entry import emit_entry
from circlet.pal.native.emit.routines import emit_routine
from circlet.pal.native.routine import Routine
from circlet.pal.native.targets import Target

_MODULE_INSTRUCTIONS = 500
"""Each module has a fixed cost, but small ones keep memory low and both stages below busy."""


def write_modules(routines: Sequence[Routine | Driver], target: Target) -> Iterator[str]:
    """The IR of routines named r0, r1 and so on, a few to a module."""
    module = ir.Module()
    for number, routine in enumerate(routines):
        if isinstance(routine, Driver):
            emit_driver(module, target)
            emit_entry(module, routine)
        else:
            emit_routine(module, f"r{number}", routine, target)
        size = sum(len(block.instructions) for function in module.functions for block in function.blocks)
        if size > _MODULE_INSTRUCTIONS or number == len(routines) - 1:
            module.triple = llvm.get_process_triple()
            yield str(module)
            del module
            gc.collect(0)  # IR is full of cycles, and the collector is paused
            module = ir.Module()


def compile_objects(routines: Sequence[Routine | Driver], target: Target, machine: Any) -> list[bytes]:
    """LLVM compiles each module on another core, while Python writes the next."""
    objects: list[bytes] = []
    workers: list[threading.Thread] = []
    try:
        for text in write_modules(routines, target):
            _join(workers)
            module = llvm.parse_assembly(text, llvm.create_context())
            module.verify()  # the back end aborts the process on bad IR
            worker = threading.Thread(target=lambda m=module: objects.append(machine.emit_object(m)))
            try:
                worker.start()
            except RuntimeError:  # the process may not start another thread
                worker.run()
            workers.append(worker)
    finally:
        _join(workers)
    assert len(objects) == len(workers)
    return objects


def _join(workers: Sequence[threading.Thread]) -> None:
    if workers and workers[-1].is_alive():
        workers[-1].join()
