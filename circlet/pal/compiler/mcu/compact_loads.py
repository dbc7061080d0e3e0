"""Keeps constants that formulas load compact in flash: embedding tables, and depthwise weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.mcu.codes import Codes, smallest_form
from circlet.pal.compiler.mcu.rows import with_other_views
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import OrderedReduce
from circlet.pal.formula import Kind, Value, apply, load, look_up, rewrite, to_float, value_of
from circlet.pal.ir.constants import converted, derived
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Program, Reduce
from circlet.pal.ir.rewriting import same_as, with_loads
from circlet.pal.ir.views import Array, View, constant
from circlet.pal.math.floatmath import from_half


def compact_tables(program: Program, options: Options) -> Program:
    """Stores as codes or float16 each constant table whose rows are picked by data."""
    return program.transformed(lambda step: [with_loads(step, _table_row)])


def _table_row(node: Value) -> Value:
    """If the load `node` picks a row of such a table, the formula that expands that row."""
    view = node.detail
    if not (node.args and view.is_constant and node.args[0].op is Op.MULTIPLY):
        return node
    row, stride = node.args[0].args
    whole, width = view.whole_buffer(), stride.low
    is_row = stride.op is Op.LITERAL and width > 1 and view.span() == (0, width - 1)
    if not is_row or whole.size % width or view.dtype in (np.bool_, np.uint32) or view.dtype.itemsize > 4:
        return node
    # Floats are moved as their bits. Any words that are the bits of such floats come back the same way.
    rows = whole.array.view(np.float32 if view.dtype.itemsize == 4 else view.dtype).reshape(-1, width)
    form = whole.once(("compact rows", width), lambda: smallest_form(rows))
    if form is None:
        return node
    if not isinstance(form, Codes):
        halves = converted(view.reinterpret(np.float32), form.dtype)
        value = from_half(load(halves.reinterpret(np.int16), *node.args))
    elif form.scales is not None and np.signbit(rows[rows == 0]).any():
        return node
    else:
        codes = derived(whole, ("codes", width), lambda: form.packed(form.codes))
        first_row = view._replace(buffer=codes.buffer, dtype=codes.dtype)
        value = _expanded(form, first_row, row, width, lambda numbers: look_up(numbers, row))
    if node.kind is Kind.INT:
        return same_as(value if value.kind is Kind.INT else apply(Op.FLOAT_BITS, value), node)
    return value


def _expanded(
    form: Codes, first_row: View, row: Value, width: int, of_group: Callable[[Array], Value]
) -> Value:
    """The elements of a `row` of `packed` codes. `of_group` picks its zero point or scale."""

    def picked(numbers: Array) -> Value:
        return of_group(numbers) if numbers.size > 1 else value_of(numbers)

    if form.has_nibbles:
        code = (load(first_row, (row >> 1) * width) >> ((row & 1) << 2)) & 15
    else:
        code = load(first_row, row * width)
    steps = code - picked(form.zero_points)
    return steps if form.scales is None else to_float(steps) * picked(form.scales)


def with_compact_weights(step: Reduce) -> Reduce:
    """`step` with compact weights, if it has one for each tap and channel, as a depthwise layer does."""
    terms, rank = step.terms, step.out.rank
    if step.how != "sum" or terms.op is not Op.MULTIPLY or not rank or not step.over:
        return step
    node = terms.args[1]
    if node.op is not Op.LOAD or not node.is_known or node.kind is Kind.FLOAT64:
        return step
    spread, channels = node.detail.broadcast(step.out.shape + step.over), step.out.shape[-1]
    if any(spread.strides[: rank - 1]) or not all(spread.strides[rank - 1 :]):
        return step
    weights = spread.strided((*step.over, channels), (*spread.strides[rank:], spread.strides[rank - 1]))
    form = weights.once("compact", lambda: smallest_form(weights.array.reshape(-1, channels).T))
    if isinstance(form, Codes):
        value = _depthwise_weights(form, weights)
        value = same_as(value, node) if node.kind is Kind.INT else value
    elif form is not None and isinstance(step, OrderedReduce) and step.is_fused and not step.is_along:
        halves = derived(weights, "halves", lambda: weights.array, np.dtype(np.float16))
        value = with_other_views(node, lambda _: halves.move_axis(-1, 0))  # `FloatReduceEmitter` widens it
    else:
        return step
    return replace(step, terms=rewrite(terms, lambda each: value if each is node else each, Op.LOAD))


def _depthwise_weights(form: Codes, weights: View) -> Value:
    """The formula that expands the weights, over [channel, tap...]."""
    *taps, channels = weights.shape
    codes, ones = derived(weights, "codes", lambda: form.packed(form.codes.T)), [1] * len(taps)
    first_tap = codes.at(0, 0).reshape(channels, *ones)
    # Even bytes are loaded at an offset, or the whole formula would fold back into a constant.
    tap = value_of(np.arange(math.prod(taps)).reshape(taps))
    return _expanded(
        form, first_tap, tap, channels, lambda numbers: load(constant(numbers.reshape(-1, *ones)))
    )
