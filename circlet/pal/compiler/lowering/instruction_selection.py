"""Turns formulas into a routine's instructions, operands and parameters.

An integer takes the narrowest lane that holds its interval, or, if only its low bits matter to what
follows, those. All share one lane count: that of 32-bit values, unless the step only moves, adds or
compares narrower ones.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from circlet.pal.compiler.rewrites.simplify import lane_bits, split_constant
from circlet.pal.compiler.routine import Instruction, Instructions
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind, Value, minimum, value_of, walk
from circlet.pal.ir import intervals
from circlet.pal.ir.constants import converted, table
from circlet.pal.ir.operations import Op
from circlet.pal.ir.views import Role, View

_TYPES = {Kind.BOOL: "i1", Kind.FLOAT32: "f32", Kind.FLOAT64: "f64"}
_MODULAR = frozenset({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.AND, Op.OR, Op.XOR, Op.SELECT, Op.CHECK})
"""The low bits of the result depend only on the low bits of the arguments."""
_WHOLE = frozenset({Op.TRUNCATE, Op.QUOTIENT})
"""Undefined unless the lane holds the whole result."""
NARROW = frozenset(
    {Op.LOAD, Op.LITERAL, Op.ACCUMULATOR, Op.ADD, Op.SUBTRACT, Op.MINIMUM, Op.MAXIMUM, Op.AND, Op.OR, Op.XOR}
)
"""These are emitted on lanes of under 32 bits, where their values allow."""
_SHIFTS = (Op.SHIFT_LEFT, Op.SHIFT_RIGHT)
_MOST_TABLE_REGISTERS = 16


def _is_byte_table(form: Value) -> bool:
    return form.op is Op.LOOK_UP and form.detail.dtype.itemsize == 1 and form.detail.buffer.nbytes <= 256


class Selection:
    """A formula as the operations that will be emitted, with the bits that each integer needs."""

    def __init__(self, roots: Sequence[Value], demand: int, target: Target) -> None:
        """`demand` is how many low bits of the roots matter."""
        self.roots, self._target = roots, target
        self.bits: dict[Value, int] = {}
        self.forms: dict[Value, Value] = {}
        """What each node is emitted as."""
        demands = dict.fromkeys(roots, demand)
        self._walked = dict.fromkeys(walk(roots))
        for node in reversed(self._walked):
            if node in demands:
                self._visit(node, demands)

    def _visit(self, node: Value, demands: dict[Value, int]) -> None:
        bits = 32
        if node.kind is Kind.INT:
            bits = lane_bits(node) if node.op in _WHOLE else min(lane_bits(node), demands[node])
        self.bits[node], self.forms[node] = bits, node
        if node.op is Op.SHIFT_RIGHT and bits <= 32 and (fused := _shift_form(node)) is not None:
            self.forms[node] = fused
            # Its arguments may be new nodes, which the walk does not know.
            fresh = [each for each in walk(fused.args) if each not in self._walked]
            demands.update(dict.fromkeys(fused.args, 64))
            for each in reversed(fresh):
                self._visit(each, demands)
            return
        if node.op is Op.LOAD and node.args and (fused := _look_up(node, self._target)) is not None:
            self.forms[node] = fused
            # The table repeats with a power of two as its period, so only the index's low bits matter.
            demands[node.args[0]] = max(demands.get(node.args[0], 0), 8 if _is_byte_table(fused) else 32)
            return
        is_modular = node.op in _MODULAR or (node.op is Op.SHIFT_LEFT and node.args[1].high < 32)
        for arg in node.args:
            wanted = bits if is_modular and node.kind is Kind.INT else 32 if node.op is Op.FROM_BITS else 64
            demands[arg] = max(demands.get(arg, 0), wanted, 32 * (node.op is Op.SHIFT_LEFT))
        if node.op is Op.SHIFT_LEFT and not is_modular and node.args[1].high >= 32:
            self.bits[node] = 64

    @property
    def narrowest_lane(self) -> int:
        indexed = [form for form in self.forms.values() if form.op in (Op.LOAD, Op.LOOK_UP) and form.args]
        widest = min(max(self.bits.values()), 32)
        return widest if not indexed or (widest == 8 and all(map(_is_byte_table, indexed))) else 32


def _shift_form(node: Value) -> Value | None:
    """How a right shift with a 32-bit result is emitted, if not as it stands."""
    x, count = node.args
    if lane_bits(x) <= 32 and count.high > 31:  # LLVM leaves a shift by the lane's width or more undefined
        return Value(Op.SHIFT_RIGHT, Kind.INT, (x, minimum(count, 31)))
    return _multiply_shift(node)


def _multiply_shift(node: Value) -> Value | None:
    """`(a * b + addend) >> count` on 32-bit factors, which has an instruction sequence of its own."""
    total, count = node.args
    product, addend = split_constant(total, Op.ADD) or (total, value_of(0))
    if product.op is not Op.MULTIPLY or lane_bits(total) <= 32 or max(map(lane_bits, product.args)) > 32:
        return None
    a, b = product.args
    lift = 32 - count.low
    if lift > 0 and count.is_known and intervals.magnitude((addend.low, addend.high)) < 2**62 >> lift:
        # Scaled up, the result starts in the high half of the product, which takes fewer instructions.
        base, zeros = split_constant(a, Op.SHIFT_LEFT) or (a, value_of(0))
        if lane_bits(b << lift) <= 32:
            b, addend, count = b << lift, addend << lift, count + lift
        elif lane_bits(a << lift) <= 32:
            a, addend, count = base << (zeros + lift), addend << lift, count + lift
    is_high = count.low >= 32
    count = minimum(count - 32, 31) if is_high else count
    return Value(Op.MULTIPLY_SHIFT, Kind.INT, (a, b, addend, count), is_high)


def _look_up(node: Value, target: Target) -> Value | None:
    """A load from a constant table that is small enough to permute in registers."""
    view, (index,) = node.detail, node.args
    is_narrow = node.kind is Kind.FLOAT32 or (node.kind is Kind.INT and lane_bits(node) <= 32)
    if not (target.table_types and is_narrow and view.is_constant) or view.unbroadcast().size > 1:
        return None
    dtype = view.dtype
    if node.kind is Kind.INT:
        dtype = np.dtype(next(name for name in target.table_types if node.fits(name)))
    entries = max(1 << (index.high - index.low).bit_length(), 2 * target.vector_bytes // dtype.itemsize)
    if entries * dtype.itemsize > _MOST_TABLE_REGISTERS * target.vector_bytes:
        return None
    return Value(Op.LOOK_UP, node.kind, node.args, table(view, index.low, index.high, entries, dtype))


def _is_round(number: Any, kind: str) -> bool:
    """Whether a literal goes into the code. Scales and zero points do not, so that layers share it."""
    if kind.startswith("f"):
        return number in (0.5, 1, 2, -1, math.inf, -math.inf) or str(number) == "0.0"
    return bool(abs(number).bit_count() <= 1 or (number + 1).bit_count() == 1)


def parameter_word(number: float, kind: str) -> int:
    """The bits of a number of the type `kind`, at the low end of a word."""
    if kind.startswith("f"):
        return int(struct.unpack("<q", struct.pack("<f4x" if kind == "f32" else "<d", number))[0])
    return int(number)


class Encoder:
    """Gathers the operands and parameters that the formulas of one step share."""

    def __init__(self, views: Sequence[View], target: Target) -> None:
        self.views, self.target = list(views), target
        self.parameters: list[int] = []
        self.messages: list[str] = []
        """What each check says when it fails."""

    def encode(
        self, selection: Selection, base: int, place: Callable[[View], View]
    ) -> tuple[Instructions, list[int]]:
        """The operations, and the position of each root. `place` gives a view the routine's axes."""
        instructions: list[Instruction] = []
        positions: dict[Value, int] = {}
        order = walk(reversed(selection.roots), selection.forms)
        counts = {selection.forms[node].args[-1] for node in order if node.op in _SHIFTS}
        for node in order:
            form = selection.forms[node]
            kind = _TYPES.get(node.kind) or f"i{max(selection.bits[node], base)}"
            op, args, detail = form.op, tuple(positions[arg] for arg in form.args), form.detail
            if op is Op.EXTENT or (op is Op.LITERAL and node not in counts and not _is_round(detail, kind)):
                self.parameters.append(detail if op is Op.EXTENT else parameter_word(detail, kind))
                op, detail = Op.PARAMETER, len(self.parameters) - 1
            elif op is Op.LOAD:
                view = place(self._stored(detail, kind))
                if not args and (near := self._neighbour(view)) is not None:
                    instructions.append(Instruction(Op.LITERAL, "i32", (), view.offset - near.offset))
                    view, args = near, (len(instructions) - 1,)
                detail = self._operand(view)
            elif op is Op.LOOK_UP:
                detail = self._operand(place(detail)), detail.buffer.nbytes // self.target.vector_bytes
            elif op is Op.CHECK:
                self.messages.append(detail)
                detail = len(self.messages) - 1
            elif op is Op.TRUNCATE:  # its interval would keep layers from sharing code
                detail = None
            positions[node] = len(instructions)
            instructions.append(Instruction(op, kind, args, detail))
        return tuple(instructions), [positions[root] for root in selection.roots]

    def _operand(self, view: View) -> int:
        if view not in self.views[1:]:
            self.views.append(view)
        return self.views.index(view, 1)

    def _neighbour(self, view: View) -> View | None:
        """On a scalar core, an operand that differs only in its offset, and so can lend its pointer."""
        if self.target.has_vectors or view in self.views[1:]:
            return None
        return next((each for each in self.views[1:] if each._replace(offset=view.offset) == view), None)

    def _stored(self, view: View, kind: str) -> View:
        """A constant of int64 in a narrower type, if the lane is narrower."""
        if view.buffer.role is Role.CONSTANT and view.dtype == np.int64 and kind != "i64":
            fits_byte = not self.target.has_vectors and intervals.signed_bits(intervals.of_view(view)) <= 8
            return converted(view, np.dtype(np.int8 if fits_byte else np.int32))
        return view
