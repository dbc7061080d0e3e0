"""Writes an assembly as an LLVM module: a function for each routine, and the C functions that call them."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from circlet.errors import CircletError, InputError, Origin
from circlet.limits import Limits
from circlet.pal.compiler.assembly import Address, Assembly, Call, Choice, Command, CountedLoop, OpenLoop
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
from circlet.pal.compiler.llvm.microcontroller_builder import MicrocontrollerBuilder
from circlet.pal.compiler.mcu.emitters import emit_routine
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Routine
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

    def __init__(self, writer: ModuleWriter, name: str, calls: Sequence[Call]) -> None:
        self._writer, self._first, routine = writer, calls[0], calls[0].routine
        kinds = {i.detail: SCALARS[i.type] for i in routine.value + routine.inner if i.op is Op.PARAMETER}
        index = SCALARS[f"i{writer.target.pointer_bits}"]
        self.passed: dict[tuple[str, int], Type] = {}
        for number, address in enumerate(self._first.operands):
            is_fixed = address.role is Role.CONSTANT and not address.moves
            if not is_fixed or len({writer.identity(call.operands[number]) for call in calls}) > 1:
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
        return passed or self._writer.constant_address(self.builder, self._first.operands[number])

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


class ModuleWriter:
    def __init__(
        self, assembly: Assembly, places: Places, target: Microcontroller, name: str, limits: Limits
    ) -> None:
        self.target, self.name = target, name
        self._assembly, self._places, self._limits = assembly, places, limits
        self.module = ir.Module(name)
        self.origins: dict[Origin, int] = {}
        """The numbers that routines are called with."""
        self.failures: list[CircletError] = []
        """What each code of the run function means, from 1 up."""
        self._constants: dict[bytes, IR] = {}
        self._counters: dict[Counter, IR] = {}
        calls: dict[Routine, list[Call]] = defaultdict(list)
        for call in assembly.calls:
            calls[call.routine].append(call)
        self._routines: dict[Routine, _Convention] = {}
        self.callers: dict[str, list[Origin]] = {}
        """By the name of each routine's function."""
        for number, routine in enumerate(calls):
            function = f"{name}{ROUTINE_SUFFIX}{number}"
            self.callers[function] = list(dict.fromkeys(call.origin for call in calls[routine]))
            self._routines[routine] = _Convention(self, function, calls[routine])
            emit_routine(routine, target, self._routines[routine])
        self._write_run()
        self._write_reset()
        for role, word in ((Role.INPUT, "input"), (Role.OUTPUT, "output")):
            for number, offset in enumerate(places[role]):
                builder = self.builder(f"{name}_{word}{number}", POINTER, [POINTER])
                builder.effect("ret", builder.advance(builder.args[0], I8, offset))

    @property
    def has_floats(self) -> bool:
        blocks = (block for function in self.module.functions for block in function.blocks)
        kinds = {value.type for block in blocks for each in block.instructions for value in each.operands}
        return any(isinstance(getattr(kind, "element", kind), _FLOAT_TYPES) for kind in kinds)

    def builder(self, name: str, result: Type, parameters: Sequence[Type]) -> Builder:
        target = self.target
        builder = MicrocontrollerBuilder(
            self.module, name, result, parameters, target.pointer_bits, target.lanes
        )
        # LLVM then reports every frame's size. A red zone would be stack that it does not count.
        add_attributes(builder.function, '"warn-stack-size"="0"', "noredzone")
        builder.function.section = "" if target.name == "host" else f".text.{self.name}"
        return builder

    def constant_address(self, builder: Builder, address: Address) -> IR:
        return builder.advance(self._constant(self._assembly.constants[address.number]), I8, address.offset)

    def identity(self, address: Address) -> Hashable:
        """Equal constants are stored once, and so are the same operand."""
        if address.role is not Role.CONSTANT:
            return address
        return self._constant(self._assembly.constants[address.number]), address.offset, address.moves

    def _constant(self, array: Array) -> IR:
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

    def _write_reset(self) -> None:
        builder = self.builder(f"{self.name}_reset", VOID, [POINTER])
        for initial, offset in zip(self._assembly.state, self._places[Role.STATE], strict=True):
            for index in builder.loop(initial.nbytes):
                if (initial == initial[:1]).all():
                    byte = const(I8, int(initial[:1].sum()))
                else:
                    byte = builder.read(builder.advance(self._constant(initial), I8, index), I8)
                builder.write(byte, builder.advance(builder.advance(builder.args[0], I8, offset), I8, index))
        builder.effect("ret_void")

    def _write_run(self) -> None:
        self._run = builder = self.builder(f"{self.name}_run", I32, [POINTER, POINTER])
        self._iterations = builder.effect("alloca", I64)
        self._iterations.type = POINTER
        builder.write(const(I64, 0), self._iterations)
        self._block(self._assembly.commands)
        builder.effect("ret", const(I32, 0))

    def _block(self, commands: Sequence[Command]) -> None:
        for command in commands:
            match command:
                case Call():
                    self._call(command)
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
        arguments = [const(I32, self.origins.setdefault(call.origin, len(self.origins)))]
        for (field, number), kind in routine.passed.items():
            given = getattr(call, field)[number]
            arguments.append(self._address(given) if field == "operands" else _from_bits(kind, given))
        status = builder.effect("call", routine.builder.function, arguments)
        if routine.can_fail:
            with builder.when(builder.pure("icmp_signed", "!=", status, const(I32, 0))):
                builder.effect("ret", builder.pure("add", status, const(I32, len(self.failures))))
            self.failures += [InputError(message).at(call.origin) for message in call.messages]

    def _open_loop(self, loop: OpenLoop) -> None:
        builder = self._run
        with builder.until() as leave_unless:
            self._block(loop.test)
            leave_unless(self._flag(loop.flag))
            used = builder.fetch(self._iterations, I64, ALIGNMENT)
            used = builder.pure("add", used, const(I64, min(loop.source.weight(self._limits), 2**61)))
            builder.write(used, self._iterations)
            self.failures.append(loop.source.endless(self._limits))
            most = const(I64, min(self._limits.loop_iterations, 2**61))
            with builder.when(builder.pure("icmp_signed", ">", used, most)):
                builder.effect("ret", const(I32, len(self.failures)))
            self._block(loop.body)

    def _flag(self, address: Address) -> IR:
        flag = self._run.fetch(self._address(address), I8, 1)
        return self._run.pure("icmp_signed", "!=", flag, const(I8, 0))

    def _address(self, address: Address) -> IR:
        """Worked out at each use: kept for the next, it would only take up the stack."""
        builder, (role, number, offset, moves) = self._run, address
        if role is Role.CONSTANT:
            base = self._constant(self._assembly.constants[number])
        else:
            base, offset = builder.args[role is Role.STATE], offset + self._places[role][number]
        distance = const(builder.index, offset)
        for counter, stride in moves:
            move = builder.effect("mul", self._counters[counter], const(builder.index, stride))
            distance = builder.effect("add", move, distance)
        return builder.effect("gep", base, [distance], source_etype=I8)
