"""All that we assume of CPython and NumPy beyond their documented Python interfaces.

`check` holds the assumptions to the running versions, before any code is loaded.
"""

from __future__ import annotations

import ctypes
import enum
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from circlet.errors import UnsupportedError

OBJECT_HEADER_BYTES = object.__basicsize__
"""What precedes a Python object's own fields. Its last word is the object's type."""


class ArrayField(enum.IntEnum):
    """In words from the end of an array's header, as in NumPy's `PyArrayObject_fields`."""

    TYPE = -1
    DATA = 0
    RANK = 1
    EXTENTS = 2
    DTYPE = 5
    FLAGS = 6


class DtypeField(enum.IntEnum):
    """In bytes from the end of a dtype's header, as in NumPy's `PyArray_Descr`."""

    KIND = 8
    BYTE_ORDER = 10
    ITEM_SIZE = 24


CONTIGUOUS_AND_ALIGNED = 0x101
"""Bits of `ArrayField.FLAGS`."""

NEW_ARRAY = "PyArray_NewFromDescr"
_NUMPY_FUNCTIONS = {"PyArray_GetNDArrayCVersion": 0, NEW_ARRAY: 94}
"""Their places in NumPy's table of C functions."""
_NUMPY_ABI = 0x2000000
_TAKES_ONE_ARGUMENT = 0x8  # CPython's METH_O


def c_function(name: str) -> int:
    """The address of a function of NumPy's C interface, or of CPython's stable ABI."""
    if name not in _NUMPY_FUNCTIONS:
        return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
    from numpy._core._multiarray_umath import _ARRAY_API

    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    return int(
        prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(_ARRAY_API, None)[_NUMPY_FUNCTIONS[name]]
    )


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def builtin(address: int, first: Any) -> Callable[[Any], Any]:
    """Machine code that takes two Python objects, as a builtin function with the `first` one bound."""
    # A builtin points at its definition without owning it, but it does own `first`.
    first.definition = _MethodDefinition(b"circlet_enter", address, _TAKES_ONE_ARGUMENT, None)
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    function: Callable[[Any], Any] = prototype(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(first.definition), first, None
    )
    return function


def _field(owner: object, offset: int, kind: Any) -> Any:
    return kind.from_address(id(owner) + OBJECT_HEADER_BYTES + offset).value


def _knows_python() -> bool:
    is_usual = sys.implementation.name == "cpython" and sys.byteorder == "little"
    return (
        is_usual
        and sys.maxsize > 2**32
        and _field(check, 8 * ArrayField.TYPE, ctypes.c_int64) == id(type(check))
    )


def _knows_numpy() -> bool:
    if ctypes.PYFUNCTYPE(ctypes.c_uint)(c_function("PyArray_GetNDArrayCVersion"))() != _NUMPY_ABI:
        return False
    probe = np.zeros((3, 5), ">i2")
    word = {field: _field(probe, 8 * field, ctypes.c_int64) for field in ArrayField}
    return (
        (word[ArrayField.DATA], word[ArrayField.DTYPE]) == (probe.ctypes.data, id(probe.dtype))
        and word[ArrayField.RANK] & 0xFF == probe.ndim
        and word[ArrayField.FLAGS] & CONTIGUOUS_AND_ALIGNED == CONTIGUOUS_AND_ALIGNED
        and tuple((ctypes.c_int64 * 2).from_address(word[ArrayField.EXTENTS])) == probe.shape
        and _field(probe.dtype, DtypeField.KIND, ctypes.c_char) == b"i"
        and _field(probe.dtype, DtypeField.BYTE_ORDER, ctypes.c_char) == b">"
        and _field(probe.dtype, DtypeField.ITEM_SIZE, ctypes.c_int64) == probe.itemsize
    )


def require_known(library: str, is_known: Callable[[], bool]) -> None:
    """Refuse to go on, rather than crash, where an assumption about `library` is false."""
    with suppress(AttributeError, ImportError, TypeError):
        if is_known():
            return
    raise UnsupportedError(
        f"the native PAL does not know the internals of this build of {library}; "
        "install the versions that circlet requires, or use the reference PAL"
    )


@cache
def check() -> None:
    require_known(f"Python {sys.version.split()[0]} ({sys.implementation.name})", _knows_python)
    require_known(f"NumPy {np.__version__}", _knows_numpy)
