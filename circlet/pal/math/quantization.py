"""Between real numbers and the integer codes that stand for them."""

from __future__ import annotations

from circlet.pal.formula import Kind, Operand, Value, equal, maximum, minimum, select, to_float, to_int
from circlet.pal.math.floatmath import nudge_half_away


def quantize(real: Value, scale: Operand, zero_point: Operand, low: int, high: int) -> Value:
    """Codes in `low..high`, by a float32 division with ties away from zero. NaN gives the zero point."""
    steps = real / scale
    reach = high - low
    whole = to_int(nudge_half_away(select(equal(steps, steps), steps, 0.0)), -reach, reach)
    return minimum(maximum(whole + zero_point, low), high)


def dequantize(codes: Value, scale: Operand, zero_point: Operand) -> Value:
    """The float32 nearest `scale * (codes - zero_point)`."""
    steps = codes - zero_point
    if steps.within(-(2**24), 2**24):
        return to_float(steps) * scale
    return to_float(to_float(steps, Kind.FLOAT64) * scale)
