"""An LLVM module as an object file."""

from __future__ import annotations

import re
import subprocess
import sys

import llvmlite.binding as llvm

from circlet.errors import UnsupportedError, printable
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.device import backend, elf
from circlet.pal.device.module import Code, ModuleWriter
from circlet.pal.device.targets import with_float_abi
from circlet.pal.ir.constants import round_up

_LOADED_SECTIONS = (b".text", b".rodata", b".rdata", b".ARM.exidx", b"__text", b"__const", b"__literal")


def machine_code(writer: ModuleWriter, run_alias: str | None) -> Code:
    """`run_alias` is a second name for the run function."""
    fits_any_abi = writer.target.is_arm and not writer.has_floats
    # Such code then runs whether or not the firmware has turned an FPU on.
    target = with_float_abi(writer.target, "soft") if fits_any_abi else writer.target
    writer.module.triple = target.triple
    text = str(writer.module)
    if run_alias:  # llvmlite cannot write one
        text += f"\n@{run_alias} = alias i32 (ptr, ptr), ptr @{writer.name}_run\n"
    code, frames = _run_backend(text, target)
    if target.name != "host":
        # The C libraries of bare metal lack this note, and GNU ld warns if only some objects have it.
        code = b".circlet.unused".join(code.rsplit(b".note.GNU-stack", 1))
    if fits_any_abi:
        code = elf.for_any_float_abi(code)
    sections = llvm.ObjectFileRef.from_data(code).sections()
    flash_bytes = sum(
        round_up(s.size(), 4) for s in sections if (s.name() or b"").startswith(_LOADED_SECTIONS)
    )
    calls = elf.global_symbols(code, defined=False) if code.startswith(b"\x7fELF") else None
    return Code(code, calls, flash_bytes, frames)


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
    return done.stdout, {function: int(size) for size, function in frames}
