"""A program as an object file, with all that a caller must know of it."""

from __future__ import annotations

import itertools
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import llvmlite.binding as llvm
import numpy as np

from circlet.errors import CircletError, LimitError, Origin, UnsupportedError, printable
from circlet.limits import Limits
from circlet.pal.compiler.assembly import Assembly
from circlet.pal.compiler.llvm import internals
from circlet.pal.compiler.mcu.budgets import Budgets, fit_to_budgets
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Method, Routine, X
from circlet.pal.device import backend
from circlet.pal.device.module import ROUTINE_SUFFIX, ModuleWriter, Places
from circlet.pal.ir.constants import round_up
from circlet.pal.ir.program import Program
from circlet.pal.ir.views import Buffer, Role
from circlet.pal.memory.layout import Layout
from circlet.pal.memory.overlap import ALIGNMENT

BLOCK_ALIGNMENT = 16
"""The alignment of the arena and of the state."""
_MOST_BYTES = 2**30
"""Offsets are signed 32-bit numbers."""
_LOADED_SECTIONS = (b".text", b".rodata", b".rdata", b".ARM.exidx", b"__text", b"__const", b"__literal")


@dataclass(frozen=True, eq=False)
class DeviceObject:
    name: str
    """The prefix of its symbols."""
    target: Microcontroller
    code: bytes
    arena_bytes: int
    state_bytes: int
    stack_bytes: int
    """Without what the compiler's runtime and libm take, if it calls them."""
    flash_bytes: int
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
) -> DeviceObject:
    """The fastest object that fits `budgets` or, if none does, the smallest."""
    internals.check()
    return fit_to_budgets(program, McuOptions(target, limits), budgets, partial(_build, target, limits, name))


def _build(
    target: Microcontroller, limits: Limits, name: str, program: Program, layout: Layout, image: Assembly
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
    code, frames = _run_backend(str(writer.module), target)
    deepest = max([0, *(size for each, size in frames.items() if each.startswith(name + ROUTINE_SUFFIX))])
    spare = max([0, *map(_bytes_read_beyond, image.routines)])
    sections = llvm.ObjectFileRef.from_data(code).sections()
    return DeviceObject(
        name,
        target,
        code,
        round_up(layout.size + spare, BLOCK_ALIGNMENT),
        state_end and round_up(state_end + spare, BLOCK_ALIGNMENT),
        frames.get(f"{name}_run", 0) + deepest + 16 * (target.pointer_bits == 64),  # two return addresses
        sum(round_up(s.size(), 4) for s in sections if (s.name() or b"").startswith(_LOADED_SECTIONS)),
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


def _run_backend(text: str, target: Microcontroller) -> tuple[bytes, dict[str, int]]:
    """The object file, and the stack that each function takes."""
    command = [sys.executable, backend.__file__, target.triple, target.cpu, target.features]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    said = done.stderr.decode(errors="replace")
    if done.returncode:
        reason = [line for line in said.splitlines() if "stack frame size" not in line][-12:]
        raise UnsupportedError(
            "\n".join([f"LLVM failed to compile for {target.name}:", *map(printable, reason)])
        )
    frames = re.findall(r"stack frame size \((\d+)\) exceeds limit \(0\) in function '(\w+)'", said)
    code = done.stdout
    if target.name != "host":
        # The C libraries of bare metal lack this note, and GNU ld warns if only some objects have it.
        code = b".circlet.unused".join(code.rsplit(b".note.GNU-stack", 1))
    return code, {function: int(size) for size, function in frames}
