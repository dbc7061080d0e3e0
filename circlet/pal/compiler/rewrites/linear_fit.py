"""Replaces a long formula of two bytes by one weighted sum, proved equal by trying every input.

TFLite adds two tensors with three multiplications in 64 bits, each rounded twice. With 8-bit inputs
there are only 65,536 cases, and nearly always one weighted sum and one shift, in 32 bits, give the same
code for all of them. The weights are the formula's slopes, give or take a unit; the addend is whatever
then puts every sum on the right side of its rounding.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.formula import Kind, Value, clamp, rewrite, value_of, walk
from circlet.pal.ir.extents import hint
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Map, Program
from circlet.pal.ir.views import Array
from circlet.pal.math.fixedpoint import plain_size

_CODES = 256
_LEAST_ELEMENTS = 4096
"""The proof takes about a millisecond, which a smaller tensor would hardly earn back."""
_LEAST_NODES = 16
"""The weighted sum has nearly so many itself."""
_NUDGES = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda nudge: abs(nudge[0]) + abs(nudge[1]))


def fit_linear(program: Program, options: Options, least_elements: int = _LEAST_ELEMENTS) -> Program:
    def fit(step: Compute) -> list[Compute]:
        is_candidate = isinstance(step, Map) and not step.can_fail
        if is_candidate and plain_size(step.nodes) >= _LEAST_NODES and hint(step.out.size) >= least_elements:
            return [replace(step, value=_fitted(step.value))]
        return [step]

    return program.transformed(fit)


def _is_byte(value: Value) -> bool:
    return value.kind is Kind.INT and value.high - value.low < _CODES


def _fitted(formula: Value) -> Value:
    loads = [node for node in walk([formula]) if node.op in (Op.LOAD, Op.EXTENT)]
    if len(loads) != 2 or any(n.op is Op.EXTENT or n.args or n.kind is not Kind.INT for n in loads):
        return formula
    a, b = sorted(loads, key=lambda node: node.is_known)
    if not (_is_byte(formula) and _is_byte(a) and (b.is_known or _is_byte(b))):
        return formula
    # A constant was rescaled when it was recorded. Each of its values gets an addend of its own.
    down = np.arange(a.low, a.high + 1)[:, None]
    across = np.unique(b.known) if b.is_known else np.arange(b.low, b.high + 1)
    slopes = _slope(formula, a), 0.0 if b.is_known else _slope(formula, b)
    shift = 31 - int(1.5 * _CODES * sum(map(abs, slopes)) + _CODES + 2).bit_length()
    if len(across) > _CODES or shift < 1 or not slopes[0]:
        return formula
    exact = rewrite(formula, lambda load: value_of(down if load is a else across), Op.LOAD).known
    exact = np.broadcast_to(exact, (len(down), len(across)))
    # The sums that shift to each code. A clamped code has no bound on one side.
    floor = np.where(exact > formula.low, exact << shift, -(2**40))
    ceiling = np.where(exact < formula.high, ((exact + 1) << shift) - 1, 2**40)
    middle_a, middle_b = (0 if load.is_known else (load.low + load.high + 1) // 2 for load in (a, b))
    axis = 0 if b.is_known else None
    for nudge_a, nudge_b in _NUDGES:
        first, second = round(slopes[0] * 2**shift) + nudge_a, round(slopes[1] * 2**shift) + nudge_b
        linear = (down - middle_a) * first + (0 if b.is_known else (across - middle_b) * second)
        least, most = (floor - linear).max(axis), (ceiling - linear).min(axis)
        if (least <= most).all():
            addend: Array = np.clip(0, least, most)
            total = (a - middle_a) * first
            if b.is_known:
                total += addend[np.searchsorted(across, b.known)]
            else:
                total = total + (b - middle_b) * second + addend
            return clamp(total >> shift, formula.low, formula.high)
    return formula


def _slope(formula: Value, source: Value) -> float:
    """How the formula would grow with `source` if nothing rounded or clamped. Only a guess."""
    slopes = {source: 1.0}
    for node in walk([formula]):
        if node.op is Op.RESCALE and all(arg.op is Op.LITERAL for arg in node.args[1:]):
            x, mantissa, count = node.args
            slopes[node] = slopes.get(x, 0.0) * mantissa.detail / 2.0 ** (31 + count.detail)
        elif len(node.args) == 2:
            first, second = (slopes.get(arg, 0.0) for arg in node.args)
            number = node.args[1].detail if node.args[1].op is Op.LITERAL else 0
            match node.op:
                case Op.ADD | Op.MINIMUM | Op.MAXIMUM:
                    slopes[node] = first + second
                case Op.SUBTRACT:
                    slopes[node] = first - second
                case Op.MULTIPLY:
                    slopes[node] = first * number
                case Op.SHIFT_LEFT:
                    slopes[node] = first * 2.0**number
                case Op.SHIFT_RIGHT:
                    slopes[node] = first / 2.0**number
    return slopes.get(formula, 0.0)
