"""Helpers for the driver's functions, which work on words of memory that may change at any time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from circlet.pal.compiler.llvm.builder import I64, IR, Builder, Type, const


def _operand(value: IR | int, kind: Type = I64) -> IR:
    return const(kind, value) if isinstance(value, int) else value


class DriverBuilder(Builder):
    def add(self, a: IR, b: IR | int) -> IR:
        return self.effect("add", a, _operand(b))

    def compare(self, a: IR, relation: str, b: IR | int) -> IR:
        return self.effect("icmp_signed", relation, a, _operand(b, a.type))

    def if_(self, a: IR, relation: str, b: IR | int) -> AbstractContextManager[None]:
        return self.when(self.compare(a, relation, b))

    @contextmanager
    def forever(self, carry: list[IR] | None = None) -> Iterator[None]:
        """A loop that only a return leaves."""
        for _ in self.loop(2**63 - 1, carry=carry):
            yield
        self.effect("unreachable")


class Memory:
    """An array of 64-bit words, whose loads and stores stay where they are written."""

    def __init__(self, builder: DriverBuilder, start: IR) -> None:
        self.builder, self.start = builder, start

    def address(self, index: IR | int) -> IR:
        return self.builder.effect("gep", self.start, [_operand(index)], source_etype=I64)

    def get(self, index: IR | int, kind: Type = I64) -> IR:
        return self.builder.effect("load", self.address(index), typ=kind)

    def set(self, index: IR | int, value: IR | int) -> None:
        self.builder.effect("store", _operand(value), self.address(index))

    def increase(self, index: IR | int, amount: IR | int) -> IR:
        total = self.builder.add(self.get(index), amount)
        self.set(index, total)
        return total

    def observe(self, index: IR | int) -> IR:
        """A word that another thread writes."""
        return self.builder.effect("load_atomic", self.address(index), "acquire", 8, typ=I64)

    def exchange(self, operation: str, index: IR | int, value: int) -> IR:
        return self.builder.effect("atomic_rmw", operation, self.address(index), _operand(value), "acq_rel")
