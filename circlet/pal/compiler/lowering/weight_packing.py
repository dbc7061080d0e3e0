"""Brings the factors of each product into the form that the target multiplies fastest.

Integers go four bytes or two int16 to a 32-bit lane. Activations are held in the type that the
instruction wants; on x86 that is uint8, so int8 codes are stored plus 128, and 128 times the sum of
the weights comes off the accumulator. Constant weights are packed in the order they are read.
What fits none of this becomes a plain reduction, in 64 bits if need be.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from circlet.pal.compiler.cpu.block_products import BlockDot
from circlet.pal.compiler.cpu.packing import NEAR_WEIGHT_BYTES, choose_chains, choose_panel, choose_split_k
from circlet.pal.compiler.lowering.float_order import ChainedDot, as_reduction, in_given_order
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind, Value, load, value_of
from circlet.pal.ir import intervals
from circlet.pal.ir.coding import NIBBLE_RANGES, coding_of, unpacked
from circlet.pal.ir.constants import derived
from circlet.pal.ir.extents import capacity, is_symbolic
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Depthwise, Dot, Map, Product, Program, Step
from circlet.pal.ir.recorder import accumulator, product_interval
from circlet.pal.ir.rewriting import same_as, with_accumulator
from circlet.pal.ir.views import Array, Role, View, allocate, merge_axes
from circlet.pal.ir.weights import column_sums

_WEIGHT_TYPE: dict[Multiply, np.dtype[Any]] = {
    Multiply.QUAD: np.dtype("int8"),
    Multiply.NIBBLES: np.dtype("int8"),
    Multiply.PAIR: np.dtype("int16"),
    Multiply.FLOAT: np.dtype("float32"),
}


class InputLayout(NamedTuple):
    """What a product wants of its `x`, where each position of the view starts a word."""

    dtype: np.dtype[Any]
    shift: int
    used: int
    """How many elements past the view's last position count."""
    read: int
    """How many are read. Those beyond `used` meet weights of zero, but must be there."""

    def suits(self, x: View) -> bool:
        is_inside = (x.span()[1] + self.read + 1) * x.dtype.itemsize <= x.buffer.nbytes
        return x.dtype == self.dtype and not self.shift and is_inside


@dataclass(frozen=True, eq=False)
class PackedProduct(Product):
    """A product whose weights are ready for the instruction `multiply`."""

    multiply: Multiply
    layout: InputLayout
    scaling: tuple[View, ...] = field(default=(), kw_only=True)
    """Any scales of the weights, and then any zero points, in the shape of the weights."""

    @property
    def factors(self) -> tuple[View, ...]:
        return (self.x, self.weights, *self.scaling)


@dataclass(frozen=True, eq=False)
class PackedDot(PackedProduct, Dot):
    """Its depth counts steps of `split_k` lanes, and its weights count 32-bit words."""

    panel: int
    split_k: int
    chains: int
    is_packed: bool


class PackedDepthwise(PackedProduct, Depthwise):
    """Its weights are dense."""


def pack_weights(program: Program, options: Options) -> Program:
    packer = _Packer(options)

    def pack(step: Compute) -> list[Step]:
        if isinstance(step, (*options.opaque, PackedProduct)) or not isinstance(step, Dot | Depthwise):
            return [step]
        return packer.prepare(step)

    return program.transformed(pack)


class _Packer:
    def __init__(self, options: Options) -> None:
        self.target, self._limits = options.target, options.limits
        self._reserved: set[Hashable] = set()
        self._bytes = 0

    def _reserve(self, key: Hashable, nbytes: int) -> None:
        """Padding, widening and sharing can make packed weights many times the size of the file."""
        if key not in self._reserved:
            self._reserved.add(key)
            self._bytes += nbytes
            self._limits.check("weight_bytes", self._bytes, "the byte size of the packed weights")

    def prepare(self, step: Dot | Depthwise) -> list[Step]:
        if step.x.dtype == np.float32:
            return (
                self._dot(step, Multiply.FLOAT)
                if isinstance(step, Dot)
                else [in_given_order(as_reduction(step))]
            )
        if isinstance(step, BlockDot):
            return [self._blocks(step)]
        x, weights = _value_range(step.x), _value_range(step.weights)
        if not (x.fits(np.int16) and weights.fits(np.int16)):
            return [as_reduction(step)]
        may_wrap = step.value.op is Op.ACCUMULATOR and step.out.dtype.itemsize <= 4
        if (
            not may_wrap
            and intervals.magnitude(product_interval(step.x, step.weights, len(step.depth))) >= 2**31
        ):
            return self._in_pieces(step)
        if isinstance(self.target, Microcontroller):
            if isinstance(step, Depthwise) or not step.weights.is_constant:
                return [as_reduction(step)]
            return self._dot(step, Multiply.QUAD if weights.fits(np.int8) else Multiply.PAIR)
        is_bytes = (
            (x.fits(np.int8) or x.fits(np.uint8)) and weights.fits(np.int8) and step.weights.is_constant
        )
        # Shifted by 128, bytes still must not overflow the accumulator.
        is_quad = is_bytes and self.target.quad_input and math.prod(step.depth) < 2**16
        if isinstance(step, Depthwise):
            return self._depthwise(step, Multiply.QUAD if is_quad else Multiply.PAIR)
        is_nibbles = weights.within(*NIBBLE_RANGES["int4"])
        return self._dot(step, _of_bytes(step, is_nibbles) if is_quad else Multiply.PAIR)

    def _in_pieces(self, step: Dot | Depthwise) -> list[Step]:
        """Sums that pass 32 bits go in pieces that do not, added up in 64."""
        if isinstance(step, Depthwise) or not step.depth or is_symbolic(*step.depth):
            return [as_reduction(step)]
        axis = max(range(len(step.depth)), key=step.depth.__getitem__)
        for count in (2, 3, 4, 6, 8, 12, 16, 32, 64):
            pieces = chained(step, axis, 2 * -(-step.depth[axis] // (2 * count)))
            ranges = [product_interval(piece.x, piece.weights, len(step.depth)) for piece in pieces]
            if all(intervals.magnitude(interval) < 2**31 for interval in ranges):
                return [packed for piece in pieces for packed in self.prepare(piece)]
        return [as_reduction(step)]

    def _dot(self, step: Dot, multiply: Multiply) -> list[Step]:
        group, rows, batch = multiply.group, step.out.rank - 1, step.batch_rank
        steps: list[Step] = []
        x, weights, columns = step.x, step.weights, step.out.shape[-1]
        depth = merge_axes(step.depth, [x.strides[rows:]]) or [(1, (1,))]
        if (group > 1 and depth[-1][1] != (1,)) or (len(depth) > 1 and not weights.is_constant):
            x = allocate(x.dtype, x.shape)
            x.buffer.intervals[x.dtype] = intervals.of_view(step.x)
            steps.append(Map(step.origin, x, load(step.x)))
            depth = [(math.prod(step.depth), (1,))]
        if weights.is_constant:  # an extent that had to equal one of theirs is that number
            columns, depth = int(columns), [(int(extent), strides) for extent, strides in depth]
        *outer, inner = (extent for extent, _ in depth)
        is_one_row = step.rows == 1
        split_k = 1
        if weights.is_constant and depth[-1][1] == (1,):
            must_divide = group == 1 and (
                isinstance(step, ChainedDot) or isinstance(self.target, Microcontroller)
            )
            split_k = choose_split_k(
                self.target, columns, math.prod(outer), -(-inner // group), group == 1, must_divide
            )
        panel = choose_panel(self.target, capacity(columns), split_k, is_one_row)
        count = -(-inner // (group * split_k))
        is_chained = isinstance(step, ChainedDot) or (is_one_row and group > 1)
        chains = choose_chains(self.target, capacity(columns), split_k, capacity(count)) if is_chained else 1
        if weights.is_constant:
            words = _pack(weights, batch, (*outer, inner), multiply, split_k, panel, self._reserve)
        else:
            words = _stage(step, multiply, steps)
        strides = [stride for _, (stride,) in depth]
        x = x.strided(
            (*x.shape[:rows], *outer, count),
            (*x.strides[:rows], *strides[:-1], strides[-1] * group * split_k),
        )
        used = inner - 1 - (count - 1) * group * split_k
        # A float beyond the end could be infinite, which a weight of zero would not cancel.
        layout = input_layout(self.target, step, multiply, used if group == 1 else group * split_k - 1, used)
        value = unshifted(step, layout, rows - batch)
        steps.append(
            PackedDot(
                step.origin,
                step.out,
                value,
                x,
                words,
                multiply,
                layout,
                panel,
                split_k,
                chains,
                weights.is_constant,
            )
        )
        return steps

    def _blocks(self, step: BlockDot) -> PackedDot:
        coding, (depth, columns) = coding_of(step.weights), map(int, step.weights.shape)
        assert coding.scales is not None
        is_nibbles = coding.format == "int4" and coding.block % Multiply.NIBBLES.group == 0
        multiply = _of_bytes(step, is_nibbles) if self.target.quad_input else Multiply.PAIR
        blocks, stored_scales = (depth // coding.block, coding.block), coding.scales.array
        codes = derived(step.weights, "codes", lambda: unpacked(coding.format, coding.codes.array))
        scales = derived(
            step.weights, "scales", lambda: stored_scales.reshape(columns, -1).T, step.weights.dtype
        )
        panel = choose_panel(self.target, columns, 1, step.rows == 1)
        words = _pack(
            codes.reshape(columns, *blocks).move_axis(0, -1), 0, blocks, multiply, 1, panel, self._reserve
        )
        x = step.x.reshape(*step.x.shape[:-1], *blocks).slice(-1, 0, words.shape[1], multiply.group)
        layout = input_layout(self.target, step, multiply, multiply.group - 1, multiply.group - 1)
        scaling = (scales.reshape(blocks[0], 1, columns).broadcast(words.shape),)
        return PackedDot(
            step.origin, step.out, step.value, x, words, multiply, layout, panel, 1, 1, True, scaling=scaling
        )

    def _depthwise(self, step: Depthwise, multiply: Multiply) -> list[Step]:
        if not step.weights.is_constant or math.prod(step.depth) > 1024:
            return [as_reduction(step)]
        layout = input_layout(self.target, step, multiply, 0, 0)
        self._reserve((step.weights, multiply), step.weights.size * _WEIGHT_TYPE[multiply].itemsize)
        weights = derived(step.weights, "taps", lambda: step.weights.array, _WEIGHT_TYPE[multiply])
        return [
            PackedDepthwise(
                step.origin, step.out, unshifted(step, layout, 0), step.x, weights, multiply, layout
            )
        ]


def _of_bytes(dot: Dot, is_nibbles: bool) -> Multiply:
    """One row waits for weights that are past the nearest cache, so it gains from half as many bytes."""
    is_bound = dot.rows == 1 and dot.weights.size > NEAR_WEIGHT_BYTES
    return Multiply.NIBBLES if is_nibbles and is_bound else Multiply.QUAD


def chained(dot: Dot, axis: int, size: int) -> list[Dot]:
    """An integer dot as several, each for `size` positions of a depth axis, adding to the one before."""
    extent, so_far, pieces = dot.depth[axis], value_of(0), []
    for start in range(0, extent, size):
        span = start, min(size, extent - start)
        x, weights = (
            dot.x.slice(dot.out.rank - 1 + axis, *span),
            dot.weights.slice(dot.batch_rank + axis, *span),
        )
        total = accumulator(Kind.INT, product_interval(x, weights, len(dot.depth))) + so_far
        if start + size >= extent:
            out, value = dot.out, with_accumulator(dot.value, total)
        else:
            out, value = allocate(np.int32 if total.fits(np.int32) else np.int64, dot.out.shape), total
            so_far = same_as(load(out), total)
        pieces.append(Dot(dot.origin, out, value, x, weights))
    return pieces


def input_layout(
    target: Target, step: Product, multiply: Multiply, reach: int, exact_reach: int
) -> InputLayout:
    is_bytes = multiply in (Multiply.QUAD, Multiply.NIBBLES)
    dtype: np.dtype[Any] = np.dtype(target.quad_input) if is_bytes else _WEIGHT_TYPE[multiply]
    if isinstance(target, Microcontroller) and multiply is not Multiply.FLOAT:
        dtype = target.input_type(step.x.dtype, multiply)
        if step.x.buffer.role is not Role.CONSTANT:  # the arena and the state have spare bytes at their ends
            reach = exact_reach
    fits = multiply is Multiply.FLOAT or _value_range(step.x).fits(dtype)
    return InputLayout(dtype, 0 if fits else 128 if dtype == np.uint8 else -128, exact_reach, reach)


def _value_range(view: View) -> Value:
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


def _pack(
    weights: View,
    batch_rank: int,
    depth: tuple[int, ...],
    multiply: Multiply,
    split_k: int,
    panel: int,
    reserve: Callable[[Hashable, int], None],
) -> View:
    """Constant weights as words in the order [batch, panel, depth, column, split_k], padded with zeros."""
    batch, columns, group = weights.shape[:batch_rank], weights.shape[-1], multiply.group
    panels, count = -(-columns // panel), -(-depth[-1] // (group * split_k))
    distinct = weights.strided(
        [*weights.unbroadcast().shape[:batch_rank], *weights.shape[batch_rank:]], weights.strides
    )

    def arrange() -> Array:
        outer = math.prod(depth[:-1])
        padded = np.zeros(
            (math.prod(distinct.shape[:batch_rank]), panels * panel, outer, count * split_k * group),
            _WEIGHT_TYPE[multiply],
        )
        by_column = np.moveaxis(distinct.array, -1, batch_rank)
        padded[:, :columns, :, : depth[-1]] = by_column.reshape(len(padded), columns, outer, depth[-1])
        if multiply is Multiply.NIBBLES:
            low, high = np.moveaxis(padded.reshape(-1, 2, 4), 1, 0)
            padded = (low & 15 | high << 4).reshape(len(padded), -1)
        words = padded if multiply is Multiply.FLOAT else padded.view(np.int32)
        return words.reshape(len(padded), panels, panel, outer * count, split_k).transpose(0, 1, 3, 2, 4)

    key = "packed", batch_rank, depth, multiply, split_k, panel
    reserve(
        (distinct, key),
        4 * math.prod((*distinct.shape[:batch_rank], panels, panel, *depth[:-1], count, split_k)),
    )
    packed = derived(distinct, key, arrange)
    words = packed.reshape(*distinct.shape[:batch_rank], panels, *depth[:-1], count, panel * split_k)
    words = words.broadcast((*batch, *words.shape[batch_rank:]))
    strides = (*words.strides[:batch_rank], *words.strides[batch_rank + 1 : -1])
    # A panel's first column is this far on for each column before it.
    column_stride = math.prod(depth[:-1]) * count * split_k
    return packed.strided((*batch, *depth[:-1], count, columns), (*strides, column_stride))


def _stage(step: Dot, multiply: Multiply, steps: list[Step]) -> View:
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
