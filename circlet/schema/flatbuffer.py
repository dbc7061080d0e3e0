"""A FlatBuffers reader that trusts nothing.

Every read is checked against the end of the file. Offsets may also be shared, so that a small file
describes an enormous tree; each visit is therefore paid for from a budget proportional to the file's size.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from circlet.errors import ModelError
from circlet.schema.layouts import TableLayout

SCALARS = {kind: struct.Struct(f"<{kind}") for kind in "?bBhHiIqQefd"}

# A file without sharing spends at most 16 units a byte, as a table and its offset take 8 bytes or more.
_BUDGET_PER_BYTE = 16
_TABLE_COST = 128


class File:
    """Untrusted bytes, and the enumerations that their tables use."""

    base_budget = 2**20

    def __init__(self, data: bytes, enums: Mapping[str, Mapping[int, Any]] | None = None) -> None:
        self.data = data
        self.enums = enums or {}
        self._budget = self.base_budget + _BUDGET_PER_BYTE * len(data)
        self._vtables: dict[int, tuple[int, ...]] = {}

    def spend(self, cost: int) -> None:
        """Account for work equal to copying `cost` bytes."""
        self._budget -= cost
        if self._budget < 0:
            raise ModelError("the file is damaged: it refers to the same bytes over and over")

    def require(self, position: int, size: int) -> None:
        """Check that the file has `size` bytes at `position`."""
        if position < 0 or size < 0:
            raise ModelError("the file is damaged: it holds a negative offset or length")
        if position + size > len(self.data):
            raise ModelError(
                f"the file is cut off or damaged: it has {len(self.data):,} bytes, "
                f"but refers to data up to byte {position + size:,}"
            )

    def scalar(self, kind: str, position: int) -> Any:
        """The number at `position`, where `kind` is its `struct` letter."""
        codec = SCALARS[kind]
        self.require(position, codec.size)
        return codec.unpack_from(self.data, position)[0]

    def array(self, kind: str, position: int, count: int) -> NDArray[Any]:
        """A read-only view of `count` numbers."""
        self.require(position, count * SCALARS[kind].size)
        return np.frombuffer(self.data, f"<{kind}", count, position)

    def copy(self, position: int, size: int) -> bytes:
        """A copy of `size` bytes."""
        self.require(position, size)
        self.spend(size)
        return self.data[position : position + size]

    def follow(self, position: int) -> int:
        """Where the offset at `position` points."""
        offset: int = self.scalar("I", position)
        if offset == 0:
            raise ModelError(f"the file is damaged: the offset at byte {position:,} is zero")
        return position + offset

    def vtable(self, table: int) -> tuple[int, ...]:
        """Each slot's distance from the start of the table at `table`; 0 for an absent field."""
        self.spend(_TABLE_COST)
        position = table - self.scalar("i", table)
        if position not in self._vtables:
            size = self.scalar("H", position)
            if size < 4 or size % 2:
                raise ModelError(f"the file is damaged: there is no table at byte {table:,}")
            self._vtables[position] = struct.unpack(f"<{size // 2}H", self.copy(position, size))[2:]
        return self._vtables[position]

    def root(self, layout: TableLayout) -> Table:
        """The outermost table."""
        return Table(self, self.follow(0), layout)


class Table:
    """One table's fields, by the names in its layout."""

    __slots__ = ("file", "layout", "position", "slots")

    def __init__(self, file: File, position: int | None, layout: TableLayout) -> None:
        """With no `position`, every field has its default."""
        self.file = file
        self.layout = layout
        self.position = position or 0
        self.slots = () if position is None else file.vtable(position)

    def locate(self, name: str) -> int | None:
        """The position of a field, if it is present."""
        slot = self.layout[name].slot
        return self.position + self.slots[slot] if slot < len(self.slots) and self.slots[slot] else None

    def __getitem__(self, name: str) -> Any:
        """A number, an enumeration's member, a string or a tuple of numbers."""
        _, kind, default, enum = self.layout[name]
        if kind == "str":
            return self.file.copy(*self.extent(name)).decode(errors="replace")
        if kind[0] == "[":
            start, count = self.extent(name)
            data = self.file.copy(start, count * SCALARS[kind[1]].size)
            return struct.unpack(f"<{count}{kind[1]}", data)
        position = self.locate(name)
        if position is not None:
            value = self.file.scalar(kind, position)
        else:
            value = bool(default) if kind == "?" else float(default) if kind == "f" else default
        if enum is None:
            return value
        if value not in self.file.enums[enum]:
            raise ModelError(f"{name} is {value}, which is no known {enum}")
        return self.file.enums[enum][value]

    def get(self, name: str) -> Any:
        """A field that only one format has; None in the other."""
        return self[name] if name in self.layout else None

    def extent(self, name: str) -> tuple[int, int]:
        """The position of a vector's first element, and its length."""
        position = self.locate(name)
        if position is None:
            return 0, 0
        vector = self.file.follow(position)
        return vector + 4, self.file.scalar("I", vector)

    def array(self, name: str) -> NDArray[Any]:
        """A vector of numbers as an aligned, read-only array."""
        values = self.file.array(self.layout[name].kind[1], *self.extent(name))
        self.file.spend(values.nbytes)
        return frozen(values)

    def child(self, name: str, layout: TableLayout) -> Table | None:
        """A nested table, if it is present."""
        position = self.locate(name)
        return None if position is None else Table(self.file, self.file.follow(position), layout)

    def count(self, name: str) -> int:
        """The length of a vector of tables."""
        start, count = self.extent(name)
        self.file.require(start, 4 * count)
        return count

    def children(self, name: str, layout: TableLayout) -> Iterator[Table]:
        """The tables of a vector."""
        start, _ = self.extent(name)
        for index in range(self.count(name)):
            yield Table(self.file, self.file.follow(start + 4 * index), layout)

    def element(self, name: str, index: int, layout: TableLayout) -> Table:
        """One table of a vector, at an index below its `count`."""
        return Table(self.file, self.file.follow(self.extent(name)[0] + 4 * index), layout)


def frozen(values: NDArray[Any]) -> NDArray[Any]:
    """`values` made read-only, and copied only if it is unaligned."""
    if not values.flags.aligned:
        values = values.copy()
    values.flags.writeable = False
    return values
