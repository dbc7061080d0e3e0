"""Formulas: arithmetic written once, as ordinary Python, and evaluated by every PAL.

Operators on a `Value` build a small expression graph, whose leaves are literals, views and an
accumulator. Views broadcast against each other as NumPy arrays do.

Integers are exact up to 64 bits and wrap beyond, so a formula never says how wide a value is.
Instead each value carries the interval it can lie in. A PAL picks lane widths from the intervals,
clamps that cannot bite vanish, and computed addresses are proved to lie inside their buffers.
Every operation is defined for every input, NaN included, and floats round after each one.

`MEANING` is the definition of each operation; whatever is constant is folded through it at once.
"""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from circlet.pal.ir import intervals
from circlet.pal.ir.extents import Symbolic
from circlet.pal.ir.intervals import Interval
from circlet.pal.ir.operations import Op
from circlet.pal.ir.views import Array, View, constant


class Kind(enum.Enum):
    """The type of a formula's value. The member's value is the NumPy type that holds it."""

    BOOL = np.bool_
    INT = np.int64
    FLOAT32 = np.float32
    FLOAT64 = np.float64

    __hash__ = object.__hash__  # Enum's own is written in Python, and this is a hot path

    @staticmethod
    @cache
    def of(dtype: np.dtype[Any]) -> Kind:
        return Kind.INT if dtype.kind in "iu" else Kind(dtype.type)


_INT, _LITERAL, _LOAD = Kind.INT, Op.LITERAL, Op.LOAD
"""Aliases for hot paths, since looking up an enum's member is slow."""


class Value:
    """A node of a formula. Values compare by identity; use `equal` to compare what they hold."""

    __slots__ = ("_known", "args", "detail", "high", "is_known", "kind", "low", "op")
    __array_ufunc__ = None  # so that `array + value` comes here too

    def __init__(
        self,
        op: Op,
        kind: Kind,
        args: tuple[Value, ...] = (),
        detail: Any = None,
        interval: Interval = intervals.ANY,
    ) -> None:
        self.op, self.kind, self.args = op, kind, args
        self.detail = detail
        """A literal's number, an extent, a load's view, a check's message or a truncation's interval."""
        self.low, self.high = interval
        self.is_known: bool = not args and (op is _LITERAL or (op is _LOAD and detail.is_constant))
        """Whether the value is a constant."""
        self._known: Array | None = None

    def __add__(self, other: Operand) -> Value:
        return _binary(Op.ADD, self, other)

    def __sub__(self, other: Operand) -> Value:
        return _binary(Op.SUBTRACT, self, other)

    def __rsub__(self, other: Operand) -> Value:
        return _binary(Op.SUBTRACT, other, self)

    def __mul__(self, other: Operand) -> Value:
        return _binary(Op.MULTIPLY, self, other)

    def __truediv__(self, other: Operand) -> Value:
        return _binary(Op.DIVIDE, self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return _binary(Op.DIVIDE, other, self)

    def __lshift__(self, count: Operand) -> Value:
        return _binary(Op.SHIFT_LEFT, self, clamp(count, 0, 63))

    def __rshift__(self, count: Operand) -> Value:
        """Rounds toward minus infinity. As for `<<`, the count is clamped to 0..63."""
        return _binary(Op.SHIFT_RIGHT, self, clamp(count, 0, 63))

    def __rlshift__(self, other: Operand) -> Value:
        return value_of(other) << self

    def __rrshift__(self, other: Operand) -> Value:
        return value_of(other) >> self

    def __and__(self, other: Operand) -> Value:
        return _binary(Op.AND, self, other)

    def __or__(self, other: Operand) -> Value:
        return _binary(Op.OR, self, other)

    def __xor__(self, other: Operand) -> Value:
        return _binary(Op.XOR, self, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __lt__(self, other: Operand) -> Value:
        return _binary(Op.LESS, self, other)

    def __le__(self, other: Operand) -> Value:
        return _binary(Op.LESS_EQUAL, self, other)

    def __gt__(self, other: Operand) -> Value:
        return _binary(Op.LESS, other, self)

    def __ge__(self, other: Operand) -> Value:
        return _binary(Op.LESS_EQUAL, other, self)

    def __neg__(self) -> Value:
        return 0 - self if self.kind is Kind.INT else apply(Op.NEGATE, self)

    def __invert__(self) -> Value:
        return self ^ (True if self.kind is Kind.BOOL else -1)

    def __abs__(self) -> Value:
        return apply(Op.ABSOLUTE, self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value; use select()")

    @property
    def known(self) -> Array:
        """A constant's elements, with axes that only repeat shrunk to one."""
        if self._known is not None:
            return self._known
        return np.asarray(
            self.detail if self.op is Op.LITERAL else self.detail.unbroadcast().array, self.kind.value
        )

    def within(self, low: int, high: int) -> bool:
        """Whether an integer is proved to lie in `low..high`."""
        return low <= self.low and self.high <= high

    def fits(self, dtype: DTypeLike) -> bool:
        return self.within(*intervals.of_type(np.dtype(dtype)))


Operand: TypeAlias = "Value | View | Array | np.generic | int | float"


def _quotient(a: Array, b: Array) -> Array:
    divisor = np.where(b == 0, 1, b)
    return np.asarray((a - np.fmod(a, divisor)) // divisor)


def _rounding_error(a: Array, b: Array, total: Array) -> Array:
    """What `total`, the float sum of `a` and `b`, lacks."""
    taken = total - a
    return np.asarray((a - (total - taken)) + (b - taken))


def _multiply_add_down(a: Array, b: Array, c: Array) -> Array:
    product = a.astype(np.float64) * b
    total = np.asarray(product + c)
    nearest = total.astype(np.float32)
    is_above = nearest - total > _rounding_error(product, c, total)
    return np.where(is_above, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _multiply_add(a: Array, b: Array, c: Array) -> Array:
    """a * b + c in float32, rounded once."""
    product = a.astype(np.float64) * b
    total = np.asarray(product + c)
    # Rounding twice goes wrong only where the float64 sum looks like a float32 tie. There, round it to odd.
    if ((total.view(np.int64) & (2**28 - 1) == 0) & (total != total.astype(np.float32))).any():
        error = _rounding_error(product, c, total)
        is_even_and_inexact = (total.view(np.int64) & 1 == 0) & (np.abs(error) > 0)
        total = np.where(is_even_and_inexact, np.nextafter(total, np.copysign(np.inf, error)), total)
    return total.astype(np.float32)


def _bit_length(x: Array) -> Array:
    return np.asarray(np.frexp(x)[1], np.int64)


MEANING: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.MULTIPLY_ADD: _multiply_add,
    Op.MULTIPLY_ADD_DOWN: _multiply_add_down,
    Op.QUOTIENT: _quotient,
    Op.NEGATE: np.negative,
    Op.ABSOLUTE: np.abs,
    Op.MINIMUM: lambda a, b: np.minimum(a, b) if a.dtype.kind == "i" else np.where(b < a, b, a),
    Op.MAXIMUM: lambda a, b: np.maximum(a, b) if a.dtype.kind == "i" else np.where(a < b, b, a),
    Op.SHIFT_LEFT: np.left_shift,
    Op.SHIFT_RIGHT: np.right_shift,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.BIT_LENGTH: _bit_length,
    Op.RESCALE: intervals.rescaled,
    Op.RESCALE_TIES_UP: partial(intervals.rescaled, ties_up=True),
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.EQUAL: np.equal,
    Op.SELECT: np.where,
    Op.FLOAT32: lambda x: x.astype(np.float32),
    Op.FLOAT64: lambda x: x.astype(np.float64),
    Op.TRUNCATE: lambda x: x.astype(np.int64),
    Op.FLOAT_BITS: lambda x: x.view(np.int32).astype(np.int64),
    Op.FROM_BITS: lambda x: x.astype(np.int32).view(np.float32),
    Op.FLOOR: np.floor,
    Op.ROUND_EVEN: np.rint,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.POW: np.float_power,  # np.power takes a square root for 0.5, which differs at -inf
    Op.ATAN2: np.arctan2,
    Op.FMOD: np.fmod,
}

_RESULT_KIND = {
    **dict.fromkeys((Op.LESS, Op.LESS_EQUAL, Op.EQUAL), Kind.BOOL),
    **dict.fromkeys((Op.TRUNCATE, Op.FLOAT_BITS), Kind.INT),
    **dict.fromkeys((Op.FLOAT32, Op.FROM_BITS), Kind.FLOAT32),
    Op.FLOAT64: Kind.FLOAT64,
}
_FLOATS = (Kind.FLOAT32, Kind.FLOAT64)
_COMMUTATIVE = frozenset({Op.ADD, Op.MULTIPLY, Op.AND, Op.OR, Op.XOR})
_NEUTRAL = {
    Op.ADD: 0,
    Op.MULTIPLY: 1,
    Op.SHIFT_LEFT: 0,
    Op.SHIFT_RIGHT: 0,
    Op.QUOTIENT: 1,
    Op.OR: 0,
    Op.AND: -1,
}


def _integer(number: int) -> Value:
    return Value(_LITERAL, _INT, (), number, (number, number))


def literal(number: Any, kind: Kind) -> Value:
    if kind is _INT:
        return _integer(int(number))
    if kind is Kind.FLOAT32:
        number = ctypes.c_float(number).value  # rounds as NumPy does, but overflows without a warning
    return Value(Op.LITERAL, kind, (), bool(number) if kind is Kind.BOOL else float(number))


def value_of(operand: Operand, like: Kind | None = None) -> Value:
    """`operand` as a value. A number or an array takes the kind `like` if that is a float."""
    if isinstance(operand, Value):
        return operand
    if type(operand) is int and like in (None, _INT):
        return _integer(operand)
    if isinstance(operand, View):
        return load(operand)
    if isinstance(operand, Symbolic):
        extent = Value(Op.EXTENT, Kind.INT, (), operand, intervals.of_extent(operand))
        return to_float(extent, like) if like in _FLOATS else extent
    if like in _FLOATS and type(operand) in (int, float):
        return literal(operand, like)
    array = np.asarray(operand)
    if like in _FLOATS:
        with np.errstate(over="ignore"):
            array = array.astype(like.value)
    if array.size == 1:
        return literal(array.item(), Kind.of(array.dtype))
    if array.dtype == np.int64 and array.size:  # as most folds give, so `load`'s questions are skipped
        view = constant(array)
        low, high = interval = intervals.of_view(view)
        value = _integer(low) if low == high else Value(_LOAD, _INT, (), view, interval)
    else:
        value = load(constant(array))
    if value.op is Op.LOAD and array.dtype == value.kind.value and 0 not in array.strides:
        value._known = array  # folding would otherwise make it again, for each constant of each layer
    return value


def load(view: View, offset: Value | None = None) -> Value:
    """The elements of `view`, each taken `offset` elements further on in its buffer."""
    kind = Kind.of(view.dtype)
    if offset is not None and offset.op is Op.LITERAL:
        view, offset = view.strided(view.shape, view.strides, offset.detail), None
    args = () if offset is None else (offset,)
    if not args and view.is_constant and view.size and (view.unbroadcast().size == 1 or _is_uniform(view)):
        return literal(view.unbroadcast().array.flat[0].astype(kind.value).item(), kind)
    return Value(Op.LOAD, kind, args, view, intervals.of_view(view) if kind is Kind.INT else intervals.ANY)


def _is_uniform(view: View) -> bool:
    """Whether all of a constant's buffer is one bit pattern. Converters do spell scalars out in full."""
    low, high = intervals.of_view(
        view if view.dtype.kind == "i" else view.reinterpret(f"i{view.dtype.itemsize}")
    )
    return low == high


def apply(op: Op, *args: Value, detail: Any = None) -> Value:
    """The operation `op` of `MEANING`, folded or dropped where its arguments allow."""
    kind = _RESULT_KIND.get(op) or args[-1].kind
    interval, is_known = intervals.ANY, args[0].is_known and all(arg.is_known for arg in args)
    if kind is _INT:
        interval = detail or intervals.of_operation(op, [(arg.low, arg.high) for arg in args])
        if interval[0] == interval[1] and (is_known or not _has_check(args)):
            return _integer(interval[0])
        if len(args) == 2 and args[1].is_known and (shorter := _shorten(op, *args)) is not None:
            return shorter
    if is_known:
        with np.errstate(all="ignore"):
            return value_of(np.asarray(MEANING[op](*[arg.known for arg in args])))
    if args[0].is_known and op in _COMMUTATIVE:
        return apply(op, *args[::-1])
    if len(args) == 3 and op is Op.SELECT and args[0].op is Op.LITERAL:
        return args[1] if args[0].detail else args[2]
    return Value(op, kind, args, detail, interval)


def _has_check(roots: Iterable[Value]) -> bool:
    return any(node.op is Op.CHECK for node in walk(roots))


def _shorten(op: Op, a: Value, b: Value) -> Value | None:
    """What an integer operation comes to, where the constant `b` and an interval settle it."""
    if b.low == b.high == _NEUTRAL.get(op):
        return a
    if (a.high <= b.low and op is Op.MINIMUM) or (a.low >= b.high and op is Op.MAXIMUM):
        return a
    if op is Op.SUBTRACT and b.low > intervals.ANY[0] and not a.is_known:
        return a + (-b)
    return None


def _values(a: Operand, b: Operand) -> tuple[Value, Value]:
    if isinstance(b, (Value, View)):
        second = value_of(b)
        first = value_of(a, second.kind)
    else:
        first = value_of(a)
        second = value_of(b, first.kind)
    assert first.kind is second.kind, f"a formula mixes {first.kind.name} and {second.kind.name}"
    return first, second


def _binary(op: Op, a: Operand, b: Operand) -> Value:
    if type(a) is Value:  # the usual cases, on a hot path
        if type(b) is Value and a.kind is b.kind:
            return apply(op, a, b)
        if type(b) is int and a.kind is _INT:
            return apply(op, a, _integer(b))
    return apply(op, *_values(a, b))


def equal(a: Operand, b: Operand) -> Value:
    return _binary(Op.EQUAL, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    """As in C++: `a` unless `b` is less, so a NaN in `a` survives and one in `b` does not."""
    return _binary(Op.MINIMUM, a, b)


def maximum(a: Operand, b: Operand) -> Value:
    """As in C++: `a` unless `b` is greater."""
    return _binary(Op.MAXIMUM, a, b)


def clamp(x: Operand, low: Operand, high: Operand) -> Value:
    if type(low) is int and type(high) is int:
        x = value_of(x)
        if x.kind is _INT and x.within(low, high):
            return x
    return minimum(maximum(x, low), high)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """Both alternatives are evaluated, and so are their checks."""
    return apply(Op.SELECT, condition, *_values(if_true, if_false))


def multiply_add(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c`. In float32 it is rounded only once."""
    if a.kind is not Kind.FLOAT32:
        return a * b + c
    return apply(Op.MULTIPLY_ADD, a, value_of(b, a.kind), value_of(c, a.kind))


def quotient(a: Operand, b: Operand) -> Value:
    """Integer division toward zero. A divisor of 0 counts as 1; `check` it if it comes from data."""
    return _binary(Op.QUOTIENT, a, b)


def bit_length(x: Value) -> Value:
    """The number of bits in `x`, which is first clamped to 0..2^52."""
    return apply(Op.BIT_LENGTH, clamp(x, 0, 2**52))


def to_float(x: Operand, kind: Kind = Kind.FLOAT32) -> Value:
    """The nearest float."""
    x = value_of(x)
    if x.kind is Kind.BOOL:
        x = select(x, 1, 0)
    return x if x.kind is kind else apply(Op[kind.name], x)


def to_int(x: Value, low: int, high: int) -> Value:
    """A float rounded toward zero and saturated to `low..high`. NaN gives `low`."""
    assert low >= intervals.ANY[0]
    assert high <= intervals.ANY[1]
    # A wide type's limits need not be floats: clamp to the floats inside, then add what is missing.
    floor, ceiling = (_float_toward_zero(limit, x.kind) for limit in (low, high))
    result = apply(Op.TRUNCATE, minimum(maximum(floor, x), ceiling), detail=(int(floor), int(ceiling)))
    if int(ceiling) != high:
        result = select(x > ceiling, high, result)
    return result if int(floor) == low else select(x >= floor, result, low)


def _float_toward_zero(number: int, kind: Kind) -> float:
    nearest = kind.value(number)
    return float(np.nextafter(nearest, kind.value(0)) if abs(int(nearest)) > abs(number) else nearest)


def wrap(x: Value, dtype: DTypeLike) -> Value:
    """What storing `x` as `dtype` leaves of it: an integer's low bits."""
    if x.kind is not Kind.INT or x.fits(dtype):
        return x
    low, high = intervals.of_type(np.dtype(dtype))
    return ((x - low) & (high - low)) + low


def saturate(x: Value, dtype: DTypeLike) -> Value:
    return clamp(x, *intervals.of_type(np.dtype(dtype)))


def check(x: Value, condition: Value, message: str) -> Value:
    """`x`; but where `condition` is false the call fails with an InputError that says `message`."""
    if condition.is_known and condition.known.all():
        return x
    return Value(Op.CHECK, x.kind, (x, condition), message, (x.low, x.high))


def check_range(x: Value, low: int, high: int, message: str) -> Value:
    """An integer from data, proved to lie in `low..high` and so safe to use in an address."""
    return x if x.within(low, high) else check(clamp(x, low, high), (x >= low) & (x <= high), message)


def look_up(table: View | Array, index: Value) -> Value:
    """`table[index]` for a one-dimensional table. The index's interval must lie inside it."""
    view = table if isinstance(table, View) else constant(table)
    if index.is_known and view.is_constant:
        return value_of(np.asarray(view.array[index.known]))
    return load(view.at(0, 0), index * view.strides[0])


def walk(roots: Iterable[Value], forms: Mapping[Value, Value] | None = None) -> list[Value]:
    """Every node under `roots` once, arguments before their users. `forms` gives nodes other arguments."""
    done: dict[Value, None] = {}
    stack = list(roots)
    while stack:
        node = stack[-1]
        for arg in (forms[node] if forms else node).args:
            if arg not in done:
                if arg.args:
                    stack.append(arg)
                    break
                done[arg] = None
        else:
            done[stack.pop()] = None
    return list(done)


def rewrite(root: Value, replace: Callable[[Value], Value], only: Op | None = None) -> Value:
    """Rebuild a formula from the leaves up, passing each node, or `only` one kind, through `replace`.

    A node that merely folds down to that kind is not passed: it has been replaced already.
    """
    changed: dict[Value, Value] = {}
    for node in walk([root]):
        new, args = node, node.args
        if not changed.keys().isdisjoint(args):
            new = rebuilt(node, tuple(map(changed.get, args, args)))
        if only is None or only is node.op is new.op:
            new = replace(new)
        if new is not node:
            changed[node] = new
    return changed.get(root, root)


def rebuilt(node: Value, args: tuple[Value, ...]) -> Value:
    """The same operation on other arguments."""
    if args == node.args:
        return node
    if node.op is _LOAD:
        return load(node.detail, *args)
    if node.op is Op.CHECK:
        return check(args[0], args[1], node.detail)
    return apply(node.op, *args, detail=node.detail)
