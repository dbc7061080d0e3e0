"""x86-64, from SSE2 to AVX-512 with VNNI."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from circlet.pal.compiler.llvm.builder import (
    F32,
    I8,
    I16,
    I32,
    I64,
    IR,
    VOID,
    Builder,
    Type,
    bits,
    const,
    element,
    vector,
)
from circlet.pal.compiler.llvm.vectors import SEGMENT_BYTES, Vectors
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.target import Target

_PAIR_MULTIPLY = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}
_PACK = {16: "sse2.{}.128", 32: "avx2.{}", 64: "avx512.{}.512"}
"""LLVM's intrinsics, by the bytes in a vector."""
_DOWNWARD = const(I32, 9)
"""AVX-512's rounding control: toward minus infinity, with no exceptions."""


@dataclass(frozen=True)
class X86(Target):
    @property
    def table_types(self) -> tuple[str, ...]:
        if self.vector_bytes < 64:
            return ()
        return ("int8", "uint8") * self.has("avx512vbmi") + ("int16", "uint16", "int32")

    def multiply_add(self, vectors: Vectors, multiply: Multiply, total: IR, x: IR, weights: IR) -> IR:
        """vpmaddubsw saturates, so without VNNI bytes are widened and multiplied in pairs."""
        if multiply is Multiply.FLOAT:
            return super().multiply_add(vectors, multiply, total, x, weights)
        builder, is_quad = vectors.builder, multiply is Multiply.QUAD
        x, weights = (vectors.cast(factor, I8 if is_quad else I16) for factor in (x, weights))
        if self.quad_input:
            name = f"llvm.x86.avx512.{'vpdpbusd' if is_quad else 'vpdpwssd'}.{8 * self.vector_bytes}"
            return builder.intrinsic(name, total.type, total, x, weights)
        products = builder.intrinsic(f"llvm.x86.{_PAIR_MULTIPLY[self.vector_bytes]}", total.type, x, weights)
        return builder.pure("add", total, products)

    def multiply_shift(self, vectors: Vectors, a: IR, b: IR, addend: IR, count: IR, is_high: bool) -> IR:
        """pmuldq takes the even 32-bit lanes, so even and odd go separately, in their own registers."""
        builder, lanes = vectors.builder, a.type.count
        if lanes % 2:
            return super().multiply_shift(vectors, a, b, addend, count, is_high)
        halves = []
        for parity in (0, 1):
            picks = range(parity, lanes, 2)
            product = builder.pure("mul", *(_widen_alternate(vectors, factor, parity) for factor in (a, b)))
            total = builder.pure("add", product, vectors.shuffle(addend, picks))
            if not is_high:
                total = builder.pure("ashr", total, vectors.resize(vectors.shuffle(count, picks), I64))
            halves.append(vectors.cast(total, I32))
        alternately = [lane % 2 * lanes + lane // 2 * 2 + is_high for lane in range(lanes)]
        merged = vectors.shuffle(halves[0], alternately, halves[1])
        return builder.pure("ashr", merged, count) if is_high else merged

    def multiply_add_down(self, vectors: Vectors, a: IR, b: IR, c: IR) -> IR:
        whole = [vectors.extend(each, self.lanes) for each in (a, b, c)]
        total = vectors.builder.intrinsic("llvm.x86.avx512.vfmadd.ps.512", whole[0].type, *whole, _DOWNWARD)
        return vectors.extend(total, a.type.count)

    def floor_to_int(self, vectors: Vectors, x: IR, scalar: Type) -> IR:
        if not self.can_round_down or x.type != vector(F32, self.lanes) or scalar is not I32:
            return super().floor_to_int(vectors, x, scalar)
        kind, name = vector(I32, self.lanes), "llvm.x86.avx512.mask.cvtps2dq.512"
        return vectors.builder.intrinsic(name, kind, x, const(kind, 0), const(I16, -1), _DOWNWARD)

    def saturate(
        self, vectors: Vectors, values: Sequence[IR], scalar: Type, signed: bool
    ) -> tuple[IR, list[int]]:
        """The saturating packs, which work within each segment of a vector."""
        lanes = values[0].type.count
        if lanes != self.lanes or len(values) == 1:
            return super().saturate(vectors, values, scalar, signed)
        pieces = [(value, list(range(i * lanes, (i + 1) * lanes))) for i, value in enumerate(values)]
        stages = [("packssdw", I16), ("packsswb" if signed else "packuswb", I8)]
        for name, narrow in stages[: 2 if scalar is I8 else 1]:
            if len(pieces) % 2:
                pieces.append((pieces[-1][0], [len(values) * lanes] * len(pieces[-1][1])))
            run, packed = SEGMENT_BYTES * 4 // bits(narrow), []
            intrinsic = f"llvm.x86.{_PACK[self.vector_bytes].format(name)}"
            for (a, from_a), (b, from_b) in zip(pieces[::2], pieces[1::2], strict=True):
                starts = range(0, len(from_a), run)
                order = [lane for at in starts for side in (from_a, from_b) for lane in side[at : at + run]]
                packed.append((vectors.builder.intrinsic(intrinsic, vector(narrow, len(order)), a, b), order))
            pieces = packed
        return pieces[0]

    def look_up(self, vectors: Vectors, registers: Sequence[IR], index: IR) -> IR:
        """A permute for each two registers, and the index's higher bits choose between their results."""
        builder, scalar, lane = vectors.builder, element(registers[0]), element(index)
        name = f"llvm.x86.avx512.vpermi2var.{ {8: 'qi', 16: 'hi', 32: 'd'}[bits(scalar)] }.512"
        picks = vectors.cast(vectors.extend(index, self.vector_bytes * 8 // bits(lane)), scalar)
        pairs = zip(registers[::2], registers[1::2], strict=True)
        permuted = (builder.intrinsic(name, a.type, a, picks, b) for a, b in pairs)
        choices = [vectors.shuffle(vectors.cast(each, lane), range(index.type.count)) for each in permuted]
        bit = 2 * registers[0].type.count
        while len(choices) > 1:
            masked = builder.pure("and_", index, const(index.type, bit))
            is_set = builder.pure("icmp_signed", "!=", masked, const(index.type, 0))
            pairs = zip(choices[::2], choices[1::2], strict=True)
            choices = [builder.pure("select", is_set, b, a) for a, b in pairs]
            bit *= 2
        return choices[0]

    def pause(self, builder: Builder) -> None:
        builder.call("llvm.x86.sse2.pause", VOID)


def _widen_alternate(vectors: Vectors, value: IR, parity: int) -> IR:
    if parity:
        value = vectors.shuffle(value, [lane | 1 for lane in range(value.type.count)])
    wide = vectors.cast(value, I64)
    shift = const(wide.type, 32)
    # Pinned, because LLVM must see the sign extension beside the multiply to fuse the two.
    return vectors.builder.pure("ashr", vectors.builder.pure("shl", wide, shift, pinned=True), shift)


_SSE2 = X86("x86-64", "x86_64-unknown-linux-gnu", "+sse2", vector_bytes=16, registers=16, has_fma=False)
_AVX2 = replace(_SSE2, name="avx2", features="+avx2,+fma,+f16c", vector_bytes=32, has_fma=True)
_AVX512 = replace(
    _AVX2,
    name="avx512",
    features="+avx512f,+avx512bw,+avx512dq,+avx512vl",
    vector_bytes=64,
    registers=32,
    has_masks=True,
    can_round_down=True,
)

TARGETS = (
    replace(_AVX512, name="avx512-vnni", features=f"{_AVX512.features},+avx512vnni", quad_input="uint8"),
    _AVX512,
    replace(_AVX2, name="avx-vnni", features=f"{_AVX2.features},+avxvnni", quad_input="uint8"),
    _AVX2,
    _SSE2,
)
