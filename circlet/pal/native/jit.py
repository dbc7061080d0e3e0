"""Finds the machine code of routines: in this process, else on disk, else by compiling them."""

from __future__ import annotations

import ctypes
import hashlib
import marshal
import threading
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy._core._multiarray_umath as numpy_core

from circlet.pal.locks import inner_locks
from circlet.pal.native import abi
from circlet.pal.native import cache as disk
from circlet.pal.native.routine import Routine
from circlet.pal.native.targets import Target, host_targets

_NEW_FROM_DESCR = 94
"""Its place in NumPy's table of C functions."""


@dataclass(eq=False)
class Function:
    """Machine code, which stays loaded for as long as this lives."""

    address: int
    engine: Any


_loaded: weakref.WeakValueDictionary[tuple[Target, Routine], Function] = weakref.WeakValueDictionary()
_lock = threading.RLock()
# Freeing code takes llvmlite's lock, in whichever thread drops the last reference.
inner_locks(_lock, llvm.ffi.lib._lock._lock)


def functions(routines: Iterable[Routine], target: Target) -> dict[Routine, Function]:
    with _lock:
        found = {routine: _loaded.get((target, routine)) for routine in routines}
        if missing := [routine for routine, function in found.items() if function is None]:
            engine = _load(missing, target)
            for number, routine in enumerate(missing):
                found[routine] = _loaded[target, routine] = Function(
                    engine.get_function_address(f"r{number}"), engine
                )
        return {routine: function for routine, function in found.items() if function is not None}


def driver() -> dict[str, Function]:
    """The fixed functions by name, which every target shares."""
    with _lock:  # or two threads would each load them, and one copy would be freed while it is in use
        return _driver()


@cache
def _driver() -> dict[str, Function]:
    for name in abi.PYTHON_FUNCTIONS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    numpy_api = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(numpy_core._ARRAY_API, None)
    llvm.add_symbol(abi.NEW_ARRAY, numpy_api[_NEW_FROM_DESCR])
    engine = _load([abi.Driver(object.__basicsize__)], next(iter(host_targets().values())))
    return {name: Function(engine.get_function_address(name), engine) for name in abi.DRIVER_FUNCTIONS}


def _load(routines: Sequence[Routine | abi.Driver], target: Target) -> Any:
    description = (_emitters_hash(), llvmlite.__version__, llvm.get_process_triple(), target, routines)
    key = hashlib.sha256(repr(description).encode()).hexdigest()
    machine = target_machine(target)
    if (entry := disk.read(key)) is not None:
        objects = marshal.loads(entry)
    else:
        from circlet.pal.native.emit.module import compile_objects

        objects = compile_objects(routines, target, machine)
        disk.write(key, marshal.dumps(objects))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    for code in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def target_machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # Higher levels take longer and give code that is no quicker.
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=target.cpu, features=target.features, opt=1, reloc="static", jit=True
    )


@cache
def _emitters_hash() -> str:
    """Any change to the generator, released or not, makes new keys."""
    here = Path(__file__)
    sources = [
        here,
        here.with_name("abi.py"),
        here.with_name("routine.py"),
        *sorted(here.parent.glob("emit/*.py")),
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
