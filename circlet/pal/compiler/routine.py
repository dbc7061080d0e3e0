"""A routine: all that the emitters know of a step, as hashable data, and the key to its cached code.

It holds no address and no scale, so equal layers share code. An extent or stride of None is an
argument too.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Reduction

Number: TypeAlias = int | None
Stages: TypeAlias = tuple[tuple[tuple[int, ...], ...], ...]
"""Matrices that are applied one after another. Each row has a positive factor."""

OUT, X, WEIGHTS = 0, 1, 2
"""The positions of the output and, in a dot or a depthwise, the factors among the operands."""
SCALES, ZERO_POINTS = 3, 4
"""The positions of a dot's further factors, if its weights have scales."""

SEGMENT_WORDS = 4
"""Shuffles are cheapest within each run of this many lanes."""

SUMMED_REACH = 2**23
"""Under `Multiply.SUMMED_COLUMNS`, an odd column's sum has 24 bits."""

TILED_AXES = 3
"""Tiles span the last three axes of the output: planes, rows and columns."""


class Method(enum.Enum):
    """The loop nest."""

    MAP = "map"
    REDUCE = "reduce"
    """Each lane accumulates its own output."""
    REDUCE_ALONG = "reduce_along"
    """The lanes run along the last depth axis, and are combined at the end."""
    DEPTHWISE = "depthwise"
    DOT = "dot"
    STORED_DOT = "stored_dot"
    """The weights are as a file stores them, and the lanes run along the depth."""
    SPARSE_DOT = "sparse_dot"
    """Weights of zero are skipped, and the lanes run across the rows."""
    TRANSFORM = "transform"
    """The same `stages` down and across each patch that the last two axes span."""


class Multiply(enum.Enum):
    """The products that one instruction adds to each 32-bit lane."""

    QUAD = "quad"
    """Four, of bytes."""
    PAIR = "pair"
    """Two, of int16."""
    FLOAT = "fma"
    NIBBLES = "nibbles"
    """QUAD twice: for four depths with the low halves of a word's bytes, and for four more with the high."""

    # The same by Arm's widening multiplies, which each take half a vector. So each vector of a dot's weights
    # has the low halves of its four words, and then their high halves.
    WIDENING_PAIR = "widening_pair"
    WIDENING_QUAD = "widening_quad"
    """Two products add up in 16 bits, so no weight may be -128."""

    # Forms of QUAD for microcontrollers, which differ in how the weights are stored.
    UNSIGNED = "unsigned"
    """Each is stored plus 128."""
    TWO_COLUMNS = "two_columns"
    """A word holds two depths of two columns, one column in its even bytes."""
    SUMMED_COLUMNS = "summed_columns"
    """The same, but each half is the int16 `a + 256 * b`. Multiplied as it is, it sums both columns."""
    SUMMED_UNSIGNED = "summed_unsigned"
    """The same with `a` stored plus 128, which leaves room for a `b` of -128."""

    @property
    def group(self) -> int:
        """The depths in one word of weights."""
        groups = {Multiply.FLOAT: 1, Multiply.PAIR: 2, Multiply.WIDENING_PAIR: 2, Multiply.NIBBLES: 8}
        return groups.get(self, 4)

    @property
    def is_widening(self) -> bool:
        return self in (Multiply.WIDENING_PAIR, Multiply.WIDENING_QUAD)


class Instruction(NamedTuple):
    """One operation on lanes of a known width. Its arguments are earlier positions."""

    op: Op
    type: str
    """i1, i8, i16, i32, i64, f32 or f64."""
    args: tuple[int, ...] = ()
    detail: Any = None


Instructions: TypeAlias = tuple[Instruction, ...]
"""A formula after instruction selection. The last one is the result."""


class Access(NamedTuple):
    """How a routine walks one of its operands."""

    dtype: str
    strides: tuple[Number, ...]
    """In elements, along each axis of the routine."""

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize


class Tile(NamedTuple):
    """How the output is cut up. It affects speed alone."""

    size: tuple[int, int, int] = (1, 1, 1)
    """The planes, rows and columns that are computed together."""
    register: tuple[int, int] = (1, 1)
    """The rows and columns in one vector."""
    column_level: int = 0
    """How many loops lie outside the one over columns."""
    edge_rows: int = 1
    """The rows in one vector, and in one tile, where the columns left over are few."""
    prefetches: bool = False
    """A dot asks for the next panel of weights while it works through this one."""
    streams: bool = False
    """A dot of one row waits for its weights, so it asks for those that lie just ahead."""
    unroll: int = 0
    """If set, the most steps of depth in one turn of a loop, which may then cover part of an axis."""


class Storage(NamedTuple):
    """How a stored dot's weights are coded (see `Coding`), and how they are read."""

    format: str
    has_zero_points: bool
    block: int
    """The stored elements that share a scale, or 0 if there are no scales."""
    words: int
    """The successive words that each lane multiplies in one step."""
    has_scratch: bool = False
    """There is one piece, and rows are many, so its columns are expanded once for all of them."""
    columns_per_vector: int = 1
    """The columns that share each vector of a panel, so that a shallow sum has fewer lanes to add up."""


class Sparsity(NamedTuple):
    """How a sparse dot's table is laid out: see `cpu.sparse`."""

    vectors: int
    """How many vectors a block of rows takes, with a row in each lane."""
    piece: int
    """The depths whose inputs are transposed at a time."""
    group: int
    """The columns that are summed together."""

    def sum_places(self, columns: int, lanes: int) -> int:
        """How many columns of sums the stack holds: whole vectors, and two more for the table's own use."""
        return columns + -columns % lanes + 2


class Routine(NamedTuple):
    method: Method
    extents: tuple[Number, ...]
    """The output's axes, then those that are accumulated over."""
    kept: int
    """The number of the output's axes."""
    operands: tuple[Access, ...]
    value: Instructions
    inner: Instructions = ()
    """A reduction's terms, or a map's offset."""
    reduction: Reduction | None = None
    multiply: Multiply | None = None
    """For a dot, a depthwise, or a reduction whose terms are products that are not rounded."""
    lanes: int = 1
    parameters: int = 0
    panel: int = 0
    """The columns of a dot's weights that lie together."""
    is_packed: bool = False
    """Those weights are padded to whole panels."""
    split_k: int = 1
    """With few columns, each takes this many lanes, for successive depths."""
    last_depths: int = 0
    """How many depths of a dot's last step have weights that are not padding; 0 if that varies."""
    chains: int = 1
    """Independent accumulators for each output, to hide latency."""
    has_blocks: bool = False
    """A packed dot's integer sum over its last axis is scaled, and joins a float sum over the others."""
    skips_zeros: bool = False
    """A float dot leaves out each depth at which all the inputs of a tile are zero."""
    storage: Storage | None = None
    sparsity: Sparsity | None = None
    stages: Stages = ()
    tile: Tile = Tile()

    @property
    def is_widening(self) -> bool:
        return self.multiply is not None and self.multiply.is_widening

    @property
    def numbers(self) -> list[Number]:
        return [*self.extents, *(stride for operand in self.operands for stride in operand.strides)]

    def with_numbers(self, numbers: Sequence[Number]) -> Routine:
        rank = len(self.extents)
        extents, *strides = (tuple(numbers[start : start + rank]) for start in range(0, len(numbers), rank))
        operands = tuple(Access(old.dtype, new) for old, new in zip(self.operands, strides, strict=True))
        return self._replace(extents=extents, operands=operands)
