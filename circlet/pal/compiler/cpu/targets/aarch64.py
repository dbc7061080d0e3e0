"""64-bit Arm: plain Neon, then with the dot product, then with the int8 matrix multiply too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar

from llvmlite import ir

from circlet.pal.compiler.llvm.builder import (
    I8,
    I16,
    I32,
    IR,
    VOID,
    Builder,
    Type,
    bits,
    const,
    element,
    suffix,
    vector,
)
from circlet.pal.compiler.llvm.vectors import Vectors
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.target import Target, arm_rescale

_YIELD_HINT = 1


@dataclass(frozen=True)
class Neon(Target):
    has_rescale: ClassVar[bool] = True
    multiplies_by_lane: ClassVar[bool] = True
    has_saturate_sum: ClassVar[bool] = True
    has_widening_multiply: ClassVar[bool] = True

    @property
    def table_types(self) -> tuple[str, ...]:
        return ("int8", "uint8", "int16", "uint16", "int32")

    def product_cost(self, is_bytes: bool) -> float:
        return 1 if not is_bytes else 1 / 4 if self.quad_input else 3 / 4

    def multiply_add(self, vectors: Vectors, multiply: Multiply, total: IR, x: IR, weights: IR) -> IR:
        if multiply is Multiply.QUAD:
            factors = vectors.cast(weights, I8), vectors.cast(x, I8)
            return _neon(vectors, "sdot.v4i32.v16i8", total.type, total, *factors)
        if not multiply.is_widening:
            return super().multiply_add(vectors, multiply, total, x, weights)
        # `x` is two vectors: the low halves of its words twice over, and then the high halves.
        add, halves = partial(vectors.builder.pure, "add"), [_half(vectors, x, half) for half in (0, 1)]
        if multiply is Multiply.WIDENING_PAIR:
            low, high = (widening_product(vectors, vectors.cast(weights, I16), halves[i], i) for i in (0, 1))
            return add(add(total, low), high)
        # Left to itself, LLVM would make all the products first, and spill them.
        weights, halves = vectors.cast(weights, I8), [vectors.cast(hold(vectors, x), I8) for x in halves]
        products = add(*(widening_product(vectors, weights, halves[i], i) for i in (0, 1)))
        return hold(vectors, add(total, _neon(vectors, "saddlp.v4i32.v8i16", total.type, products)))

    def rescale(self, vectors: Vectors, x: IR, mantissa: IR, count: IR, ties_up: bool) -> IR:
        multiply, shift = "llvm.aarch64.neon.sqrdmulh.v4i32", "llvm.aarch64.neon.srshl.v4i32"
        return arm_rescale(vectors, (x, mantissa, count), ties_up, multiply, shift)

    def saturate(
        self, vectors: Vectors, values: Sequence[IR], scalar: Type, signed: bool
    ) -> tuple[IR, list[int]]:
        if scalar is I8:
            return self.saturate_sum(vectors, values, None, signed)
        return _in_order(vectors, _to_int16(vectors, values), values)

    def saturate_sum(
        self, vectors: Vectors, values: Sequence[IR], offset: IR | None, signed: bool
    ) -> tuple[IR, list[int]]:
        """After a `rescale`, the int16 keep one bit of fraction, and the last narrowing does the rounding."""
        has_fraction = all(isinstance(v, ir.CallInstr) and "srshl" in v.callee.name for v in values)
        pieces, kind = [], vector(I8, 8)
        for pair in (values[first : first + 2] for first in range(0, len(values), 2)):
            halves = vectors.extend((_doubled_int16 if has_fraction else _to_int16)(vectors, pair), 8)
            if offset is not None:
                addend = vectors.shuffle(vectors.resize(offset, I16), [0] * 8)
                addend = vectors.builder.pure("add", addend, addend) if has_fraction else addend
                halves = vectors.elementwise("sadd.sat", halves, addend)
            name, count = ("sqrshr", [const(I32, 1)]) if has_fraction else ("sqxt", [])
            pieces.append(_neon(vectors, f"{name}{'n' if signed else 'un'}.v8i8", kind, halves, *count))
        return _in_order(vectors, vectors.join(pieces), values)

    def look_up(self, vectors: Vectors, registers: Sequence[IR], index: IR) -> IR:
        """TBL picks bytes from up to four registers, and TBX leaves alone those whose index lies beyond."""
        builder, lane, size = vectors.builder, element(index), bits(element(registers[0])) // 8
        picks = vectors.extend(index, 128 // bits(lane))
        picks = builder.pure("and_", picks, const(picks.type, 16 * len(registers) // size - 1))
        if size > 1:  # the position of each byte of an entry
            picks = builder.pure("mul", picks, const(picks.type, 0x01010101 * size))
            picks = builder.pure("add", picks, const(picks.type, 0x03020100))
        picks = vectors.cast(picks, I8)
        found: list[IR] = []
        for first in range(0, len(registers), 4):
            part = [vectors.cast(each, I8) for each in registers[first : first + 4]]
            name = f"{'tbx' if found else 'tbl'}{len(part)}.v16i8"
            near = builder.pure("sub", picks, const(picks.type, 16 * first))
            found = [_neon(vectors, name, picks.type, *found, *part, near)]
        return vectors.shuffle(vectors.cast(found[0], lane), range(index.type.count))

    def pause(self, builder: Builder) -> None:
        builder.call("llvm.aarch64.hint", VOID, const(I32, _YIELD_HINT))


def hold(vectors: Vectors, value: IR) -> IR:
    """`value`, in a vector register. LLVM cannot see how it was made, and keeps all such points in order."""
    signature = _identity(value.type)
    return vectors.builder.pure("asm", signature, "", "=w,0", [value], pinned=True, side_effect=True)


@cache
def _identity(kind: Type) -> Type:
    """One object for each type, since the builder shares operations by the identity of their arguments."""
    return ir.FunctionType(kind, [kind])


def matrix_product(vectors: Vectors, total: IR, x: IR, weights: IR) -> IR:
    """A 2x2 `total` plus the product of two rows and two columns, each of eight bytes."""
    factors = vectors.cast(x, I8), vectors.cast(weights, I8)
    return _neon(vectors, "smmla.v4i32.v16i8", total.type, total, *factors)


def widening_product(vectors: Vectors, a: IR, b: IR, half: int) -> IR:
    """The products of the low or the high halves of two vectors of int8 or int16, in lanes twice as wide."""
    kind = vector(I16 if element(a) is I8 else I32, a.type.count // 2)
    return _neon(vectors, f"smull.{suffix(kind)}", kind, _half(vectors, a, half), _half(vectors, b, half))


def _to_int16(vectors: Vectors, values: Sequence[IR]) -> IR:
    return vectors.join([_neon(vectors, "sqxtn.v4i16", vector(I16, 4), vectors.extend(v, 4)) for v in values])


def _doubled_int16(vectors: Vectors, rounding_shifts: Sequence[IR]) -> IR:
    """Twice what each shift would round, as int16.

    Shifted 17 bits further left, that is the high half of a lane, so one shuffle narrows two vectors.
    """
    shifted = [
        _neon(vectors, "sqshl.v4i32", x.type, x, vectors.builder.pure("add", count, const(x.type, 17)))
        for x, count in (shift.args for shift in rounding_shifts)
    ]
    return vectors.deal(vectors.cast(vectors.join(shifted), I16))[1]


def _in_order(vectors: Vectors, packed: IR, values: Sequence[IR]) -> tuple[IR, list[int]]:
    """What `Target.saturate` gives, from a vector with four lanes for each of `values`."""
    picks = [4 * number + lane for number, value in enumerate(values) for lane in range(value.type.count)]
    return vectors.shuffle(packed, picks), list(range(len(picks)))


def _half(vectors: Vectors, value: IR, half: int) -> IR:
    count = value.type.count // 2
    return vectors.shuffle(value, range(half * count, (half + 1) * count))


def _neon(vectors: Vectors, name: str, result: Type, *args: IR) -> IR:
    return vectors.builder.intrinsic(f"llvm.aarch64.neon.{name}", result, *args)


_NEON = Neon("neon", "aarch64-unknown-linux-gnu", "+neon", vector_bytes=16, registers=32)
_DOT = replace(_NEON, name="neon-dot", features="+neon,+dotprod", quad_input="int8", busy_accumulators=16)

TARGETS = (replace(_DOT, name="neon-i8mm", features="+neon,+dotprod,+i8mm"), _DOT, _NEON)
