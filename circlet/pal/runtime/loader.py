"""Loads an image: its code becomes executable, and its offsets become addresses."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from circlet.errors import UnsupportedError
from circlet.pal import cpython
from circlet.pal.image.abi import WORD, Entry
from circlet.pal.image.format import Code, Image, Stop
from circlet.pal.ir.constants import address_of, aligned_copy
from circlet.pal.ir.views import Array, Extents
from circlet.pal.processor import ExecutableMemory


class Argument(NamedTuple):
    """An input or an output."""

    dtype: np.dtype[Any]
    extents: Array
    """The words that hold its present shape."""
    open_axes: int
    """A bit for each axis whose size may change."""

    @property
    def shape(self) -> Extents:
        return tuple(self.extents.tolist())


class LoadedImage:
    def __init__(self, image: Image) -> None:
        cpython.check()
        self.image, self.code = image, load_code(image.code)
        self.words = words = aligned_copy(image.words)
        self.address = address_of(words)
        bases = [self.address, self.code.address, *map(address_of, [*image.constants, *image.state])]
        positions, chosen = image.relocations.T
        words[positions] += np.array(bases, np.int64)[chosen]
        arguments, position = [], int(Entry.ARRAYS)
        for dtype in map(np.dtype, image.types):
            words[position] = id(dtype)
            open_axes, rank = words[position + 1 : position + 3].tolist()
            position += 3 + rank
            arguments.append(Argument(dtype, words[position - rank : position], open_axes))
        self.inputs, self.outputs = arguments[: words[Entry.INPUTS]], arguments[words[Entry.INPUTS] :]
        self.has_open_axes = any(argument.open_axes for argument in self.inputs)
        self._functions: dict[str, Any] = {}

    @property
    def cycles(self) -> int:
        """The estimate for one pass through the commands, at the present shapes."""
        return int(self.words[Entry.CYCLES])

    @property
    def work_bytes(self) -> int:
        return int(self.words[Entry.WORK_BYTES])

    def address_of(self, function: str) -> int:
        return self.code.address + self.image.code.exports[function]

    def function(self, name: str, arguments: int) -> Any:
        """A function of the driver, on 64-bit words. Calling it releases the GIL."""
        if name not in self._functions:
            prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)
            self._functions[name] = prototype(self.address_of(name))
        return self._functions[name]

    def position_of(self, address: int) -> int:
        return (address - self.address) // WORD

    def stop_at(self, address: int) -> Stop | None:
        return self.image.stops.get(self.position_of(address))

    def resize(self, shapes: Sequence[Extents]) -> bool:
        """Take on these shapes of the inputs, unless they differ on a fixed axis or fail a guard."""
        for argument, shape in zip(self.inputs, shapes, strict=True):
            own = argument.shape
            if own != shape and (
                len(own) != len(shape)
                or any(
                    a != b
                    for axis, (a, b) in enumerate(zip(own, shape, strict=True))
                    if not argument.open_axes >> axis & 1
                )
            ):
                return False
        if not self.has_open_axes:
            return True
        for argument, shape in zip(self.inputs, shapes, strict=True):
            argument.extents[:] = shape
        is_valid = bool(self.function("resize", 1)(int(self.words[Entry.SCRIPT])))
        self.words[Entry.IS_STALE] = not is_valid
        return is_valid


def load_code(code: Code) -> ExecutableMemory:
    linked = code.bytes.copy()
    for name, offset in code.imports:
        linked[offset : offset + WORD].view(np.uint64)[0] = _library_function(name)
    return ExecutableMemory(linked)


@cache
def _library_function(name: str) -> int:
    if name.startswith("Py"):
        return cpython.c_function(name)
    # Windows has several C libraries loaded, which round differently.
    libraries = [ctypes.cdll.ucrtbase, ctypes.cdll.ntdll] if sys.platform == "win32" else [ctypes.pythonapi]
    for library in libraries:
        with suppress(AttributeError):
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    raise UnsupportedError(f"the generated code calls {name}, which this system's C library lacks")
