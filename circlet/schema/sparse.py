"""The sparse encoding of constants, in both directions.

Each axis may be cut into blocks, which adds an inner axis. The axes are then walked in a stated order,
one level each. A dense level visits every index. A compressed level lists, for each position reached so
far, a segment of the indices that hold anything. The stored values are those of the positions reached.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from circlet.errors import ModelError
from circlet.schema import layouts
from circlet.schema.flatbuffer import Table


class Sparsity(NamedTuple):
    """How the builder is to compress a constant."""

    compressed: Sequence[int] = (-1,)
    """The axes that list their occupied indices; the others are dense."""
    blocks: Mapping[int, int] = {}
    """A block size for some axes. Blocks are stored whole."""
    order: Sequence[int] | None = None
    """The order in which the axes are walked, if not first to last."""


class Level(NamedTuple):
    """One axis of the walk. `segments` and `indices` belong to a compressed one."""

    size: int
    stride: int
    segments: NDArray[np.int64] | None = None
    indices: NDArray[np.int64] | None = None


def _axes(shape: Sequence[int], blocks: Mapping[int, int]) -> list[tuple[int, int]]:
    """The size and stride of each axis, followed by those of the axes inside a block."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    outer = [
        (size // blocks.get(axis, 1), strides[axis] * blocks.get(axis, 1)) for axis, size in enumerate(shape)
    ]
    return outer + [(size, strides[axis]) for axis, size in blocks.items()]


def read_levels(sparsity: Table, shape: tuple[int, ...]) -> tuple[list[Level], int]:
    """The checked levels of a sparse tensor, and the number of values that they call for."""
    order, block_map = sparsity["traversal_order"], sparsity["block_map"]
    rank = len(shape)
    if len(set(block_map)) < len(block_map) or not all(0 <= axis < rank for axis in block_map):
        raise ModelError(f"its sparse block map does not list distinct axes of shape {list(shape)}")
    if sorted(order) != list(range(rank + len(block_map))) or sparsity.count("dim_metadata") != len(order):
        raise ModelError("its sparse encoding does not walk each axis once")
    dimensions = list(sparsity.children("dim_metadata", layouts.DIMENSION))
    blocks = {axis: dimensions[order.index(rank + i)]["dense_size"] for i, axis in enumerate(block_map)}
    if any(size < 1 or shape[axis] % size for axis, size in blocks.items()):
        raise ModelError(f"its sparse blocks of {list(blocks.values())} do not tile shape {list(shape)}")
    axes = _axes(shape, blocks)
    levels, count = [], 1
    for axis, dimension in zip(order, dimensions, strict=True):
        size, stride = axes[axis]
        if dimension["format"] == "DENSE":
            if dimension["dense_size"] != size:
                raise ModelError(f"its sparse axis {axis} has size {dimension['dense_size']}, not {size}")
            levels.append(Level(size, stride))
            count *= size
            continue
        segments, indices = _indices(dimension, "array_segments"), _indices(dimension, "array_indices")
        ends_match = len(segments) == count + 1 and segments[0] == 0 and segments[-1] == len(indices)
        if not ends_match or (np.diff(segments) < 0).any():
            raise ModelError(f"the segments of its sparse axis {axis} do not divide up its indices")
        if ((indices < 0) | (indices >= size)).any():
            raise ModelError(f"its sparse axis {axis} has an index outside 0 to {size - 1}")
        levels.append(Level(size, stride, segments, indices))
        count = len(indices)
    return levels, count


def _indices(dimension: Table, name: str) -> NDArray[np.int64]:
    layout = layouts.INDEX_VECTORS.get(dimension[f"{name}_type"])
    vector = dimension.child(name, layout) if layout else None
    if vector is None:
        raise ModelError(f"a compressed axis of its sparse encoding has no {name}")
    return vector.array("values").astype(np.int64)


def _descend(positions: NDArray[np.int64], level: Level) -> NDArray[np.int64]:
    """The flat positions that the walk has reached after one more level."""
    if level.segments is None or level.indices is None:
        return (positions[:, None] + np.arange(level.size) * level.stride).ravel()
    return np.repeat(positions, np.diff(level.segments)) + level.indices * level.stride


def expand(values: NDArray[Any], levels: Sequence[Level], size: int) -> NDArray[Any]:
    """All `size` elements, flat, with zeros where no value is stored."""
    dense = np.zeros(size, values.dtype)
    if values.size:
        positions = np.zeros(1, np.int64)
        for level in levels:
            positions = _descend(positions, level)
        if not np.diff(np.sort(positions)).all():
            raise ModelError("its sparse encoding gives one element two values")
        dense[positions] = values
    return dense


def compress(dense: NDArray[Any], sparsity: Sparsity) -> tuple[NDArray[Any], list[int], list[Level]]:
    """The values to store, the order of the axes, and their levels."""
    axes = _axes(dense.shape, sparsity.blocks)
    order = [*(sparsity.order or range(dense.ndim)), *range(dense.ndim, len(axes))]
    compressed = {axis % dense.ndim for axis in sparsity.compressed}
    occupied = np.flatnonzero(dense)
    prefixes = np.zeros_like(occupied)
    positions = np.zeros(1, np.int64)
    levels = []
    for axis in order:
        level = Level(*axes[axis])
        prefixes += occupied // level.stride % level.size * level.stride
        if axis in compressed:
            kept = np.isin(_descend(positions, level), prefixes).reshape(-1, level.size)
            level = Level(level.size, level.stride, np.r_[0, kept.sum(1).cumsum()], kept.nonzero()[1])
        positions = _descend(positions, level)
        levels.append(level)
    return dense.ravel()[positions], order, levels
