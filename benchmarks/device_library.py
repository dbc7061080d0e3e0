"""What libgcc's and libm's functions really take, beside what `library_costs` charges for them.

python -m benchmarks.device_library

It links them with Debian's `gcc-arm-none-eabi` and newlib, and `gcc-riscv64-unknown-elf` and picolibc, and
counts instructions in Unicorn.
"""

import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from benchmarks.timing import heading, row
from circlet.pal.device.emulation import runtime
from circlet.pal.device.emulation.library_costs import library_cost

COMPILERS = {
    "thumb1": "arm-none-eabi-gcc -mcpu=cortex-m0plus -mthumb --specs=nosys.specs",
    "thumb2": "arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb --specs=nosys.specs",
    "riscv": "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 --specs=picolibc.specs -Wl,--no-relax",
}
CALLS, REGION_BYTES, RETURN, STACK = 100, 1 << 22, 0x3F_FFF0, 0x2030_0000


def linked(library, names, folder):
    """An emulator that holds the functions, and their addresses."""
    (folder / "start.c").write_text("void _start(void) {}")
    wanted = [f"-Wl,-u,{name}" for name in names]
    command = [*COMPILERS[library].split(), "-nostartfiles", "start.c", "-o", "all.elf", *wanted, "-lm"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    kinds = {"riscv": (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)}
    cpu = unicorn.Uc(*kinds.get(library, (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)))
    for start in (0, 0x1000_0000, 0x2000_0000):
        cpu.mem_map(start, REGION_BYTES)
    with (folder / "all.elf").open("rb") as stream:
        file = ELFFile(stream)
        for section in file.iter_sections("SHT_PROGBITS"):
            if section["sh_addr"]:
                cpu.mem_write(section["sh_addr"], section.data())
        symbols = file.get_section_by_name(".symtab").iter_symbols()
        return cpu, {
            each.name: each["st_value"] for each in symbols if each.name in names and each["st_value"]
        }


def operands(rng, name):
    """Four words: floats near 1, or near 100 if they are to be rounded, and integers of a usual size."""
    function, is_shift = runtime.function_named(name), any(part in name for part in ("sh", "ls", "asr"))
    values = []
    for position, code in enumerate(function.arguments):
        if code in "fd":
            is_rounded = name.startswith(("floor", "rint")) or "fix" in name or name.endswith("z")
            value = rng.normal() * (100 if is_rounded else 1)
            value = abs(value) if name.startswith(("sqrt", "log", "pow")) else value
        else:
            value = rng.integers(
                1, (48 if is_shift else 2**12) if position else 2**40 if code in "qQ" else 2**24
            )
        values.append(np.array(value).astype(code).tobytes())
    return struct.unpack("<4I", b"".join(values).ljust(16, b"\0"))


def mean_instructions(cpu, is_riscv, name, address):
    rng, counted = np.random.default_rng(0), []
    first, *others = (
        (riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_SP, riscv.UC_RISCV_REG_RA)
        if is_riscv
        else (arm.UC_ARM_REG_R0, arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR)
    )
    hook = cpu.hook_add(unicorn.UC_HOOK_CODE, lambda *_: counted.append(1))
    for _ in range(CALLS):
        values = (*operands(rng, name), STACK, RETURN | (not is_riscv))
        for register, value in zip((*range(first, first + 4), *others), values, strict=True):
            cpu.reg_write(register, value)
        cpu.emu_start(address, RETURN)
    cpu.hook_del(hook)
    return len(counted) / CALLS


def main():
    names = list(runtime._FUNCTIONS)
    for library in COMPILERS:
        is_riscv = library == "riscv"
        own = [name for name in names if not name.startswith("__") or name.startswith("__aeabi") != is_riscv]
        with tempfile.TemporaryDirectory() as folder:
            cpu, addresses = linked(library, own, Path(folder))
        heading(f"Instructions on {library}", "Function", "Measured", "Charged")
        for name, address in sorted(addresses.items()):
            measured = mean_instructions(cpu, is_riscv, name, address)
            row(f"`{name}`", f"{measured:.0f}", str(library_cost(name, library)[0]))


if __name__ == "__main__":
    main()
