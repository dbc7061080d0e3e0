"""TOPK_V2: the largest elements of each row, and their positions."""

from __future__ import annotations

import math

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.operands import need_integer
from circlet.kernels.api.registry import operator
from circlet.kernels.api.rows import per_row
from circlet.kernels.movement.indices import along, coordinates
from circlet.kernels.movement.transfer import Transfer
from circlet.pal.formula import apply, clamp, equal, load, select
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import hint
from circlet.pal.ir.operations import Op
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Role, View


@operator("TOPK_V2", form("T, int16|int32 -> T, int16|int32", T="float32 int8 uint8 int16 int32 int64"))
def top_k(node: Node) -> Kernel:
    (x, count), (values, indices) = node.inputs, node.outputs
    x.require_axes(1)
    k, length, transfer = need_integer(count), x.shape[-1], Transfer(node, x, values)
    if k is not None and (k < 0 or (length is not None and k > length)):
        raise ModelError(f"k is {k}, but {x} has shape {shapes.show(x.shape)}")
    if length is not None and length - 1 > indices.code_range[1]:
        raise ModelError(f"{indices} is {indices.type}, too narrow for positions up to {length - 1}")

    def execute(pal: Recorder) -> None:
        width = x.view.shape[-1]
        rows = x.view.size // width
        places = indices.view.reshape(rows, indices.view.shape[-1])
        _rank_largest(pal, _sort_keys(pal, x.view.reshape(rows, width)), places)
        place = clamp(load(indices.view), 0, width - 1)
        pal.map(values.view, transfer.value(lambda view: along(view, x.rank - 1, place)))

    return Kernel([(*x.shape[:-1], k)] * 2, execute)


def _sort_keys(pal: Recorder, x: View) -> View:
    """Integers in the same order as `x`. The two zeros are equal, and NaN is largest."""
    if x.dtype.kind != "f":
        return x
    real = load(x)
    pattern = apply(Op.FLOAT_BITS, real)
    magnitude = pattern & (2**31 - 1)
    key = select(equal(real, real), select(pattern < 0, -magnitude, magnitude), 2**31 - 1)
    return pal.computed(np.int32, x.shape, key)


def _rank_largest(pal: Recorder, keys: View, places: View) -> None:
    """Fill each row of `places` with the positions of that row's largest keys, the earlier first on a tie.

    A row is cut into blocks, and the largest remaining key of each is kept. Each turn picks the best
    block, finds that key's first position in it, and updates that block alone.
    """
    rows, length = keys.shape
    low, _ = intervals.of_type(keys.dtype)
    # A spent block needs a key below all others, which int64 lacks; a single block is never spent.
    is_int64 = keys.dtype == np.int64
    width = length if is_int64 else min(max(math.isqrt(hint(length)) // 64 * 64, 64), length)
    count, spent = -(-length // width), low if is_int64 else low - 1
    keys = pal.padded(keys, [(0, 0), (0, count * width - length)], low).reshape(rows, count, width)
    wide = np.int32 if keys.dtype.itemsize < 4 else np.int64
    tops = pal.temporary(wide, [rows, count], Role.MUTABLE)
    pal.reduce(tops, "maximum", keys, [width])
    last_key, last_place = (pal.temporary(kind, [rows, 1], Role.MUTABLE) for kind in (wide, np.int32))
    pal.map(last_key, 0)
    pal.map(last_place, -1)
    blocks, columns = coordinates(pal, count), coordinates(pal, width)
    with pal.repeat(places.shape[1]) as turn:
        best = per_row(pal, wide, tops.shape, "maximum", tops)
        block = per_row(pal, np.int32, tops.shape, "minimum", select(equal(tops, best), blocks, count - 1))
        block = clamp(block, 0, count - 1)
        key, position = load(keys.at(1, 0), block * width), block * width + columns
        # Equal keys go in order, so those up to the last position taken are gone.
        taken = select(equal(last_key, best), last_place, -1)
        is_next = equal(key, best) & (taken < position)
        place = per_row(pal, np.int32, (rows, width), "minimum", select(is_next, position, length - 1))
        remains = (key < best) | (equal(key, best) & (place < position))
        top = per_row(pal, wide, (rows, width), "maximum", select(remains, key, spent))
        pal.map(tops, select(equal(block, blocks), top, tops))
        pal.map(places.at(1, turn).reshape(rows, 1), place)
        pal.map(last_key, best)
        pal.map(last_place, place)
