"""The little that is read from an ELF object, or changed in it, once LLVM has written it."""

from __future__ import annotations

import struct
from typing import NamedTuple

_SYMBOL_TABLE, _ARM_ATTRIBUTES = 2, 0x7000_0003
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


def undefined_symbols(code: bytes) -> tuple[str, ...]:
    """The names that the linker must find elsewhere, in order."""
    sections = _sections(code)
    table = next(section for section in sections if section.kind == _SYMBOL_TABLE)
    symbols = struct.iter_unpack(
        "<I2xH16x" if _is_wide(code) else "<I10xH", code[table.start :][: table.size]
    )
    starts = [sections[table.link].start + name for name, section in symbols if name and not section]
    return tuple(sorted(code[start : code.index(0, start)].decode() for start in starts))


def for_any_float_abi(code: bytes) -> bytes:
    """An Arm object that has no floats, marked so that linkers take it into soft and hard firmware alike."""
    _, start, size, _ = next(section for section in _sections(code) if section.kind == _ARM_ATTRIBUTES)
    before, after = code[start : start + size].split(_USES_IEEE_FLOATS)
    return code[:start] + before + _FITS_BOTH_FLOAT_ABIS + after + code[start + size :]
