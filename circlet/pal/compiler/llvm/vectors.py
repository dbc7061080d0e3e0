"""Vector operations that are the same on every target."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.compiler.llvm.builder import (
    I8,
    I16,
    I32,
    IR,
    Builder,
    Type,
    bits,
    const,
    const_lanes,
    element,
    is_float,
    poison,
    suffix,
    vector,
)

SEGMENT_BYTES = 16
"""Unpacks and packs work within each run of this many bytes."""


def power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


class Vectors:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def shuffle(self, a: IR, picks: Sequence[int | None], b: IR | None = None) -> IR:
        """Lanes of `a` followed by `b`; None is a lane that does not matter."""
        if len(picks) == a.type.count and all(pick in (lane, None) for lane, pick in enumerate(picks)):
            return a
        b = poison(a.type) if b is None else b
        return self.builder.pure("shuffle_vector", a, b, const_lanes(I32, tuple(picks)))

    def splat(self, scalar: IR, lanes: int) -> IR:
        single = self.builder.pure("insert_element", poison(vector(scalar.type, 1)), scalar, const(I32, 0))
        return self.shuffle(single, (0,) * lanes)

    def lane(self, value: IR, position: int) -> IR:
        return self.builder.pure("extract_element", value, const(I32, position))

    def extend(self, value: IR, lanes: int) -> IR:
        return self.shuffle(value, [lane if lane < value.type.count else None for lane in range(lanes)])

    def join(self, pieces: Sequence[IR]) -> IR:
        """Equal vectors end to end, padded to a power of two of them."""
        while len(pieces) > 1:
            picks = range(2 * pieces[0].type.count)
            padded = [*pieces, poison(pieces[0].type)]
            pieces = [self.shuffle(padded[i], picks, padded[i + 1]) for i in range(0, len(pieces), 2)]
        return pieces[0]

    def cast(self, value: IR, scalar: Type) -> IR:
        """The same bits, in lanes of another type."""
        if element(value) is scalar:
            return value
        lanes = value.type.count * bits(element(value)) // bits(scalar)
        return self.builder.pure("bitcast", value, vector(scalar, lanes))

    def resize(self, value: IR, scalar: Type, signed: bool = True) -> IR:
        if element(value) is scalar:
            return value
        operation = "trunc" if bits(scalar) < bits(element(value)) else "sext" if signed else "zext"
        return self.builder.pure(operation, value, vector(scalar, value.type.count))

    def elementwise(self, name: str, *args: IR) -> IR:
        """One of LLVM's lane-wise intrinsics."""
        return self.builder.intrinsic(f"llvm.{name}.{suffix(args[0].type)}", args[0].type, *args)

    def extreme(self, which: str, a: IR, b: IR, signed: bool = True) -> IR:
        """The "min" or the "max" of each lane: `a`, unless `b` lies beyond it."""
        if is_float(element(a)):
            is_beyond = self.builder.pure("fcmp_ordered", "<" if which == "min" else ">", b, a)
            return self.builder.pure("select", is_beyond, b, a)
        return self.elementwise(("s" if signed else "u") + which, a, b)

    def deal(self, a: IR, b: IR | None = None, run: int = 1, span: int = 0) -> list[IR]:
        """The even and the odd `run`s of lanes of `a` followed by `b`, or of each `span` of the two."""
        count = a.type.count
        span, sides = span or count, (0,) if b is None else (0, count)
        lanes = [side + at + i for at in range(0, count, span) for side in sides for i in range(span)]
        evens = [lane for place, lane in enumerate(lanes) if place // run % 2 == 0]
        return [self.shuffle(a, [lane + odd for lane in evens], b) for odd in (0, run)]

    def deal_all(self, sources: list[IR], run: int = 1, span: int = 0) -> list[IR]:
        """`deal` among any power of two of vectors: successive runs go to successive results."""
        for _ in range(len(sources).bit_length() - 1):
            pairs = zip(sources[::2], sources[1::2], strict=True)
            evens, odds = zip(*(self.deal(a, b, run, span) for a, b in pairs), strict=True)
            sources = [*evens, *odds]
        return sources

    def add_neighbours(self, a: IR, b: IR | None = None, run: int = 1, span: int = 0) -> IR:
        """The sum of the two vectors that `deal` gives."""
        return self.builder.pure("fadd" if is_float(element(a)) else "add", *self.deal(a, b, run, span))

    def interleave(self, sources: Sequence[IR]) -> list[tuple[IR, list[int]]]:
        """From two or four vectors, as many whose 32-bit lanes each hold one element of every source.

        Each comes with the source lane that its lanes hold. The order is the one that x86's packs undo.
        """
        if len(sources) == 1:
            return [(sources[0], list(range(sources[0].type.count)))]
        half = len(sources) // 2
        firsts, seconds = self.interleave(sources[:half]), self.interleave(sources[half:])
        results = []
        for (a, order), (b, _) in zip(firsts, seconds, strict=True):
            count, run = a.type.count, SEGMENT_BYTES * 8 // bits(element(a))
            for first in (0, run // 2):
                lanes = [at + first + i for at in range(0, count, run) for i in range(run // 2)]
                mixed = self.shuffle(a, [pick for lane in lanes for pick in (lane, lane + count)], b)
                wider = self.cast(mixed, I16 if element(a) is I8 else I32)
                results.append((wider, [order[lane] for lane in lanes]))
        return results
