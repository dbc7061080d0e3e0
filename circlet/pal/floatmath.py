"""Floating-point functions as formulas.

The ones that networks spend time in are polynomials, so they vectorize and every PAL gives the same
bits. The rest call the C library in float64 and round once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from circlet.pal.formula import Kind, Operand, Value, apply, clamp, minimum, select, to_float

_LN2_HIGH = 0.693359375  # few enough bits that its product with an exponent is exact
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
_ROUNDER_BITS = 0x4B400000


def sqrt(x: Value) -> Value:
    return apply("sqrt", x)


def floor(x: Value) -> Value:
    return apply("floor", x)


def round_even(x: Value) -> Value:
    """The nearest whole number, with ties to even."""
    return apply("round_even", x)


def nudge_half_away(x: Value) -> Value:
    """A float that truncates to the whole number nearest `x`, with ties away from zero."""
    just_under_half = 0.5 - (2.0**-25 if x.kind is Kind.FLOAT32 else 2.0**-54)
    half = to_float(just_under_half, x.kind)
    return x + select(x < 0, -half, half)


def c_library(name: str, *args: Value) -> Value:
    """exp, log, sin, cos, pow, atan2 or fmod, computed in float64 and returned in the arguments' kind."""
    return to_float(apply(name, *(to_float(arg, Kind.FLOAT64) for arg in args)), args[0].kind)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the constant term first."""
    result: Operand = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        result = x * result + coefficient
    assert isinstance(result, Value)
    return result


def _power_of_two(exponent: Value) -> Value:
    return apply("from_bits", (exponent + 127) << 23)


def _split_exp(x: Value) -> tuple[Value, Value]:
    """(n, e^r - 1) where x = n ln 2 + r and |r| <= ln 2 / 2."""
    rounded = x * math.log2(math.e) + _ROUNDER
    n = rounded - _ROUNDER
    r = (x - n * _LN2_HIGH) - n * (math.log(2) - _LN2_HIGH)
    tail = polynomial(r, [1 / math.factorial(power) for power in range(2, 8)])
    return apply("float_bits", rounded) - _ROUNDER_BITS, r * r * tail + r


def exp(x: Value) -> Value:
    """Within 2 units in the last place of a float32."""
    n, excess = _split_exp(clamp(x, -104.0, 89.0))
    n = clamp(n, -152, 130)
    # Two factors reach subnormal and infinite results, which no single exponent field does.
    return (excess + 1) * _power_of_two(n >> 1) * _power_of_two(n - (n >> 1))


def expm1(x: Value) -> Value:
    """e^x - 1 for x up to 88, accurate near zero."""
    n, excess = _split_exp(clamp(x, -87.0, 88.0))
    scale = _power_of_two(n)
    return excess * scale + (scale - 1)


def logistic(x: Value) -> Value:
    """Within 3 units in the last place; results too small to be normal float32 numbers are 0."""
    n, excess = _split_exp(clamp(-x, -87.0, 87.0))
    return select(x < -87.0, 0.0, 1 / ((excess + 1) * _power_of_two(n) + 1))


def tanh(x: Value) -> Value:
    """Within 3 units in the last place."""
    grown = expm1(minimum(x, 10.0) * 2)
    return grown / (grown + 2)


def erfc(x: Value) -> Value:
    """1 - erf(x), within 5e-7: formula 7.1.26 of Abramowitz and Stegun."""
    t = 1 / (abs(x) * 0.3275911 + 1)
    series = t * polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    tail = series * exp(-(x * x))
    return select(x < 0, 2 - tail, tail)
