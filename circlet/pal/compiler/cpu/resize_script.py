"""Writes the script by which generated code checks a new shape's guards and works out its extents.

An instruction is four words: an `abi.Resize`, the addresses of its two arguments, and that of its result.
Results go straight into the image's own words, so a new shape needs no Python.
"""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.compiler.cpu.words import Words
from circlet.pal.image.abi import Resize
from circlet.pal.ir import polynomials
from circlet.pal.ir.extents import Form, Symbolic, Symbols
from circlet.pal.ir.polynomials import Polynomial

_LARGEST = 2**63 - 1
"""Arithmetic that overflows fails the script, so a bound beyond this needs no guard."""


def write_resize_script(words: Words, symbols: Symbols, axes: Sequence[int]) -> int:
    """Append the script that renews every symbolic word, and give its position.

    `axes` are the positions of the open axes' sizes.
    """
    symbols.is_sealed = True
    return _Script(words, symbols, axes).write()


class _Script:
    def __init__(self, words: Words, symbols: Symbols, axes: Sequence[int]) -> None:
        self._words, self._symbols = words, symbols
        self._instructions: list[tuple[Resize, int, int, int]] = []
        self._places: dict[Polynomial, int] = {polynomials.variable(n): at for n, at in enumerate(axes)}

    def write(self) -> int:
        words = self._words
        symbolic = {at: word for at, word in enumerate(words.values) if isinstance(word, Symbolic)}
        self._check_guards()
        for position, extent in symbolic.items():
            base = words.bases.get(position)
            origin = self._number(0) if base is None else words.add_address(base, 0)
            self._emit(Resize.ADD, self._place(extent.polynomial), origin, position)
        self._emit(Resize.END, self._number(0), self._number(0))
        start = len(words)
        for operation, *places in self._instructions:
            words.add(operation)
            for place in places:
                words.point_at(words.add(0), place)
        return start

    def _check_guards(self) -> None:
        for polynomial, (low, high) in self._symbols.bounds.items():
            if abs(low) < _LARGEST:
                self._emit(Resize.AT_LEAST, self._place(polynomial), self._number(low))
            if abs(high) < _LARGEST:
                self._emit(Resize.AT_LEAST, self._number(high), self._place(polynomial))
        for polynomial in self._symbols.nonzero:
            primitive, _, shift = polynomials.normalized(polynomial)
            if abs(shift) < _LARGEST:
                self._emit(Resize.DIFFERENT, self._place(primitive), self._number(-shift))

    def _emit(self, operation: Resize, a: int, b: int, result: int | None = None) -> int:
        result = self._words.add(0) if result is None else result
        self._instructions.append((operation, a, b, result))
        return result

    def _number(self, number: float) -> int:
        return self._place(polynomials.number(int(number)))

    def _place(self, polynomial: Polynomial) -> int:
        """The position of the word for its value. Sums and products that begin alike share their work."""
        if polynomial not in self._places:
            self._places[polynomial] = self._computed(polynomial)
        return self._places[polynomial]

    def _computed(self, polynomial: Polynomial) -> int:
        if polynomials.is_number(polynomial):
            return self._words.add(polynomials.evaluate(polynomial, ()))
        if len(polynomial) > 1:
            half = 1 << (len(polynomial) - 1).bit_length() - 1
            return self._emit(Resize.ADD, self._place(polynomial[:half]), self._place(polynomial[half:]))
        ((monomial, coefficient),) = polynomial
        if coefficient != 1:
            return self._emit(Resize.MULTIPLY, self._place(((monomial, 1),)), self._number(coefficient))
        if len(monomial) > 1:
            factors = ((monomial[:-1], 1),), polynomials.variable(monomial[-1])
            return self._emit(Resize.MULTIPLY, *map(self._place, factors))
        form, args = self._symbols.atoms[monomial[0]]
        operation = Resize.MAXIMUM if form is Form.MAXIMUM else Resize.QUOTIENT
        return self._emit(operation, *map(self._place, args))
