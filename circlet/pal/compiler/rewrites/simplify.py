"""Algebra on integer formulas: constants that are added move inward, until they meet another constant.

That folds a bias, an input's zero point and an output's zero point into the one addend of a
requantization. Each rule is exact, and is skipped if it would make a value need wider lanes.
A target that has instructions of its own for `Op.RESCALE` keeps it whole.
"""

from __future__ import annotations

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind, Value, apply, minimum, rewrite
from circlet.pal.ir import intervals
from circlet.pal.ir.intervals import Interval
from circlet.pal.ir.operations import RESCALES, Op
from circlet.pal.ir.program import Compute, Program
from circlet.pal.ir.rewriting import same_as, with_formulas
from circlet.pal.math.fixedpoint import spelled_in_high_words, spelled_out, with_rescales_spelled

_SIMPLIFIED = (Op.ADD, Op.SHIFT_RIGHT, Op.SHIFT_LEFT)
_TRANSPARENT = (Op.ADD, Op.MINIMUM, Op.MAXIMUM, Op.SHIFT_RIGHT, Op.MULTIPLY)
"""The operations that an added constant can move through."""


def simplify(program: Program, options: Options) -> Program:
    def change(step: Compute) -> list[Compute]:
        if not any(formula.args for formula in step.formulas):
            return [step]
        return [with_formulas(step, lambda f: rewrite(with_rescales_chosen(f, options.target), _simplified))]

    return program.transformed(change)


def lane_bits(value: Value) -> int:
    """The narrowest signed lane that holds an integer whole."""
    needed = intervals.signed_bits((value.low, value.high))
    return 8 if needed <= 8 else 16 if needed <= 16 else 32 if needed <= 32 else 64


def split_constant(value: Value, op: Op) -> tuple[Value, Value] | None:
    """(x, c) if the value is the operation `op` on x and a constant c, and does not wrap."""
    if value.op is not op or not value.args[1].is_known:
        return None
    x, c = value.args
    return None if intervals.of_operation(op, ((x.low, x.high), (c.low, c.high))) == intervals.ANY else (x, c)


def _interval(op: Op, a: Value | Interval, b: Value | Interval) -> Interval:
    """The range of an operation, without building it. `intervals.ANY` if it might wrap."""
    return intervals.of_operation(op, [(x.low, x.high) if isinstance(x, Value) else x for x in (a, b)])


def _is_no_wider(interval: Interval, old: Value) -> bool:
    return interval != intervals.ANY and intervals.signed_bits(interval) <= max(lane_bits(old), 32)


def with_rescales_chosen(root: Value, target: Target) -> Value:
    """`root` with each rescale in the form that `target` has instructions for."""

    def spell(node: Value) -> Value:
        if target.has_rescale:
            return node
        if not target.has_high_product:
            return same_as(spelled_out(node), node)
        # Its addends meet first, since no rule takes them through a left shift. That may fold it away.
        simpler = rewrite(node, _simplified)
        return same_as(spelled_in_high_words(simpler) if simpler.op in RESCALES else simpler, node)

    return with_rescales_spelled(root, spell)


def _simplified(node: Value) -> Value:
    if node.op not in _SIMPLIFIED or node.kind is not Kind.INT:
        return node
    if parts := split_constant(node, Op.ADD):
        inward = _add_inside(*parts)
        return node if inward is None else same_as(inward, node)
    if node.op is Op.SHIFT_RIGHT:
        return same_as(_shifted_right(node), node)
    if (parts := split_constant(node, Op.SHIFT_LEFT)) and (inner := split_constant(parts[0], Op.SHIFT_LEFT)):
        return same_as(inner[0] << (inner[1] + parts[1]), node)
    return node


def _plus(x: Value, constant: Value) -> Value:
    return _simplified(x + constant)


def _add_inside(x: Value, constant: Value) -> Value | None:
    parts = split_constant(x, x.op) if len(x.args) == 2 and x.op in _TRANSPARENT else None
    if parts is None:
        return None
    inner, own = parts
    if x.op is Op.ADD and _interval(Op.ADD, own, constant) != intervals.ANY:
        return _plus(inner, own + constant)
    if x.op in (Op.MINIMUM, Op.MAXIMUM) and _is_no_wider(_interval(Op.ADD, inner, constant), inner):
        return apply(x.op, _plus(inner, constant), own + constant)
    deeper = split_constant(inner, Op.ADD)
    if x.op is Op.SHIFT_RIGHT and deeper:
        scaled = _interval(Op.SHIFT_LEFT, constant, own)
        if scaled != intervals.ANY and _is_no_wider(_interval(Op.ADD, inner, scaled), inner):
            return _plus(inner, constant << own) >> own
    if x.op is Op.MULTIPLY and deeper and _is_no_wider((deeper[0].low, deeper[0].high), inner):
        total = _interval(Op.ADD, _interval(Op.MULTIPLY, deeper[1], own), constant)
        if intervals.ANY not in (total, _interval(Op.ADD, _interval(Op.MULTIPLY, deeper[0], own), total)):
            return deeper[0] * own + (deeper[1] * own + constant)
    return None


def _shifted_right(node: Value) -> Value:
    x, count = node.args
    product, addend = split_constant(x, Op.ADD) or (x, None)
    factors = split_constant(product, Op.MULTIPLY)
    factor = factors[1].detail if factors and factors[1].op is Op.LITERAL else 0
    if factors and count.op is Op.LITERAL and factor > 0 and factor.bit_count() == 1:
        # A multiplier that is a power of two, on a value with enough low zero bits, is only a shift.
        base, zeros = split_constant(factors[0], Op.SHIFT_LEFT) or (factors[0], count * 0)
        left: Value = zeros + (factor.bit_length() - 1 - count.detail)
        if left.low >= 0:
            return base << left if addend is None else (base << left) + (addend >> count)
    return x >> minimum(count, 31) if lane_bits(x) <= 32 and count.high > 31 else node
