"""A builder for cores with few registers, which may be strict about alignment.

LLVM's own strength reduction spends registers that a tile does not have, so it is turned off and done here:
an address that follows a loop's index is a pointer that the loop carries, and one of them also ends the loop.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir

from circlet.pal.compiler.llvm.builder import (
    I32,
    I64,
    IR,
    POINTER,
    SCALARS,
    Builder,
    Type,
    bits,
    const,
    poison,
    vector,
)
from circlet.pal.compiler.llvm.internals import Cursor


@dataclass
class _Loop:
    header: Any
    """A cursor among its phi nodes."""
    start: IR
    step: int
    pointers: dict[tuple[IR, Type, IR | int], IR] = field(default_factory=dict)
    """By where each is at index 0, its element and its stride."""


class MicrocontrollerBuilder(Builder):
    def __init__(
        self, module: Any, name: str, result: Type, parameters: Sequence[Type], pointer_bits: int, lanes: int
    ) -> None:
        super().__init__(module, name, result, parameters)
        self.index, self._is_scalar = SCALARS[f"i{pointer_bits}"], lanes == 1
        self._loops: dict[IR, _Loop] = {}

    def pure(self, operation: str, *args: Any, pinned: bool = False, **options: Any) -> IR:
        """Shifts one 64-bit lane as a scalar. In a vector, LLVM would not see that the count is constant."""
        if operation not in ("shl", "ashr", "lshr") or args[0].type != vector(I64, 1):
            return super().pure(operation, *args, pinned=pinned, **options)
        scalars = [self.pure("extract_element", each, const(I32, 0), pinned=True) for each in args]
        result = self.pure(operation, *scalars, **options)
        return self.pure("insert_element", poison(args[0].type), result, const(I32, 0))

    def read(self, pointer: IR, kind: Type, pinned: bool = False) -> IR:
        loaded = self.pure("load", pointer, pinned=pinned, typ=self._carrier(kind), align=_alignment(kind))
        return self.pure("bitcast", loaded, kind)

    def write(self, value: IR, pointer: IR) -> None:
        carried = self.pure("bitcast", value, self._carrier(value.type))
        self.effect("store", carried, pointer, align=_alignment(value.type))

    def _carrier(self, kind: Type) -> Type:
        """Narrow lanes that fill a scalar register move as one word."""
        is_word = isinstance(kind, ir.VectorType) and kind.count > 1 and kind.count * bits(kind.element) == 32
        return I32 if is_word and self._is_scalar else kind

    def loop(
        self, stop: IR | int, step: int = 1, start: IR | int = 0, carry: list[IR] | None = None
    ) -> Iterator[IR]:
        for index in super().loop(stop, step, start, carry):
            header, body = Cursor(self._cursor.block), self._cursor.append_basic_block()
            header.position_before(header.branch(body))
            self._cursor.position_at_end(body)
            self._loops[index] = _Loop(header, start, step)
            yield index

    def advance_by(self, pointer: IR, scalar: Type, index: IR, stride: IR | int) -> IR:
        loop = self._loops.get(index)
        if loop is None or getattr(pointer, "level", 0) >= index.level:
            return super().advance_by(pointer, scalar, index, stride)
        if (pointer, scalar, stride) not in loop.pointers:
            phi = loop.pointers[pointer, scalar, stride] = loop.header.phi(POINTER)
            phi.level = index.level
            phi.add_incoming(self._moved(pointer, scalar, loop.start, stride), index.incomings[0][1])
        return loop.pointers[pointer, scalar, stride]

    def _goes_on(self, index: IR, following: IR, stop: IR) -> IR:
        loop, condition = self._loops.pop(index), None
        for (first, scalar, stride), phi in loop.pointers.items():
            # Or else LLVM would keep an equal address from earlier in the turn, in one more register.
            moved = self._moved(self.pin(phi), scalar, loop.step, stride)
            phi.add_incoming(moved, self._cursor.block)
            if condition is None and isinstance(stride, int) and stride > 0:
                condition = self.effect("icmp_unsigned", "<", moved, self._moved(first, scalar, stop, stride))
        return condition or super()._goes_on(index, following, stop)

    def _moved(self, pointer: IR, scalar: Type, count: IR | int, stride: IR | int) -> IR:
        if isinstance(count, int) and isinstance(stride, int):
            return self.advance(pointer, scalar, count * stride)
        return super().advance_by(
            pointer, scalar, const(self.index, count) if isinstance(count, int) else count, stride
        )


def _alignment(kind: Type) -> int:
    """Every element is aligned to its size."""
    return bits(getattr(kind, "element", kind)) // 8
