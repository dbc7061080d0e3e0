"""Reads the FlexBuffers map in which a custom operator keeps its options.

The `flatbuffers` package's own decoder follows cycles and believes lengths, so it cannot be given a
downloaded file.
"""

from typing import Any

from circlet.errors import ModelError
from circlet.schema.flatbuffer import File

_NULL, _INT, _UINT, _FLOAT, _KEY, _STRING, _INDIRECT_INT, _INDIRECT_UINT, _INDIRECT_FLOAT, _MAP = range(10)
_VECTOR, _VECTOR_INT, _VECTOR_KEY, _VECTOR_STRING, _VECTOR_INT2, _VECTOR_FLOAT4 = 10, 11, 14, 15, 16, 24
_BLOB, _BOOL, _VECTOR_BOOL = 25, 26, 36

_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}
_NUMBERS = {
    _INT: {1: "b", 2: "h", 4: "i", 8: "q"},
    _UINT: _UNSIGNED,
    _BOOL: _UNSIGNED,
    _FLOAT: {2: "e", 4: "f", 8: "d"},
}
_MAX_DEPTH = 32
_VALUE_COST = 8


def read_map(data: bytes, payer: File | None = None) -> dict[str, Any]:
    """The map that `data` encodes, with vectors as tuples; empty if it encodes anything else.

    The work is charged to `payer`, the file that `data` is part of.
    """
    if len(data) < 3 or data[-2] >> 2 != _MAP:
        return {}
    width = data[-1]
    try:
        options: dict[str, Any] = _Decoder(data, payer).packed(len(data) - 2 - width, width, data[-2], 0)
    except ModelError:
        # An operator is free to keep any bytes here, so these are simply not a map.
        return {}
    return options


class _Decoder(File):
    base_budget = 2**14

    def __init__(self, data: bytes, payer: File | None) -> None:
        super().__init__(data)
        self._payer = payer

    def spend(self, cost: int) -> None:
        if self._payer is not None:
            self._payer.spend(cost)
        super().spend(cost)

    def number(self, kind: int, position: int, width: int) -> Any:
        if width not in _NUMBERS[kind]:
            raise ModelError(f"no number is {width} bytes wide")
        value = self.scalar(_NUMBERS[kind][width], position)
        return bool(value) if kind == _BOOL else value

    def packed(self, position: int, width: int, packed_type: int, depth: int) -> Any:
        return self.value(position, width, packed_type >> 2, 1 << (packed_type & 3), depth)

    def value(self, position: int, width: int, kind: int, inner_width: int, depth: int) -> Any:
        """The value in a cell of `width` bytes; what it points to has cells of `inner_width`."""
        self.spend(_VALUE_COST)
        if depth > _MAX_DEPTH:
            raise ModelError("the values nest too deeply")
        if kind == _NULL:
            return None
        if kind in _NUMBERS:
            return self.number(kind, position, width)
        start = position - self.number(_UINT, position, width)
        if kind == _KEY:
            end = self.data.find(b"\0", start)
            return self.copy(start, end - start).decode(errors="replace")
        if _INDIRECT_INT <= kind <= _INDIRECT_FLOAT:
            return self.number(kind - _INDIRECT_INT + _INT, start, inner_width)
        if _VECTOR_INT2 <= kind <= _VECTOR_FLOAT4:
            extra, element = divmod(kind - _VECTOR_INT2, 3)
            return self.typed(start, inner_width, _INT + element, 2 + extra, depth)
        return self.sized(start, inner_width, kind, depth)

    def sized(self, start: int, width: int, kind: int, depth: int) -> Any:
        """A value whose length is stored in front of it."""
        count = self.number(_UINT, start - width, width)
        if kind == _BLOB:
            return self.copy(start, count)
        if kind == _STRING:
            return self.copy(start, count).decode(errors="replace")
        if kind == _VECTOR_BOOL:
            return self.typed(start, width, _BOOL, count, depth)
        if _VECTOR_INT <= kind <= _VECTOR_STRING:
            return self.typed(start, width, min(kind - _VECTOR_INT + _INT, _KEY), count, depth)
        if kind not in (_VECTOR, _MAP):
            raise ModelError(f"{kind} is no FlexBuffers type")
        types = self.copy(start + count * width, count)
        values = tuple(self.packed(start + i * width, width, types[i], depth + 1) for i in range(count))
        if kind == _VECTOR:
            return values
        key_width = self.number(_UINT, start - 2 * width, width)
        keys = self.value(start - 3 * width, width, _VECTOR_KEY, key_width, depth + 1)
        if len(keys) != count:
            raise ModelError("a map has more keys than values, or fewer")
        return dict(zip(keys, values, strict=True))

    def typed(self, start: int, width: int, kind: int, count: int, depth: int) -> tuple[Any, ...]:
        self.require(start, count * width)
        return tuple(self.value(start + i * width, width, kind, 1, depth + 1) for i in range(count))
