"""Arm's Cortex-M cores: Thumb-1, the DSP extension and Helium."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from circlet.pal.compiler.llvm.builder import (
    I1,
    I32,
    IR,
    Builder,
    bits,
    const,
    const_lanes,
    element,
    suffix,
    vector,
)
from circlet.pal.compiler.llvm.vectors import Vectors
from circlet.pal.compiler.mcu.targets.microcontroller import (
    DotStep,
    Microcontroller,
    Totals,
    lane_type,
    nibbles,
)
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.target import arm_rescale

_EVEN_REGISTERS = ("r0", "r2", "r4", "r6", "r8", "r10", "r12", "lr")
"""Helium's sums fill them all, and LLVM spills unless it is told where each goes."""
_FEWEST_MASKED = 3
"""Fewer integers are added sooner one at a time than under a mask."""
_SUMMED = (Multiply.SUMMED_COLUMNS, Multiply.SUMMED_UNSIGNED)


@dataclass(frozen=True)
class Thumb2(Microcontroller):
    """Fourteen registers. Addresses are left r6 and r7, from which loads have short encodings."""

    sum_registers: tuple[str, ...] = ("r4", "r5", "r8", "r9", "r10", "r11", "r12", "lr")

    def add_float_products(
        self, vectors: Vectors, totals: list[IR], factors: Sequence[Sequence[IR]]
    ) -> list[IR]:
        """A multiply-add takes 3 cycles. A multiply and an add take 1 each, if they are not neighbours."""
        if not self.has_fma:
            return super().add_float_products(vectors, totals, factors)
        products = [vectors.builder.pure("fmul", *pair) for pair in factors]
        return [vectors.builder.pure("fadd", *pair) for pair in zip(totals, products, strict=True)]


@dataclass(frozen=True)
class Thumb1(Microcontroller):
    """Eight registers, no 64-bit product, and only unsigned bytes load in one instruction."""

    reads_unaligned: bool = False
    pipelines_loads: bool = False
    dot_tile: tuple[int, int] = (1, 4)
    sum_registers: tuple[str, ...] = ("r2", "r3", "r4", "r5")
    most_steps: int = 2  # a load reaches only 32 bytes
    widest_panel: int = 4
    window_tile: int = 2
    quad_input: str | None = "uint8"
    recodings: tuple[Multiply, ...] = (Multiply.UNSIGNED,)

    has_rescale = True

    def rescale(self, vectors: Vectors, x: IR, mantissa: IR, count: IR, ties_up: bool) -> IR:
        """Long multiplication, in halves of 16 bits."""

        def do(operation: str, a: IR, b: IR | int) -> IR:
            return vectors.builder.pure(operation, a, const(a.type, b) if isinstance(b, int) else b)

        x_high, x_low = do("ashr", x, 16), do("and_", x, 0xFFFF)
        high, low = do("lshr", mantissa, 16), do("and_", mantissa, 0xFFFF)
        first = do("add", do("mul", x_low, high), do("lshr", do("mul", x_low, low), 16))
        second = do("mul", x_high, low)
        carry = do("lshr", do("add", do("add", first, do("and_", second, 0xFFFF)), 2**14), 15)
        product = do("add", do("shl", do("add", do("mul", x_high, high), do("ashr", second, 16)), 1), carry)
        half = do("lshr", do("shl", const(x.type, 1), count), 1)
        sign = do("ashr", product, 31)
        if ties_up:  # whatever is negative will be clamped to 0 anyway
            return do("lshr", do("add", do("and_", product, do("xor", sign, -1)), half), count)
        size = do("lshr", do("add", do("sub", do("xor", product, sign), sign), half), count)
        return do("sub", do("xor", size, sign), sign)


@dataclass(frozen=True)
class Dsp(Thumb2):
    """SMLAD multiplies two pairs of int16, and SXTB16 widens every other byte of a word.

    A tile's eight sums, two addresses and four factors fill the registers. So the even and the odd
    depths of a step each load the inputs for themselves.
    """

    recodings: tuple[Multiply, ...] = (*_SUMMED, Multiply.TWO_COLUMNS)

    widens_inputs = True
    sums_registers = True
    product_bytes = 3.7

    def dot_step(self, builder: Builder, step: DotStep, totals: Totals) -> None:
        is_wide, is_unsigned = step.input_type.itemsize == 2, step.input_type.kind == "u"
        is_summed, has_nibbles = step.multiply in _SUMMED, step.has_nibbles
        if step.multiply is Multiply.PAIR and not is_wide:
            return super().dot_step(builder, step, totals)

        def word(start: IR, position: int, alignment: int, register: int) -> IR:
            address = builder.advance(start, I32, position)
            return self.as_factor(builder, builder.fetch(address, I32, alignment), register)

        def widened(pair: IR, first: int, register: int, is_unsigned: bool = False) -> IR:
            """Bytes `first` and `first + 2` as two int16. The rotation is part of the instruction."""
            if first:
                pair = builder.intrinsic("llvm.fshr.i32", I32, pair, pair, const(I32, 8))
            halves = builder.intrinsic("llvm.arm.uxtb16" if is_unsigned else "llvm.arm.sxtb16", I32, pair)
            return self.as_factor(builder, halves, register)

        def two_nibbles(eight: IR, shift: int, register: int) -> IR:
            shifted = builder.pure("lshr", eight, const(I32, shift))
            return self.as_factor(builder, builder.pure("and_", shifted, const(I32, 0x000F_000F)), register)

        def add_products(column: int, inputs: list[IR], weights: IR) -> None:
            for row, x in enumerate(inputs):
                self.set_sum(
                    builder, totals, row, column, _add_pairs(builder, totals[row][column], x, weights)
                )

        columns, per_word, is_one_row = len(totals[0]), step.multiply.group // 2, len(totals) == 1
        # Loads that follow each other take one cycle each, but only two words of weights have room.
        together = 2 if is_summed or step.multiply is Multiply.PAIR else 1
        words: list[IR] = []
        for half in range(-(-step.depths // 2) if is_wide else min(step.depths, 2)):
            if is_wide or not half or not is_one_row:
                words = [word(row, half * is_wide, 1, i + is_one_row) for i, row in enumerate(step.rows)]
            for first in range(0, columns, per_word * together):
                starts = range(first, min(first + per_word * together, columns), per_word)
                positions = [column // 2 if has_nibbles else column + half for column in starts]
                loaded = [word(step.weights, position, 4, 2 + i) for i, position in enumerate(positions)]
                if not first:
                    inputs = [x if is_wide else widened(x, half, i, is_unsigned) for i, x in enumerate(words)]
                for register, (column, weights) in enumerate(zip(starts, loaded, strict=True), 2):
                    if has_nibbles:
                        if column + 1 < columns:
                            add_products(column + 1, inputs, two_nibbles(weights, 8 * half + 4, 3))
                        weights = two_nibbles(weights, 8 * half, register)
                    elif step.multiply is not Multiply.PAIR:
                        if column + 1 < columns:
                            add_products(column + 1, inputs, weights if is_summed else widened(weights, 1, 3))
                        weights = widened(weights, 0, register, step.multiply is Multiply.SUMMED_UNSIGNED)
                    add_products(column, inputs, weights)
        return None

    def add_registers(self, builder: Builder, total: IR, addresses: Sequence[IR], dtype: np.dtype[Any]) -> IR:
        """USADA8 adds the distances of four unsigned bytes from zero, so signed bytes gain 128 first."""
        for word in [builder.fetch(address, I32, 1) for address in addresses]:
            if dtype == np.int16:
                total = _add_pairs(builder, total, word, const(I32, 0x0001_0001))
            else:
                unsigned = builder.pure("xor", word, const(I32, 0x8080_8080 * (dtype == np.int8)))
                total = builder.intrinsic("llvm.arm.usada8", I32, unsigned, const(I32, 0), total)
        return builder.pure("sub", total, const(I32, 4 * 128 * len(addresses) * (dtype == np.int8)))

    @property
    def free_registers(self) -> int:
        """All that code may use: those of a dot's sums, its four factors and its two addresses."""
        return len(self.sum_registers) + 6

    def add_taps(self, builder: Builder, total: IR, inputs: Sequence[IR], weights: IR) -> IR:
        """`total` plus each of one or two inputs times its half of the word `weights`."""
        if len(inputs) == 1:
            return builder.intrinsic("llvm.arm.smlabb", I32, inputs[0], weights, total)
        low = builder.pure("and_", inputs[0], const(I32, 0xFFFF))
        high = builder.pure("shl", inputs[1], const(I32, 16))
        return _add_pairs(builder, total, builder.pure("or_", low, high), weights)  # LLVM makes that PKHBT

    def dot_sums(self, builder: Builder, multiply: Multiply, sums: list[IR]) -> list[IR]:
        if multiply not in _SUMMED:
            return sums
        for odd in range(1, len(sums), 2):
            scaled = builder.pure("sub", sums[odd], sums[odd - 1])
            sums[odd] = builder.pure("ashr", scaled, const(I32, 8), flags=["exact"])
        return sums


def _add_pairs(builder: Builder, total: IR, x: IR, weights: IR) -> IR:
    """SMLAD, or SMUAD for a sum's first products, which saves clearing its register."""
    if total is const(I32, 0):
        return builder.intrinsic("llvm.arm.smuad", I32, x, weights)
    return builder.intrinsic("llvm.arm.smlad", I32, x, weights, total)


def _add_lanes(builder: Builder, total: IR, lanes: IR, dtype: np.dtype[Any]) -> IR:
    """VADDVA."""
    name, is_unsigned = f"llvm.arm.mve.addv.{suffix(lanes.type)}", const(I32, dtype.kind == "u")
    return builder.pure("add", total, builder.intrinsic(name, I32, lanes, is_unsigned))


@dataclass(frozen=True)
class Helium(Microcontroller):
    """VMLADAVA adds a whole vector's products to one of the eight even registers."""

    vector_bytes: int = 16
    has_masks: bool = True
    pipelines_loads: bool = False
    float_tile: tuple[int, int] = (3, 8)
    window_tile: int = 3
    quad_input: str | None = "int8"
    """Unsigned bytes would have to widen to meet signed weights, which halves the lanes."""

    has_rescale = True
    float_product_features = "+mve.fp"
    """Helium's floats flush subnormal numbers to zero, so all other routines leave floats to the FPU."""
    sums_registers = True
    product_bytes = 0.5

    def add_registers(self, builder: Builder, total: IR, addresses: Sequence[IR], dtype: np.dtype[Any]) -> IR:
        kind = vector(lane_type(dtype), self.vector_bytes // dtype.itemsize)
        for address in addresses:
            total = _add_lanes(builder, total, builder.fetch(address, kind, dtype.itemsize), dtype)
        return total

    def add_leading(self, builder: Builder, total: IR, start: IR, dtype: np.dtype[Any], count: int) -> IR:
        if count < _FEWEST_MASKED:
            return super().add_leading(builder, total, start, dtype, count)
        kind = vector(lane_type(dtype), self.vector_bytes // dtype.itemsize)
        mask = const_lanes(I1, tuple(int(lane < count) for lane in range(kind.count)))
        lanes = builder.intrinsic(f"llvm.masked.load.{suffix(kind)}.p0", kind, start, mask, const(kind, 0))
        return _add_lanes(builder, total, lanes, dtype)

    def dot_step(self, builder: Builder, step: DotStep, totals: Totals) -> None:
        vectors, group = Vectors(builder), step.multiply.group
        weight_type, has_nibbles = np.dtype(f"i{4 // group}"), step.has_nibbles
        common = np.promote_types(step.input_type, weight_type)
        lanes = self.vector_bytes // common.itemsize

        def factor(start: IR, dtype: np.dtype[Any], position: int) -> IR:
            address = builder.advance(start, lane_type(dtype), position)
            loaded = builder.fetch(address, vector(lane_type(dtype), lanes), dtype.itemsize)
            return vectors.resize(loaded, lane_type(common), dtype.kind == "i")

        plain = [const(I32, 0)] * 3  # signed, adding, and with no lanes exchanged
        for depth in range(0, step.depths, lanes):
            inputs = [factor(row, step.input_type, depth) for row in step.rows]
            name = f"llvm.arm.mve.vmldava.{suffix(inputs[0].type)}"
            for column in range(len(totals[0])):
                position = (column >> has_nibbles) * group * self.lanes + depth
                if not has_nibbles:
                    weights = factor(step.weights, weight_type, position)
                else:
                    if column % 2 == 0:
                        pairs = factor(step.weights, np.dtype(np.uint8), position)
                    weights = nibbles(builder, pairs, column)
                for row, (sums, x) in enumerate(zip(totals, inputs, strict=True)):
                    total = builder.intrinsic(name, I32, *plain, sums[column], x, weights)
                    sums[column] = builder.pin(total, _EVEN_REGISTERS[row * len(sums) + column])

    def rescale(self, vectors: Vectors, x: IR, mantissa: IR, count: IR, ties_up: bool) -> IR:
        multiply, shift = "llvm.arm.mve.vqrdmulh.v4i32", "llvm.arm.mve.vshl.vector.v4i32.v4i32"
        rounding = [const(I32, flag) for flag in (0, 1, 0)]  # not saturating, rounding, signed
        return arm_rescale(vectors, (x, mantissa, count), ties_up, multiply, shift, *rounding)

    def select(self, vectors: Vectors, condition: IR, a: IR, b: IR) -> IR:
        """64-bit lanes go one at a time: LLVM has no code to select them by a comparison of floats."""
        if bits(element(a)) < 64:
            return super().select(vectors, condition, a, b)
        builder, chosen = vectors.builder, b
        for lane in range(a.type.count):
            picked = builder.pure("select", *(vectors.lane(each, lane) for each in (condition, a, b)))
            chosen = builder.pure("insert_element", chosen, picked, const(I32, lane))
        return chosen
