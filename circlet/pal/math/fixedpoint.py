"""Fixed-point multiplication, as TFLite Micro's reference kernels do it.

Where the originals overflow or shift too far, these give the exact result instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from circlet.pal.formula import Operand, Value, apply, clamp, minimum, rebuilt, saturate, value_of, walk
from circlet.pal.ir import intervals
from circlet.pal.ir.operations import RESCALES, Op
from circlet.pal.ir.views import Array


class Multiplier(NamedTuple):
    """A real factor as `mantissa * 2**(exponent - 31)`; arrays give one for each channel."""

    mantissa: Array
    exponent: Array

    @staticmethod
    def of(ratio: ArrayLike) -> Multiplier:
        """The nearest multiplier to a finite `ratio`. Below 2^-32 it is zero."""
        fraction, exponent = np.frexp(np.asarray(ratio, np.float64))
        mantissa = round_half_away(fraction * 2**31)
        carried = mantissa == 2**31
        mantissa, exponent = np.where(carried, 2**30, mantissa), exponent + carried
        vanishes = exponent < -31
        return Multiplier(np.where(vanishes, 0, mantissa), np.where(vanishes, 0, exponent).astype(np.int64))

    @property
    def short_mantissa(self) -> Array:
        """The mantissa rounded to 15 bits."""
        return np.asarray(np.minimum((self.mantissa + 2**15) >> 16, 2**15 - 1))


def round_half_away(real: ArrayLike) -> Array:
    """The nearest int64, with ties away from zero as in C. Saturates at 2^62."""
    real = np.minimum(np.maximum(np.asarray(real, np.float64), -(2.0**62)), 2.0**62)  # `clip` is slow
    whole = np.trunc(real)
    return np.asarray(whole + np.trunc(2 * (real - whole))).astype(np.int64)


def high_product(a: Operand, b: Operand, bits: int = 31) -> Value:
    """`a * b / 2^bits`, with ties upward: gemmlowp's doubling high multiply, of int32 or (15) int16."""
    return minimum((value_of(a) * b + 2 ** (bits - 1)) >> bits, 2**bits - 1)


def rounding_shift_right(x: Value, count: Operand) -> Value:
    """`x / 2^count`, with ties away from zero: gemmlowp's RoundingDivideByPOT."""
    count = clamp(count, 0, 62)
    minus_one_if_negative = (x >> 63) & -minimum(count, 1)
    return (x + minus_one_if_negative + ((1 << count) >> 1)) >> count


def saturating_shift_left(x: Value, count: Operand) -> Value:
    """`x * 2^count`, saturated to int32."""
    return saturate(saturate(x, np.int32) << minimum(count, 31), np.int32)


def rescale(x: Value, by: Multiplier) -> Value:
    """`x` times a multiplier, rounded twice: TFLite's MultiplyByQuantizedMultiplier."""
    return rescale_by(x, by.mantissa, by.exponent)


def rescale_by(x: Value, mantissa: Operand, exponent: Operand) -> Value:
    """`rescale` for a multiplier that may be computed at run time."""
    mantissa, exponent = value_of(mantissa), value_of(exponent)
    x, count = saturating_shift_left(x, exponent), clamp(-exponent, 0, 62)
    if mantissa.within(0, 2**31 - 1) and count.high <= 31:
        return apply(Op.RESCALE, x, mantissa, count)  # one operation, until a target selects instructions
    return rounding_shift_right(high_product(x, mantissa), count)


def rescale_wide(x: Value, by: Multiplier) -> Value:
    """`x` times a multiplier cut to 15 bits, rounded once: TFLite's form for 64-bit accumulators."""
    x = clamp(x, -(2**47), 2**47 - 1)
    count = 15 - by.exponent
    if count.min() < 1:
        x, count = saturating_shift_left(x, np.maximum(1 - count, 0)), np.maximum(count, 1)
    return (x * by.short_mantissa + value_of(1 << (count - 1))) >> value_of(count)


def requantize(x: Value, by: Multiplier, zero_point: int, low: int, high: int) -> Value:
    """`rescale(x, by) + zero_point`, clamped to `low..high`."""
    return clamp(rescale(x, by) + zero_point, low, high)


def with_rescales_spelled(root: Value, spell: Callable[[Value], Value]) -> Value:
    """A formula with each rescale passed through `spell`, in the cheaper rounding where no result changes."""
    nodes = walk([root])
    if not any(node.op is Op.RESCALE for node in nodes):
        return root
    signed = _signed(nodes)
    done: dict[Value, Value] = {}
    for node in nodes:
        new = rebuilt(node, tuple(map(done.__getitem__, node.args))) if node.args else node
        if new.op is node.op is Op.RESCALE:
            if node not in signed or new.args[0].low >= 0:
                new = apply(Op.RESCALE_TIES_UP, *new.args)
            new = spell(new) if new.args else new
        done[node] = new
    return done[root]


def _signed(nodes: list[Value]) -> set[Value]:
    """The nodes whose negative values matter: all but those under a ReLU, with or without a zero point."""
    floors = {nodes[-1]: -math.inf}
    for node in reversed(nodes):
        floor = -math.inf
        is_plain = node.op in (Op.ADD, Op.MAXIMUM) and (node.low, node.high) != intervals.ANY
        if is_plain and node.args[1].op is Op.LITERAL:
            number = node.args[1].detail
            floor = floors[node] - number if node.op is Op.ADD else number
        for arg in node.args:
            floors[arg] = min(floors.get(arg, math.inf), floor)
    return {node for node in nodes if floors[node] < 0}


def spelled_out(node: Value) -> Value:
    """Either `Op.RESCALE` in plain arithmetic."""
    x, mantissa, count = node.args
    if node.op is Op.RESCALE:
        return rounding_shift_right(high_product(x, mantissa), count)
    # Both roundings go up, so one shift does both.
    return (x * mantissa + (((1 << count) >> 1 << 31) + 2**30)) >> (count + 31)


def spelled_in_high_words(node: Value) -> Value:
    """`spelled_out` from only the high word of each product, if the operands leave room."""
    x, mantissa, count = node.args
    if not x.within(-(2**29), 2**29 - 1) or not count.within(int(node.op is Op.RESCALE), 30):
        return spelled_out(node)
    has_bias = x.op is Op.ADD and x.args[1].is_known and all(a.within(-(2**29), 2**29 - 1) for a in x.args)
    scaled = (x.args[0] << 2) + (x.args[1] << 2) if has_bias else x << 2
    scaled.low, scaled.high = x.low << 2, x.high << 2
    # One bit more than `high_product`, which takes the first rounding as a whole number.
    doubled = (scaled * mantissa) >> 32
    if node.op is Op.RESCALE:
        doubled += (scaled >> 31) << 1
    return (doubled + (((1 << count) >> 1 << 1) + 1)) >> (count + 1)


def plain_size(nodes: Sequence[Value]) -> int:
    """About how many nodes there would be with each `Op.RESCALE` spelled out."""
    return len(nodes) + 5 * sum(node.op in RESCALES for node in nodes)
