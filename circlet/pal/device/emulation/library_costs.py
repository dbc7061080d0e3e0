"""What the functions of libgcc and libm cost, since Python stands in for them in an emulator.

Each figure is the mean instruction count over 100 calls on random operands, as `python -m
benchmarks.device_library` prints it for Debian's GCC 12 with newlib (Arm) and picolibc (RISC-V).
"""

from __future__ import annotations

import re
from typing import Literal, TypeAlias, get_args

Library: TypeAlias = Literal["thumb1", "thumb2", "riscv"]

_CYCLES_PER_INSTRUCTION = 1.35
"""These functions branch often. By `timing`'s rules, the common ones take 1.2 to 1.5."""
_OTHERS = 12
"""Shifts, counts of leading zeros, tests for NaN, and 32-bit divisions where there is an instruction."""
_WITH_FPU = 25
"""A guess for `floorf` and `rintf`, which are the only float32 functions that a core with an FPU calls."""
_INSTRUCTIONS: dict[str, tuple[int, int, int]] = {
    r"__aeabi_f(add|sub)|__(add|sub)sf3": (72, 46, 74),
    r"__aeabi_fmul|__mulsf3": (119, 30, 107),
    r"__aeabi_fdiv|__divsf3": (378, 123, 102),
    r"__aeabi_fcmp(?!un)..|__..sf2": (34, 32, 20),
    r"__aeabi_u?i2[fd]|__float(un)?si.f": (45, 26, 45),
    r"__aeabi_u?l2[fd]|__float(un)?di.f": (530, 30, 80),
    r"__aeabi_[fd]2iz|__fix.fsi": (25, 13, 20),
    r"__aeabi_[fd]2lz|__fix.fdi": (765, 155, 30),
    r"__aeabi_(f2d|d2f)|__extendsfdf2|__truncdfsf2": (37, 11, 33),
    r"__aeabi_d(add|sub)|__(add|sub)df3": (140, 65, 100),
    r"__aeabi_dmul|__muldf3": (295, 48, 199),
    r"__aeabi_ddiv|__divdf3": (635, 492, 206),
    r"__aeabi_dcmp(?!un)..|__..df2": (56, 35, 23),
    r"__aeabi_lmul": (41, 5, 5),
    r"__aeabi_u?idiv(mod)?": (87, 5, 5),
    r"__aeabi_u?ldivmod|__u?divdi3": (510, 54, 54),
    r"floorf": (124, 77, 21),
    r"floor": (214, 99, 26),
    r"rintf": (180, 128, 213),
    r"rint": (342, 176, 269),
    r"sqrtf": (319, 267, 266),
    r"sqrt": (1015, 830, 747),
    r"fmodf?": (125, 76, 132),
    r"expf?": (4700, 1647, 2952),
    r"logf?": (5791, 1885, 3875),
    r"powf?": (19162, 6503, 13142),
    r"atan2f?": (7578, 2639, 4836),
}
"""By a pattern for the function's name, in the order of `Library`."""


def library_cost(name: str, library: Library, has_fpu: bool = False) -> tuple[int, int]:
    """The instructions and cycles of one call."""
    rows = (row for pattern, row in _INSTRUCTIONS.items() if re.fullmatch(pattern, name))
    count = next((row[get_args(Library).index(library)] for row in rows), _OTHERS)
    if has_fpu and name in ("floorf", "rintf"):
        count = _WITH_FPU
    return count, round(count * _CYCLES_PER_INSTRUCTION)
