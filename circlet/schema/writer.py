"""Writes FlatBuffers from the same layouts that the reader uses.

It writes front to back, parents first. Offsets only point forward, so a new root can also be put in
front of an existing file and refer into it.
"""

from __future__ import annotations

import struct
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from circlet.schema.enums import IDENTIFIERS, code_of
from circlet.schema.flatbuffer import SCALARS
from circlet.schema.layouts import Field, TableLayout
from circlet.schema.model import Format

_DATA_ALIGNMENT = 16
"""What runtimes expect of a constant's bytes."""
_TAIL_ALIGNMENT = 64
"""A multiple of any alignment that the data of an existing file relies on."""


class Record:
    """A table to write. Fields that are None are left out."""

    def __init__(self, layout: TableLayout, /, **values: Any) -> None:
        self.fields = [(layout[name], value) for name, value in values.items() if value is not None]


class Existing(NamedTuple):
    """A table, vector or string in the file that will follow the written bytes."""

    position: int


def serialize(root: Record, format: Format) -> bytes:
    """A file with the given root table."""
    return _Writer(format).finish(root)


class _Writer:
    def __init__(self, format: Format) -> None:
        self.format = format
        self.data = bytearray(4) + IDENTIFIERS[format]
        self.pending: deque[tuple[int, str, Any]] = deque()
        """For each offset still to fill in: its position, and the kind and value of its target."""

    def finish(self, root: Record) -> bytes:
        self.pending.append((0, "table", root))
        existing = []
        while self.pending:
            offset, kind, value = self.pending.popleft()
            if isinstance(value, Existing):
                existing.append((offset, value.position))
            else:
                self.point(offset, self.table(value) if kind == "table" else self.vector(kind, value))
        end = self.align(_TAIL_ALIGNMENT if existing else 4)
        for offset, position in existing:
            self.point(offset, end + position)
        return bytes(self.data)

    def point(self, offset: int, target: int) -> None:
        SCALARS["I"].pack_into(self.data, offset, target - offset)

    def align(self, alignment: int, ahead: int = 0) -> int:
        """Pad until the position `ahead` bytes further on is aligned, and return the current one."""
        self.data += bytes(-(len(self.data) + ahead) % alignment)
        return len(self.data)

    def refer(self, kind: str, value: Any) -> None:
        self.pending.append((self.align(4), kind, value))
        self.data += bytes(4)

    def table(self, record: Record) -> int:
        slots = [0] * max((field.slot + 1 for field, _ in record.fields), default=0)
        vtable = self.align(2)
        self.data += bytes(4 + 2 * len(slots))
        start = self.align(4)
        self.data += SCALARS["i"].pack(start - vtable)
        for field, value in record.fields:
            slots[field.slot] = self.field(field, value) - start
        header = (4 + 2 * len(slots), len(self.data) - start)
        struct.pack_into(f"<{2 + len(slots)}H", self.data, vtable, *header, *slots)
        return start

    def field(self, field: Field, value: Any) -> int:
        if field.kind not in SCALARS:
            self.refer(field.kind, value)
            return len(self.data) - 4
        if field.enum and not isinstance(value, int):
            value = code_of(self.format, field.enum, value)
        position = self.align(SCALARS[field.kind].size)
        self.data += SCALARS[field.kind].pack(value)
        return position

    def vector(self, kind: str, values: Any) -> int:
        if kind == "[table]":
            start = self.prefix(len(values), 4)
            for value in values:
                self.refer("table", value)
        elif kind == "str":
            text = values.encode()
            start = self.prefix(len(text), 4)
            self.data += text + b"\0"
        elif kind == "[B]":
            start = self.prefix(len(values), _DATA_ALIGNMENT)
            self.data += bytes(values)
        else:
            array = np.asarray(values, f"<{kind[1]}")
            start = self.prefix(array.size, max(4, array.itemsize))
            self.data += array.tobytes()
        return start

    def prefix(self, length: int, alignment: int) -> int:
        """Write a vector's length so that its elements will be aligned."""
        start = self.align(alignment, ahead=4)
        self.data += SCALARS["I"].pack(length)
        return start
