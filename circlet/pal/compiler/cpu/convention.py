"""A routine as an instruction among an image's commands (see `abi`).

Its words are: the routine's address; a frame slot and a byte offset for each operand; the parameters;
each extent and stride that is not compiled in.
"""

from __future__ import annotations

from typing import Any

from circlet.pal.compiler.llvm.builder import I8, I64, IR, NULL, POINTER, Builder, Type, const
from circlet.pal.compiler.routine import Routine
from circlet.pal.image.abi import Slot, Status


class WordConvention:
    def __init__(self, module: Any, name: str, routine: Routine) -> None:
        self.builder = Builder(module, name, POINTER, [POINTER, POINTER])
        self.builder.function.attributes.alignstack = 64  # or spilled vectors straddle cache lines
        self._instruction, self._frame = self.builder.args
        self._parameters = 1 + 2 * len(routine.operands)
        self._arguments = self._parameters + routine.parameters
        self._end = self._arguments + routine.numbers.count(None)

    def operand(self, number: int) -> IR:
        builder = self.builder
        base = builder.read(builder.advance(self._frame, I64, self._word(1 + 2 * number)), POINTER)
        return builder.advance(base, I8, self._word(2 + 2 * number))

    def parameter(self, number: int, kind: Type) -> IR:
        return self._word(self._parameters + number, kind)

    def argument(self, number: int) -> IR:
        return self._word(self._arguments + number)

    def fail(self, check: int) -> None:
        status = const(I64, Status.FAILED_CHECK + check)
        for slot, value in ((Slot.STATUS, status), (Slot.RESUME, self._instruction)):
            self.builder.effect("store", value, self.builder.advance(self._frame, I64, slot))
        self.builder.effect("ret", NULL)

    def succeed(self) -> None:
        self.builder.effect("ret", self.builder.advance(self._instruction, I64, self._end))

    def _word(self, position: int, kind: Type = I64) -> IR:
        return self.builder.read(self.builder.advance(self._instruction, I64, position), kind)
