"""Routines and assemblies as text. A `?` is an extent or a stride that each call supplies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from circlet.pal.compiler.assembly import (
    Address,
    Assembly,
    Call,
    Callback,
    Choice,
    Command,
    CountedLoop,
    OpenLoop,
    Parallel,
)
from circlet.pal.compiler.routine import Instruction, Instructions, Routine
from circlet.pal.ir.extents import text
from circlet.pal.ir.operations import Op
from circlet.pal.ir.printer import PREFIXES, indented, listed, operation_text
from circlet.pal.ir.views import Counter, Role


def assembly_text(assembly: Assembly) -> str:
    names = {routine: f"r{number}" for number, routine in enumerate(assembly.routines)}
    constants = sum(constant.nbytes for constant in assembly.constants)
    lines = [f"assembly: {text(assembly.work_bytes)} bytes of working memory, {constants} of constants"]
    lines += indented(_AssemblyPrinter(assembly, names).block(assembly.commands))
    return "\n\n".join(["\n".join(lines), *map(_routine_text, names, names.values())])


def _routine_text(routine: Routine, name: str) -> str:
    kept, depth = routine.extents[: routine.kept], routine.extents[routine.kept :]
    how = [part for part in (routine.reduction, routine.multiply and routine.multiply.value) if part]
    over = [f"over [{listed(depth)}]"] if depth else []
    head = " ".join([routine.method.value, *how, f"[{listed(kept)}]", *over])
    lines = [f"a{i}: {each.dtype} by {listed(each.strides)}" for i, each in enumerate(routine.operands)]
    if routine.inner:
        lines += _assignments(routine.inner, "u", "acc" if depth else "offset")
    lines += _assignments(routine.value, "v", "a0")
    title = f"{name}: {head}, tile {listed(routine.tile.size)}, {routine.lanes} lanes"
    return "\n".join([title, *indented(lines)])


def _assignments(instructions: Instructions, prefix: str, result: str) -> Iterator[str]:
    """Leaves are written where they are used."""
    texts: list[str] = []
    count = 0
    for instruction in instructions:
        shown = _expression(instruction, [texts[position] for position in instruction.args])
        if len(texts) == len(instructions) - 1:
            yield f"{result} = {shown}"
        elif instruction.args:
            yield f"{prefix}{count}: {instruction.type} = {shown}"
            shown, count = f"{prefix}{count}", count + 1
        texts.append(shown)


def _expression(instruction: Instruction, args: list[str]) -> str:
    op, _, _, detail = instruction
    match op:
        case Op.LITERAL:
            return str(detail)
        case Op.PARAMETER:
            return f"p{detail}"
        case Op.ACCUMULATOR:
            return "acc"
        case Op.LOAD:
            return f"a{detail}[{args[0]}]" if args else f"a{detail}"
        case Op.LOOK_UP:
            args = [f"a{detail[0]}", *args]
    return operation_text(op, args)


class _AssemblyPrinter:
    def __init__(self, assembly: Assembly, names: dict[Routine, str]) -> None:
        self._assembly, self._names = assembly, names
        self._counters: dict[Counter, str] = {}

    def block(self, commands: Sequence[Command]) -> Iterator[str]:
        for command in commands:
            match command:
                case Call():
                    numbers = map(text, [*command.parameters, *command.arguments])
                    words = ", ".join([*map(self._address, command.operands), *numbers])
                    yield f"{self._names[command.routine]}({words})  # {command.origin.label}"
                case Parallel():
                    yield "parallel:"
                    yield from indented(self.block(command.calls))
                case Callback():
                    yield f"python  # {command.step.origin.label}"
                case CountedLoop():
                    name = self._counters[command.counter] = f"i{len(self._counters)}"
                    yield f"repeat {name} < {text(command.turns)}:"
                    yield from indented(self.block(command.body))
                case OpenLoop():
                    yield "loop:"
                    yield from indented(self.block(command.test))
                    yield f"  break unless {self._address(command.flag)}"
                    yield from indented(self.block(command.body))
                case Choice():
                    yield f"if {self._address(command.flag)}:"
                    yield from indented(self.block(command.if_true))
                    yield "else:"
                    yield from indented(self.block(command.if_false))

    def _address(self, address: Address) -> str:
        role, number, offset, moves = address
        base = f"{PREFIXES[role]}{number}"
        if role is Role.TEMPORARY:
            base, offset = "work", offset + self._assembly.temporaries[number].offset
        shifts = [f"{text(stride)}*{self._counters[counter]}" for counter, stride in moves]
        return "+".join([base, *([text(offset)] if text(offset) != "0" else []), *shifts])
