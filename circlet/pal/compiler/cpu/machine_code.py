"""Finds the machine code of routines: in this process, else in the cache, else by compiling them.

Each routine is an entry of its own. So models share them, in whatever order they are loaded, and a process
that is stopped leaves the next one less to do.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from circlet.pal import cache
from circlet.pal.compiler.cpu import driver
from circlet.pal.compiler.cpu.convention import WordConvention
from circlet.pal.compiler.cpu.emitters import emit_routine
from circlet.pal.compiler.cpu.linker import ObjectFile
from circlet.pal.compiler.llvm import internals
from circlet.pal.compiler.llvm.objects import Writer, compile_objects
from circlet.pal.compiler.routine import Routine
from circlet.pal.compiler.target import Target
from circlet.pal.image import file
from circlet.pal.image.format import Code
from circlet.pal.locks import inner_locks


class Unit(NamedTuple):
    """A routine or the driver, which is compiled and cached by itself."""

    routine: Routine | None
    """None for the driver."""
    is_optimized: bool = True
    """If not, it takes a quarter of the time to compile, and four times as long to run."""


_KEPT_UNITS = 4096

internals.check()
_known: OrderedDict[tuple[Unit, Target], Code] = OrderedDict()
_lock = threading.RLock()
# Freeing a module takes llvmlite's lock, in whichever thread drops the last reference.
inner_locks(_lock, internals.llvm_lock())


def machine_code(units: Sequence[Unit], target: Target) -> list[Code]:
    """The code of each unit. A routine's exports one function."""
    with _lock:
        codes = {unit: code for unit in units if (code := _find(unit, target))}
        for unit, code in _compile([unit for unit in units if unit not in codes], target):
            cache.write(key := _key(unit, target), file.dump(key, code))
            codes[unit] = code
        _known.update({(unit, target): code for unit, code in codes.items()})
        while len(_known) > _KEPT_UNITS:
            _known.popitem(last=False)
        return [codes[unit] for unit in units]


def write_function(name: str, routine: Routine | None, target: Target, module: Any) -> None:
    if routine is None:
        driver.emit_driver(module, target)
        return
    convention = WordConvention(module, name, routine)
    convention.builder.function.section = f".text.{name}"  # so that the linker can take it alone
    internals.add_attributes(convention.builder.function, *target.attributes)
    emit_routine(routine, target, convention)


def target_machine(target: Target, optimize: bool = True) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # Higher levels take longer and give code that is no quicker.
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=int(optimize), reloc="pic", codemodel="small"
    )


def _compile(units: Sequence[Unit], target: Target) -> Iterator[tuple[Unit, Code]]:
    by_name = {f"r{number}" if unit.routine else "run": unit for number, unit in enumerate(units)}
    writers: dict[bool, list[Writer]] = {True: [], False: []}  # LLVM's long work first, beside Python's
    for name, unit in by_name.items():
        writers[unit.is_optimized].append(partial(write_function, name, unit.routine, target))
    work = [(some, target_machine(target, optimize)) for optimize, some in writers.items() if some]
    for compiled in map(ObjectFile, compile_objects(work)):
        for name in compiled.names & by_name.keys():
            yield by_name[name], compiled.link([name] if by_name[name].routine else driver.FUNCTIONS)


def _find(unit: Unit, target: Target) -> Code | None:
    if known := _known.pop((unit, target), None):
        return known
    document = cache.read(_key(unit, target))
    return None if document is None else Code(*document)


def _key(unit: Unit, target: Target) -> str:
    return cache.key(repr(unit), repr(target))
