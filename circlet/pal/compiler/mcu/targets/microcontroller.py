"""The base of microcontroller targets, which sum in scalar registers. It needs only a 32-bit multiply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from circlet.pal.compiler.llvm.builder import F16, F32, I32, IR, SCALARS, Builder, Type, const, vector
from circlet.pal.compiler.llvm.vectors import Vectors
from circlet.pal.compiler.routine import WEIGHTS, Multiply, Routine
from circlet.pal.compiler.target import Target

Totals: TypeAlias = list[list[IR]]
"""A tile's 32-bit sums, by row and then by column."""


class DotStep(NamedTuple):
    """The factors for a few successive depths of one tile."""

    multiply: Multiply
    rows: Sequence[IR]
    """The address of each row's inputs."""
    input_type: np.dtype[Any]
    weights: IR
    """The address of the first column's weights, which the other columns' follow."""
    depths: int
    """How many of the step's depths count. The others have weights of zero."""
    has_nibbles: bool
    """Each byte of the weights holds one depth of two columns, the even one in its low half."""


@dataclass(frozen=True)
class Microcontroller(Target):
    """A core with little memory, so activations keep their type and layers run a band of rows at a time."""

    vector_bytes: int = 4
    registers: int = 32
    has_fma: bool = False
    quad_input: str | None = None
    """Every core has `Multiply.QUAD`. None here means that it takes int8 and uint8 alike."""
    pointer_bits: int = 32
    pipelines_loads: bool = True
    code_cache_bytes: int = 1024
    """The size of the cache in front of the flash, which a tile's code should fit in."""
    dot_tile: tuple[int, int] = (2, 4)
    """The rows and columns of sums that leave just enough registers for factors and addresses."""
    float_tile: tuple[int, int] = (4, 4)
    """The same for floats. Without an FPU, a tile has one row."""
    widest_panel: int = 8
    """The most columns of sums in a dot of one row."""
    sum_registers: tuple[str, ...] = ()
    """If a tile fills the registers, LLVM spills unless it is told where each sum goes. Factors then take
    those from r0 up, and what is left is for the two addresses."""
    most_steps: int = 8
    """The most steps of depth that one iteration of a dot's loop unrolls."""
    window_tile: int = 5
    """The neighbouring windows that are summed together. Each takes a sum and an input."""
    recodings: tuple[Multiply, ...] = ()
    """The forms of int8 weights that it prefers to `Multiply.QUAD`, the best first."""

    largest_epilogue: ClassVar[int] = 24
    has_float64: ClassVar[bool] = False
    has_packs: ClassVar[bool] = False
    has_high_product: ClassVar[bool] = True
    widens_inputs: ClassVar[bool] = False
    """Whether a dot is quicker on int16 inputs than on bytes."""
    sums_registers: ClassVar[bool] = False
    """Whether it implements `add_registers`."""
    float_product_features: ClassVar[str] = ""
    """LLVM's features for the routines that sum float products, if they differ."""
    product_bytes: ClassVar[float] = 7
    """The bytes of code for each multiply-add of a dot."""

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith("thumb")

    @property
    def is_source(self) -> bool:
        """Whether its code is printed as C. It then has no triple."""
        return not self.triple

    def dot_step(self, builder: Builder, step: DotStep, totals: Totals) -> None:
        """Add the step's products to `totals`."""
        group, has_nibbles = step.multiply.group, step.has_nibbles
        weight_type = np.dtype("uint8" if step.multiply is Multiply.UNSIGNED else f"i{4 // group}")

        for depth in range(step.depths):
            inputs = [
                self.as_factor(builder, fetch_integer(builder, row, step.input_type, depth), i)
                for i, row in enumerate(step.rows)
            ]
            for column in range(len(totals[0])):
                position = (column >> has_nibbles) * group + depth
                stored = fetch_integer(builder, step.weights, weight_type, position)
                weight = nibbles(builder, stored, column) if has_nibbles else stored
                weight = self.as_factor(builder, weight, len(inputs))
                for row, x in enumerate(inputs):
                    total = builder.pure("add", builder.pure("mul", weight, x), totals[row][column])
                    self.set_sum(builder, totals, row, column, total)

    def add_float_products(
        self, vectors: Vectors, totals: list[IR], factors: Sequence[Sequence[IR]]
    ) -> list[IR]:
        """Each total plus the product of its two factors."""
        pairs = zip(totals, factors, strict=True)
        return [self.multiply_add(vectors, Multiply.FLOAT, total, *pair) for total, pair in pairs]

    def from_float16(self, vectors: Vectors, halves: IR) -> IR:
        """Finite float16 numbers, given as their bits, in float32."""
        builder, lanes = vectors.builder, halves.type.count
        if self.has_fma and self.is_arm:  # VCVTB
            return builder.pure(
                "fpext", builder.pure("bitcast", halves, vector(F16, lanes)), vector(F32, lanes)
            )
        words = vectors.resize(halves, I32)
        # In a float32's fields each stands for its value over 2^112, even if it is subnormal.
        spread = builder.pure("shl", words, const(words.type, 13))
        tiny = vectors.cast(builder.pure("and_", spread, const(words.type, 0x8FFF_E000)), F32)
        return builder.pure("fmul", tiny, const(tiny.type, 2.0**112))

    def add_registers(self, builder: Builder, total: IR, addresses: Sequence[IR], dtype: np.dtype[Any]) -> IR:
        """`total` plus a register's worth of integers from each address."""
        raise NotImplementedError("a target that `sums_registers` says how")

    def add_leading(self, builder: Builder, total: IR, start: IR, dtype: np.dtype[Any], count: int) -> IR:
        """`total` plus `count` integers, which are less than a register's worth."""
        for position in range(count):
            value = builder.read(builder.advance(start, lane_type(dtype), position), lane_type(dtype))
            total = builder.pure(
                "add", total, builder.pure("zext" if dtype.kind == "u" else "sext", value, I32)
            )
        return total

    def as_factor(self, builder: Builder, value: IR, number: int) -> IR:
        """`value`, in the register for that factor if the target names its `sum_registers`."""
        return builder.pin(value, f"r{number}") if self.sum_registers else value

    def set_sum(self, builder: Builder, totals: Totals, row: int, column: int, value: IR) -> None:
        if self.sum_registers:
            value = builder.pin(value, self.sum_registers[row * len(totals[0]) + column])
        totals[row][column] = value

    def dot_sums(self, builder: Builder, multiply: Multiply, sums: list[IR]) -> list[IR]:
        """Each column's accumulator, from what `dot_step` has left in one row of its totals."""
        return sums


def is_compact(routine: Routine) -> bool:
    """Whether a dot's weights take half a word for each word: as float16, or as nibbles."""
    return np.dtype(routine.operands[WEIGHTS].dtype).itemsize == 2


def fetch_integer(builder: Builder, start: IR, dtype: np.dtype[Any], position: int) -> IR:
    """The element at a `position` from `start`, widened to 32 bits."""
    scalar = lane_type(dtype)
    loaded = builder.fetch(builder.advance(start, scalar, position), scalar, dtype.itemsize)
    return builder.pure("zext" if dtype.kind == "u" else "sext", loaded, I32)


def nibbles(builder: Builder, pairs: IR, column: int) -> IR:
    """One column's weights, from a value or from lanes that each hold a byte of two nibbles."""
    operation, operand = ("lshr", 4) if column % 2 else ("and_", 15)
    return builder.pure(operation, pairs, const(pairs.type, operand))


def lane_type(dtype: np.dtype[Any]) -> Type:
    return SCALARS[f"i{8 * dtype.itemsize}"]
