"""All that we assume of llvmlite beyond its documented interface.

`check` holds the assumptions to the running version, before any code is generated.
"""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from llvmlite import ir

from circlet.pal.cpython import require_known


def llvm_lock() -> threading.RLock:
    """What llvmlite holds during each call into LLVM."""
    lock: threading.RLock = llvm.ffi.lib._lock._lock
    return lock


class _VolatileLoad(ir.LoadInstr):  # type: ignore[misc]
    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("load ", "load volatile ", 1)


class Cursor(ir.IRBuilder):  # type: ignore[misc]
    def load_volatile(self, pointer: Any, kind: Any, alignment: int) -> Any:
        load = _VolatileLoad(self.block, pointer, typ=kind)
        load.align = alignment
        self._insert(load)
        return load

    def shuffle_vector(self, a: Any, b: Any, picks: Any) -> Any:
        """llvmlite's own allows no lanes that do not matter."""
        kind = ir.VectorType(a.type.element, picks.type.count)
        shuffle = ir.ShuffleVector.__new__(ir.ShuffleVector)
        ir.Instruction.__init__(shuffle, self.block, kind, "shufflevector", [a, b, picks])
        self._insert(shuffle)
        return shuffle


def spelled_constant(kind: Any, text: str) -> Any:
    """A constant of any type, from LLVM's own text for it."""
    spelled = ir.FormattedConstant(ir.IntType(64), text)
    spelled.type = kind  # given a vector type at first, llvmlite would take the text for one lane
    return spelled


def add_attributes(function: Any, *attributes: str) -> None:
    """llvmlite's own way refuses string attributes."""
    set.update(function.attributes, attributes)


def function_pointer(signature: Any) -> Any:
    """An opaque pointer type that llvmlite will call through."""
    pointer = ir.PointerType()
    pointer.pointee = signature
    return pointer


def _knows_llvmlite() -> bool:
    kind = ir.VectorType(ir.IntType(32), 2)
    function = ir.Function(ir.Module(), ir.FunctionType(kind, [kind]), "probe")
    add_attributes(function, '"a"="b"')
    (argument,), cursor = function.args, Cursor(function.append_basic_block())
    cursor.shuffle_vector(argument, argument, spelled_constant(kind, "<i32 1, i32 poison>"))
    return isinstance(llvm_lock(), type(threading.RLock())) and all(
        part in str(function) for part in ('"a"="b"', "shufflevector", "<2 x i32> <i32 1, i32 poison>")
    )


@cache
def check() -> None:
    require_known(f"llvmlite {llvmlite.__version__}", _knows_llvmlite)
