"""64-bit Arm, with and without the dot product."""

from __future__ import annotations

from dataclasses import dataclass, replace

from circlet.pal.compiler.llvm.builder import I8, I32, IR, VOID, Builder, const
from circlet.pal.compiler.llvm.vectors import Vectors
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.target import Target

_YIELD_HINT = 1


@dataclass(frozen=True)
class Neon(Target):
    def multiply_add(self, vectors: Vectors, multiply: Multiply, total: IR, x: IR, weights: IR) -> IR:
        if multiply is not Multiply.QUAD:
            return super().multiply_add(vectors, multiply, total, x, weights)
        factors = vectors.cast(x, I8), vectors.cast(weights, I8)
        return vectors.builder.intrinsic("llvm.aarch64.neon.sdot.v4i32.v16i8", total.type, total, *factors)

    def pause(self, builder: Builder) -> None:
        builder.call("llvm.aarch64.hint", VOID, const(I32, _YIELD_HINT))


_NEON = Neon("neon", "aarch64-unknown-linux-gnu", "+neon", vector_bytes=16, registers=32)

TARGETS = (replace(_NEON, name="neon-dot", features="+neon,+dotprod", quad_input="int8"), _NEON)
