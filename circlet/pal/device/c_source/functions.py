"""An LLVM function's body as C: a variable for each lane of each value, and a label for each block."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from circlet.pal.compiler.llvm.builder import IR, Type
from circlet.pal.device.c_source import scalars
from circlet.pal.device.c_source.scalars import BITS, C_TYPES, Scalar, unprintable

_VARIABLE = re.compile(r"\bv\d+\b")


class _Statement(NamedTuple):
    text: str
    sets: str | None = None
    """The variable, if setting it is all that the statement does."""


class Body(NamedTuple):
    text: str
    operations: int
    """About how many instructions it takes."""
    kept_bytes: int
    """The size of the variables that outlive a block, which a compiler may have to keep on the stack."""


def type_name(kind: Type) -> str:
    """LLVM's name for a scalar type, or for a vector's lanes."""
    scalar = getattr(kind, "element", kind)
    name = "ptr" if isinstance(scalar, ir.PointerType) else str(scalar)
    if name not in C_TYPES:
        raise unprintable(f"the type {kind}")
    return name


def _lane_count(kind: Type) -> int:
    return int(kind.count) if isinstance(kind, ir.VectorType) else 1


def _byte_size(kind: Type) -> int:
    if type_name(kind) in ("i1", "ptr"):
        raise unprintable(f"memory of type {kind}")
    return _lane_count(kind) * BITS[type_name(kind)] // 8


def parameter_type(function: Any, kind: Type) -> str:
    """The C type of a parameter or a result. Those that firmware sees are pointers and `int`."""
    if isinstance(kind, ir.VoidType):
        return "void"
    public = {} if function.linkage == "internal" else {"ptr": "void *", "i32": "int"}
    return (C_TYPES | public)[type_name(kind)]


def print_body(function: Any, result_type: str) -> Body:
    """Its parameters are named a0, a1 and so on."""
    return _Printer(function, result_type).body()


def _in_order(entry: Any) -> list[Any]:
    """The blocks in reverse postorder, where each value is defined before its uses."""
    order, seen, pending = [], {entry}, [entry]
    while pending:
        targets = [each for each in pending[-1].terminator.operands if isinstance(each, ir.Block)]
        unseen = [each for each in targets if each not in seen]
        if unseen:
            seen.add(unseen[-1])
            pending.append(unseen[-1])
        else:
            order.append(pending.pop())
    return order[::-1]


def _phis(block: Any) -> list[Any]:
    return [each for each in block.instructions if isinstance(each, ir.PhiInstr)]


class _Printer:
    def __init__(self, function: Any, result_type: str) -> None:
        self._function, self._result_type = function, result_type
        self._blocks = _in_order(function.blocks[0])
        self._labels = {block: f"block{number}" for number, block in enumerate(self._blocks)}
        self._values: dict[int, list[Scalar]] = {}
        """The lanes of each value, by its id."""
        self._offsets: dict[str, tuple[str, int]] = {}
        """The base and the distance of each address that is a known number of bytes from another."""
        self._types: dict[str, str] = {}
        self._statements: list[_Statement] = []

    def body(self) -> Body:
        for number, argument in enumerate(self._function.args):
            kind = type_name(argument.type)
            is_public = parameter_type(self._function, argument.type) != C_TYPES[kind]
            self._values[id(argument)] = [
                Scalar(f"(({C_TYPES[kind]})a{number})" if is_public else f"a{number}", kind)
            ]
        for phi in (phi for block in self._blocks for phi in _phis(block)):
            lanes = [self._variable(type_name(phi.type)) for _ in range(_lane_count(phi.type))]
            self._statements += [_Statement(f"{C_TYPES[x.type]} {x.text};", x.text) for x in lanes]
            self._values[id(phi)] = lanes
        for block, following in zip(self._blocks, [*self._blocks[1:], None], strict=True):
            self._do(f"{self._labels[block]}:;")
            for instruction in block.instructions[:-1]:
                if not isinstance(instruction, ir.PhiInstr):
                    self._values[id(instruction)] = self._instruction(instruction)
            self._leave(block, following)
        return self._finished()

    def _finished(self) -> Body:
        """Leaves out the variables and labels that nothing needs, of which compilers would warn."""
        sources: dict[str | None, list[str]] = {}
        for text, sets in self._statements:
            sources.setdefault(sets, []).extend(_VARIABLE.findall(text))
        needed: set[str | None] = set()
        pending: list[str | None] = [None]
        while pending:
            if (name := pending.pop()) not in needed:
                needed.add(name)
                pending += sources.get(name, ())
        lines = [text for text, sets in self._statements if sets in needed]
        words = set(re.findall(r"goto block\d+|\ba\d+\b", "\n".join(lines)))
        unused = [f"(void)a{i};" for i in range(len(self._function.args)) if f"a{i}" not in words]
        lines = [line for line in unused + lines if not line.endswith(":;") or f"goto {line[:-2]}" in words]
        text = "\n".join(line if line.endswith(":;") else f"    {line}" for line in lines)
        blocks = Counter(name for block in text.split(":;") for name in set(_VARIABLE.findall(block)))
        kept = sum(
            max(BITS.get(self._types[name], 32) // 8, 4) for name, count in blocks.items() if count > 1
        )
        return Body(text, len(lines), kept)

    def _do(self, text: str) -> None:
        self._statements.append(_Statement(text))

    def _variable(self, kind: str) -> Scalar:
        name = f"v{len(self._types)}"
        self._types[name] = kind
        return Scalar(name, kind)

    def _define(self, kind: str, text: str) -> Scalar:
        variable = self._variable(kind)
        self._statements.append(_Statement(f"{C_TYPES[kind]} {variable.text} = {text};", variable.text))
        return variable

    def _lanes(self, value: IR) -> list[Scalar]:
        if isinstance(value, ir.GlobalVariable):
            return [Scalar(f"(uintptr_t){value.name}", "ptr")]
        if not isinstance(value, ir.Constant):
            return self._values[id(value)]
        spellings = [part.split()[-1].strip("()<>") for part in value.get_reference().split(",")]
        lanes = [scalars.literal(type_name(value.type), spelling) for spelling in spellings]
        return lanes * (_lane_count(value.type) // len(lanes))

    def _scalar(self, value: IR) -> Scalar:
        (only,) = self._lanes(value)
        return only

    def _known(self, value: IR) -> list[int]:
        numbers = [lane.number for lane in self._lanes(value) if lane.number is not None]
        if len(numbers) != _lane_count(value.type):
            raise unprintable("a lane that is chosen at run time")
        return numbers

    def _each_lane(self, instruction: IR, operands: Sequence[IR], text: Callable[..., str]) -> list[Scalar]:
        count = _lane_count(instruction.type)
        columns = [lanes * (count // len(lanes)) for lanes in map(self._lanes, operands)]
        return [self._define(type_name(instruction.type), text(*row)) for row in zip(*columns, strict=True)]

    def _instruction(self, instruction: IR) -> list[Scalar]:
        name, operands = instruction.opname, instruction.operands
        match name:
            case "load":
                return self._load(operands[0], instruction.type, instruction.align)
            case "store":
                self._store(operands[0], operands[1], instruction.align)
                return []
            case "getelementptr":
                return [self._advance(instruction)]
            case "alloca" if not operands:
                size, room = _byte_size(instruction.allocated_type), self._variable("i64").text
                self._statements.append(_Statement(f"uint64_t {room}[{-(-size // 8)}];", room))
                return [Scalar(f"(uintptr_t){room}", "ptr")]
            case "call":
                return self._call(instruction)
            case "extractelement":
                return [self._lanes(operands[0])[self._known(operands[1])[0]]]
            case "insertelement":
                lanes = list(self._lanes(operands[0]))
                lanes[self._known(operands[2])[0]] = self._scalar(operands[1])
                return lanes
            case "shufflevector":
                lanes = self._lanes(operands[0]) + self._lanes(operands[1])
                return [lanes[pick] for pick in self._known(operands[2])]
            case "bitcast" if _lane_count(operands[0].type) != _lane_count(instruction.type):
                return self._regroup(operands[0], instruction.type)
            case "select":
                return self._each_lane(instruction, operands, lambda *x: "{} ? {} : {}".format(*_texts(x)))
            case "fneg":
                return self._each_lane(instruction, operands, lambda x: f"-{x.text}")
            case "icmp" | "fcmp":
                return self._each_lane(
                    instruction, operands, lambda a, b: scalars.compare(instruction.op, *self._compared(a, b))
                )
        if isinstance(instruction, ir.CastInstr):
            kind = type_name(instruction.type)
            if kind == type_name(operands[0].type):
                return self._lanes(operands[0])
            return self._each_lane(instruction, operands, lambda x: scalars.convert(name, x, kind))
        if len(operands) != 2:
            raise unprintable(f"the instruction {name}")
        return self._each_lane(instruction, operands, lambda a, b: scalars.operate(name, a, b))

    def _compared(self, a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
        """Compilers warn of a comparison whose result they can see, so its operands go in variables."""

        def hidden(x: Scalar) -> Scalar:
            half = 2 ** (BITS.get(x.type, 32) - 1)
            is_limit = x.number in (0, -1, -half, half - 1)
            return self._define(x.type, x.text) if is_limit or a == b or x.type == "i1" else x

        return hidden(a), hidden(b)

    def _regroup(self, value: IR, kind: Type) -> list[Scalar]:
        """The same bytes in lanes of another size. A word that only carries narrow lanes is never formed."""
        if isinstance(value, ir.LoadInstr):
            return self._load(value.operands[0], kind, value.align)
        source, lanes = type_name(value.type), self._lanes(value)
        if isinstance(kind, ir.IntType) and source[0] == "i":
            shifted = [f"({C_TYPES[str(kind)]}){x.text} << {i * BITS[source]}" for i, x in enumerate(lanes)]
            return [self._define(str(kind), " | ".join(shifted))]
        raise unprintable(f"a cast from {value.type} to {kind}")

    def _places(self, pointer: IR, kind: Type, alignment: int | None) -> Iterator[str]:
        """For each lane, what follows LOAD or STORE, up to its address."""
        size = _byte_size(kind) // _lane_count(kind)
        ending = "" if (alignment or size) >= size else "_UNALIGNED"
        for lane in range(_lane_count(kind)):
            address = self._moved(self._scalar(pointer), lane * size).text
            yield f"{ending}({C_TYPES[type_name(kind)]}, {address}"

    def _load(self, pointer: IR, kind: Type, alignment: int | None) -> list[Scalar]:
        return [self._define(type_name(kind), f"LOAD{at})") for at in self._places(pointer, kind, alignment)]

    def _store(self, value: IR, pointer: IR, alignment: int | None) -> None:
        if getattr(value, "opname", "") == "bitcast" and _lane_count(value.operands[0].type) > 1:
            value = value.operands[0]
        for at, lane in zip(self._places(pointer, value.type, alignment), self._lanes(value), strict=True):
            self._do(f"STORE{at}, {lane.text});")

    def _moved(self, pointer: Scalar, distance: int) -> Scalar:
        """An expression, which a compiler can fold into a load."""
        base, offset = self._offsets.get(pointer.text, (pointer.text, 0))
        offset += distance
        text = f"({base} {'-' if offset < 0 else '+'} {abs(offset)})" if offset else base
        self._offsets[text] = base, offset
        return Scalar(text, "ptr")

    def _advance(self, instruction: IR) -> Scalar:
        if len(instruction.indices) != 1:
            raise unprintable("an address within an aggregate")
        pointer, count = self._scalar(instruction.pointer), self._scalar(instruction.indices[0])
        size = _byte_size(instruction.source_etype)
        if count.number is not None:
            return self._moved(pointer, count.number * size)
        return self._define(
            "ptr", f"{pointer.text} + (uintptr_t){scalars.signed(count)}" + f" * {size}" * (size > 1)
        )

    def _call(self, instruction: IR) -> list[Scalar]:
        callee, arguments = instruction.callee, instruction.args
        has_result = not isinstance(instruction.type, ir.VoidType)
        if isinstance(callee, ir.InlineAsm):  # if empty, it only steers LLVM's choice of registers
            if callee.asm or (has_result and len(arguments) != 1):
                raise unprintable(f"the assembly {callee.asm!r}")
            return self._lanes(arguments[0]) if has_result else []
        if callee.name.startswith("llvm.vector.reduce.and."):
            return [self._define(type_name(instruction.type), " & ".join(_texts(self._lanes(*arguments))))]
        if callee.name.startswith("llvm."):
            name = callee.name.removeprefix("llvm.").rpartition(".")[0]
            if not has_result or not arguments:
                raise unprintable(f"the intrinsic {name}")
            is_extreme = name[1:] in ("min", "max")
            return self._each_lane(
                instruction,
                arguments,
                lambda *x: scalars.intrinsic(name, *(self._compared(*x) if is_extreme else x)),
            )
        passed = [_cast(self._scalar(each), parameter_type(callee, each.type)) for each in arguments]
        call = f"{callee.name}({', '.join(passed)})"
        if not has_result:
            self._do(f"{call};")
            return []
        result = self._variable(type_name(instruction.type))
        self._do(
            f"{C_TYPES[result.type]} {result.text} = ({C_TYPES[result.type]}){call}; (void){result.text};"
        )
        return [result]

    def _leave(self, block: Any, following: Any) -> None:
        last = block.terminator
        match last.opname, last.operands:
            case "ret void", _:
                self._do("return;")
            case "ret", [value]:
                self._do(f"return {_cast(self._scalar(value), self._result_type)};")
            case "br", [target]:
                self._go(block, target, following)
            case "br", [condition, if_true, if_false]:
                test = self._scalar(condition).text
                if if_true is following:
                    test, if_true, if_false = f"!{test}", if_false, if_true
                self._do(f"if ({test}) {{")
                start = len(self._statements)
                self._go(block, if_true, None)
                self._statements[start:] = [
                    s._replace(text=f"    {s.text}") for s in self._statements[start:]
                ]
                self._do("}")
                self._go(block, if_false, following)
            case _:
                raise unprintable(f"the instruction {last.opname}")

    def _go(self, block: Any, target: Any, following: Any) -> None:
        """Sets the phi nodes of `target` as if all at once, and goes there."""
        moves: dict[str, Scalar] = {}
        for phi in _phis(target):
            value = next(value for value, source in phi.incomings if source is block)
            moves.update(zip(_texts(self._lanes(phi)), self._lanes(value), strict=True))
        moves = {name: value for name, value in moves.items() if name != value.text}
        for name, value in moves.items():
            if any(read != name and read in moves for read in _VARIABLE.findall(value.text)):
                moves[name] = self._define(value.type, value.text)
        self._statements += [_Statement(f"{name} = {value.text};", name) for name, value in moves.items()]
        if target is not following:
            self._do(f"goto {self._labels[target]};")


def _texts(lanes: Sequence[Scalar]) -> list[str]:
    return [lane.text for lane in lanes]


def _cast(value: Scalar, c_type: str) -> str:
    return value.text if c_type == C_TYPES[value.type] else f"({c_type}){value.text}"
