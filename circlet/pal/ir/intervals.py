"""Interval arithmetic: the range of each integer operation of a formula, from its arguments' ranges."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from circlet.pal.ir.extents import LEAST_SYMBOL, capacity, hint
from circlet.pal.ir.operations import Op
from circlet.pal.ir.views import View

Interval: TypeAlias = tuple[int, int]

ANY: Interval = (-(2**63), 2**63 - 1)
_USUAL_EXTENT = 2**24


@cache
def of_type(dtype: np.dtype[Any]) -> Interval:
    """The range of a type. uint64 is held as its int64 bits, so it has their range."""
    if dtype.kind not in "iu" or dtype.itemsize == 8:
        return ANY
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def of_view(view: View) -> Interval:
    """The range of the view's whole buffer where that is known, or else of its type."""
    buffer = view.buffer
    if view.dtype in buffer.intervals:
        return buffer.intervals[view.dtype]
    if buffer.data is None or buffer.initial is not None or not buffer.nbytes or view.dtype == np.uint64:
        return of_type(view.dtype)
    elements = buffer.data.view(view.dtype)
    return buffer.intervals.setdefault(view.dtype, (int(elements.min()), int(elements.max())))


def of_extent(extent: int) -> Interval:
    """A guarded range for a symbolic extent. A small one, such as a padding, may well change its sign."""
    is_count = hint(extent) >= LEAST_SYMBOL and extent >= 0
    return 0 if is_count else -capacity(-extent, _USUAL_EXTENT), capacity(extent, _USUAL_EXTENT)


def magnitude(interval: Interval) -> int:
    return max(-interval[0], interval[1])


def signed_bits(interval: Interval) -> int:
    """The fewest bits of two's complement that hold the interval."""
    return max(~interval[0], interval[1], 0).bit_length() + 1


def wrapped(low: int, high: int) -> Interval:
    """The interval of a result that wraps at 64 bits."""
    return (low, high) if ANY[0] <= low and high <= ANY[1] else ANY


def rescaled(x: Any, mantissa: Any, count: Any, ties_up: bool = False) -> Any:
    """`Op.RESCALE` of numbers or arrays. It is monotonic in each argument."""
    product = (x * mantissa + 2**30) >> 31
    if not ties_up:
        product = product - ((product < 0) & (count > 0))
    return (product + (1 << count >> 1)) >> count


def of_operation(op: Op, args: Sequence[Interval]) -> Interval:
    return wrapped(*_RULES[op](*args))


def _at_corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    """The range of a function that is monotonic in each argument."""
    low, *_, high = sorted(
        [function(a[0], b[0]), function(a[0], b[1]), function(a[1], b[0]), function(a[1], b[1])]
    )
    return low, high


def _of_rescale(ties_up: bool, *args: Interval) -> Interval:
    corners = [rescaled(x, m, e, ties_up) for x, m, e in itertools.product(*map(set, args))]
    return min(corners), max(corners)


def _of_quotient(a: Interval, b: Interval) -> Interval:
    largest = magnitude(a) // max(b[0], 1)
    return (0 if a[0] >= 0 and b[0] >= 0 else -largest), largest


def _of_bitwise(a: Interval, b: Interval) -> Interval:
    half = 1 << (max(signed_bits(a), signed_bits(b)) - 1)
    return (0 if a[0] >= 0 and b[0] >= 0 else -half), half - 1


def _of_and(a: Interval, b: Interval) -> Interval:
    masks = [high for low, high in (a, b) if low >= 0]
    return (0, min(masks)) if masks else _of_bitwise(a, b)


_RULES: dict[Op, Callable[..., Interval]] = {
    Op.ADD: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    Op.SUBTRACT: lambda a, b: (a[0] - b[1], a[1] - b[0]),
    Op.MULTIPLY: partial(_at_corners, operator.mul),
    Op.QUOTIENT: _of_quotient,
    Op.ABSOLUTE: lambda a: (max(a[0], -a[1], 0), magnitude(a)),
    Op.MINIMUM: lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    Op.MAXIMUM: lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    Op.SHIFT_LEFT: partial(_at_corners, operator.lshift),
    Op.SHIFT_RIGHT: partial(_at_corners, operator.rshift),
    Op.AND: _of_and,
    Op.OR: _of_bitwise,
    Op.XOR: _of_bitwise,
    Op.BIT_LENGTH: lambda a: (a[0].bit_length(), a[1].bit_length()),
    Op.RESCALE: partial(_of_rescale, False),
    Op.RESCALE_TIES_UP: partial(_of_rescale, True),
    Op.SELECT: lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1])),
    Op.FLOAT_BITS: lambda _: of_type(np.dtype(np.int32)),
}
