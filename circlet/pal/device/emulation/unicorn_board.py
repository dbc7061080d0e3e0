"""Cortex-M without Helium, and RISC-V, in Unicorn."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from circlet.pal.device.emulation import runtime
from circlet.pal.device.emulation.board import OUTSIDE_LAYERS, Board, Cost, Costs
from circlet.pal.device.emulation.library_costs import Library, library_cost
from circlet.pal.device.emulation.linker import link
from circlet.pal.device.emulation.timing import Meter, unaligned_cycles
from circlet.pal.device.objects import DeviceObject
from circlet.pal.device.targets import float_abi_of
from circlet.pal.ir.constants import round_up

_FLASH, _RAM_END, _PAGE_BYTES = 0x0001_0000, 0xA000_0000, 4096


class _Architecture(NamedTuple):
    kind: int
    mode: int
    arguments: range
    stack_pointer: int
    return_address: int
    code_bit: int
    """Set in the address of code."""


# With UC_MODE_MCLASS, Unicorn would ignore the model, and let an M0 run what only an M33 has.
_ARM = _Architecture(
    unicorn.UC_ARCH_ARM,
    unicorn.UC_MODE_THUMB,
    range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R4),
    arm.UC_ARM_REG_SP,
    arm.UC_ARM_REG_LR,
    1,
)
_RISCV = _Architecture(
    unicorn.UC_ARCH_RISCV,
    unicorn.UC_MODE_RISCV32,
    range(riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_A4),
    riscv.UC_RISCV_REG_SP,
    riscv.UC_RISCV_REG_RA,
    0,
)
_FLOAT_ARGUMENTS = range(arm.UC_ARM_REG_S0, arm.UC_ARM_REG_S4)
_RISCV_FLOAT_ARGUMENTS = range(riscv.UC_RISCV_REG_FA0, riscv.UC_RISCV_REG_FA4)
_MODELS = {
    "cortex-m0plus": (_ARM, arm.UC_CPU_ARM_CORTEX_M0),
    "cortex-m3": (_ARM, arm.UC_CPU_ARM_CORTEX_M3),
    "cortex-m4": (_ARM, arm.UC_CPU_ARM_CORTEX_M4),
    "cortex-m7": (_ARM, arm.UC_CPU_ARM_CORTEX_M7),
    "cortex-m33": (_ARM, arm.UC_CPU_ARM_CORTEX_M33),
}
_RISCV_MODELS = {False: riscv.UC_CPU_RISCV32_SIFIVE_E31, True: riscv.UC_CPU_RISCV32_SIFIVE_U34}
"""By whether there is an FPU."""
_FPU_IS_ON = 1 << 13
"""In RISC-V's mstatus."""
_NAN_BOX = 0xFFFF_FFFF << 32
"""The U34's float registers have 64 bits, of which a float32 sets the upper half."""


class UnicornBoard(Board):
    """Flash is read-only, and nothing is mapped beyond the arena."""

    def __init__(self, built: DeviceObject) -> None:
        super().__init__(built, _RAM_END)
        target = built.target
        self._architecture, model = (
            _MODELS[target.cpu] if target.cpu else (_RISCV, _RISCV_MODELS[target.has_fma])
        )
        self._linked = link(built.code, _FLASH)
        self._cpu: Any = unicorn.Uc(self._architecture.kind, self._architecture.mode)
        self._cpu.ctl_set_cpu_model(model)
        if self._architecture is _RISCV and target.has_fma:
            self._cpu.reg_write(riscv.UC_RISCV_REG_MSTATUS, _FPU_IS_ON)
        flash_bytes, ram_bytes = (
            round_up(n, _PAGE_BYTES) for n in (len(self._linked.flash), self.ram_bytes(built))
        )
        self._cpu.mem_map(_FLASH, flash_bytes, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self._cpu.mem_map(_RAM_END - ram_bytes, ram_bytes, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self.write(_FLASH, self._linked.flash)
        for address, name in self._linked.stubs.items():
            function = runtime.function_named(name)
            registers = [self._registers(function, kinds) for kinds in (function.arguments, function.results)]
            self._cpu.hook_add(unicorn.UC_HOOK_CODE, _stand_in, (function, *registers), address, address)

    def _registers(self, function: runtime.Function, kinds: str) -> range:
        """Those that hold a library function's arguments or results, given their `struct` codes."""
        if float_abi_of(self.built.target) == "hard":
            if self._architecture is _ARM and function.is_libm:
                return _FLOAT_ARGUMENTS
            if self._architecture is _RISCV and "f" in kinds:
                return _RISCV_FLOAT_ARGUMENTS
        return self._architecture.arguments

    def read(self, address: int, count: int) -> bytes:
        return bytes(self._cpu.mem_read(address, count)) if count else b""

    def write(self, address: int, data: bytes) -> None:
        if data:
            self._cpu.mem_write(address, data)

    def _execute(self, costs: Costs | None) -> int:
        cpu, architecture, run = (
            self._cpu,
            self._architecture,
            self._linked.functions[f"{self.built.name}_run"],
        )
        cpu.reg_write(architecture.arguments[0], self.arena)
        cpu.reg_write(architecture.arguments[1], self.state)
        cpu.reg_write(architecture.stack_pointer, self.stack_top)
        cpu.reg_write(architecture.return_address, _FLASH | architecture.code_bit)
        hooks = [] if costs is None else self._start_meter(costs, run)
        try:
            cpu.emu_start(run | architecture.code_bit, _FLASH)
        except unicorn.UcError as error:
            raise self.fault(str(error)) from None
        finally:
            for hook in hooks:
                cpu.hook_del(hook)
                cpu.ctl_flush_tb()
        return int(cpu.reg_read(architecture.arguments[0]))

    def _start_meter(self, costs: Costs, caller: int) -> list[Any]:
        """Routines lie before their `caller` in flash."""
        target, is_riscv = self.built.target, self._architecture is _RISCV
        library: Library = "riscv" if is_riscv else "thumb1" if "v6m" in target.triple else "thumb2"
        calls = {at: library_cost(name, library, target.has_fma) for at, name in self._linked.stubs.items()}
        meter, routines = Meter(self._linked.flash, _FLASH, is_riscv, calls), self._linked.routines
        current = outside = costs.setdefault(OUTSIDE_LAYERS, Cost())

        def on_block(cpu: Any, address: int, size: int, _: None) -> None:
            nonlocal current
            if address >= caller:
                current = outside
            elif current is outside and address in routines:
                origin = self.built.origins[cpu.reg_read(self._architecture.arguments[0])]
                current = costs.setdefault(origin, Cost())
            meter.charge(current, address, size)

        def on_access(cpu: Any, kind: int, address: int, size: int, value: int, _: None) -> None:
            if address % size:
                current.cycles = (current.cycles or 0) + unaligned_cycles(address, size)

        self._cpu.ctl_flush_tb()
        hooks = [self._cpu.hook_add(unicorn.UC_HOOK_BLOCK, on_block)]
        if target.reads_unaligned:  # constants and the stack are always aligned
            kinds = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
            hooks.append(self._cpu.hook_add(kinds, on_access, None, self.state, _RAM_END - 1))
        return hooks


def _stand_in(cpu: Any, address: int, size: int, callee: tuple[runtime.Function, range, range]) -> None:
    function, sources, sinks = callee
    results = runtime.call(function, struct.pack("<4I", *(cpu.reg_read(each) % 2**32 for each in sources)))
    for register, (value,) in zip(sinks, struct.iter_unpack("<I", results), strict=False):
        cpu.reg_write(register, value | _NAN_BOX * (sinks is _RISCV_FLOAT_ARGUMENTS))
