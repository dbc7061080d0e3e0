"""Fixed-point functions as formulas, with the very roundings of gemmlowp and TFLite Micro.

Arguments and results are raw integers. "Qk" is an int32 with k integer bits and 31 - k fraction bits. A
function that takes `bits` works in int16 instead if that is 15.
"""

from __future__ import annotations

import math
from functools import cache, partial

import numpy as np

from circlet.pal.formula import (
    Value,
    bit_length,
    clamp,
    equal,
    look_up,
    maximum,
    minimum,
    saturate,
    select,
    value_of,
)
from circlet.pal.ir.views import View, constant
from circlet.pal.math.fixedpoint import (
    Multiplier,
    high_product,
    round_half_away,
    rounding_shift_right,
    saturating_shift_left,
)

_ALMOST_ONE = 2**31 - 1
_SQRT_HALF = 1518500250
_SQRT_SQRT_HALF = 1805811301
_LN2 = 1488522236

_RAISED_SIGMOID_ENTRIES = (
    *(4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39),
    *(40, 41, 43, 44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255),
)
"""Where TFLite's table is one above the rounded function, to centre the error of interpolating."""


def rescale_shifted(x: Value, shift: int, by: Multiplier) -> Value:
    """`rescale(x << shift, by)` for a multiplier below 1, in 32 bits where `x << shift` fits them."""
    dropped = 31 - shift
    upper, lower = by.mantissa >> dropped, by.mantissa & ((1 << dropped) - 1)
    return rounding_shift_right(x * upper + ((x * lower + (1 << (dropped - 1))) >> dropped), -by.exponent)


def rescale_unbounded(x: Value, by: Multiplier) -> Value:
    """`rescale` where `x` or the result may pass 32 bits. Exact for results that fit an int32."""
    left = np.clip(by.exponent, 0, 40)
    x = clamp(x, -(2**61 >> left), 2**61 >> left) << left
    if x.fits(np.int32):
        product = high_product(x, by.mantissa)
    else:
        product = (x >> 31) * by.mantissa + high_product(x & (2**31 - 1), by.mantissa)
    return rounding_shift_right(product, -by.exponent)


def exp(a: Value, integer_bits: int, bits: int = 31) -> Value:
    """e^a in Q0, for `a <= 0` in Q`integer_bits`."""
    times, one = partial(high_product, bits=bits), 2**bits
    quarter, centre = one >> (integer_bits + 2), round(math.exp(-1 / 8) * one)
    within_quarter = (a & (quarter - 1)) - quarter
    # A Taylor series around -1/8, then one factor for each bit of what is left.
    x = (within_quarter << integer_bits) + one // 8
    square = times(x, x)
    higher = rounding_shift_right(times(square, square), 2) + times(square, x)
    series = x + rounding_shift_right(times(higher, round(one / 3)) + square, 1)
    result = minimum(centre + times(series, centre), one - 1)
    quarters = within_quarter - a
    for bit in range(integer_bits + 2):
        factor = round(math.exp(-(2**bit) / 4) * one)
        result = select((quarters & (quarter << bit)) > 0, times(result, factor), result)
    return select(equal(a, 0), one - 1, result)


def _two_over_one_plus(a: Value, bits: int = 31) -> Value:
    """2 / (1 + a) in Q2, for `a >= 0` in Q0, by Newton's method from 48/17 - 32/17 d."""
    times, one = partial(high_product, bits=bits), 1 << (bits - 2)
    half_divisor = (clamp(a, 0, 4 * one - 1) >> 1) + 2 * one
    x = round(48 / 17 * one) + times(half_divisor, round(-32 / 17 * one))
    for _ in range(3):
        # The first guess is within 1/17; saying so keeps every value inside 32 bits.
        error = clamp(one - times(half_divisor, x), -one // 8, one // 8)
        x = x + (times(x, error) << 2)
    return x


def one_over_one_plus(a: Value) -> Value:
    """1 / (1 + a), for `a >= 0`, both in Q0."""
    return saturating_shift_left(_two_over_one_plus(a), 1)


def reciprocal(x: Value, integer_bits: int) -> tuple[Value, Value]:
    """(r, n) with 1 / x = r / 2^n and r in Q0, for `x > 0` in Q`integer_bits`."""
    bits = bit_length(x)
    normalized = (x >> (bits - 32)) << (32 - bits)
    return one_over_one_plus(normalized - 2**31), bits + (integer_bits - 32)


def inverse_sqrt(v: Value) -> tuple[Value, Value]:
    """The mantissa and exponent of a multiplier for 1 / sqrt(v). A whole number `v <= 1` counts as 1."""
    # Powers of four bring v into 2^27..2^29.
    pairs = (bit_length(maximum(v, 2)) >> 1) - 14
    normalized = clamp((v >> (2 * pairs)) << (-2 * pairs), 2**27, 2**29)
    half = rounding_shift_right(normalized >> 1, 1)
    x = value_of(2**28)
    for _ in range(5):
        cube = saturating_shift_left(high_product(high_product(x, x), x), 6)
        x = saturating_shift_left(high_product(x, 3 * 2**27) - high_product(half, cube), 3)
    exponent = -11 - pairs
    mantissa = saturate(high_product(x, _SQRT_HALF) << exponent, np.int32)
    return select(v <= 1, _ALMOST_ONE, mantissa), select(v <= 1, 0, minimum(exponent, 0))


def log(v: Value) -> Value:
    """ln v in Q5, for `v >= 1` with the 19 fraction bits of Q12."""
    excess = maximum(bit_length(v) - 31, 0)
    v = clamp(v >> excess, 2**19, _ALMOST_ONE)
    # v = r 2^power, with the power on a grid of halves so that r lies within 2^(-1/4) of 2^(-1/4).
    zeros, half_step_zeros = 32 - bit_length(v), 31 - bit_length(high_product(v, _SQRT_HALF))
    r = minimum(
        saturating_shift_left(high_product(saturating_shift_left(v, zeros - 1), _SQRT_HALF), 1),
        saturating_shift_left(v, half_step_zeros),
    )
    power = maximum(((12 - zeros) << 25) + 2**23, ((12 - half_step_zeros) << 25) - 2**23) + (excess << 25)
    middle = (r + (_SQRT_SQRT_HALF + 1)) >> 1
    q = saturate(2 * (r - _SQRT_SQRT_HALF), np.int32)
    square = high_product(q, q)
    numerator = high_product(q, r) + high_product(high_product(q, square), 117049297)
    bracket = saturate(1057819769 + q + high_product(square, 127690142), np.int32)
    denominator = high_product(middle, bracket) + high_product(q, 638450708)
    fraction = high_product(rounding_shift_right(numerator, 6), one_over_one_plus(denominator))
    return saturating_shift_left(high_product(power, _LN2) + fraction, 1)


def logistic(v: Value, integer_bits: int, bits: int = 31) -> Value:
    """1 / (1 + e^-v) in Q0, for `v` in Q`integer_bits`."""
    almost_one = 2**bits - 1
    positive = minimum(_two_over_one_plus(exp(-abs(v), integer_bits, bits), bits) << 1, almost_one)
    return select(equal(v, 0), 2 ** (bits - 1), select(v > 0, positive, almost_one - positive))


def tanh(v: Value, integer_bits: int, bits: int = 31) -> Value:
    """tanh v in Q0, for `v` in Q`integer_bits`."""
    decayed = exp(-abs(v), integer_bits + 1, bits)  # with one more integer bit, the same bits are 2 v
    positive = minimum((_two_over_one_plus(decayed, bits) - 2 ** (bits - 2)) << 2, 2**bits - 1)
    return select(equal(v, 0), 0, select(v > 0, positive, -positive))


def logistic_int16(x: Value, multiplier: int, shift: int) -> Value:
    """The logistic function in steps of 2^-15, where `x * multiplier / 2^shift` counts steps of 1/12288."""
    return _sigmoid_int16(x, multiplier, shift, fraction_bits=9, result_bits=14) + 2**14


def tanh_int16(x: Value, multiplier: int, shift: int) -> Value:
    """tanh in steps of 2^-15; the argument is that of `logistic_int16`."""
    return _sigmoid_int16(x, multiplier, shift, fraction_bits=8, result_bits=15)


def _sigmoid_int16(x: Value, multiplier: int, shift: int, fraction_bits: int, result_bits: int) -> Value:
    """The odd part of the logistic function, interpolated in a table."""
    v = (x * multiplier + ((1 << shift) >> 1)) >> shift
    position = minimum(abs(v), 255 << fraction_bits)
    entry = look_up(_sigmoid_table(), position >> fraction_bits)
    height = ((entry & 0x7FFF) << fraction_bits) + (position & ((1 << fraction_bits) - 1)) * (entry >> 16)
    dropped = fraction_bits + 15 - result_bits
    rounded = minimum((height + (1 << (dropped - 1))) >> dropped, (1 << result_bits) - 1)
    return select(v < 0, -rounded, rounded)


@cache
def _sigmoid_table() -> View:
    """2^16 (logistic(i / 24) - 1/2) in each entry's low half, and the rise to the next in its high half."""
    heights = round_half_away(2**16 / (1 + np.exp(np.arange(256) / -24))) - 2**15
    heights[list(_RAISED_SIGMOID_ENTRIES)] += 1
    return constant((heights | np.diff(heights, append=heights[-1]) << 16).astype(np.int32))
