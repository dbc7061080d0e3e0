"""Symbolic extents: one recording that serves many input shapes.

Each open dimension of an input is a symbol. Sums, products and floor quotients of symbols are `Symbolic`,
which stands wherever an `int` does: in shapes, strides, offsets and byte sizes. It also carries a *hint*,
its value at the shapes being recorded, so code that knows nothing of symbols stays right:

- A comparison answers as the hints do, and leaves a *guard* that the answer stays the same.
- What needs a real `int` (`range`, NumPy, a float, a set) gets the hint, and a guard *pins* it to that.

A shape that fails a guard is recorded again, so guards cost time, never correctness. To leave fewer, decide
what affects speed alone by `hint`, take `maximum` in place of `max`, and bound sums by `capacity`.
"""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from circlet.pal.ir import polynomials
from circlet.pal.ir.polynomials import Polynomial

LEAST_SYMBOL = 2
"""Extents of 0 and 1 broadcast and vanish, so they stay numbers."""
_CAPACITY_GROWTH = 2**6


class Form(enum.Enum):
    SYMBOL = "symbol"
    QUOTIENT = "//"
    MAXIMUM = "max"


class Atom(NamedTuple):
    """A variable of the polynomials: a symbol, or an operation that they cannot express."""

    form: Form
    args: tuple[Polynomial, ...] = ()


Bounds: TypeAlias = tuple[float, float]


class Symbols:
    """The symbols and guards of one recording."""

    def __init__(self, sizes: Sequence[int]) -> None:
        """`sizes` are those of the open axes. Equal ones share a symbol, until a shape shows otherwise."""
        self.atoms = [Atom(Form.SYMBOL)] * len(sizes)
        self.bounds: dict[Polynomial, Bounds] = {}
        """Guards: the least and the most that each polynomial may be."""
        self.nonzero: dict[Polynomial, None] = {}
        """Guards: the polynomials that may not be zero."""
        self.is_sealed = False
        """The guards have been compiled, so a new one would go unchecked."""
        self._hints = list(sizes)
        self._numbers: dict[Atom, int] = {}
        self._extents: dict[Polynomial, int] = {}
        own = [self.extent(polynomials.variable(number)) for number in range(len(sizes))]
        self.axes = [own[sizes.index(size)] for size in sizes]
        """The extent of each open axis."""
        for symbol, shared in zip(own, self.axes, strict=True):
            is_guarded = shared >= LEAST_SYMBOL and symbol == shared
            assert is_guarded

    def extent(self, polynomial: Polynomial) -> int:
        """The polynomial as an `int` if it is constant, and else as a `Symbolic` that equal ones share."""
        found = self._extents.get(polynomial)
        if found is None:
            hint = polynomials.evaluate(polynomial, self._hints)
            found = hint if polynomials.is_number(polynomial) else Symbolic(polynomial, hint, self)
            self._extents[polynomial] = found
        return found

    def atom(self, form: Form, a: Polynomial, b: Polynomial) -> int:
        atom = Atom(form, (a, b))
        if atom not in self._numbers:
            self._numbers[atom] = len(self.atoms)
            self.atoms.append(atom)
            self._hints.append(_evaluate(atom, self._hints))
        return self.extent(polynomials.variable(self._numbers[atom]))

    def at(self, sizes: Sequence[int]) -> Callable[[int], int]:
        """A function that evaluates any extent, at `sizes` of the open axes that pass the guards."""
        values = list(sizes)
        for atom in self.atoms[len(values) :]:
            values.append(_evaluate(atom, values))
        return lambda n: polynomials.evaluate(n.polynomial, values) if isinstance(n, Symbolic) else n

    def require(self, polynomial: Polynomial, low: float, high: float) -> None:
        """Guard that the polynomial lies in `low..high`. Its multiples share that guard."""
        primitive, scale, shift = polynomials.normalized(polynomial)
        if scale < 0:
            scale, shift, low, high = -scale, -shift, -high, -low
        known = self.bounds.get(primitive, (-math.inf, math.inf))
        tighter = (
            known[0] if low == -math.inf else max(known[0], -((shift - low) // scale)),
            known[1] if high == math.inf else min(known[1], (high - shift) // scale),
        )
        if tighter != known:
            assert not self.is_sealed
            self.bounds[primitive] = tighter

    def require_nonzero(self, polynomial: Polynomial) -> None:
        primitive, scale, shift = polynomials.normalized(polynomial)
        low, high = self.bounds.get(primitive, (-math.inf, math.inf))
        if not shift % scale and low <= -shift // scale <= high:
            root = polynomials.add(primitive, polynomials.number(shift // scale))
            assert root in self.nonzero or not self.is_sealed
            self.nonzero[root] = None

    def text(self, polynomial: Polynomial) -> str:
        """The polynomial as text, such as "3*n0*n1+2"."""

        def name(number: int) -> str:
            form, args = self.atoms[number]
            if form is Form.SYMBOL:
                return f"n{number}"
            a, b = map(self.text, args)
            return f"max({a},{b})" if form is Form.MAXIMUM else f"({a})//({b})"

        return polynomials.text(polynomial, name)


def _evaluate(atom: Atom, values: Sequence[int]) -> int:
    a, b = (polynomials.evaluate(arg, values) for arg in atom.args)
    return max(a, b) if atom.form is Form.MAXIMUM else a // b


def _on_integers(name: str, method: Callable[[Symbolic, int], Any] | None = None) -> Any:
    """The operator `name`: `method` for an integer, and the pinned extent's own for other numbers."""
    plain = getattr(operator, name, None) or (lambda a, b: getattr(operator, f"__{name[3:]}")(b, a))

    def apply(self: Symbolic, other: Any) -> Any:
        if isinstance(other, np.integer):
            other = int(other)
        if method is not None and isinstance(other, int | Symbolic):
            return method(self, other)
        if not isinstance(other, int | Symbolic | float | np.generic | np.ndarray):
            return NotImplemented
        if method is not None and isinstance(other, float) and math.isinf(other):
            return plain(self.hint, other)
        return plain(int(self), int(other) if isinstance(other, Symbolic) else other)

    return apply


# It must not be an int, or NumPy and C would read its hint with no guard. To the type checker it is one.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object


class Symbolic(_Integer):
    """An integer that depends on the sizes of open axes."""

    __array_priority__ = 1  # so that NumPy's scalars leave arithmetic to it

    def __init__(self, polynomial: Polynomial, hint: int, symbols: Symbols) -> None:
        self.polynomial, self.hint, self.symbols = polynomial, hint, symbols

    if TYPE_CHECKING:

        def __new__(cls, polynomial: Polynomial, hint: int, symbols: Symbols) -> Symbolic: ...

    def _add(self, other: int) -> int:
        return self.symbols.extent(polynomials.add(self.polynomial, self._polynomial_of(other)))

    def _multiply(self, other: int) -> int:
        return self.symbols.extent(polynomials.multiply(self.polynomial, self._polynomial_of(other)))

    def _polynomial_of(self, other: int) -> Polynomial:
        assert not isinstance(other, Symbolic) or other.symbols is self.symbols, "it outlived its recording"
        return polynomial_of(other)

    def _is_at_least(self, other: int) -> bool:
        difference, answer = self - other, self.hint >= hint(other)
        if isinstance(difference, Symbolic):
            self.symbols.require(difference.polynomial, *((0, math.inf) if answer else (-math.inf, -1)))
        return answer

    def _equals(self, other: int) -> bool:
        difference, answer = self - other, self.hint == hint(other)
        if isinstance(difference, Symbolic) and answer:
            self.symbols.require(difference.polynomial, 0, 0)
        elif isinstance(difference, Symbolic):
            self.symbols.require_nonzero(difference.polynomial)
        return answer

    __add__ = __radd__ = _on_integers("__add__", _add)
    __mul__ = __rmul__ = _on_integers("__mul__", _multiply)
    __sub__ = _on_integers("__sub__", lambda a, b: a + -b)
    __rsub__ = _on_integers("__rsub__", lambda a, b: -a + b)
    __floordiv__ = _on_integers("__floordiv__", lambda a, b: _quotient(a.symbols, a, b))
    __rfloordiv__ = _on_integers("__rfloordiv__", lambda a, b: _quotient(a.symbols, b, a))
    __mod__ = _on_integers("__mod__", lambda a, b: a - a // b * b)
    __rmod__ = _on_integers("__rmod__", lambda a, b: b - b // a * a)
    __lshift__ = _on_integers("__lshift__", lambda a, b: a * (1 << int(b)))
    __rshift__ = _on_integers("__rshift__", lambda a, b: a // (1 << int(b)))
    __ge__ = _on_integers("__ge__", _is_at_least)
    __gt__ = _on_integers("__gt__", lambda a, b: a >= b + 1)
    __le__ = _on_integers("__le__", lambda a, b: not a > b)
    __lt__ = _on_integers("__lt__", lambda a, b: not a >= b)
    __eq__ = _on_integers("__eq__", _equals)
    __ne__ = _on_integers("__ne__", lambda a, b: not a._equals(b))
    # These pin it.
    __truediv__, __rtruediv__ = _on_integers("__truediv__"), _on_integers("__rtruediv__")
    __pow__, __rpow__ = _on_integers("__pow__"), _on_integers("__rpow__")
    __rlshift__, __rrshift__ = _on_integers("__rlshift__"), _on_integers("__rrshift__")
    __and__ = __rand__ = _on_integers("__and__")
    __or__ = __ror__ = _on_integers("__or__")
    __xor__ = __rxor__ = _on_integers("__xor__")

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __neg__(self) -> int:
        return self._multiply(-1)

    def __invert__(self) -> int:
        return -self - 1

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return not self._equals(0)

    def __index__(self) -> int:
        self._equals(self.hint)
        return self.hint

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(int(self), dtype)

    def bit_length(self) -> int:
        return int(self).bit_length()

    def __hash__(self) -> int:
        return hash(int(self))  # or a set would say that it differs from a member, with no guard

    def __repr__(self) -> str:
        """The hint, since a message about shapes is about those being recorded."""
        return repr(self.hint)

    def __format__(self, specification: str) -> str:
        return format(self.hint, specification)


def _quotient(symbols: Symbols, dividend: int, divisor: int) -> int:
    if divisor < 0:
        dividend, divisor = -dividend, -divisor
    if not divisor:
        raise ZeroDivisionError
    exact, rest = map(symbols.extent, polynomials.divide(polynomial_of(dividend), polynomial_of(divisor)))
    if not isinstance(divisor, Symbolic) and not isinstance(rest, Symbolic):
        return exact + rest // divisor
    # What is left of a position in a buffer, after whole strides, nearly always stays under one stride.
    if isinstance(divisor, Symbolic) and -divisor <= rest < divisor:
        return exact - (rest < 0)
    if not isinstance(divisor, Symbolic) and polynomials.normalized(polynomial_of(rest))[1] < 0:
        return exact - (divisor - 1 - rest) // divisor  # so that a ceiling is one atom
    return exact + symbols.atom(Form.QUOTIENT, polynomial_of(rest), polynomial_of(divisor))


def polynomial_of(extent: int) -> Polynomial:
    return extent.polynomial if isinstance(extent, Symbolic) else polynomials.number(int(extent))


def is_symbolic(*extents: object) -> bool:
    return Symbolic in map(type, extents)


def hint(extent: int) -> int:
    """Its value at the shapes being recorded, with no guard. No result may depend on it."""
    return extent.hint if isinstance(extent, Symbolic) else extent


def maximum(a: int, b: int) -> int:
    """`max`, with no guard."""
    difference = a - b
    if not isinstance(difference, Symbolic):
        return a if difference >= 0 else b
    return difference.symbols.atom(Form.MAXIMUM, *sorted([polynomial_of(a), polynomial_of(b)]))


def minimum(a: int, b: int) -> int:
    return -maximum(-a, -b)


def capacity(extent: int, most: int = 2**16) -> int:
    """An upper bound on an extent: the number itself, or a guarded bound with room to spare.

    The bound starts at `most` and grows in steps. A sum of 2^16 bytes fits 32 bits, and so does one of 2^22.
    """
    if not isinstance(extent, Symbolic):
        return extent
    while extent > most:
        most *= _CAPACITY_GROWTH
    return most


def text(extent: object) -> str:
    return extent.symbols.text(extent.polynomial) if isinstance(extent, Symbolic) else str(extent)
