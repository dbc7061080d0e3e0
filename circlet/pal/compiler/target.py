"""What the compiler asks of an instruction set. The methods here write portable vector IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from circlet.pal.compiler.llvm.builder import I16, I32, I64, IR, Builder, Type, bits, const, vector
from circlet.pal.compiler.llvm.vectors import Vectors
from circlet.pal.compiler.routine import Multiply

BUSY_ACCUMULATORS = 8
"""Two multiply units with a latency of four cycles need this many independent sums."""
LEAST_CHAIN_STEPS = 4
"""A sum is split into independent chains only if each gets so many steps, which repay adding them up."""


class Caches(NamedTuple):
    """The bytes of data cache that code is tuned for. The defaults suit most desktop and phone cores."""

    first: int = 32 << 10
    second: int = 512 << 10
    last: int = 32 << 20


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    features: str
    """Those of LLVM's CPU features that code may use, such as "+avx2,+fma"."""
    vector_bytes: int
    registers: int
    """The number of vector registers."""
    cpu: str = ""
    """LLVM's name for the core to tune for."""
    attributes: tuple[str, ...] = ()
    """LLVM's function attributes that the operating system needs on each routine."""
    has_fma: bool = True
    has_masks: bool = False
    """Masked loads and stores are cheap."""
    can_round_down: bool = False
    """Whether it implements `multiply_add_down`."""
    quad_input: str | None = None
    """The type that `Multiply.QUAD` wants activations in, if the target has it. Weights are int8."""
    caches: Caches = Caches()  # noqa: RUF009 - immutable
    reads_unaligned: bool = True
    """A load need not be aligned to its size."""
    pipelines_loads: bool = False
    """A load takes half the time if it follows another."""
    busy_accumulators: int = BUSY_ACCUMULATORS
    """The independent sums that a dot needs, to keep every multiply unit busy."""

    largest_epilogue: ClassVar[int] = 64
    """The most formula nodes in an epilogue, which is copied for each accumulator of a tile."""
    has_float64: ClassVar[bool] = True
    has_packs: ClassVar[bool] = True
    """`saturate` does better with several vectors at once."""
    has_high_product: ClassVar[bool] = False
    """The high word of a product is cheaper than adding 64 bits to it."""
    has_rescale: ClassVar[bool] = False
    """Whether it implements `rescale`. If not, `spell_out_rescales` writes that as a `multiply_shift`."""
    has_saturate_sum: ClassVar[bool] = False
    """Whether it implements `saturate_sum`."""
    multiplies_by_lane: ClassVar[bool] = False
    """A factor may be one lane of a register, so a dot loads its inputs by the vector and broadcasts none."""
    has_widening_multiply: ClassVar[bool] = False
    """Whether `multiply_add` takes `Multiply.WIDENING_PAIR` and `WIDENING_QUAD`."""

    @property
    def lanes(self) -> int:
        """32-bit lanes in a vector."""
        return self.vector_bytes // 4

    @property
    def has_vectors(self) -> bool:
        return self.lanes > 1

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def has_matrix_multiply(self) -> bool:
        """Whether one instruction multiplies two rows by two columns: see `MatrixDotEmitter`."""
        return self.has("i8mm")

    def product_cost(self, is_bytes: bool) -> float:
        """The instructions that add one product to each lane of a dot's sums, for bytes or for int16."""
        return 1 / 4 if is_bytes and self.quad_input else 1 / 2

    @property
    def converts_float16(self) -> bool:
        """Whether one instruction widens a vector of float16."""
        return any(map(self.has, ("f16c", "avx512f"))) or self.triple.startswith(("aarch64", "arm64"))

    @property
    def table_types(self) -> tuple[str, ...]:
        """The integer types, narrowest first, of the tables that `look_up` takes. With any, float32 too."""
        return ()

    def multiply_add(self, vectors: Vectors, multiply: Multiply, total: IR, x: IR, weights: IR) -> IR:
        """`total` plus the products that `multiply` names, in each lane."""
        builder = vectors.builder
        if multiply is Multiply.FLOAT:
            if self.has_fma:
                return vectors.elementwise("fma", x, weights, total)
            return builder.pure("fadd", total, builder.pure("fmul", x, weights))
        assert multiply is Multiply.PAIR
        x, weights = vectors.cast(x, I16), vectors.cast(weights, I16)
        for parity in (0, 1):  # each is one widening multiply-add, such as Arm's smlal
            picks = range(parity, x.type.count, 2)
            a, b = (vectors.resize(vectors.shuffle(factor, picks), I32) for factor in (x, weights))
            total = builder.pure("add", total, builder.pure("mul", a, b))
        return total

    def multiply_shift(self, vectors: Vectors, a: IR, b: IR, addend: IR, count: IR, is_high: bool) -> IR:
        """The low 32 bits of `(a * b + addend) >> count`, with 32 more in the count if `is_high`."""
        builder = vectors.builder
        # Pinned, because LLVM must see the sign extension beside the multiply to fuse the two.
        a, b = (builder.pure("sext", factor, addend.type, pinned=True) for factor in (a, b))
        wide = builder.pure("add", builder.pure("mul", a, b), addend)
        if is_high:
            high = vectors.resize(builder.pure("lshr", wide, const(wide.type, 32)), I32)
            return builder.pure("ashr", high, count)
        return vectors.resize(builder.pure("ashr", wide, vectors.resize(count, I64)), I32)

    def rescale(self, vectors: Vectors, x: IR, mantissa: IR, count: IR, ties_up: bool) -> IR:
        """`Op.RESCALE` or `Op.RESCALE_TIES_UP`, on 32-bit lanes. The second may clamp at 0."""
        raise NotImplementedError("a target with `has_rescale` says how")

    def multiply_add_down(self, vectors: Vectors, a: IR, b: IR, c: IR) -> IR:
        """`a * b + c` in float32, rounded toward minus infinity."""
        raise NotImplementedError("a target that sets `can_round_down` says how")

    def select(self, vectors: Vectors, condition: IR, a: IR, b: IR) -> IR:
        """`a` in the lanes where `condition` holds, and `b` in the others."""
        return vectors.builder.pure("select", condition, a, b)

    def floor_to_int(self, vectors: Vectors, x: IR, scalar: Type) -> IR:
        return vectors.builder.pure("fptosi", vectors.elementwise("floor", x), vector(scalar, x.type.count))

    def saturate(
        self, vectors: Vectors, values: Sequence[IR], scalar: Type, signed: bool
    ) -> tuple[IR, list[int]]:
        """Up to one register's worth of 32-bit vectors, narrowed with saturation into one vector.

        Also gives the position of each of its lanes among all the lanes of `values`.
        """
        joined = vectors.join(values)
        low = -(2 ** (bits(scalar) - 1)) if signed else 0
        joined = vectors.extreme("max", joined, const(joined.type, low))
        joined = vectors.extreme("min", joined, const(joined.type, low + 2 ** bits(scalar) - 1))
        return vectors.resize(joined, scalar), list(range(joined.type.count))

    def saturate_sum(
        self, vectors: Vectors, values: Sequence[IR], offset: IR | None, signed: bool
    ) -> tuple[IR, list[int]]:
        """`saturate` to bytes, with a small `offset` added on the way, where lanes are already narrower."""
        raise NotImplementedError("a target with `has_saturate_sum` says how")

    def look_up(self, vectors: Vectors, registers: Sequence[IR], index: IR) -> IR:
        """Entries of a table held in registers. A narrow entry comes in its lane's low bits."""
        raise NotImplementedError("a target that names `table_types` says how")

    def pause(self, builder: Builder) -> None:
        """Tell the core that this thread is only waiting."""


def arm_rescale(v: Vectors, args: Sequence[IR], ties_up: bool, multiply: str, shift: str, *flags: IR) -> IR:
    """`Target.rescale` for Neon and Helium, by their intrinsics for a rounding high product and shift."""
    builder, (x, mantissa, count) = v.builder, (v.extend(each, 4) for each in args)
    product = builder.intrinsic(multiply, x.type, x, mantissa)
    right = builder.pure("sub", const(x.type, 0), count)
    if not ties_up:  # one less where the product is negative and there is a shift
        below = builder.pure("ashr", builder.pure("and_", product, right), const(x.type, 31))
        product = builder.pure("add", product, below)
    return v.shuffle(builder.intrinsic(shift, x.type, product, right, *flags), range(args[0].type.count))


PORTABLE = Target("generic", "", "", vector_bytes=16, registers=16, has_fma=False)
"""The target that needs no CPU feature. It runs on anything, once it is given a triple."""
