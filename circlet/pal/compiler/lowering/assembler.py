"""Puts an assembly together: a command for each step, and a place for each buffer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from circlet.pal.compiler.assembly import (
    Address,
    ArrayType,
    Assembly,
    Callback,
    Choice,
    Command,
    CountedLoop,
    OpenLoop,
    Temporary,
)
from circlet.pal.compiler.lowering.calls import lower
from circlet.pal.compiler.lowering.verifier import verify_ready
from circlet.pal.compiler.options import Options
from circlet.pal.ir.constants import aligned
from circlet.pal.ir.program import Branch, Compute, Opaque, Program, Repeat, Step, While, views_of
from circlet.pal.ir.views import Buffer, Role, View
from circlet.pal.memory.layout import Layout, lay_out


def assemble(program: Program, options: Options, layout: Layout | None = None) -> Assembly:
    """An assembly for one thread, whose routines are not yet specialized or tiled."""
    verify_ready(program, options)
    layout, assembler = layout or lay_out(program.steps, options.limits), _Assembler(program, options)
    commands = assembler.block(program.steps)
    inputs, outputs = (
        tuple(ArrayType(view.dtype, view.shape, view.buffer.nbytes) for view in side)
        for side in (program.inputs, program.outputs)
    )
    return Assembly(
        inputs,
        outputs,
        tuple(buffer.initial for buffer in program.state if buffer.initial is not None),
        tuple(map(aligned, assembler.numbers[Role.CONSTANT])),
        tuple(Temporary(layout.offsets[b], b.nbytes) for b in assembler.numbers[Role.TEMPORARY]),
        layout.size,
        commands,
        program.symbols,
    )


class _Assembler:
    def __init__(self, program: Program, options: Options) -> None:
        self._options = options
        self.numbers: dict[Role, dict[Buffer, int]] = defaultdict(dict)
        for buffer in [*(view.buffer for view in program.inputs + program.outputs), *program.state]:
            self._start(buffer)

    def block(self, steps: Sequence[Step]) -> list[Command]:
        return [self._command(step) for step in steps]

    def _command(self, step: Step) -> Command:
        match step:
            case Opaque():
                return Callback(step.step, {view.buffer: self._start(view.buffer) for view in views_of(step)})
            case Compute():
                return lower(step, self._options.target, self._address)
            case Repeat():
                return CountedLoop(step.counter, step.counter.count, self.block(step.body))
            case While():
                test, flag, body = self.block(step.test), self._address(step.flag), self.block(step.body)
                return OpenLoop(test, flag, body, replace(step, test=(), body=()))
            case Branch():
                return Choice(self._address(step.flag), self.block(step.if_true), self.block(step.if_false))

    def _start(self, buffer: Buffer) -> Address:
        role = Role.TEMPORARY if buffer.role is Role.MUTABLE else buffer.role
        return Address(role, self.numbers[role].setdefault(buffer, len(self.numbers[role])), 0)

    def _address(self, view: View) -> Address:
        (role, number, _, _), item = self._start(view.buffer), view.dtype.itemsize
        moves = tuple((counter, stride * item) for counter, stride in view.moves)
        return Address(role, number, view.offset * item, moves)
