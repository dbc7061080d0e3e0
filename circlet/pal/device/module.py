"""Writes assemblies as an LLVM module: a function for each routine, and the C functions that call them."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from circlet.errors import CircletError, InputError, Origin
from circlet.limits import Limits
from circlet.pal.compiler.assembly import (
    Address,
    Assembly,
    Call,
    Callback,
    Choice,
    Command,
    CountedLoop,
    OpenLoop,
)
from circlet.pal.compiler.llvm.builder import (
    F32,
    I8,
    I32,
    I64,
    IR,
    POINTER,
    SCALARS,
    VOID,
    Builder,
    Type,
    const,
    is_float,
)
from circlet.pal.compiler.llvm.internals import add_attributes
from circlet.pal.compiler.mcu.emitters import emit_routine
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Routine
from circlet.pal.device.hooks import HookCall, type_code
from circlet.pal.device.multiply_add import FusingBuilder, write_multiply_add
from circlet.pal.ir.operations import Op
from circlet.pal.ir.views import Array, Counter, Role
from circlet.pal.memory.overlap import ALIGNMENT

Places: TypeAlias = Mapping[Role, Sequence[int]]
"""The offset of each of an assembly's buffers, in the arena or else in the state."""

ROUTINE_SUFFIX = "_routine"
"""Between the model's name and a routine's number."""
_FLOAT_TYPES = (ir.HalfType, ir.FloatType, ir.DoubleType)


class Code(NamedTuple):
    """A module as an object file, or as C. The sizes of the code and the frames of C are estimates."""

    content: bytes
    library_calls: tuple[str, ...] | None
    """None for an object that is not ELF."""
    flash_bytes: int
    frames: Mapping[str, int]
    """The stack that each function takes."""


class _Convention:
    """A routine takes the number of its call's origin, and then whatever differs between its calls.

    It does not read that number, which lets an emulator tell the layers apart. It returns 0, or one more
    than the number of the check that failed.
    """

    def __init__(self, run: _RunWriter, name: str, calls: Sequence[Call]) -> None:
        self._run, self._first, routine, writer = run, calls[0], calls[0].routine, run.writer
        kinds = {i.detail: SCALARS[i.type] for i in routine.value + routine.inner if i.op is Op.PARAMETER}
        index = SCALARS[f"i{writer.target.pointer_bits}"]
        self.passed: dict[tuple[str, int], Type] = {}
        for number, address in enumerate(self._first.operands):
            is_fixed = address.role is Role.CONSTANT and not address.moves
            if not is_fixed or len({run.identity(call.operands[number]) for call in calls}) > 1:
                self.passed["operands", number] = POINTER
        for number, word in enumerate(self._first.parameters):
            if any(call.parameters[number] != word for call in calls):
                self.passed["parameters", number] = kinds[number]
        self.passed |= {("arguments", number): index for number in range(len(self._first.arguments))}
        self.can_fail = bool(self._first.messages)
        self.builder = writer.builder(name, I32 if self.can_fail else VOID, [I32, *self.passed.values()])
        self.builder.function.linkage = "internal"
        self._values = dict(zip(self.passed, self.builder.args[1:], strict=True))

    def operand(self, number: int) -> IR:
        passed = self._values.get(("operands", number))
        return passed or self._run.constant_address(self.builder, self._first.operands[number])

    def parameter(self, number: int, kind: Type) -> IR:
        return self._values.get(("parameters", number)) or _from_bits(kind, self._first.parameters[number])

    def argument(self, number: int) -> IR:
        return self._values["arguments", number]

    def fail(self, check: int) -> None:
        self.builder.effect("ret", const(I32, check + 1))

    def succeed(self) -> None:
        self.builder.effect(*(("ret", const(I32, 0)) if self.can_fail else ("ret_void",)))


def _from_bits(kind: Type, word: int) -> IR:
    if is_float(kind):
        return const(kind, struct.unpack("<f4x" if kind is F32 else "<d", struct.pack("<q", word))[0])
    return const(kind, word)


class Placed(NamedTuple):
    """An assembly, and where its buffers are."""

    assembly: Assembly
    places: Places


class ModuleWriter:
    """Holds what the functions of a module share: its constants, and the numbers of origins and failures."""

    def __init__(self, target: Microcontroller, name: str, limits: Limits) -> None:
        self.target, self.name, self.limits = target, name, limits
        self.module = ir.Module(name)
        self.origins: dict[Origin, int] = {}
        """The numbers that routines are called with."""
        self.failures: list[CircletError] = []
        """What each code of a run function means, from 1 up."""
        self.callers: dict[str, list[Origin]] = {}
        """By the name of each routine's function."""
        self._constants: dict[bytes, IR] = {}

    def write_run(self, name: str, placed: Placed) -> IR:
        """Write an assembly's routines, and give the function `int (arena, state)` that calls them."""
        return _RunWriter(self, name, placed).function

    def write_accessors(self, places: Places) -> None:
        for role, word in ((Role.INPUT, "input"), (Role.OUTPUT, "output")):
            for number, offset in enumerate(places[role]):
                builder = self.builder(f"{self.name}_{word}{number}", POINTER, [POINTER])
                builder.effect("ret", builder.advance(builder.args[0], I8, offset))

    def write_reset(self, initial_values: Iterable[tuple[Array, int]]) -> None:
        """Each is the bytes that a part of the state starts from, and its offset."""
        builder = self.builder(f"{self.name}_reset", VOID, [POINTER])
        for initial, offset in initial_values:
            for index in builder.loop(initial.nbytes):
                if (initial == initial[:1]).all():
                    byte = const(I8, int(initial[:1].sum()))
                else:
                    byte = builder.read(builder.advance(self.constant(initial), I8, index), I8)
                builder.write(byte, builder.advance(builder.advance(builder.args[0], I8, offset), I8, index))
        builder.effect("ret_void")

    def stack_bytes(self, frames: Mapping[str, int]) -> int:
        """Of the deepest chain of calls, given each function's own frame."""
        return_address = 8 * (self.target.pointer_bits == 64)

        @cache
        def depth(name: str) -> int:
            blocks = self.module.globals[name].blocks
            called = {getattr(each, "callee", None) for block in blocks for each in block.instructions}
            deepest = max((depth(each.name) for each in called if isinstance(each, ir.Function)), default=0)
            return frames.get(name, 0) + return_address + deepest if blocks else 0

        return max(depth(function.name) for function in self.module.functions)

    @property
    def has_floats(self) -> bool:
        blocks = (block for function in self.module.functions for block in function.blocks)
        kinds = {value.type for block in blocks for each in block.instructions for value in each.operands}
        return any(isinstance(getattr(kind, "element", kind), _FLOAT_TYPES) for kind in kinds)

    def builder(self, name: str, result: Type, parameters: Sequence[Type]) -> Builder:
        target = self.target
        builder = FusingBuilder(self.module, name, result, parameters, target.pointer_bits, target.lanes)
        if not (target.has_fma or target.is_source):
            builder.multiply_add = self._multiply_add
        # LLVM then reports every frame's size. A red zone would be stack that it does not count.
        add_attributes(builder.function, '"warn-stack-size"="0"', "noredzone")
        builder.function.section = "" if target.name == "host" else f".text.{self.name}"
        return builder

    def _multiply_add(self) -> IR:
        if (name := f"{self.name}_multiply_add") not in self.module.globals:
            builder = self.builder(name, F32, [F32] * 3)
            builder.function.linkage = "internal"
            write_multiply_add(builder)
        return self.module.globals[name]

    def constant(self, array: Array) -> IR:
        content = array.tobytes()
        if content not in self._constants:
            kind = ir.ArrayType(I8, len(content))
            stored = ir.GlobalVariable(self.module, kind, f"{self.name}_constant{len(self._constants)}")
            stored.initializer = ir.Constant(kind, bytearray(content))
            stored.global_constant, stored.linkage, stored.align = True, "internal", ALIGNMENT
            stored.section = "" if self.target.name == "host" else f".rodata.{self.name}"
            stored.type = POINTER
            self._constants[content] = stored
        return self._constants[content]


class _RunWriter:
    """Writes one assembly into a module."""

    def __init__(self, writer: ModuleWriter, name: str, placed: Placed) -> None:
        self.writer, (self._assembly, self._places) = writer, placed
        self._counters: dict[Counter, IR] = {}
        calls: dict[Routine, list[Call]] = defaultdict(list)
        for call in self._assembly.calls:
            calls[call.routine].append(call)
        self._routines: dict[Routine, _Convention] = {}
        for routine in calls:
            function = f"{writer.name}{ROUTINE_SUFFIX}{len(writer.callers)}"
            writer.callers[function] = list(dict.fromkeys(call.origin for call in calls[routine]))
            self._routines[routine] = _Convention(self, function, calls[routine])
            emit_routine(routine, writer.target, self._routines[routine])
        self._run = builder = writer.builder(name, I32, [POINTER, POINTER])
        self.function = builder.function
        self._iterations = builder.effect("alloca", I64)
        self._iterations.type = POINTER
        builder.write(const(I64, 0), self._iterations)
        self._block(self._assembly.commands)
        builder.effect("ret", const(I32, 0))

    def constant_address(self, builder: Builder, address: Address) -> IR:
        return builder.advance(self._constant(address.number), I8, address.offset)

    def identity(self, address: Address) -> Hashable:
        """Equal constants are stored once, and so are the same operand."""
        if address.role is not Role.CONSTANT:
            return address
        return self._constant(address.number), address.offset, address.moves

    def _constant(self, number: int) -> IR:
        return self.writer.constant(self._assembly.constants[number])

    def _block(self, commands: Sequence[Command]) -> None:
        for command in commands:
            match command:
                case Call():
                    self._call(command)
                case Callback(step=HookCall() as step):
                    self._call_hook(step, command.addresses[step.values.buffer])
                case CountedLoop():
                    for index in self._run.loop(command.turns):
                        self._counters[command.counter] = index
                        self._block(command.body)
                case OpenLoop():
                    self._open_loop(command)
                case Choice():
                    is_set = self._flag(command.flag)
                    with self._run.when(is_set):
                        self._block(command.if_true)
                    with self._run.when(self._run.pure("not_", is_set)):
                        self._block(command.if_false)
                case _:
                    raise AssertionError(f"a device has no {type(command).__name__}")

    def _call(self, call: Call) -> None:
        builder, routine = self._run, self._routines[call.routine]
        arguments = [const(I32, self.writer.origins.setdefault(call.origin, len(self.writer.origins)))]
        for (field, number), kind in routine.passed.items():
            given = getattr(call, field)[number]
            arguments.append(self._address(given) if field == "operands" else _from_bits(kind, given))
        status = builder.effect("call", routine.builder.function, arguments)
        if routine.can_fail:
            with builder.when(builder.pure("icmp_signed", "!=", status, const(I32, 0))):
                builder.effect("ret", builder.pure("add", status, const(I32, len(self.writer.failures))))
            self.writer.failures += [InputError(message).at(call.origin) for message in call.messages]

    def _call_hook(self, step: HookCall, buffer: Address) -> None:
        view = step.values
        values = self._address(buffer._replace(offset=view.offset * view.dtype.itemsize))
        node, output, kind, count = (
            const(I32, n) for n in (step.origin.node, step.output, type_code(view.dtype), view.size)
        )
        self._run.call(f"{self.writer.name}_hook", VOID, node, output, kind, values, count)

    def _open_loop(self, loop: OpenLoop) -> None:
        builder = self._run
        with builder.until() as leave_unless:
            self._block(loop.test)
            leave_unless(self._flag(loop.flag))
            used = builder.fetch(self._iterations, I64, ALIGNMENT)
            used = builder.pure("add", used, const(I64, min(loop.source.weight(self.writer.limits), 2**61)))
            builder.write(used, self._iterations)
            self.writer.failures.append(loop.source.endless(self.writer.limits))
            most = const(I64, min(self.writer.limits.loop_iterations, 2**61))
            with builder.when(builder.pure("icmp_signed", ">", used, most)):
                builder.effect("ret", const(I32, len(self.writer.failures)))
            self._block(loop.body)

    def _flag(self, address: Address) -> IR:
        flag = self._run.fetch(self._address(address), I8, 1)
        return self._run.pure("icmp_signed", "!=", flag, const(I8, 0))

    def _address(self, address: Address) -> IR:
        """Worked out at each use: kept for the next, it would only take up the stack."""
        builder, (role, number, offset, moves) = self._run, address
        if role is Role.CONSTANT:
            base = self._constant(number)
        else:
            base, offset = builder.args[role is Role.STATE], offset + self._places[role][number]
        distance = const(builder.index, offset)
        for counter, stride in moves:
            move = builder.effect("mul", self._counters[counter], const(builder.index, stride))
            distance = builder.effect("add", move, distance)
        return builder.effect("gep", base, [distance], source_etype=I8)
