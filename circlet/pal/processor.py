"""Which processor this is, found without LLVM, and memory that it may execute."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import weakref
from functools import cache

import numpy as np

from circlet.errors import UnsupportedError
from circlet.pal.ir.constants import address_of
from circlet.pal.ir.views import Array

_CPUID = bytes.fromhex(
    "53"  # push rbx
    "4989d0"  # mov r8, rdx: the address of four words, as Unix's third argument and Windows' second
    "418b00 418b4808"  # mov eax, [r8]; mov ecx, [r8+8]
    "0fa2"  # cpuid
    "418900 41895804 41894808 4189500c"  # store eax, ebx, ecx and edx there
    "5b c3"  # pop rbx; ret
)
_CPUID_FACTS = {
    (0, 0): "abcd",
    (1, 0): "acd",
    (7, 0): "bcd",
    (7, 1): "ad",
    (13, 0): "ab",
    (0x8000_0001, 0): "cd",
}
"""By leaf, the registers that give the vendor, the model, the features, and what the system saves."""
_ARM_FEATURES = {
    # Linux's word of capabilities and its bit; the name on macOS; the number on Windows
    "dotprod": (16, 20, b"hw.optional.arm.FEAT_DotProd", 43),
    "i8mm": (26, 13, b"hw.optional.arm.FEAT_I8MM", 66),
}
_MEM_RESERVE_AND_COMMIT, _MEM_RELEASE, _PAGE_READWRITE, _PAGE_EXECUTE_READ = 0x3000, 0x8000, 0x04, 0x20


def architecture() -> str:
    """That of this process, as LLVM names it."""
    if sys.platform == "win32":
        return "aarch64" if "ARM64" in sys.version else "x86_64"
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(machine := os.uname().machine, machine)


@cache
def identity() -> list[object]:
    """All that decides which instructions this process may use. A cache may be shared by unlike machines."""
    if architecture() != "x86_64":
        return [architecture(), arm_features()]
    code, registers, facts = ExecutableMemory(np.frombuffer(_CPUID, np.uint8)), np.zeros(4, np.uint32), []
    cpuid = ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 3)(code.address)
    for (leaf, subleaf), wanted in _CPUID_FACTS.items():
        registers[0], registers[2] = leaf, subleaf
        cpuid(*[address_of(registers)] * 3)
        facts += [int(registers["abcd".index(register)]) for register in wanted]
    return [architecture(), facts]


def arm_features() -> list[str]:
    """The optional features that the system allows, by LLVM's names. LLVM itself does not find them."""
    return [name for name, questions in _ARM_FEATURES.items() if _has_arm_feature(*questions)]


def _has_arm_feature(word: int, bit: int, on_macos: bytes, on_windows: int) -> bool:
    if sys.platform == "win32":
        return bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(on_windows))
    if sys.platform == "darwin":
        found, size = ctypes.c_int(), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
        ctypes.pythonapi.sysctlbyname(on_macos, ctypes.byref(found), ctypes.byref(size), None, None)
        return bool(found.value)
    return sys.platform == "linux" and bool(ctypes.pythonapi.getauxval(ctypes.c_ulong(word)) >> bit & 1)


class ExecutableMemory:
    """A copy of machine code on pages of its own, which are never writable and executable at once."""

    def __init__(self, code: Array) -> None:
        size = ctypes.c_size_t(len(code))
        if sys.platform == "win32":
            system = ctypes.windll.kernel32
            allocate = ctypes.WINFUNCTYPE(*[ctypes.c_size_t] * 5)(("VirtualAlloc", system))
            self.address: int = allocate(0, size, _MEM_RESERVE_AND_COMMIT, _PAGE_READWRITE)
            if not self.address:
                raise MemoryError
            start = ctypes.c_void_p(self.address)
            weakref.finalize(self, system.VirtualFree, start, None, _MEM_RELEASE).atexit = False
            ctypes.memmove(start, address_of(code), size)
            is_done = system.VirtualProtect(start, size, _PAGE_EXECUTE_READ, ctypes.byref(ctypes.c_ulong()))
            system.FlushInstructionCache(ctypes.c_void_p(-1), start, size)
        else:
            try:
                self._pages = np.frombuffer(mmap.mmap(-1, len(code), mmap.MAP_PRIVATE), np.uint8)
            except OSError as error:
                raise MemoryError from error
            self._pages[:], self.address = code, address_of(self._pages)
            start = ctypes.c_void_p(self.address)
            # Linux itself brings the instruction cache up to date when a page becomes executable.
            is_done = not ctypes.pythonapi.mprotect(start, size, mmap.PROT_READ | mmap.PROT_EXEC)
            if sys.platform == "darwin":
                ctypes.pythonapi.sys_icache_invalidate(start, size)
        if not is_done:
            raise UnsupportedError("this system does not let generated code run; use the reference PAL")
