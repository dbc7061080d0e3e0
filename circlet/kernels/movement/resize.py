"""Resizing NHWC images. Rows are picked first and then columns, so each table has one axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import QUANTIZED, form
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.operands import need_vector
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.movement.indices import along, coordinates
from circlet.kernels.movement.transfer import MOVABLE, Transfer, deliver
from circlet.pal.formula import Value, clamp, maximum, to_float, to_int
from circlet.pal.ir.extents import hint, is_symbolic
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, bits
from circlet.pal.math.fixedpoint import rounding_shift_right
from circlet.pal.math.floatmath import floor, nudge_half_away
from circlet.schema.model import TensorType

_FRACTION_BITS = 10
_TABLE_BYTES_PER_POSITION = 64
"""The memory for a position's two neighbours and their weights, and for working them out."""


class _Axis(NamedTuple):
    """Where the positions of one output axis fall in the input: at `span / steps` times their own."""

    number: int
    positions: Value
    length: int
    size: int
    span: int
    steps: int
    is_centred: bool

    def scaled(self) -> Value:
        """Each position in the input's units, in float32 as the devices have it."""
        return (to_float(self.positions) + 0.5 * self.is_centred) * (
            to_float(self.span) / to_float(self.steps)
        )

    def pick(self, view: View, positions: Value) -> Value:
        return along(view, self.number, clamp(positions, 0, self.size - 1))

    def resized(self, view: View) -> list[int]:
        return [self.length if axis == self.number else size for axis, size in enumerate(view.shape)]


_Resize: TypeAlias = Callable[[Recorder, View, _Axis, _Axis], None]


def _resizing(node: Node, resize: _Resize) -> Kernel:
    (x, size), out = node.inputs, node.output
    x.require_rank(4)
    height, width = need_vector(size, 2)
    if any(dim is not None and dim < 1 for dim in (height, width)):
        raise ModelError(f"the new size {shapes.show([height, width])} must be positive")
    if 0 in x.shape[1:3]:
        raise ModelError(f"{x} has shape {shapes.show(x.shape)}, so it has no pixel to resize from")
    transfer = Transfer(node, x, out)
    is_exact_on_one_pixel = node.options["align_corners"] or out.dtype.kind != "f"  # or weights would round

    def axis(pal: Recorder, number: int) -> _Axis:
        before, after = x.view.shape[number], out.view.shape[number]
        trim = int(node.options["align_corners"] and after > 1)
        pal.reserve_table(_TABLE_BYTES_PER_POSITION * hint(after))
        positions = coordinates(pal, after, 3 - number)
        return _Axis(
            number, positions, after, before, before - trim, after - trim, node.options["half_pixel_centers"]
        )

    def execute(pal: Recorder) -> None:
        if x.shape[1:3] == (1, 1) and is_exact_on_one_pixel:  # as after global pooling
            deliver(pal, out, transfer.view(pal).broadcast(out.view.shape))
        else:
            resize(pal, transfer.view(pal), axis(pal, 1), axis(pal, 2))

    return Kernel([(x.shape[0], height, width, x.shape[3])], execute)


@operator("RESIZE_NEAREST_NEIGHBOR", form("T, int32 -> T", T=MOVABLE), traits=Trait.ROW_WISE)
def resize_nearest(node: Node) -> Kernel:
    def nearest(axis: _Axis) -> Value:
        return _whole(nudge_half_away(axis.scaled()) if node.options["align_corners"] else axis.scaled())

    def repeats(axis: _Axis) -> int:
        """How many times each pixel appears, if that is the same for all; otherwise 0."""
        count, rest = divmod(axis.length, axis.size)
        if is_symbolic(axis.length, axis.size):  # a power of two divides exactly, at any size
            is_exact = not is_symbolic(count, rest) and count.bit_count() == 1 and axis.length < 2**23
            return count if is_exact and not rest and not node.options["align_corners"] else 0
        return count if not rest and (nearest(axis).known == axis.positions.known // count).all() else 0

    def resize(pal: Recorder, x: View, rows: _Axis, columns: _Axis) -> None:
        if (down := repeats(rows)) and (across := repeats(columns)):
            batch, height, width, depth = x.shape
            pixels = x.reshape(batch, height, 1, width, 1, depth)
            deliver(pal, node.output, pixels.broadcast((batch, height, down, width, across, depth)))
        else:
            picked = pal.computed(bits(x).dtype, rows.resized(x), rows.pick(bits(x), nearest(rows)))
            pal.map(bits(node.output.view), columns.pick(picked, nearest(columns)))

    return _resizing(node, resize)


@operator("RESIZE_BILINEAR", form("T, int32 -> T", T=f"float32 {QUANTIZED}"), traits=Trait.ROW_WISE)
def resize_bilinear(node: Node) -> Kernel:
    out = node.output
    if node.options["align_corners"] and node.options["half_pixel_centers"]:
        raise ModelError("align_corners and half_pixel_centers are both set")

    def in_floats(pal: Recorder, x: View, rows: _Axis, columns: _Axis) -> None:
        # Products and sums are in the devices' order, so that uint8 rounds the same way.
        weighted = [
            pal.computed(np.float32, rows.resized(x), to_float(rows.pick(x, row)) * weight)
            for row, weight in _float_neighbours(rows)
        ]
        a, b, c, d = (
            columns.pick(view, column) * weight
            for column, weight in _float_neighbours(columns)
            for view in weighted
        )
        blend = a + b + c + d
        pal.map(out.view, blend if out.dtype.kind == "f" else to_int(blend + 0.5, *out.code_range))

    def in_fixed_point(pal: Recorder, x: View, rows: _Axis, columns: _Axis) -> None:
        blended = pal.computed(np.int32, rows.resized(x), _fixed_blend(rows, x, out.code_range))
        low, high = (code << _FRACTION_BITS for code in out.code_range)
        pal.map(
            out.view, rounding_shift_right(_fixed_blend(columns, blended, (low, high)), 2 * _FRACTION_BITS)
        )

    return _resizing(
        node, in_floats if out.type in (TensorType.FLOAT32, TensorType.UINT8) else in_fixed_point
    )


def _whole(position: Value) -> Value:
    return to_int(position, 0, 2**31)


def _float_neighbours(axis: _Axis) -> list[tuple[Value, Value]]:
    """The two input positions around each output position, each with its weight."""
    position = axis.scaled() - 0.5 * axis.is_centred
    lower = maximum(floor(position), 0)
    return [(_whole(lower), 1 - (position - lower)), (_whole(-floor(-position)), position - lower)]


def _fixed_blend(axis: _Axis, view: View, limits: tuple[int, int]) -> Value:
    """Elements that lie within `limits`, interpolated along one axis and exact to 10 more bits."""
    one = 1 << _FRACTION_BITS
    step = (one * axis.span + axis.steps // 2) // axis.steps
    position = maximum(axis.positions * step + axis.is_centred * (step // 2 - one // 2), 0)
    lower, weight = position >> _FRACTION_BITS, position & (one - 1)
    a, b = (clamp(axis.pick(view, neighbour), *limits) for neighbour in (lower, lower + 1))
    return (a << _FRACTION_BITS) + (b - a) * weight
