"""Algebra on integer formulas: constants that are added move inward, until they meet another constant.

That folds a bias, an input's zero point and an output's zero point into the one addend of a
requantization. Each rule is exact, and is skipped if it would make a value need wider lanes.
"""

from __future__ import annotations

from circlet.pal import intervals
from circlet.pal.formula import Kind, Value, apply, minimum, rewrite
from circlet.pal.native.reindex import same_as


def simplify(formula: Value) -> Value:
    return rewrite(formula, _simplified)


def lane_bits(value: Value) -> int:
    """The narrowest signed lane that holds an integer whole."""
    needed = intervals.signed_bits((value.low, value.high))
    return next(bits for bits in (8, 16, 32, 64) if needed <= bits)


def split_constant(value: Value, op: str) -> tuple[Value, Value] | None:
    """(x, c) if the value is the operation `op` on x and a constant c, and does not wrap."""
    if value.op == op and value.args[1].is_known and _is_exact(value):
        return value.args[0], value.args[1]
    return None


def _is_exact(value: Value) -> bool:
    return (value.low, value.high) != intervals.ANY


def _is_no_wider(new: Value, old: Value) -> bool:
    return _is_exact(new) and lane_bits(new) <= max(lane_bits(old), 32)


def _simplified(node: Value) -> Value:
    if node.kind is not Kind.INT:
        return node
    if parts := split_constant(node, "add"):
        return same_as(_plus(*parts), node)
    if node.op == "shift_right":
        return same_as(_shifted_right(*node.args), node)
    if (parts := split_constant(node, "shift_left")) and (inner := split_constant(parts[0], "shift_left")):
        return same_as(inner[0] << (inner[1] + parts[1]), node)
    return node


def _plus(x: Value, constant: Value) -> Value:
    plain = x + constant
    if not _is_exact(plain):
        return plain
    if (parts := split_constant(x, "add")) and _is_exact(parts[1] + constant):
        total = parts[1] + constant
        return parts[0] if total.within(0, 0) else same_as(_plus(parts[0], total), plain)
    if parts := split_constant(x, "minimum") or split_constant(x, "maximum"):
        if _is_no_wider(parts[0] + constant, parts[0]) and _is_exact(parts[1] + constant):
            return same_as(apply(x.op, _plus(parts[0], constant), parts[1] + constant), plain)
    elif (parts := split_constant(x, "shift_right")) and split_constant(parts[0], "add"):
        if _is_no_wider(parts[0] + (constant << parts[1]), parts[0]):
            return same_as(_plus(parts[0], constant << parts[1]) >> parts[1], plain)
    elif (parts := split_constant(x, "multiply")) and (inner := split_constant(parts[0], "add")):
        product, total = inner[0] * parts[1], inner[1] * parts[1] + constant
        if _is_no_wider(inner[0], parts[0]) and _is_exact(product) and _is_exact(total):
            return same_as(product + total, plain)
    return plain


def _shifted_right(x: Value, count: Value) -> Value:
    product, addend = split_constant(x, "add") or (x, None)
    factors = split_constant(product, "multiply")
    if (
        factors
        and factors[1].op == "literal"
        and count.op == "literal"
        and factors[1].detail.bit_count() == 1
    ):
        # A multiplier that is a power of two, on a value with enough low zero bits, is only a shift.
        base, zeros = split_constant(factors[0], "shift_left") or (factors[0], count * 0)
        left = zeros + (factors[1].detail.bit_length() - 1 - count.detail)
        if factors[1].detail > 0 and left.low >= 0:
            return base << left if addend is None else (base << left) + (addend >> count)
    return x >> minimum(count, 31) if lane_bits(x) <= 32 else x >> count
