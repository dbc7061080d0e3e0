"""Finds the machine code of routines: in this process, else on disk, else by compiling them."""

from __future__ import annotations

import ctypes
import hashlib
import marshal
import sys
import threading
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from circlet.pal import internals
from circlet.pal.compiler.routine import Routine
from circlet.pal.compiler.target import Target
from circlet.pal.locks import inner_locks
from circlet.pal.native import abi
from circlet.pal.native import cache as disk
from circlet.pal.native.host import host_targets

_GENERATOR = (
    "internals.py",
    "compiler/**/*.py",
    "native/abi.py",
    "native/jit.py",
    "native/codegen/*.py",
)
"""The sources that decide a routine's machine code."""


@dataclass(eq=False)
class Function:
    """Machine code, which stays loaded for as long as this lives."""

    address: int
    engine: Any


internals.check()
if sys.platform == "win32":
    # Several C libraries are loaded there, which round differently. LLVM would take whichever came last.
    for _name in ("atan2", "atan2f", "exp", "expf", "log", "logf", "pow", "powf"):
        llvm.add_symbol(_name, ctypes.cast(ctypes.cdll.ucrtbase[_name], ctypes.c_void_p).value)
_loaded: weakref.WeakValueDictionary[tuple[Target, Routine], Function] = weakref.WeakValueDictionary()
_lock = threading.RLock()
# Freeing code takes llvmlite's lock, in whichever thread drops the last reference.
inner_locks(_lock, internals.llvm_lock())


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


def remember(fact: object, target: Target) -> None:
    """Leave a mark in the code cache, for as long as the code beside it is likely to stay."""
    disk.write(_key(("mark", fact), target), b"")


def recalls(fact: object, target: Target) -> bool:
    return disk.read(_key(("mark", fact), target)) is not None


def driver() -> dict[str, Function]:
    """The fixed functions by name, which every target shares."""
    with _lock:  # or two threads would each load them, and one copy would be freed while it is in use
        return _driver()


@cache
def _driver() -> dict[str, Function]:
    for name in abi.C_FUNCTIONS:
        llvm.add_symbol(name, internals.c_function(name))
    engine = _load([], next(iter(host_targets().values())))
    return {name: Function(engine.get_function_address(name), engine) for name in abi.DRIVER_FUNCTIONS}


def _key(content: object, target: Target) -> str:
    description = (_generator_hash(), llvmlite.__version__, internals.OBJECT_HEADER_BYTES, target, content)
    return hashlib.sha256(repr(description).encode()).hexdigest()


def _load(routines: Sequence[Routine], target: Target) -> Any:
    """With no routines, the driver."""
    key = _key(routines, target)
    machine = target_machine(target)
    if (entry := disk.read(key)) is not None:
        objects = marshal.loads(entry)
    else:
        from circlet.pal.native.codegen.writers import compile_routines

        objects = compile_routines(routines, target, machine)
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
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=1, reloc="static", jit=True
    )


@cache
def _generator_hash() -> str:
    """Any change to the generator, released or not, makes new keys."""
    root = Path(internals.__file__).parent
    sources = (path for pattern in _GENERATOR for path in sorted(root.glob(pattern)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
