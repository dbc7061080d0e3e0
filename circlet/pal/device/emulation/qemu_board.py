"""Cortex-M with Helium, which Unicorn lacks, in qemu-system-arm. GDB's protocol goes over its pipes."""

from __future__ import annotations

import os
import shutil
import struct
import subprocess
import weakref

from circlet.errors import Origin, UnsupportedError
from circlet.pal.device.emulation import runtime
from circlet.pal.device.emulation.board import OUTSIDE_LAYERS, Board, Cost, Costs
from circlet.pal.device.emulation.linker import link
from circlet.pal.device.objects import DeviceObject
from circlet.pal.device.targets import float_abi_of

PROGRAM = "qemu-system-arm"
# Every instruction takes 128 ns of the board's time, so its counter counts instructions.
_ARGUMENTS = "-M mps3-an547 -nodefaults -display none -icount shift=7,sleep=off -S -gdb stdio"
_COUNTER, _TICKS_PER_INSTRUCTION = 0x4930_2018, 128e-9 * 20e6

_FLASH, _RAM_END = 0x6000_0000, 0x9000_0000
"""Both are in the board's DDR memory."""
_BOOT, _FAULT = 0x100, 0x110
_VECTORS = struct.pack("<64I", 0, _BOOT | 1, *[_FAULT | 1] * 62)
_BOOT_CODE = struct.pack("<4H", 0x6001, 0xF3BF, 0x8F6F, 0x4770)
"""`str r1, [r0]`, `isb` and `bx lr`."""
_CPACR, _FULL_ACCESS = 0xE000_ED88, 0xF << 20
_SP, _LR, _PC, _XPSR, _D0 = 13, 14, 15, 25, 26
"""GDB's numbers for the registers."""
_THUMB_STATE = 1 << 24
_PACKET_BYTES = 1024


class QemuBoard(Board):
    def __init__(self, built: DeviceObject) -> None:
        super().__init__(built, _RAM_END)
        if shutil.which(PROGRAM) is None:
            raise UnsupportedError(f"running code for {built.target.name} needs {PROGRAM} on the PATH")
        self._linked = link(built.code, _FLASH)
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [PROGRAM, *_ARGUMENTS.split()], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        weakref.finalize(self, _end, self._process)
        self._ask("qXfer:features:read:target.xml:0,1")  # until then, it gives no single registers
        self.write(0, _VECTORS + _BOOT_CODE)
        self.write(_FLASH, self._linked.flash)
        for address in (_FAULT, _FLASH, *self._linked.stubs):
            self._ask(f"Z1,{address:x},2")
        self._set(_XPSR, _THUMB_STATE)
        self._start(_BOOT, _CPACR, _FULL_ACCESS)
        self._run_to({_FLASH})

    def read(self, address: int, count: int) -> bytes:
        starts = range(0, count, _PACKET_BYTES)
        return bytes.fromhex(
            "".join(self._ask(f"m{address + at:x},{min(_PACKET_BYTES, count - at):x}") for at in starts)
        )

    def write(self, address: int, data: bytes) -> None:
        for at in range(0, len(data), _PACKET_BYTES):
            piece = data[at : at + _PACKET_BYTES]
            self._ask(f"M{address + at:x},{len(piece):x}:{piece.hex()}")

    def _execute(self, costs: Costs | None) -> int:
        self._start(self._linked.functions[f"{self.built.name}_run"], self.arena, self.state)
        if costs is None:
            self._run_to({_FLASH})
        else:
            while self._counted(self._linked.routines, costs, OUTSIDE_LAYERS) != _FLASH:
                self._counted({self._get(_LR) & ~1}, costs, self.built.origins[self._get(0)])
        return self._get(0)

    def _counted(self, stops: set[int], costs: Costs, origin: Origin) -> int:
        for address in stops:
            self._ask(f"Z1,{address:x},2")
        before = self.read(_COUNTER, 4)
        reached = self._run_to({_FLASH, *stops})
        ticks = int.from_bytes(self.read(_COUNTER, 4), "little") - int.from_bytes(before, "little")
        costs.setdefault(origin, Cost(0, None)).instructions += round(ticks % 2**32 / _TICKS_PER_INSTRUCTION)
        for address in stops:
            self._ask(f"z1,{address:x},2")
        return reached

    def _start(self, function: int, first: int, second: int) -> None:
        """Set up a call with two arguments, which returns to the start of flash."""
        registers = {0: first, 1: second, _SP: self.stack_top, _LR: _FLASH | 1, _PC: function}
        for register, value in registers.items():
            self._set(register, value)

    def _run_to(self, stops: set[int]) -> int:
        while True:
            self._ask("c")
            if (address := self._get(_PC)) in stops:
                return address
            if address not in self._linked.stubs:
                raise self.fault("the core raised an exception")
            function = runtime.function_named(self._linked.stubs[address])
            uses_fpu = function.is_libm and float_abi_of(self.built.target) == "hard"
            registers, size = (range(_D0, _D0 + 2), 8) if uses_fpu else (range(4), 4)
            results = runtime.call(function, bytes.fromhex("".join(self._ask(f"p{r:x}") for r in registers)))
            for register, at in zip(registers, range(0, len(results), size), strict=False):
                self._ask(f"P{register:x}={results[at : at + size].ljust(size, bytes(1)).hex()}")
            self._set(_PC, self._get(_LR) & ~1)

    def _get(self, register: int) -> int:
        return int.from_bytes(bytes.fromhex(self._ask(f"p{register:x}")), "little")

    def _set(self, register: int, value: int) -> None:
        self._ask(f"P{register:x}={value.to_bytes(4, 'little').hex()}")

    def _ask(self, request: str) -> str:
        """A packet is `$`, its text, `#` and two digits of checksum. `+` acknowledges the one before."""
        sink, source = self._process.stdin, self._process.stdout
        assert sink is not None
        assert source is not None
        reply = b""
        try:
            sink.write(f"+${request}#{sum(request.encode()) % 256:02x}".encode())
            sink.flush()
            while reply[-3:-2] != b"#":
                if not (more := os.read(source.fileno(), 4 * _PACKET_BYTES)):
                    raise BrokenPipeError
                reply += more
        except BrokenPipeError:
            raise UnsupportedError(f"{PROGRAM} has stopped; it must have the board mps3-an547") from None
        return reply[reply.index(b"$") + 1 : -3].decode()


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()
