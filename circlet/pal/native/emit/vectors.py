"""Vector operations, with the few instructions that a target names standing in for generic code."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.native.emit.code import (
    I8,
    I16,
    I32,
    I64,
    IR,
    Code,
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
from circlet.pal.native.targets import Target

_SEGMENT_BYTES = 16
"""Unpacks and packs work within each run of this many bytes."""


def power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


class Vectors:
    def __init__(self, code: Code, target: Target) -> None:
        self.code, self.target = code, target

    def shuffle(self, a: IR, picks: Sequence[int | None], b: IR | None = None) -> IR:
        """Lanes of `a` followed by `b`; None is a lane that does not matter."""
        if len(picks) == a.type.count and all(pick in (lane, None) for lane, pick in enumerate(picks)):
            return a
        return self.code.pure(
            "shuffle_vector", a, poison(a.type) if b is None else b, const_lanes(I32, tuple(picks))
        )

    def splat(self, scalar: IR, lanes: int) -> IR:
        single = self.code.pure("insert_element", poison(vector(scalar.type, 1)), scalar, const(I32, 0))
        return self.shuffle(single, (0,) * lanes)

    def lane(self, value: IR, position: int) -> IR:
        return self.code.pure("extract_element", value, const(I32, position))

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
        return self.code.pure(
            "bitcast", value, vector(scalar, value.type.count * bits(element(value)) // bits(scalar))
        )

    def resize(self, value: IR, scalar: Type, signed: bool = True) -> IR:
        if element(value) is scalar:
            return value
        operation = "trunc" if bits(scalar) < bits(element(value)) else "sext" if signed else "zext"
        return self.code.pure(operation, value, vector(scalar, value.type.count))

    def generic(self, name: str, *args: IR) -> IR:
        """One of LLVM's lane-wise intrinsics."""
        return self.code.intrinsic(f"llvm.{name}.{suffix(args[0].type)}", args[0].type, *args)

    def extreme(self, which: str, a: IR, b: IR, signed: bool = True) -> IR:
        """The "minimum" or "maximum": `a`, unless `b` lies beyond it."""
        if not is_float(element(a)):
            return self.generic(("s" if signed else "u") + which[:3], a, b)
        return self.code.pure(
            "select", self.code.pure("fcmp_ordered", "<" if which == "minimum" else ">", b, a), b, a
        )

    def multiply_add(self, how: str, total: IR, x: IR, weights: IR) -> IR:
        """`total` plus, in each lane, one float product, or the products of its "pair" or "quad"."""
        code, target = self.code, self.target
        if is_float(element(total)):
            if target.has_fma:
                return self.generic("fma", x, weights, total)
            return code.pure("fadd", total, code.pure("fmul", x, weights))
        x, weights = (self.cast(factor, I8 if how == "quad" else I16) for factor in (x, weights))
        if name := (target.quad_dot if how == "quad" else target.pair_dot):
            return code.intrinsic(name, total.type, total, x, weights)
        if target.pair_multiply:
            return code.pure("add", total, code.intrinsic(target.pair_multiply, total.type, x, weights))
        for parity in (0, 1):  # each is one widening multiply-add, such as Arm's smlal
            picks = range(parity, x.type.count, 2)
            a, b = (self.resize(self.shuffle(factor, picks), I32) for factor in (x, weights))
            total = code.pure("add", total, code.pure("mul", a, b))
        return total

    def add_neighbours(self, a: IR, b: IR | None = None) -> IR:
        """The sum of each two adjacent lanes of `a` followed by `b`."""
        count = a.type.count * (1 if b is None else 2)
        even, odd = (self.shuffle(a, range(first, count, 2), b) for first in (0, 1))
        return self.code.pure("fadd" if is_float(element(a)) else "add", even, odd)

    def multiply_shift(self, a: IR, b: IR, addend: IR, count: IR, is_high: bool) -> IR:
        """The low 32 bits of `(a * b + addend) >> count`, with 32 more in the count if `is_high`.

        x86 multiplies the even 32-bit lanes into 64 bits, so even and odd lanes go separately and
        never leave their registers.
        """
        code, lanes = self.code, a.type.count
        if not self.target.pack or lanes % 2:
            wide = code.pure("add", code.pure("mul", self.resize(a, I64), self.resize(b, I64)), addend)
            if is_high:
                return code.pure(
                    "ashr", self.resize(code.pure("lshr", wide, const(wide.type, 32)), I32), count
                )
            return self.resize(code.pure("ashr", wide, self.resize(count, I64)), I32)
        halves = []
        for parity in (0, 1):
            picks = range(parity, lanes, 2)
            product = code.pure("mul", self._widen_alternate(a, parity), self._widen_alternate(b, parity))
            total = code.pure("add", product, self.shuffle(addend, picks))
            if not is_high:
                total = code.pure("ashr", total, self.resize(self.shuffle(count, picks), I64))
            halves.append(self.cast(total, I32))
        alternately = [lane % 2 * lanes + lane // 2 * 2 + is_high for lane in range(lanes)]
        merged = self.shuffle(halves[0], alternately, halves[1])
        return code.pure("ashr", merged, count) if is_high else merged

    def _widen_alternate(self, value: IR, parity: int) -> IR:
        if parity:
            value = self.shuffle(value, [lane | 1 for lane in range(value.type.count)])
        wide = self.cast(value, I64)
        shift = const(wide.type, 32)
        # Pinned, because LLVM must see the sign extension beside the multiply to fuse the two.
        return self.code.pure("ashr", self.code.pure("shl", wide, shift, pinned=True), shift)

    def saturate(self, values: Sequence[IR], scalar: Type, signed: bool) -> tuple[IR, list[int]]:
        """Up to one register's worth of 32-bit vectors, narrowed with saturation into one vector.

        Also gives the position of each of its lanes among all the lanes of `values`.
        """
        lanes, target = values[0].type.count, self.target
        if not target.pack or lanes != target.lanes or len(values) == 1:
            joined = self.join(values)
            low = -(2 ** (bits(scalar) - 1)) if signed else 0
            joined = self.extreme("maximum", joined, const(joined.type, low))
            joined = self.extreme("minimum", joined, const(joined.type, low + 2 ** bits(scalar) - 1))
            return self.resize(joined, scalar), list(range(joined.type.count))
        pieces = [(value, list(range(i * lanes, (i + 1) * lanes))) for i, value in enumerate(values)]
        stages = [("packssdw", I16), ("packsswb" if signed else "packuswb", I8)]
        for name, narrow in stages[: 2 if scalar is I8 else 1]:
            if len(pieces) % 2:
                pieces.append((pieces[-1][0], [len(values) * lanes] * len(pieces[-1][1])))
            run, packed = _SEGMENT_BYTES * 4 // bits(narrow), []
            for (a, from_a), (b, from_b) in zip(pieces[::2], pieces[1::2], strict=True):
                order = [
                    p
                    for at in range(0, len(from_a), run)
                    for side in (from_a, from_b)
                    for p in side[at : at + run]
                ]
                packed.append(
                    (self.code.intrinsic(target.pack.format(name), vector(narrow, len(order)), a, b), order)
                )
            pieces = packed
        return pieces[0]

    def interleave(self, sources: Sequence[IR]) -> list[tuple[IR, list[int]]]:
        """From two or four vectors, as many whose 32-bit lanes each hold one element of every source.

        Each comes with the source lane that its lanes hold. The order is the one that `saturate` undoes.
        """
        if len(sources) == 1:
            return [(sources[0], list(range(sources[0].type.count)))]
        half = len(sources) // 2
        results = []
        for (a, order), (b, _) in zip(
            self.interleave(sources[:half]), self.interleave(sources[half:]), strict=True
        ):
            count, run = a.type.count, _SEGMENT_BYTES * 8 // bits(element(a))
            for first in (0, run // 2):
                lanes = [at + first + i for at in range(0, count, run) for i in range(run // 2)]
                mixed = self.shuffle(a, [pick for lane in lanes for pick in (lane, lane + count)], b)
                results.append(
                    (self.cast(mixed, I16 if element(a) is I8 else I32), [order[lane] for lane in lanes])
                )
        return results

    def look_up(self, registers: Sequence[IR], index: IR) -> IR:
        """Entries of a table held in registers. A narrow entry comes in its lane's low bits."""
        code, scalar = self.code, element(registers[0])
        name = f"llvm.x86.avx512.vpermi2var.{ {8: 'qi', 16: 'hi', 32: 'd'}[bits(scalar)] }.512"
        lane = element(index)
        picks = self.cast(self.extend(index, self.target.vector_bytes * 8 // bits(lane)), scalar)
        choices = [
            self.shuffle(self.cast(code.intrinsic(name, a.type, a, picks, b), lane), range(index.type.count))
            for a, b in zip(registers[::2], registers[1::2], strict=True)
        ]
        bit = 2 * registers[0].type.count
        while len(choices) > 1:
            is_set = code.pure(
                "icmp_signed", "!=", code.pure("and_", index, const(index.type, bit)), const(index.type, 0)
            )
            choices = [
                code.pure("select", is_set, b, a) for a, b in zip(choices[::2], choices[1::2], strict=True)
            ]
            bit *= 2
        return choices[0]
