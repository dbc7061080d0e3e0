"""LLVM IR to object files."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import llvmlite.binding as llvm
from llvmlite import ir

Writer: TypeAlias = Callable[[Any], None]
"""Adds functions to a module."""

_MODULE_INSTRUCTIONS = 500
"""Each module has a fixed cost, but small ones keep memory low and both stages below busy."""


def write_modules(writers: Sequence[Writer], triple: str) -> Iterator[str]:
    """Their IR, a few to a module."""
    module = ir.Module()
    for write in writers:
        write(module)
        size = sum(len(block.instructions) for function in module.functions for block in function.blocks)
        if size > _MODULE_INSTRUCTIONS or write is writers[-1]:
            module.triple = triple
            yield str(module)
            del module
            gc.collect(0)  # IR is full of cycles, and the collector is paused
            module = ir.Module()


def compile_objects(writers: Sequence[Writer], machine: Any) -> Iterator[bytes]:
    """Each object as it is done. LLVM compiles a module on another core, while Python writes the next."""
    busy: _Compilation | None = None
    try:
        for text in write_modules(writers, machine.triple):
            done = [busy.result()] if busy else []
            busy = _Compilation(text, machine)
            yield from done
    finally:
        done = [busy.result()] if busy else []
    yield from done


class _Compilation(threading.Thread):
    def __init__(self, text: str, machine: Any) -> None:
        super().__init__()
        # The thread makes one call only, since it waits for the GIL after each.
        self._module, self._machine = llvm.parse_assembly(text, llvm.create_context()), machine
        self._module.verify()  # the back end aborts the process on bad IR
        try:
            self.start()
        except RuntimeError:  # the process may not start another thread
            self.run()

    def run(self) -> None:
        self._object: bytes = self._machine.emit_object(self._module)

    def result(self) -> bytes:
        if self.is_alive():
            self.join()
        return self._object
