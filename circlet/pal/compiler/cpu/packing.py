"""Packs weights for a CPU: chooses each product's instruction, and the shape of a dot's panels.

`split_k` and the chains also order a float sum, so they follow from the weights' shape alone: the same call
always gives the same bytes.
"""

from __future__ import annotations

import math

import numpy as np

from circlet.pal.compiler.lowering.float_order import as_reduction
from circlet.pal.compiler.lowering.weight_packing import (
    WEIGHT_TYPE,
    Packer,
    PanelShape,
    layout_as,
    unshifted,
    value_range,
)
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Multiply
from circlet.pal.compiler.steps import (
    InputLayout,
    PackedDepthwise,
    PackedDot,
    PackedProduct,
    SumOrder,
    has_order,
    is_blockwise,
)
from circlet.pal.compiler.target import BUSY_ACCUMULATORS, LEAST_CHAIN_STEPS, Target
from circlet.pal.ir.coding import NIBBLE_RANGES, coding_of, unpacked
from circlet.pal.ir.constants import derived
from circlet.pal.ir.extents import capacity
from circlet.pal.ir.program import Compute, Depthwise, Dot, Product, Program, Step
from circlet.pal.ir.views import Extents

_PANEL_VECTORS = 4
"""A panel's width with 32 registers, where 4 vectors by 6 rows leave a few spare. With 16, half."""

# Splitting the depth. Costs are in multiply-add instructions, for one vector of one row.
_UNSPLIT_COST = 3
"""The shuffles and additions that bring split lanes together again."""
_EPILOGUE_COST = 5
_RAGGED_COST = 1
"""Floats that end a run short of a whole split must be loaded apart, and joined with zeros."""
_SPLIT_SURCHARGE = 1 / 50
"""For each lane of a split, whose wider broadcasts are a little slower. It also breaks ties."""
_MOST_SPLIT_VECTORS = 8
_MATRIX_COST = 1.25
"""Of a matrix multiply, whose inputs take a shuffle to pair their rows."""


def pack_weights(program: Program, options: Options) -> Program:
    return program.transformed(_CpuPacker(options).pack)


class _CpuPacker(Packer):
    def __init__(self, options: Options) -> None:
        super().__init__(options.limits)
        self.target = options.target

    def pack(self, step: Compute) -> list[Step]:
        if isinstance(step, Dot) and not isinstance(step, PackedProduct) and is_blockwise(step):
            return [step if has_order(step, SumOrder.IN_PLACE) else self._blocks(step)]
        return super().pack(step)

    def integer_product(self, step: Dot | Depthwise) -> list[Step]:
        x, weights = value_range(step.x), value_range(step.weights)
        is_bytes = (x.fits(np.int8) or x.fits(np.uint8)) and weights.fits(np.int8)
        # Shifted by 128, bytes still must not overflow the accumulator.
        is_bytes = is_bytes and step.weights.is_constant and math.prod(step.depth) < 2**16
        is_quad = is_bytes and self.target.quad_input
        multiply = Multiply.QUAD if is_quad else Multiply.PAIR
        if not is_quad and self.target.has_widening_multiply and step.weights.is_constant:
            multiply = Multiply.WIDENING_QUAD if is_bytes and weights.low > -128 else Multiply.WIDENING_PAIR
        if isinstance(step, Depthwise):
            return self._depthwise(step, multiply)
        is_nibbles = weights.within(*NIBBLE_RANGES["int4"])
        return self._dot(step, self._byte_multiply(step, is_nibbles) if is_quad else multiply)

    def panel_shape(self, dot: Dot, group: int, columns: int, depth: Extents, can_split: bool) -> PanelShape:
        target, (*outer, inner), is_one_row = self.target, depth, dot.rows == 1
        is_chained, split_k, chains = has_order(dot, SumOrder.CHAINED), 1, 1
        if can_split and group == 4 and not is_one_row and _suits_matrices(target, math.prod(outer), inner):
            return PanelShape(_panel_columns(target, columns, 1, is_one_row), 2, 1)  # see `MatrixDotEmitter`
        if can_split and not has_order(dot, SumOrder.UNSPLIT):
            split_k = _split_k(target, columns, math.prod(outer), -(-inner // group), group == 1, is_chained)
        if is_chained or (is_one_row and group > 1):
            chains = _chains(target, capacity(columns), split_k, capacity(-(-inner // (group * split_k))))
        return PanelShape(_panel_columns(target, capacity(columns), split_k, is_one_row), split_k, chains)

    def input_layout(self, step: Product, multiply: Multiply, read: int, used: int) -> InputLayout:
        return input_layout(self.target, step, multiply, read, used)

    def _blocks(self, step: Dot) -> PackedDot:
        coding, (depth, columns) = coding_of(step.weights), map(int, step.weights.shape)
        assert coding.scales is not None
        is_nibbles = coding.format == "int4" and coding.block % Multiply.NIBBLES.group == 0
        multiply = self._byte_multiply(step, is_nibbles) if self.target.quad_input else Multiply.PAIR
        blocks, stored_scales = (depth // coding.block, coding.block), coding.scales.array
        codes = derived(step.weights, "codes", lambda: unpacked(coding.format, coding.codes.array))
        scales = derived(
            step.weights, "scales", lambda: stored_scales.reshape(columns, -1).T, step.weights.dtype
        )
        shape = PanelShape(_panel_columns(self.target, columns, 1, step.rows == 1), split_k=1, chains=1)
        by_block = codes.reshape(columns, *blocks).move_axis(0, -1)
        words = self._packed_words(by_block, 0, blocks, multiply, shape)
        x = step.x.reshape(*step.x.shape[:-1], *blocks).slice(-1, 0, words.shape[1], multiply.group)
        layout = self.input_layout(step, multiply, multiply.group - 1, multiply.group - 1)
        scaling = (scales.reshape(blocks[0], 1, columns).broadcast(words.shape),)
        return PackedDot(
            step.origin, step.out, step.value, x, words, multiply, layout, *shape, True, scaling=scaling
        )

    def _depthwise(self, step: Depthwise, multiply: Multiply) -> list[Step]:
        if not step.weights.is_constant or math.prod(step.depth) > 1024:
            return [as_reduction(step)]
        layout = self.input_layout(step, multiply, 0, 0)
        self._reserve((step.weights, multiply), step.weights.size * WEIGHT_TYPE[multiply].itemsize)
        weights = derived(step.weights, "taps", lambda: step.weights.array, WEIGHT_TYPE[multiply])
        value = unshifted(step, layout, 0)
        return [PackedDepthwise(step.origin, step.out, value, step.x, weights, multiply, layout)]

    def _byte_multiply(self, dot: Dot, is_nibbles: bool) -> Multiply:
        """A dot of one row waits for weights that miss the first cache, so it gains from half the bytes."""
        is_bound = dot.rows == 1 and dot.weights.size > _near_weight_bytes(self.target)
        return Multiply.NIBBLES if is_nibbles and is_bound else Multiply.QUAD


def input_layout(target: Target, step: Product, multiply: Multiply, read: int, used: int) -> InputLayout:
    is_bytes = multiply in (Multiply.QUAD, Multiply.NIBBLES)
    return layout_as(np.dtype(target.quad_input) if is_bytes else WEIGHT_TYPE[multiply], step.x, read, used)


def _near_weight_bytes(target: Target) -> int:
    """Weights up to this size mostly stay in the first-level cache."""
    return target.caches.first * 3 // 2


def _suits_matrices(target: Target, outer: int, inner: int) -> bool:
    """Whether `outer` runs of `inner` bytes go quicker eight at a time, with one shuffle to part the rows."""
    return target.has_matrix_multiply and outer * (-(-inner // 4) - _MATRIX_COST * -(-inner // 8)) > 1


def _split_k(target: Target, columns: int, outer: int, inner: int, is_float: bool, must_divide: bool) -> int:
    """How many successive depths share a vector, for `inner` contiguous words in each of `outer` runs.

    Splitting fills the lanes that an odd number of columns would leave idle.
    """

    def cost(split_k: int) -> float:
        """The cost of one row: its products, the shuffles that add their lanes, and its epilogue."""
        vectors = -(-columns * split_k // target.lanes)
        steps: float = -(-inner // split_k) + _RAGGED_COST * (is_float and inner % split_k > 0)
        if split_k > 1 and target.multiplies_by_lane:  # a load of inputs then serves only one step
            steps *= 1 + (1 - split_k / target.lanes) / min(vectors, _PANEL_VECTORS)
        per_vector = outer * steps + _UNSPLIT_COST * (1 - 1 / split_k) + _EPILOGUE_COST / split_k
        return vectors * per_vector * (1 + split_k * _SPLIT_SURCHARGE)

    most = min(target.lanes, _MOST_SPLIT_VECTORS * target.lanes // columns)
    splits = [n for n in (2, 4, 8, 16) if n <= most and (not must_divide or inner % n == 0)]
    return min([1, *splits], key=cost)


def _panel_columns(target: Target, columns: int, split_k: int, is_one_row: bool) -> int:
    """The columns that a tile of a dot spans."""
    width = target.lanes // split_k
    vectors = -(-columns // width)
    widest = target.busy_accumulators if is_one_row else _PANEL_VECTORS * target.registers // 32
    if widest == _PANEL_VECTORS and vectors == widest + 1:
        widest = vectors  # rather than two narrow panels
    return -(-vectors // -(-vectors // widest)) * width


def _chains(target: Target, columns: int, split_k: int, steps: int) -> int:
    """How many running sums each output of a one-row dot has, to hide the latency of adding to them.

    Weights past the nearest cache arrive at half the rate, and fewer chains leave a batch room for more rows.
    """
    vectors = _panel_columns(target, columns, split_k, is_one_row=True) * split_k // target.lanes
    busy = BUSY_ACCUMULATORS // (1 if 4 * columns * split_k * steps <= _near_weight_bytes(target) else 2)
    return max(min(busy // vectors, steps // LEAST_CHAIN_STEPS), 1)
