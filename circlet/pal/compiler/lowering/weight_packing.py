"""Packs the weights of each product into the form that the target multiplies fastest.

Integers go four bytes or two int16 to a 32-bit lane. Activations are held in the type that the
instruction wants; on x86 that is uint8, so int8 codes are stored plus 128, and 128 times the sum of
the weights comes off the accumulator. Constant weights are packed in the order they are read, in
*panels*: groups of columns that one tile computes together. What fits none of this becomes a plain
reduction, in 64 bits if need be. Each pipeline has a `Packer` that chooses instructions and shapes.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from circlet.limits import Limits
from circlet.pal.compiler.lowering.float_order import as_reduction, in_given_order
from circlet.pal.compiler.routine import SEGMENT_WORDS, Multiply
from circlet.pal.compiler.steps import (
    InputLayout,
    OrderedDot,
    PackedDot,
    PackedProduct,
    SumOrder,
    depth_runs,
    depth_slice,
    has_order,
)
from circlet.pal.formula import Kind, Value, load, value_of
from circlet.pal.ir import intervals
from circlet.pal.ir.constants import derived
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Depthwise, Dot, Map, Product, Step
from circlet.pal.ir.recorder import accumulator, product_interval
from circlet.pal.ir.rewriting import same_as, with_accumulator
from circlet.pal.ir.views import Array, Extents, View, allocate
from circlet.pal.ir.weights import column_sums

WEIGHT_TYPE: dict[Multiply, np.dtype[Any]] = {
    Multiply.QUAD: np.dtype("int8"),
    Multiply.NIBBLES: np.dtype("int8"),
    Multiply.WIDENING_QUAD: np.dtype("int8"),
    Multiply.PAIR: np.dtype("int16"),
    Multiply.WIDENING_PAIR: np.dtype("int16"),
    Multiply.FLOAT: np.dtype("float32"),
}


class PanelShape(NamedTuple):
    """See the fields of these names in `Routine`."""

    panel: int
    split_k: int
    chains: int


class Packer(ABC):
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._reserved: set[Hashable] = set()
        self._bytes = 0

    @abstractmethod
    def integer_product(self, step: Dot | Depthwise) -> list[Step]:
        """The steps for a product whose factors fit 16 bits, and whose sums 32."""

    @abstractmethod
    def panel_shape(self, dot: Dot, group: int, columns: int, depth: Extents, can_split: bool) -> PanelShape:
        """How to pack a dot with `group` depths in a word. `can_split` allows a `split_k` above 1."""

    @abstractmethod
    def input_layout(self, step: Product, multiply: Multiply, read: int, used: int) -> InputLayout:
        """How the inputs must be stored, if the routine would like to `read` so many beyond its view."""

    def pack(self, step: Compute) -> list[Step]:
        """The steps that replace `step`. A dot that an earlier stage has missed stays, for the verifier."""
        if not isinstance(step, Dot | Depthwise) or isinstance(step, PackedProduct):
            return [step]
        if has_order(step, SumOrder.IN_PLACE) or has_order(step, SumOrder.WINOGRAD):
            return [step]
        if step.x.dtype == np.float32:
            if isinstance(step, Depthwise):
                return [in_given_order(as_reduction(step))]
            return self._dot(step, Multiply.FLOAT) if isinstance(step, OrderedDot) else [step]
        if not (value_range(step.x).fits(np.int16) and value_range(step.weights).fits(np.int16)):
            return [as_reduction(step)]
        may_wrap = step.value.op is Op.ACCUMULATOR and step.out.dtype.itemsize <= 4
        return self.integer_product(step) if may_wrap or _sums_fit_int32(step) else self._in_pieces(step)

    def _reserve(self, key: Hashable, nbytes: int) -> None:
        """Padding, widening and sharing can make packed weights many times the size of the file."""
        if key not in self._reserved:
            self._reserved.add(key)
            self._bytes += nbytes
            self._limits.check("weight_bytes", self._bytes, "the byte size of the packed weights")

    def _in_pieces(self, step: Dot | Depthwise) -> list[Step]:
        """Sums that pass 32 bits go in pieces that do not, added up in 64."""
        if isinstance(step, Depthwise) or not step.depth or is_symbolic(*step.depth):
            return [as_reduction(step)]
        axis = max(range(len(step.depth)), key=step.depth.__getitem__)
        for count in (2, 3, 4, 6, 8, 12, 16, 32, 64):
            pieces = chained(step, axis, 2 * -(-step.depth[axis] // (2 * count)))
            if all(map(_sums_fit_int32, pieces)):
                return [packed for piece in pieces for packed in self.pack(piece)]
        return [as_reduction(step)]

    def _dot(self, step: Dot, multiply: Multiply) -> list[Step]:
        group, rows, batch = multiply.group, step.out.rank - 1, step.batch_rank
        steps: list[Step] = []
        x, weights, columns = step.x, step.weights, step.out.shape[-1]
        depth, strides = zip(*(depth_runs(step) or [(1, 1)]), strict=True)
        if (group > 1 and strides[-1] != 1) or (len(depth) > 1 and not weights.is_constant):
            x = allocate(x.dtype, x.shape)
            x.buffer.intervals[x.dtype] = intervals.of_view(step.x)
            steps.append(Map(step.origin, x, load(step.x)))
            depth, strides = (math.prod(step.depth),), (1,)
        if weights.is_constant:  # an extent that had to equal one of theirs is that number
            columns, depth = int(columns), tuple(map(int, depth))
        shape = self.panel_shape(step, group, columns, depth, weights.is_constant and strides[-1] == 1)
        (*outer, inner), per_step = depth, group * shape.split_k
        count = -(-inner // per_step)
        if weights.is_constant:
            words = self._packed_words(weights, batch, depth, multiply, shape)
        else:
            words = _copy_as_words(step, multiply, steps)
        x = x.strided(
            (*x.shape[:rows], *outer, count), (*x.strides[:rows], *strides[:-1], strides[-1] * per_step)
        )
        used = inner - 1 - (count - 1) * per_step
        # A float beyond the end could be infinite, which a weight of zero would not cancel.
        layout = self.input_layout(step, multiply, used if group == 1 else per_step - 1, used)
        value = unshifted(step, layout, rows - batch)
        dot = PackedDot(step.origin, step.out, value, x, words, multiply, layout, *shape, weights.is_constant)
        return [*steps, dot]

    def _packed_words(
        self, weights: View, batch_rank: int, depth: Extents, multiply: Multiply, shape: PanelShape
    ) -> View:
        """Constant weights as words, ordered [batch, panel, depth, column, split_k], padded with zeros."""
        (panel, split_k, _), (*outer, inner), columns = shape, depth, weights.shape[-1]
        panels, count = -(-columns // panel), -(-inner // (multiply.group * split_k))
        batch = weights.unbroadcast().shape[:batch_rank]
        distinct = weights.strided((*batch, *weights.shape[batch_rank:]), weights.strides)
        batches, runs = math.prod(batch), math.prod(outer)

        def arrange() -> Array:
            padded_depth = count * split_k * multiply.group
            padded = np.zeros((batches, panels * panel, runs, padded_depth), WEIGHT_TYPE[multiply])
            by_column = np.moveaxis(distinct.array, -1, batch_rank)
            padded[:, :columns, :, :inner] = by_column.reshape(batches, columns, runs, inner)
            if multiply is Multiply.NIBBLES:
                low, high = np.moveaxis(padded.reshape(-1, 2, 4), 1, 0)
                padded = (low & 15 | high << 4).reshape(batches, -1)
            words = padded if multiply is Multiply.FLOAT else padded.view(np.int32)
            words = words.reshape(batches, panels, panel, runs * count, split_k).transpose(0, 1, 3, 2, 4)
            return _planar(words) if multiply.is_widening else words

        # A panel's first column is this far on for each column before it.
        column_words = runs * count * split_k
        key = "packed", batch_rank, depth, multiply, split_k, panel
        self._reserve((distinct, key), 4 * batches * panels * panel * column_words)
        packed = derived(distinct, key, arrange).reshape(*batch, panels, *outer, count, panel * split_k)
        words = packed.broadcast((*weights.shape[:batch_rank], *packed.shape[batch_rank:])).at(batch_rank, 0)
        return words.strided((*words.shape[:-1], columns), (*words.strides[:-1], column_words))


def _sums_fit_int32(step: Product) -> bool:
    return intervals.magnitude(product_interval(step.x, step.weights, len(step.depth))) < 2**31


def chained(dot: Dot, axis: int, size: int) -> list[Dot]:
    """An integer dot as several, each for `size` positions of a depth axis, adding to the one before."""
    extent, so_far, pieces = dot.depth[axis], value_of(0), []
    for start in range(0, extent, size):
        piece = depth_slice(dot, axis, start, min(size, extent - start))
        total = accumulator(Kind.INT, product_interval(piece.x, piece.weights, len(dot.depth))) + so_far
        if start + size >= extent:
            out, value = dot.out, with_accumulator(dot.value, total)
        else:
            out, value = allocate(np.int32 if total.fits(np.int32) else np.int64, dot.out.shape), total
            so_far = same_as(load(out), total)
        pieces.append(Dot(dot.origin, out, value, piece.x, piece.weights))
    return pieces


def layout_as(dtype: np.dtype[Any], x: View, read: int, used: int) -> InputLayout:
    """`x` stored as `dtype`, with the shift that makes its values fit."""
    fits = dtype.kind == "f" or value_range(x).fits(dtype)
    return InputLayout(dtype, 0 if fits else 128 if dtype == np.uint8 else -128, used, read)


def value_range(view: View) -> Value:
    return accumulator(Kind.INT, intervals.of_view(view))


def unshifted(step: Dot | Depthwise, layout: InputLayout, row_rank: int) -> Value:
    """The epilogue for an accumulator of shifted inputs."""
    if not layout.shift:
        return step.value
    weights = step.weights
    sums = column_sums(weights, len(step.depth))
    sums = sums.reshape(*sums.shape[:-1], *[1] * row_rank, sums.shape[-1])
    reach = 255 * int(math.prod(step.depth)) * intervals.magnitude(intervals.of_view(weights))
    return with_accumulator(step.value, accumulator(Kind.INT, (-reach, reach)) - load(sums) * layout.shift)


def _planar(words: Array) -> Array:
    """`words` with the low halves of each four before their high halves."""
    halves = np.ascontiguousarray(words).view(np.int16).reshape(-1, SEGMENT_WORDS, 2)
    return np.ascontiguousarray(halves.transpose(0, 2, 1)).reshape(-1).view(np.int32)


def _copy_as_words(step: Dot, multiply: Multiply, steps: list[Step]) -> View:
    """Weights that come from data, as words [batch, depth, column]; `steps` gains what makes them."""
    weights, group, batch = step.weights, multiply.group, step.weights.shape[: step.batch_rank]
    depth, columns = math.prod(step.depth), weights.shape[-1]
    if len(step.depth) > 1 or (group == 1 and columns > 1 and weights.strides[-1] != 1):
        dense = allocate(weights.dtype, weights.shape)
        steps.append(Map(step.origin, dense, load(weights)))
        weights = dense
    weights = weights.reshape(*batch, depth, columns)
    if group == 1:
        return weights
    pairs, axis = allocate(np.int16, (*batch, -(-depth // 2), columns, 2)), len(batch)
    for parity in (0, 1):
        count = (depth + 1 - parity) // 2
        if count:
            half = pairs.at(-1, parity).slice(axis, 0, count)
            steps.append(Map(step.origin, half, load(weights.slice(axis, parity, count, 2))))
    if depth % 2:
        steps.append(Map(step.origin, pairs.at(-1, 1).at(axis, depth // 2), value_of(0)))
    return View(pairs.buffer, np.dtype(np.int32), pairs.shape[:-1], tuple(s // 2 for s in pairs.strides[:-1]))
