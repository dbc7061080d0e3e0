"""Unpacks int4 weights in registers."""

from __future__ import annotations

from circlet.pal.compiler.llvm.builder import I8, IR, Builder, Type, bits, const, element, is_float
from circlet.pal.compiler.llvm.vectors import Vectors

_NIBBLE_SHIFT = 4
"""As an integer, an int4 code stays in the high half of its byte, which saves extending its sign."""


def shifted_nibbles(vectors: Vectors, words: IR, lane: Type = I8) -> list[IR]:
    """The low and the high int4 code of each byte, shifted. A wider `lane` holds one byte, extended."""
    builder, pairs = vectors.builder, vectors.cast(words, lane)
    even = builder.pure("shl", pairs, const(pairs.type, bits(lane) - _NIBBLE_SHIFT))
    if lane is not I8:
        even = builder.pure("ashr", even, const(pairs.type, bits(lane) - 8))
    return [even, builder.pure("and_", pairs, const(pairs.type, -1 << _NIBBLE_SHIFT))]


def unshifted_sum(builder: Builder, total: IR) -> IR:
    """A sum of products of `shifted_nibbles`, as that of the codes."""
    if is_float(element(total)):
        return builder.pure("fmul", total, const(total.type, 2.0**-_NIBBLE_SHIFT))
    return builder.pure("ashr", total, const(total.type, _NIBBLE_SHIFT))
