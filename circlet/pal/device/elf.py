"""The little that is read from an ELF object, or changed in it, once LLVM has written it."""

from __future__ import annotations

import struct
from typing import NamedTuple

_SYMBOL_TABLE, _ARM_ATTRIBUTES = 2, 0x7000_0003
_LOCAL = 0
_USES_IEEE_FLOATS = bytes([23, 3])
"""Tag_ABI_FP_number_model, which LLVM writes whatever the code."""
_FITS_BOTH_FLOAT_ABIS = bytes([28, 3])
"""Tag_ABI_VFP_args."""


class _Section(NamedTuple):
    kind: int
    start: int
    size: int
    link: int


def _is_wide(code: bytes) -> bool:
    return code[4] == 2


def _sections(code: bytes) -> list[_Section]:
    header, row = ("<40xQ10xHH", "<4xI16xQQI") if _is_wide(code) else ("<32xI10xHH", "<4xI8xIII")
    start, pitch, count = struct.unpack_from(header, code)
    return [_Section(*struct.unpack_from(row, code, start + pitch * number)) for number in range(count)]


def global_symbols(code: bytes, *, defined: bool) -> tuple[str, ...]:
    """In order, the names that the object offers, or else those that the linker must find elsewhere."""
    sections = _sections(code)
    table = next(section for section in sections if section.kind == _SYMBOL_TABLE)
    symbols = struct.iter_unpack(
        "<IBxH16x" if _is_wide(code) else "<I8xBxH", code[table.start :][: table.size]
    )
    starts = [
        sections[table.link].start + name
        for name, info, section in symbols
        if info >> 4 != _LOCAL and bool(section) == defined
    ]
    return tuple(sorted(code[start : code.index(0, start)].decode() for start in starts))


def for_any_float_abi(code: bytes) -> bytes:
    """An Arm object that has no floats, marked so that linkers take it into soft and hard firmware alike."""
    _, start, size, _ = next(section for section in _sections(code) if section.kind == _ARM_ATTRIBUTES)
    before, after = code[start : start + size].split(_USES_IEEE_FLOATS)
    return code[:start] + before + _FITS_BOTH_FLOAT_ABIS + after + code[start + size :]


def archive(code: bytes) -> bytes:
    """A static library of the one object, in GNU's format, with the index of symbols that linkers need."""
    symbols = global_symbols(code, defined=True)
    names = b"".join(f"{symbol}\0".encode() for symbol in symbols)

    def start(object_offset: int) -> bytes:
        words = struct.pack(f">{1 + len(symbols)}I", len(symbols), *[object_offset] * len(symbols))
        return b"!<arch>\n" + _member("", words + names)

    return start(len(start(0))) + _member("model.o", code)


def _member(name: str, content: bytes) -> bytes:
    header = f"{name + '/':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"  # time, user, group, mode
    return header.encode() + content + b"\n" * (len(content) % 2)
