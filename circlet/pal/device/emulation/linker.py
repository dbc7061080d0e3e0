"""Places an ELF object at an address, with a stub for each function that it does not define."""

from __future__ import annotations

import io
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from circlet.pal.device.module import ROUTINE_SUFFIX

_ALLOCATED = 2  # SHF_ALLOC
_RETURNS = {"EM_ARM": struct.pack("<HH", 0x4770, 0xBF00), "EM_RISCV": struct.pack("<I", 0x00008067)}
"""`bx lr` and `ret`."""


class Linked(NamedTuple):
    flash: bytes
    functions: dict[str, int]
    """Their addresses, without Thumb's low bit."""
    stubs: dict[int, str]
    """The library functions by address. Each only returns, as does the code at the very start of flash."""

    @property
    def routines(self) -> set[int]:
        return {address for name, address in self.functions.items() if ROUTINE_SUFFIX in name}


def link(code: bytes, start: int) -> Linked:
    file: Any = ELFFile(io.BytesIO(code))
    symbols = list(file.get_section_by_name(".symtab").iter_symbols())
    flash, stubs, offsets = bytearray(_RETURNS[file["e_machine"]]), {}, {}
    for symbol in symbols:
        if symbol["st_shndx"] == "SHN_UNDEF" and symbol.name:
            stubs[symbol.name] = start + len(flash)
            flash += _RETURNS[file["e_machine"]]
    sections = list(enumerate(file.iter_sections()))
    # Code comes first, so that calls reach the stubs however large the weights are.
    for number, section in sorted(sections, key=lambda pair: not pair[1].name.startswith(".text")):
        if section["sh_flags"] & _ALLOCATED and section["sh_type"] == "SHT_PROGBITS":
            flash += bytes(-len(flash) % max(section["sh_addralign"], 1))
            offsets[number] = len(flash)
            flash += section.data()

    def address(symbol: Any) -> int:
        if symbol["st_shndx"] == "SHN_UNDEF":
            return stubs[symbol.name]
        return int(start + offsets[symbol["st_shndx"]] + symbol["st_value"])

    for _, section in sections:
        if section["sh_type"] in ("SHT_REL", "SHT_RELA") and section["sh_info"] in offsets:
            for entry in section.iter_relocations():
                place = offsets[section["sh_info"]] + entry["r_offset"]
                value = address(symbols[entry["r_info_sym"]]) + (entry["r_addend"] if entry.is_RELA() else 0)
                relocate = _RELOCATIONS[file["e_machine"], entry["r_info_type"]]
                size = 8 if relocate is _riscv_call else 4
                patched = relocate(
                    int.from_bytes(flash[place : place + size], "little"), value, start + place
                )
                flash[place : place + size] = (patched % 256**size).to_bytes(size, "little")
    functions = {each.name: address(each) & ~1 for each in symbols if each["st_info"]["type"] == "STT_FUNC"}
    return Linked(bytes(flash), functions, {at: name for name, at in stubs.items()})


def _thumb_move(old: int, value: int, shift: int) -> int:
    """MOVW and MOVT scatter 16 bits, which hold the addend beforehand."""
    # Each field's first bit in the instruction, its first bit in the number, and its width.
    fields = (0, 12, 4), (10, 11, 1), (28, 8, 3), (16, 0, 8)
    addend = sum((old >> at & (1 << count) - 1) << to for at, to, count in fields)
    half = value + (addend ^ 0x8000) - 0x8000 >> shift
    for at, to, count in fields:
        old = old & ~((1 << count) - 1 << at) | (half >> to & (1 << count) - 1) << at
    return old


def _thumb_branch(old: int, value: int, place: int) -> int:
    distance = (value & ~1) - place - 4
    sign = distance >> 24 & 1
    j1, j2 = ((~distance >> bit ^ sign) & 1 for bit in (23, 22))
    high, low = sign << 10 | distance >> 12 & 0x3FF, j1 << 13 | j2 << 11 | distance >> 1 & 0x7FF
    return old & 0xD000F800 | low << 16 | high


def _riscv_upper(old: int, value: int, place: int) -> int:
    return old & 0xFFF | value + 0x800 & 0xFFFFF000


def _riscv_lower(old: int, value: int, place: int) -> int:
    return old & 0xFFFFF | (value & 0xFFF) << 20


def _riscv_call(old: int, value: int, place: int) -> int:
    return _riscv_upper(old, value - place, 0) | _riscv_lower(old >> 32, value - place, 0) << 32


_RELOCATIONS: dict[tuple[str, int], Callable[[int, int, int], int]] = {
    ("EM_ARM", 2): lambda old, value, _: old + value,  # ABS32
    ("EM_ARM", 10): _thumb_branch,  # THM_CALL
    ("EM_ARM", 30): _thumb_branch,  # THM_JUMP24
    ("EM_ARM", 47): lambda old, value, _: _thumb_move(old, value, 0),  # THM_MOVW_ABS_NC
    ("EM_ARM", 48): lambda old, value, _: _thumb_move(old, value, 16),  # THM_MOVT_ABS
    ("EM_RISCV", 19): _riscv_call,  # CALL_PLT
    ("EM_RISCV", 26): _riscv_upper,  # HI20
    ("EM_RISCV", 27): _riscv_lower,  # LO12_I
}
"""From the bits that are there, the symbol's address and their own."""
