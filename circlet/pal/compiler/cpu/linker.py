"""Links functions out of an ELF object into code that runs at any address, so that loading needs no LLVM.

It takes the sections that the functions reach, and resolves the references between them. A call to a library
goes through a stub, which jumps to an address that the loader fills in. The relocations are those that LLVM
emits for position-independent code, as the x86-64 psABI and Arm's AAELF64 define them.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from circlet.pal.image.format import Code

_X86_64, _AARCH64 = 62, 183
_SYMBOL_TABLE, _RELOCATIONS = 2, 4
_STUBS = {
    _X86_64: bytes.fromhex("ff2502000000 cccc"),  # jmp [rip+2]
    _AARCH64: bytes.fromhex("50000058 00021fd6"),  # ldr x16, 8; br x16
}
"""Each is followed by the address."""
ALIGNMENTS = {"x86_64": 64, "aarch64": 4096}
"""The alignment of linked code. Arm's finds its constants by their page."""

_RELATIVE_WORDS = (2, 4, 261)  # R_X86_64_PC32, R_X86_64_PLT32, R_AARCH64_PREL32
_BRANCHES = (282, 283)  # R_AARCH64_JUMP26, R_AARCH64_CALL26
_PAGE = 275  # R_AARCH64_ADR_PREL_PG_HI21
_PAGE_OFFSET_SHIFTS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}
"""R_AARCH64_ADD_ABS_LO12_NC, then the same for loads of 8 to 128 bits."""


class _Section(NamedTuple):
    type: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class _Symbol(NamedTuple):
    name: str
    section: int
    """0 if it is a library's."""
    value: int


class ObjectFile:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._machine, table, count = struct.unpack_from("<18xH20xQ12xH", data)
        headers = struct.iter_unpack("<4xI16xQQIIQ8x", data[table : table + 64 * count])
        self._sections = [_Section(*fields) for fields in headers]
        (symbols,) = (section for section in self._sections if section.type == _SYMBOL_TABLE)
        names = self._contents(self._sections[symbols.link])
        self._symbols = [
            _Symbol(names[name : names.index(0, name)].decode(), section, value)
            for name, section, value in struct.iter_unpack("<I2xHQ8x", self._contents(symbols))
        ]
        self._relocations = {each.info: each for each in self._sections if each.type == _RELOCATIONS}

    @property
    def names(self) -> set[str]:
        """The names of the symbols that it defines."""
        return {symbol.name for symbol in self._symbols if symbol.section}

    def link(self, functions: Sequence[str]) -> Code:
        code = bytearray()
        starts: dict[int | str, int] = {}
        """Of each section by its number, and of each stub by its function."""
        unresolved: list[int] = []

        def place(symbol: _Symbol) -> int:
            if (part := symbol.section or symbol.name) not in starts:
                section = self._sections[symbol.section]
                code.extend(bytes(-len(code) % max(section.alignment, 8)))
                starts[part] = len(code)
                code.extend(self._contents(section) if symbol.section else _STUBS[self._machine] + bytes(8))
                unresolved.append(symbol.section)
            return starts[part] + symbol.value

        exports = {symbol.name: place(symbol) for symbol in self._symbols if symbol.name in functions}
        for number in unresolved:
            for offset, kind, symbol, addend in self._relocations_of(number):
                _relocate(code, starts[number] + offset, kind, place(self._symbols[symbol]) + addend)
        imports = [(name, start + 8) for name, start in starts.items() if isinstance(name, str)]
        return Code(np.frombuffer(code, np.uint8), exports, imports)

    def _contents(self, section: _Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]

    def _relocations_of(self, section: int) -> Iterable[tuple[int, int, int, int]]:
        table = self._relocations.get(section)
        return struct.iter_unpack("<QIIq", self._contents(table)) if table else ()


def _relocate(code: bytearray, place: int, kind: int, destination: int) -> None:
    (word,) = struct.unpack_from("<I", code, place)
    if kind in _RELATIVE_WORDS:
        word = destination - place
    elif kind in _BRANCHES:
        word |= (destination - place) >> 2 & 0x3FF_FFFF
    elif kind == _PAGE:
        pages = (destination >> 12) - (place >> 12)
        word |= (pages & 3) << 29 | (pages >> 2 & 0x7_FFFF) << 5
    else:
        word |= (destination & 0xFFF) >> _PAGE_OFFSET_SHIFTS[kind] << 10
    struct.pack_into("<I", code, place, word & 0xFFFF_FFFF)


def join(parts: Sequence[Code], alignment: int) -> tuple[Code, list[int]]:
    """The parts as one, with the exports of the first; and where each starts."""
    code, starts, imports = bytearray(), [], []
    for part in parts:
        code += bytes(-len(code) % alignment)
        starts.append(len(code))
        imports += [(name, len(code) + at) for name, at in part.imports]
        code += part.bytes.data
    return Code(np.frombuffer(code, np.uint8), parts[0].exports, imports), starts
