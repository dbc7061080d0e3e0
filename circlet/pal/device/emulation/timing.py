"""Estimates cycles from the code that ran, by the timings in Arm's manual for the Cortex-M4 (DDI 0439D).

| Instruction | Cycles |
| --- | --- |
| Arithmetic | 1; for floats 1 more if the next instruction needs the result |
| Integer division | 7, the middle of 2 to 12 |
| Float multiply-add; float division or square root | 3; 14 |
| Load | 2, or 1 right after another load that does not feed its address |
| Store | 1, or 2 with a register offset or from the FPU, unless right after a load |
| LDM, STM, LDRD, STRD | 1 more than their words |
| Unaligned access | 1 more, or 2 for a word at an odd address |
| Taken branch | 3 |

Code comes through a 1 KiB cache of 16-byte lines, as on an STM32F4, and a miss costs 3. Data has no wait
states. Other cores are charged the same, which is rougher. `library_costs` has the calls of libraries.
"""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Mapping

import capstone

from circlet.pal.device.emulation.board import Cost

_LINE_BYTES, _LINES, _MISS_CYCLES = 16, 64, 3
_BRANCH_CYCLES = 2
_FIXED_CYCLES = {
    r"ldrd|strd": 3,
    r"[su]?div|rem": 7,
    r"vfn?m[as]|vn?ml[as]": 3,
    r"vdiv|vsqrt": 14,
}
_FLOAT_ARITHMETIC = r"v(add|sub|n?mul|div|sqrt|fn?m[as]|n?ml[as]|cvt)"


def unaligned_cycles(address: int, size: int) -> int:
    """What an access of `size` bytes takes beyond an aligned one. The bus splits it into aligned pieces."""
    return 0 if address % min(size, 4) == 0 else 2 if size >= 4 and address % 2 else 1


class Meter:
    def __init__(
        self, flash: bytes, start: int, is_riscv: bool, stubs: Mapping[int, tuple[int, int]]
    ) -> None:
        """`stubs` has the instructions and cycles of each library function, by the address of its stub."""
        self._flash, self._start, self._stubs = flash, start, stubs
        self._decoder = (
            capstone.Cs(capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC)
            if is_riscv
            else capstone.Cs(
                capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8
            )
        )
        self._known: dict[tuple[int, int], tuple[int, int]] = {}
        self._cached: OrderedDict[int, None] = OrderedDict()
        self._end: int | None = None

    def charge(self, cost: Cost, address: int, size: int) -> None:
        """Add the next block of code, which has no branch but at its end, to `cost`."""
        if (address, size) not in self._known:
            code = self._flash[address - self._start :][:size]
            self._known[address, size] = self._stubs.get(address) or self._decode(code)
        instructions, cycles = self._known[address, size]
        cycles += _BRANCH_CYCLES * (self._end not in (None, address))
        self._end = address + size
        for line in range(address // _LINE_BYTES, (self._end - 1) // _LINE_BYTES + 1):
            if line in self._cached:
                self._cached.move_to_end(line)
                continue
            cycles += _MISS_CYCLES
            self._cached[line] = None
            if len(self._cached) > _LINES:
                self._cached.popitem(last=False)
        cost.instructions += instructions
        cost.cycles = (cost.cycles or 0) + cycles

    def _decode(self, code: bytes) -> tuple[int, int]:
        """A block's instructions and cycles."""
        count = cycles = 0
        loaded = computed = None  # the register that the last instruction loaded, or the FPU computed
        for _, _, name, operands in self._decoder.disasm_lite(code, 0):
            words = re.findall(r"\w+", operands)
            is_load = bool(re.match(r"v?ldr(?!d)|(c\.)?l[bhw]", name))
            if is_load:
                cycles += (1 if loaded and loaded not in words[1:] else 2) + words[0].startswith("d")
            else:
                cycles += _cycles(name, operands, follows_load=bool(loaded))
                cycles += computed in (words if name.startswith(("vstr", "vcmp")) else words[1:])
            loaded = words[0] if is_load else None
            computed = words[0] if re.match(_FLOAT_ARITHMETIC, name) else None
            count += 1
        return count, cycles


def _cycles(name: str, operands: str, follows_load: bool) -> int:
    """Of an instruction other than a single load."""
    if re.match(r"v?(ldm|stm|push|pop)", name):
        registers = operands[operands.index("{") :]
        return 1 + (registers.count(",") + 1) * (2 if re.match(r"\{d\d", registers) else 1)
    if re.match(r"v?str(?!d)", name):
        is_slow = name.startswith("v") or re.search(r"\[\w+, [a-z]", operands)
        return 2 if is_slow and not follows_load else 1
    return next((cycles for pattern, cycles in _FIXED_CYCLES.items() if re.match(pattern, name)), 1)
