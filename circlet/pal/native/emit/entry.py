"""The way in from Python: a CPython builtin function, so that a call costs a few hundred nanoseconds.

`enter(description, inputs)` checks a tuple of arrays against the description (see `abi.Entry`),
makes the output arrays, and runs the table on them with no copies. It gives None if they do not
match. It uses CPython's stable ABI, and the leading fields of an array, which NumPy's ABI fixes.
"""

from __future__ import annotations

from typing import Any

from circlet.pal.native.abi import NEW_ARRAY, Driver, Entry, Slot
from circlet.pal.native.emit.code import I8, I32, I64, IR, NULL, POINTER, VOID, Code, const
from circlet.pal.native.emit.driver import Words, compare

_TYPE, _DATA, _RANK, _EXTENTS, _DTYPE, _FLAGS = -1, 0, 1, 2, 5, 6
"""An array's fields, in words from the end of the object's header."""
_CONTIGUOUS_AND_ALIGNED = 0x101


def emit_entry(module: Any, driver: Driver) -> None:
    _Entry(module, driver).emit()


class _Entry:
    def __init__(self, module: Any, driver: Driver) -> None:
        self.code = code = Code(module, "enter", POINTER, [POINTER, POINTER])
        self.header = driver.object_header
        self.description = Words(code, self.fields(code.args[0]).get(_DATA, POINTER))
        self.frame = Words(code, self.description.get(Entry.FRAME, POINTER))
        self.cursor = [self.description.address(Entry.ARRAYS)]

    def emit(self) -> None:
        code, description, frame = self.code, self.description, self.frame
        inputs, count = code.args[1], description.get(Entry.INPUTS)
        self.decline_if(compare(code, code.call("PyTuple_Size", I64, inputs), "!=", count))
        for number in code.loop(count, carry=self.cursor):
            self.bind(number, self.check(code.call("PyTuple_GetItem", POINTER, inputs, number)))
        outputs = code.call("PyTuple_New", POINTER, description.get(Entry.OUTPUTS))
        with code.when(code.effect("icmp_unsigned", "==", outputs, NULL)):
            code.effect("ret", NULL)
        for number in code.loop(description.get(Entry.OUTPUTS), carry=self.cursor):
            self.bind(code.effect("add", count, number), self.allocate(outputs, number))

        frame.set(Slot.RESUME, description.get(Entry.TABLE))
        frame.set(Slot.SAMPLES, 1)
        frame.set(Slot.ITERATIONS, 0)
        releases_gil = description.get(Entry.RELEASES_GIL)
        with code.when(compare(code, releases_gil, "==", 0)):
            code.call("run", I64, frame.start)
        with code.when(compare(code, releases_gil, "!=", 0)):
            thread = code.call("PyEval_SaveThread", POINTER)
            code.call("run", I64, frame.start)
            code.call("PyEval_RestoreThread", VOID, thread)
        with code.when(compare(code, frame.get(Slot.STATUS), "!=", 0)):
            result = code.call("PyObject_CallObject", POINTER, description.get(Entry.RESUME, POINTER), NULL)
            self.fail_if_null(result, outputs)
            code.call("Py_DecRef", VOID, result)
        code.effect("ret", outputs)

    def fields(self, array: IR) -> Words:
        return Words(self.code, self.code.advance(array, I8, self.header))

    def next_array(self) -> tuple[IR, IR, Words]:
        """The dtype, rank and extents that the description holds next."""
        entry = Words(self.code, self.cursor[0])
        rank, extents = entry.get(1), Words(self.code, entry.address(2))
        self.cursor[0] = extents.address(rank)
        return entry.get(0, POINTER), rank, extents

    def check(self, array: IR) -> IR:
        code, fields = self.code, self.fields(array)
        dtype, rank, extents = self.next_array()
        self.decline_if(compare(code, fields.get(_TYPE), "!=", self.description.get(Entry.ARRAY_TYPE)))
        self.decline_if(code.effect("icmp_unsigned", "!=", fields.get(_DTYPE, POINTER), dtype))
        self.decline_if(compare(code, fields.get(_RANK, I32), "!=", code.effect("trunc", rank, I32)))
        flags = code.effect("and_", fields.get(_FLAGS, I32), const(I32, _CONTIGUOUS_AND_ALIGNED))
        self.decline_if(compare(code, flags, "!=", _CONTIGUOUS_AND_ALIGNED))
        found = Words(code, fields.get(_EXTENTS, POINTER))
        for axis in code.loop(rank):
            self.decline_if(compare(code, found.get(axis), "!=", extents.get(axis)))
        return array

    def allocate(self, outputs: IR, number: IR) -> IR:
        code = self.code
        dtype, rank, extents = self.next_array()
        code.call("Py_IncRef", VOID, dtype)  # the new array takes this reference
        kind, rank = self.description.get(Entry.ARRAY_TYPE, POINTER), code.effect("trunc", rank, I32)
        array = code.call(
            NEW_ARRAY, POINTER, kind, dtype, rank, extents.start, NULL, NULL, const(I32, 0), NULL
        )
        self.fail_if_null(array, outputs)
        code.call("PyTuple_SetItem", I32, outputs, number, array)
        return array

    def bind(self, number: IR, array: IR) -> None:
        self.frame.set(
            self.code.effect("add", number, const(I64, Slot.ARRAYS)), self.fields(array).get(_DATA)
        )

    def decline_if(self, condition: IR) -> None:
        with self.code.when(condition):
            none = self.description.get(Entry.NONE, POINTER)
            self.code.call("Py_IncRef", VOID, none)
            self.code.effect("ret", none)

    def fail_if_null(self, result: IR, outputs: IR) -> None:
        """Pass on the exception that Python has set."""
        with self.code.when(self.code.effect("icmp_unsigned", "==", result, NULL)):
            self.code.call("Py_DecRef", VOID, outputs)
            self.code.effect("ret", NULL)
