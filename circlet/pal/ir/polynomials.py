"""Polynomials with integer coefficients, in a normal form, so that equal ones are equal tuples."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]
"""The numbers of the variables that it multiplies, in order."""
Term: TypeAlias = tuple[Monomial, int]
Polynomial: TypeAlias = tuple[Term, ...]
"""Monomials with their coefficients, none of them 0, from the highest degree down."""

_remembered = lru_cache(8192)
"""A cache of results, since the layers of a network repeat the same few sums."""


def number(value: int) -> Polynomial:
    return (((), value),) if value else ()


def variable(index: int) -> Polynomial:
    return (((index,), 1),)


def is_number(polynomial: Polynomial) -> bool:
    return not polynomial or not polynomial[0][0]


def _collected(terms: Iterable[Term]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return tuple(sorted(filter(lambda term: term[1], sums.items()), key=lambda t: (-len(t[0]), t[0])))


@_remembered
def add(a: Polynomial, b: Polynomial) -> Polynomial:
    return _collected(a + b)


@_remembered
def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    return _collected((tuple(sorted(m + n)), c * d) for m, c in a for n, d in b)


@_remembered
def divide(dividend: Polynomial, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A quotient and a rest, in which the divisor's first term goes into no term exactly."""
    quotient: Polynomial = ()
    while term := next(filter(None, (_ratio(each, divisor[0]) for each in dividend)), None):
        quotient = add(quotient, (term,))
        dividend = add(dividend, multiply(divisor, ((term[0], -term[1]),)))
    return quotient, dividend


def _ratio(a: Term, b: Term) -> Term | None:
    left = list(a[0])
    for index in b[0]:
        if index not in left:
            return None
        left.remove(index)
    return None if a[1] % b[1] else (tuple(left), a[1] // b[1])


@_remembered
def normalized(polynomial: Polynomial) -> tuple[Polynomial, int, int]:
    """As `primitive * scale + shift`, where `primitive` has no constant, common factor or leading minus."""
    varying = [term for term in polynomial if term[0]]
    scale = math.gcd(*(coefficient for _, coefficient in varying)) * (1 if varying[0][1] > 0 else -1)
    return tuple((m, c // scale) for m, c in varying), scale, dict(polynomial).get((), 0)


def evaluate(polynomial: Polynomial, values: Sequence[int]) -> int:
    return sum(math.prod(map(values.__getitem__, monomial), start=c) for monomial, c in polynomial)


def text(polynomial: Polynomial, name: Callable[[int], str]) -> str:
    terms = ("*".join([str(c)] * (c != 1 or not m) + list(map(name, m))) for m, c in polynomial)
    return "+".join(terms).replace("+-", "-") or "0"
