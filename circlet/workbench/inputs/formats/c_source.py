"""Reads an array in C source, as firmware holds its test inputs."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.schema.c_arrays import CArray, find_arrays
from circlet.workbench.inputs.blocks import Block, File, in_memory
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.formats.arrays import raw_content, raw_form, refuse_raw_type

_TYPES = {
    r"uint8_t|unsigned char": "uint8",
    r"int8_t|signed char|q7_t": "int8",
    r"uint16_t|unsigned short": "uint16",
    r"int16_t|short|q15_t": "int16",
    r"float|float32_t|double": "float64",
}
"""The declarations that show whether numbers are codes or real values."""


def read_c(file: File, destination: Destination) -> Iterator[Block]:
    with open(file.path, encoding="utf-8-sig", errors="replace") as stream:
        found = list(find_arrays(stream.read()))
    arrays = {array.name: array for array in found}
    if not found or len(arrays) < len(found):
        raise InputError("it defines an array twice" if found else "it defines no C array of numbers")
    yield _block(arrays[destination.choose(list(arrays), file.key)], destination)._replace(format="c")


def _block(array: CArray, destination: Destination) -> Block:
    values, options = _values(array), destination.options
    declared = (name for words, name in _TYPES.items() if re.search(rf"\b({words})\b", array.declaration))
    dtype = next(declared, None)
    if dtype != "uint8":
        refuse_raw_type(dtype or "numbers", destination)
        if dtype is None:
            return in_memory(values, "numerals")
        return in_memory(_as_declared(values, np.dtype(dtype)), np.dtype(dtype))
    values = _as_declared(values, np.dtype(dtype))
    if options.raw_type or options.values == "codes":  # as from `xxd -i`
        element, shape = raw_form(values.size, destination)
        values = values.reshape(-1).view(element).reshape(shape)
    content = raw_content(values.dtype, destination) if options.raw_type else values.dtype
    return in_memory(values, content, "if these are the bytes of another type, pass --raw-type")


def _values(array: CArray) -> Array:
    """The array's elements, with an axis for the outermost of any nested lists."""
    rows, depth, start = [], 0, 0
    for brace in re.finditer(r"[{}]", array.initializer):
        depth += 1 if brace[0] == "{" else -1
        if (brace[0], depth) == ("{", 2):
            start = brace.start()
        elif (brace[0], depth) == ("}", 1):
            cells = array.initializer[start : brace.end()].split(",")
            rows.append(sum(1 for cell in cells if cell.strip("{} \t\n")))
    values = array.values()
    if not values.size:
        raise InputError(f"{array.label} is empty")
    if rows and (len(set(rows)) > 1 or sum(rows) != values.size):
        raise InputError("its rows are not all of one length")
    return values.reshape(len(rows), rows[0]) if rows else values


def _as_declared(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """C wraps 0x80 to -128 in a signed type, but anything wider is a mistake."""
    span = 256**dtype.itemsize
    if dtype.kind != "f" and (values.dtype.kind == "f" or ((values < -span // 2) | (values >= span)).any()):
        raise InputError(f"it is declared as {dtype}, but holds values from {values.min()} to {values.max()}")
    return values.astype(dtype)
