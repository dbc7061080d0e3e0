"""The shape that a dot's weights are packed in.

`split_k` and the chains also order a float sum, so they follow from the weights' shape alone: the same call
always gives the same bytes.
"""

from __future__ import annotations

from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.target import BUSY_ACCUMULATORS, Target

_PANEL_VECTORS = 4
"""With 32 registers, 4 vectors of weights by 6 rows of accumulators leave a few spare. With 16, half."""

# Splitting the depth. Costs are in multiply-add instructions, for one vector of one row.
_UNSPLIT_COST = 3
"""The shuffles and additions that bring split lanes together again."""
_EPILOGUE_COST = 5
_RAGGED_COST = 1
"""Floats that end a run short of a whole split must be loaded apart, and joined with zeros."""
_SPLIT_SURCHARGE = 1 / 50
"""For each lane of a split, whose wider broadcasts are a little slower. It also breaks ties."""
_MOST_SPLIT_VECTORS = 8
NEAR_WEIGHT_BYTES = 48 * 1024
LEAST_CHAIN_STEPS = 4
"""Shorter chains would not repay adding them up."""


def choose_split_k(
    target: Target, columns: int, outer: int, inner: int, is_float: bool, must_divide: bool
) -> int:
    """How many successive depths share a vector, for `inner` contiguous words in each of `outer` runs.

    Splitting fills the lanes that an odd number of columns would leave idle.
    """

    if isinstance(target, Microcontroller):
        return 1 if must_divide else target.lanes

    def cost(split_k: int) -> float:
        """For each row: its products, the shuffles that add their lanes, and its epilogue."""
        vectors = -(-columns * split_k // target.lanes)
        steps = -(-inner // split_k) + _RAGGED_COST * (is_float and inner % split_k > 0)
        return (
            vectors
            * (outer * steps + _UNSPLIT_COST * (1 - 1 / split_k) + _EPILOGUE_COST / split_k)
            * (1 + split_k * _SPLIT_SURCHARGE)
        )

    splits = [
        split_k
        for split_k in (2, 4, 8, 16)
        if split_k <= target.lanes and columns * split_k <= _MOST_SPLIT_VECTORS * target.lanes
    ]
    return min([1, *(split_k for split_k in splits if not must_divide or inner % split_k == 0)], key=cost)


def choose_panel(target: Target, columns: int, split_k: int, is_one_row: bool) -> int:
    """The columns that a tile of a dot spans."""
    width = target.lanes // split_k
    if isinstance(target, Microcontroller):
        widest, unit = target.widest_panel if is_one_row else target.dot_tile[1], max(target.lanes, 2)
        return -(-columns // (-(-columns // widest) * unit)) * unit
    vectors = -(-columns // width)
    widest = BUSY_ACCUMULATORS if is_one_row else _PANEL_VECTORS * target.registers // 32
    if widest == _PANEL_VECTORS and vectors == widest + 1:
        widest = vectors  # rather than two narrow panels
    return -(-vectors // -(-vectors // widest)) * width


def choose_chains(target: Target, columns: int, split_k: int, steps: int) -> int:
    """One row leaves the core waiting on its own sums, unless each output has several of them.

    Weights past the nearest cache arrive at half the rate, and fewer chains leave a batch room for more rows.
    """
    if isinstance(target, Microcontroller):
        return 1
    vectors = choose_panel(target, columns, split_k, is_one_row=True) * split_k // target.lanes
    busy = BUSY_ACCUMULATORS // (1 if 4 * columns * split_k * steps <= NEAR_WEIGHT_BYTES else 2)
    return max(min(busy // vectors, steps // LEAST_CHAIN_STEPS), 1)
