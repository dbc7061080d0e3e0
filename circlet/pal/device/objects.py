"""A program as an object file or as C, with all that a caller must know of it."""

from __future__ import annotations

import hashlib
import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
from llvmlite import ir

from circlet.errors import CircletError, LimitError, Origin
from circlet.limits import Limits
from circlet.pal.compiler.assembly import Assembly
from circlet.pal.compiler.llvm import internals
from circlet.pal.compiler.mcu.budgets import Budgets, fit_to_budgets
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Method, Routine, X
from circlet.pal.device.c_source.files import source_code
from circlet.pal.device.machine_code import machine_code
from circlet.pal.device.module import ModuleWriter, Places
from circlet.pal.device.targets import is_source
from circlet.pal.ir.constants import round_up
from circlet.pal.ir.program import Program
from circlet.pal.ir.views import Buffer, Role
from circlet.pal.memory.layout import Layout
from circlet.pal.memory.overlap import ALIGNMENT

BLOCK_ALIGNMENT = 16
"""The alignment of the arena and of the state."""
_MOST_BYTES = 2**30
"""Offsets are signed 32-bit numbers."""


@dataclass(frozen=True, eq=False)
class DeviceObject:
    name: str
    """The prefix of its symbols."""
    target: Microcontroller
    code: bytes
    """An object file or, if the target `is_source`, C. Its stack and flash are then estimates."""
    arena_bytes: int
    state_bytes: int
    stack_bytes: int
    """Without what the compiler's runtime and libm take, if it calls them."""
    flash_bytes: int
    library_calls: tuple[str, ...] | None
    """What the code calls but does not define, if that is known. C also calls its compiler's runtime."""
    run_alias: str | None
    """The name by which its header calls the run function, which no other build has."""
    places: Places
    state: tuple[Buffer, ...]
    """In the order of their places."""
    origins: tuple[Origin, ...]
    """By the number that is a routine's first argument."""
    failures: tuple[CircletError, ...]
    """By the code that the run function returns, less one."""


def compile_object(
    program: Program,
    target: Microcontroller,
    limits: Limits,
    name: str = "net",
    budgets: Budgets = Budgets(),  # noqa: B008 - immutable
    interface: str | None = None,
) -> DeviceObject:
    """The fastest object that fits `budgets` or, if none does, the smallest.

    If it is to have a header, `interface` stands for whatever that says beyond the program.
    """
    internals.check()
    build = partial(_build, target, limits, name, interface)
    return fit_to_budgets(program, McuOptions(target, limits), budgets, build)


def _build(
    target: Microcontroller,
    limits: Limits,
    name: str,
    interface: str | None,
    program: Program,
    layout: Layout,
    image: Assembly,
) -> DeviceObject:
    state_sizes = [round_up(initial.nbytes, ALIGNMENT) for initial in image.state]
    *state_offsets, state_end = itertools.accumulate(state_sizes, initial=0)
    limits.check("arena_bytes", layout.size, "the byte size of the working memory")
    if max(layout.size, state_end, sum(constant.nbytes for constant in image.constants)) > _MOST_BYTES:
        raise LimitError(f"the model needs more memory than {target.name} can address")
    places = {
        Role.INPUT: [layout.offsets[view.buffer] for view in program.inputs],
        Role.OUTPUT: [layout.offsets[view.buffer] for view in program.outputs],
        Role.TEMPORARY: [temporary.offset for temporary in image.temporaries],
        Role.STATE: state_offsets,
    }
    writer = ModuleWriter(image, places, target, name, limits)
    spare = max([0, *map(_bytes_read_beyond, image.routines)])
    arena_bytes = round_up(layout.size + spare, BLOCK_ALIGNMENT)
    state_bytes = state_end and round_up(state_end + spare, BLOCK_ALIGNMENT)
    alias = None
    if interface is not None:
        alias = f"{name}_run_{_stamp(writer, interface, target, arena_bytes, state_bytes)}"
    code = source_code(writer, alias, program) if is_source(target) else machine_code(writer, alias)
    deepest = max([0, *(code.frames.get(function, 0) for function in writer.callers)])
    return DeviceObject(
        name,
        target,
        code.content,
        arena_bytes,
        state_bytes,
        code.frames.get(f"{name}_run", 0) + deepest + 16 * (target.pointer_bits == 64),  # return addresses
        code.flash_bytes,
        code.library_calls,
        alias,
        places,
        tuple(program.state),
        tuple(writer.origins),
        tuple(writer.failures),
    )


def _bytes_read_beyond(routine: Routine) -> int:
    """A dot's last step may load inputs that meet only the padding of its weights."""
    if routine.method is not Method.DOT or routine.multiply is None:
        return 0
    padding = routine.multiply.group * routine.split_k - routine.last_depths
    return padding * np.dtype(routine.operands[X].dtype).itemsize


def _stamp(writer: ModuleWriter, *facts: object) -> str:
    """Differs between any two builds that a header describes differently."""
    digest = hashlib.sha256(repr(facts).encode())
    for value in writer.module.global_values:
        is_constant = isinstance(value, ir.GlobalVariable)
        digest.update(value.initializer.constant if is_constant else str(value).encode())
    return digest.hexdigest()[:12]
