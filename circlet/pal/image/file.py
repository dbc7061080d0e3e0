"""Documents as bytes: JSON with arrays in it, behind a checksum. Reading one never runs anything.

checksum   CRC-32 of the key and of all that follows, so a file is valid under one key only
length     of the JSON, in 8 bytes
JSON       each array is {"array": [type, shape, offset]}; or {"in_model": ...} for a part of the model
arrays     each on a cache line, so that they can be used where they lie
"""

from __future__ import annotations

import json
import operator
import zlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from circlet.pal.ir.constants import ALIGNMENT, address_of, round_up
from circlet.pal.ir.views import Array

Pieces: TypeAlias = list[bytes | memoryview]
"""Bytes to write one after another, without first copying them together."""

_CHECKSUM_END, _LENGTH_END = 4, 12


def dump(key: str, document: object, model: bytes = b"") -> Pieces:
    """Arrays that lie inside `model` are written as offsets into it."""
    model_start = address_of(np.frombuffer(model, np.uint8))
    arrays: Pieces = []
    size = 0

    def reference(array: Any) -> object:
        nonlocal size
        if not isinstance(array, np.ndarray):
            return operator.index(array)
        array = np.asarray(array, order="C")
        if array.size and 0 <= (offset := address_of(array) - model_start) <= len(model) - array.nbytes:
            return {"in_model": [array.dtype.str, array.shape, offset]}
        offset, size = size, size + round_up(array.nbytes, ALIGNMENT)
        arrays.extend([array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % ALIGNMENT)])
        return {"array": [array.dtype.str, array.shape, offset]}

    text = json.dumps(document, default=reference, separators=(",", ":")).encode()
    text += b" " * (-(_LENGTH_END + len(text)) % ALIGNMENT)
    body: Pieces = [len(text).to_bytes(_LENGTH_END - _CHECKSUM_END, "little") + text, *arrays]
    return [_checksum(key, body), *body]


def load(key: str, data: Array, model: bytes = b"") -> Any:
    """The document in `data`, whose arrays are views of it; or None if it is damaged or another key's."""
    if data[:_CHECKSUM_END].tobytes() != _checksum(key, [data[_CHECKSUM_END:].data]):
        return None
    arrays_start = _LENGTH_END + int.from_bytes(data[_CHECKSUM_END:_LENGTH_END].tobytes(), "little")
    places = {"array": data[arrays_start:], "in_model": np.frombuffer(model, np.uint8)}

    def resolve(fields: dict[str, Any]) -> object:
        for place in places.keys() & fields.keys():
            dtype, shape, offset = fields[place]
            return np.ndarray(shape, dtype, places[place], offset)
        return fields

    return json.loads(data[_LENGTH_END:arrays_start].tobytes(), object_hook=resolve)


def _checksum(key: str, pieces: Iterable[bytes | memoryview]) -> bytes:
    """It guards against damage. Only the user can write the cache, so a slower hash would add nothing."""
    crc = zlib.crc32(key.encode())
    for piece in pieces:
        crc = zlib.crc32(piece, crc)
    return crc.to_bytes(_CHECKSUM_END, "little")
