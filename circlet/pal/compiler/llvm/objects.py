"""LLVM IR to object files. LLVM compiles one module on another core, while Python writes the next."""

from __future__ import annotations

import gc
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import llvmlite.binding as llvm
from llvmlite import ir

Writer: TypeAlias = Callable[[Any], None]
"""Adds functions to a module."""

_MODULE_INSTRUCTIONS = 700
"""Each module has a fixed cost, but small ones keep memory low and both cores busy."""
_MOST_GARBAGE_INSTRUCTIONS = 12_000
"""IR is full of cycles, and the collector is paused. So many take about 10 MB."""
_SWITCH_SECONDS = 2e-4
"""LLVM's thread waits for the GIL after each of its four calls, by default for longer than it works."""


def compile_objects(work: Sequence[tuple[Sequence[Writer], Any]]) -> Iterator[bytes]:
    """Each object as it is done. `work` pairs writers with the target machine that compiles them."""
    texts = ((text, machine) for writers, machine in work for text in _modules(writers, machine.triple))
    waiting: deque[tuple[str, Any]] = deque()
    busy: _Compilation | None = None
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        while (written := next(texts, None)) or waiting:
            waiting += [written] if written else []
            if not (written and busy and busy.is_alive()):
                done = [busy.result()] if busy else []
                busy = _Compilation(*waiting.popleft())
                yield from done
    finally:
        sys.setswitchinterval(usual_interval)
        done = [busy.result()] if busy else []
    yield from done


def _modules(writers: Sequence[Writer], triple: str) -> Iterator[str]:
    """The IR that the writers make, as the text of modules with a few functions each."""
    module, garbage = ir.Module(), 0
    for write in writers:
        write(module)
        size = sum(len(block.instructions) for function in module.functions for block in function.blocks)
        if size > _MODULE_INSTRUCTIONS or write is writers[-1]:
            module.triple = triple
            yield str(module)
            module, garbage = ir.Module(), garbage + size
            if garbage > _MOST_GARBAGE_INSTRUCTIONS:
                garbage = 0
                gc.collect(0)


class _Compilation(threading.Thread):
    def __init__(self, text: str, machine: Any) -> None:
        super().__init__()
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
        self._module = None  # freeing it later would wait for LLVM to finish the next
        return self._object
