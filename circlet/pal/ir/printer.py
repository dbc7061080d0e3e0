"""Programs as text.

Buffers are named by role: `in0`, `out0`, `t0` (temporary), `m0` (mutable), `s0` (state), `c0` (constant).
A view is `t0[4,8]` if it is dense, and otherwise also gives its strides and offset: `t0[8,4 by 1,8 at 2]`.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence

from circlet.errors import Origin
from circlet.pal.formula import Kind, Value, walk
from circlet.pal.ir import extents
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Branch, Compute, Map, Opaque, Product, Program, Reduce, Repeat, Step, While
from circlet.pal.ir.views import Buffer, Counter, Role, View

PREFIXES = {
    Role.INPUT: "in",
    Role.OUTPUT: "out",
    Role.TEMPORARY: "t",
    Role.MUTABLE: "m",
    Role.STATE: "s",
    Role.CONSTANT: "c",
}
_LONGEST_EXPRESSION = 44
"""In characters. A longer one gets a line and a name of its own."""


def program_text(program: Program) -> str:
    printer = _Printer()
    inputs, outputs = (", ".join(map(printer.typed, side)) for side in (program.inputs, program.outputs))
    return "\n".join([f"program({inputs}) -> ({outputs}):", *indented(printer.block(program.steps))])


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def listed(numbers: Iterable[object]) -> str:
    return ",".join("?" if number is None else extents.text(number) for number in numbers)


def operation_text(op: Op, args: Sequence[str]) -> str:
    if op is Op.ADD and args[1].startswith("-"):
        return f"{args[0]} - {args[1][1:]}"
    return f"{op.value}({', '.join(args)})" if op.value.isidentifier() else f" {op.value} ".join(args)


def _at_hints(view: View) -> View:
    """The view with numbers for its symbolic extents and strides, so that printing leaves no guard."""
    return view.strided(list(map(extents.hint, view.shape)), list(map(extents.hint, view.strides)))


def _shortest(view: View) -> View:
    pairs = zip(view.shape, _at_hints(view).strides, strict=True)
    return view.strided([extent if stride else 1 for extent, stride in pairs], view.strides)


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Buffer | Counter, str] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._origin: Origin | None = None

    def block(self, steps: Sequence[Step]) -> Iterator[str]:
        for step in steps:
            match step:
                case Compute():
                    if step.origin != self._origin:
                        self._origin = step.origin
                        yield f"# {step.origin.label}"
                    yield from self._compute(step)
                case Repeat():
                    yield f"repeat {self._name(step.counter)} < {extents.text(step.counter.count)}:"
                    yield from indented(self.block(step.body))
                case While():
                    yield "loop:"
                    yield from indented(self.block(step.test))
                    yield f"  break unless {self._view(step.flag)}"
                    yield from indented(self.block(step.body))
                case Branch():
                    yield f"if {self._view(step.flag)}:"
                    yield from indented(self.block(step.if_true))
                    yield "else:"
                    yield from indented(self.block(step.if_false))

    def typed(self, view: View) -> str:
        return f"{self._view(view)}: {view.dtype}"

    def _compute(self, step: Compute) -> Iterator[str]:
        if isinstance(step, Opaque):
            yield "in Python:"
            yield from indented(self._compute(step.step))
            return
        lines: list[str] = []
        out = self.typed(step.out)
        if isinstance(step, Reduce):
            terms = self._formula(step.terms, lines)
            lines.append(f"acc = {step.how}({terms}) over [{listed(step.over)}]")
        elif isinstance(step, Product):
            lines.append(f"acc = {type(step).__name__}({self._view(step.x)}, {self._view(step.weights)})")
        elif isinstance(step, Map) and step.offset is not None:
            out += f" moved by {self._formula(step.offset, lines)}"
        value = self._formula(step.value, lines)
        if lines:
            yield f"{out} ="
            yield from indented([*lines, value])
        else:
            yield f"{out} = {value}"

    def _formula(self, root: Value, lines: list[str]) -> str:
        """The text of a formula's root. `lines` gains the values that are long, or used twice."""
        nodes = walk([root])
        uses = collections.Counter(arg for node in nodes for arg in node.args)
        texts: dict[Value, str] = {}
        named = sum(line.startswith("v") for line in lines)
        for node in nodes:
            text = self._expression(node, [texts[arg] for arg in node.args])
            if node is not root and node.args:
                if uses[node] > 1 or (len(text) > _LONGEST_EXPRESSION):
                    named += 1
                    lines.append(f"v{named} = {text}")
                    text = f"v{named}"
                elif not node.op.value.isidentifier():
                    text = f"({text})"
            texts[node] = text
        return texts[root]

    def _expression(self, node: Value, args: list[str]) -> str:
        match node.op:
            case Op.LITERAL:
                return str(node.kind.value(node.detail) if node.kind is Kind.FLOAT32 else node.detail)
            case Op.EXTENT:
                return f"extent({extents.text(node.detail)})"
            case Op.ACCUMULATOR:
                return "acc"
            case Op.LOAD:
                return self._view(_shortest(node.detail), *args)
        return operation_text(node.op, args)

    def _view(self, view: View, *offsets: str) -> str:
        strides = "" if _at_hints(view).is_dense else f" by {listed(view.strides)}"
        offset = extents.text(view.offset)
        moves = [f"{extents.text(stride)}*{self._name(counter)}" for counter, stride in view.moves]
        at = " + ".join([*([offset] if offset != "0" else []), *moves, *offsets])
        inside = f"{listed(view.shape)}{strides}{at and f' at {at}'}"
        return f"{self._name(view.buffer)}[{inside.strip()}]"

    def _name(self, thing: Buffer | Counter) -> str:
        if thing not in self._names:
            prefix = PREFIXES[thing.role] if isinstance(thing, Buffer) else "i"
            self._names[thing] = f"{prefix}{self._counts[prefix]}"
            self._counts[prefix] += 1
        return self._names[thing]
