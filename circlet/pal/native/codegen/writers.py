"""All that the native PAL compiles. Only a miss in the code cache imports this."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from circlet.pal.compiler.cpu.emitters import emit_routine
from circlet.pal.compiler.llvm.objects import compile_objects
from circlet.pal.compiler.routine import Routine
from circlet.pal.compiler.target import Target
from circlet.pal.internals import add_attributes
from circlet.pal.native.codegen.convention import WordConvention
from circlet.pal.native.codegen.driver import emit_driver
from circlet.pal.native.codegen.entry import emit_entry
from circlet.pal.native.codegen.resize import emit_resize


def compile_routines(routines: Sequence[Routine], target: Target, machine: Any) -> list[bytes]:
    """Objects that define r0, r1 and so on; or, for no routines, the driver."""

    def write_routine(number: int, module: Any) -> None:
        convention = WordConvention(module, f"r{number}", routines[number])
        add_attributes(convention.builder.function, *target.attributes)
        emit_routine(routines[number], target, convention)

    def write_driver(module: Any) -> None:
        emit_driver(module, target)
        emit_resize(module)
        emit_entry(module)

    writers = [partial(write_routine, number) for number in range(len(routines))]
    return compile_objects(writers or [write_driver], machine)
