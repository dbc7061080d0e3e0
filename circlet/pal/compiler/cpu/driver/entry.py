"""The way in from Python: a CPython builtin function, so that a call costs a few hundred nanoseconds.

`enter(description, inputs)` checks a tuple of arrays against the description (see `abi.Entry`),
resizes the commands for new open extents, makes the output arrays, and runs the commands on them with no
copies. It gives None if they do not match. It uses CPython's stable ABI, and the fields of an array
that `cpython` describes.
"""

from __future__ import annotations

from typing import Any

from circlet.pal.compiler.cpu.driver.builder import DriverBuilder, Memory
from circlet.pal.compiler.llvm.builder import I8, I32, I64, IR, NULL, POINTER, VOID, Type, const
from circlet.pal.cpython import CONTIGUOUS_AND_ALIGNED, NEW_ARRAY, OBJECT_HEADER_BYTES, ArrayField, DtypeField
from circlet.pal.image.abi import Entry, Slot

_BRIEF_CYCLES = 10_000
"""Releasing the GIL for less than this would cost other threads more than it gives them."""


def emit_entry(module: Any) -> None:
    _Entry(module).emit()


class _Entry:
    def __init__(self, module: Any) -> None:
        self.builder = builder = DriverBuilder(module, "enter", POINTER, [POINTER, POINTER])
        self.description = Memory(builder, self.fields(builder.args[0]).get(ArrayField.DATA, POINTER))
        self.frame = Memory(builder, self.description.get(Entry.FRAME, POINTER))
        self.cursor = [self.description.address(Entry.ARRAYS)]

    def emit(self) -> None:
        builder, description, frame = self.builder, self.description, self.frame
        inputs, count = builder.args[1], description.get(Entry.INPUTS)
        self.decline_if(builder.call("PyTuple_Size", I64, inputs), "!=", count)
        for number in builder.loop(count, carry=self.cursor):
            self.bind(number, self.check(builder.call("PyTuple_GetItem", POINTER, inputs, number)))
        with builder.if_(description.get(Entry.IS_STALE), "!=", 0):
            passed = builder.call("resize", I64, description.get(Entry.SCRIPT, POINTER))
            self.decline_if(passed, "==", 0)
            description.set(Entry.IS_STALE, 0)
        cycles = description.get(Entry.CYCLES)
        self.decline_if(description.get(Entry.WORK_BYTES), ">", description.get(Entry.CAPACITY))
        self.decline_if(description.get(Entry.CREDIT), "<", cycles)
        description.increase(Entry.CREDIT, builder.effect("neg", cycles))
        outputs = builder.call("PyTuple_New", POINTER, description.get(Entry.OUTPUTS))
        with builder.if_(outputs, "==", NULL):
            builder.effect("ret", NULL)
        for number in builder.loop(description.get(Entry.OUTPUTS), carry=self.cursor):
            self.bind(builder.add(count, number), self.allocate(outputs, number))

        frame.set(Slot.RESUME, description.get(Entry.COMMANDS))
        frame.set(Slot.SAMPLES, description.get(Entry.SAMPLES))
        frame.set(Slot.ITERATIONS, 0)
        with builder.if_(cycles, "<=", _BRIEF_CYCLES):
            builder.call("run", I64, frame.start)
        with builder.if_(cycles, ">", _BRIEF_CYCLES):
            thread = builder.call("PyEval_SaveThread", POINTER)
            builder.call("run", I64, frame.start)
            builder.call("PyEval_RestoreThread", VOID, thread)
        with builder.if_(frame.get(Slot.STATUS), "!=", 0):
            resume = description.get(Entry.RESUME, POINTER)
            result = builder.call("PyObject_CallObject", POINTER, resume, NULL)
            self.fail_if_null(result, outputs)
            builder.call("Py_DecRef", VOID, result)
        builder.effect("ret", outputs)

    def fields(self, array: IR) -> Memory:
        return Memory(self.builder, self.builder.advance(array, I8, OBJECT_HEADER_BYTES))

    def next_array(self) -> tuple[IR, IR, IR, Memory]:
        """The dtype, open axes, rank and extents that the description holds next."""
        entry = Memory(self.builder, self.cursor[0])
        rank, extents = entry.get(2), Memory(self.builder, entry.address(3))
        self.cursor[0] = extents.address(rank)
        return entry.get(0, POINTER), entry.get(1), rank, extents

    def check(self, array: IR) -> IR:
        builder, fields = self.builder, self.fields(array)
        dtype, open_axes, rank, extents = self.next_array()
        self.decline_if(fields.get(ArrayField.TYPE), "!=", self.description.get(Entry.ARRAY_TYPE))
        self.check_dtype(fields.get(ArrayField.DTYPE, POINTER), dtype)
        self.decline_if(fields.get(ArrayField.RANK, I32), "!=", builder.effect("trunc", rank, I32))
        flags = builder.effect("and_", fields.get(ArrayField.FLAGS, I32), const(I32, CONTIGUOUS_AND_ALIGNED))
        self.decline_if(flags, "!=", CONTIGUOUS_AND_ALIGNED)
        found = Memory(builder, fields.get(ArrayField.EXTENTS, POINTER))
        for axis in builder.loop(rank):
            with builder.if_(found.get(axis), "!=", extents.get(axis)):
                is_open = builder.effect("and_", builder.effect("lshr", open_axes, axis), const(I64, 1))
                self.decline_if(is_open, "==", 0)
                extents.set(axis, found.get(axis))
                self.description.set(Entry.IS_STALE, 1)
        return array

    def check_dtype(self, found: IR, wanted: IR) -> None:
        """An equal dtype need not be the same object: that of an unpickled array never is."""
        builder = self.builder

        def field(dtype: IR, offset: int, kind: Type) -> IR:
            return builder.read(builder.advance(dtype, I8, OBJECT_HEADER_BYTES + offset), kind, pinned=True)

        with builder.if_(found, "!=", wanted):
            self.decline_if(field(found, DtypeField.BYTE_ORDER, I8), "==", ord(">"))
            for offset, kind in ((DtypeField.KIND, I8), (DtypeField.ITEM_SIZE, I64)):
                self.decline_if(field(found, offset, kind), "!=", field(wanted, offset, kind))

    def allocate(self, outputs: IR, number: IR) -> IR:
        builder = self.builder
        dtype, _, rank, extents = self.next_array()
        builder.call("Py_IncRef", VOID, dtype)  # the new array takes this reference
        kind, rank = self.description.get(Entry.ARRAY_TYPE, POINTER), builder.effect("trunc", rank, I32)
        array = builder.call(
            NEW_ARRAY, POINTER, kind, dtype, rank, extents.start, NULL, NULL, const(I32, 0), NULL
        )
        self.fail_if_null(array, outputs)
        builder.call("PyTuple_SetItem", I32, outputs, number, array)
        return array

    def bind(self, number: IR, array: IR) -> None:
        self.frame.set(self.builder.add(number, Slot.ARRAYS), self.fields(array).get(ArrayField.DATA))

    def decline_if(self, a: IR, relation: str, b: IR | int) -> None:
        with self.builder.if_(a, relation, b):
            none = self.description.get(Entry.NONE, POINTER)
            self.builder.call("Py_IncRef", VOID, none)
            self.builder.effect("ret", none)

    def fail_if_null(self, result: IR, outputs: IR) -> None:
        """Pass on the exception that Python has set."""
        with self.builder.if_(result, "==", NULL):
            self.builder.call("Py_DecRef", VOID, outputs)
            self.builder.effect("ret", NULL)
