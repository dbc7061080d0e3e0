"""A routine: all that the emitters know of a step, as hashable data, and the key to its cached code.

It holds no address and no scale, so equal layers share code. An extent or stride of None is an
argument too. A call's arguments are 64-bit words, in this order: the routine's address; a frame slot
and a byte offset for each operand; the formulas' parameters; each None of `numbers`.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

Number: TypeAlias = int | None
Method: TypeAlias = Literal["map", "reduce", "reduce_along", "depthwise", "dot"]

OUT, X, WEIGHTS = 0, 1, 2
"""The positions of the output and, in a dot or a depthwise, the factors among the operands."""

TILED_AXES = 3
"""Tiles span the last three axes of the output: planes, rows and columns."""


class Op(NamedTuple):
    """One operation of a formula. Its arguments are earlier positions; the last one is the result."""

    name: str
    type: str
    """i1, i8, i16, i32, i64, f32 or f64."""
    args: tuple[int, ...] = ()
    detail: Any = None


Formula: TypeAlias = tuple[Op, ...]


class Operand(NamedTuple):
    dtype: str
    strides: tuple[Number, ...]
    """In elements, along each axis of the routine."""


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


class Routine(NamedTuple):
    method: Method
    extents: tuple[Number, ...]
    """The output's axes, then those that are accumulated over."""
    kept: int
    """The number of the output's axes."""
    operands: tuple[Operand, ...]
    value: Formula
    inner: Formula = ()
    """A reduction's terms, or a map's offset."""
    how: str = ""
    """A `Reduction`; or "fma" for a sum of products; or a product's "quad", "pair" or "float"."""
    lanes: int = 1
    parameters: int = 0
    panel: int = 0
    """The columns of a dot's weights that lie together."""
    is_packed: bool = False
    """Those weights are padded to whole panels."""
    fold: int = 1
    """With few columns, each takes this many lanes, for successive depths."""
    chains: int = 1
    """Independent accumulators for each output, to hide latency."""
    tile: Tile = Tile()

    @property
    def numbers(self) -> list[Number]:
        return [*self.extents, *(stride for operand in self.operands for stride in operand.strides)]

    def with_numbers(self, numbers: list[Number]) -> Routine:
        rank = len(self.extents)
        extents, *strides = (tuple(numbers[start : start + rank]) for start in range(0, len(numbers), rank))
        operands = tuple(Operand(old.dtype, new) for old, new in zip(self.operands, strides, strict=True))
        return self._replace(extents=extents, operands=operands)
