"""Decides whether an array is one sample or many, and of what shape."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from circlet.errors import InputError
from circlet.schema.shapes import allows, from_signature
from circlet.workbench.inputs.blocks import Block
from circlet.workbench.inputs.destination import Destination

Shape = tuple[int, ...]


class Partition(NamedTuple):
    samples: int
    shape: Shape
    """The shape of each sample, as the input takes it."""
    is_stack: bool
    """The array has an axis of samples."""


class RowLayout(NamedTuple):
    """How consecutive rows of an array fill an input."""

    rows: int
    width: int
    length: int
    """The rows in one sample."""
    hop_unit: int = 1
    """Each value of a flat array is a row here, but a hop counts the input's rows, of this many values."""
    is_transposed: bool = False
    """The input has time last, as PyTorch's 1-D convolutions do."""

    @property
    def unit(self) -> str:
        return "row(s)" if self.width > 1 else "value(s)"


def partition(block: Block, destination: Destination) -> Partition:
    """The samples that `block` holds for the input."""
    if found := try_partition(block.shape, destination, block.is_sample):
        return found
    signature = list(destination.info.shape_signature or ())
    advice = "".join(f"; {part}" for part in (_advice(block, destination.info.shape), block.advice) if part)
    raise InputError(
        f"its shape {list(block.shape)} is neither one sample nor a stack of samples for "
        f"{destination.label}, which takes {signature}{advice}"
    )


def try_partition(shape: Shape, destination: Destination, is_sample: bool = False) -> Partition | None:
    info = destination.info
    may_be_one, may_be_many = is_sample or not destination.options.stack, not is_sample
    return _partition(shape, info.shape_signature or (), info.shape, may_be_one, may_be_many)


def _advice(block: Block, stored: Shape) -> str:
    if sorted(squeezed(block.shape)) == sorted(squeezed(stored)):
        return "its axes are in another order, so transpose it"
    layout = row_layout(block.shape, stored)
    if layout is None or layout.rows < layout.length or block.is_sample:
        return ""
    count, left = divmod(layout.rows, layout.length)
    if not left:
        return "to cut it into consecutive samples, pass --stack, or --hop N to slide a window over it"
    return (
        f"--stack would cut its {layout.rows:,} {layout.unit} into {count:,} sample(s) of {layout.length:,} "
        f"with a remainder of {left:,} left over, so trim or pad it, or slide a window with --hop N"
    )


def squeezed(shape: Shape) -> Shape:
    return tuple(dim for dim in shape if dim != 1)


@lru_cache(maxsize=256)
def _partition(shape: Shape, signature: Shape, stored: Shape, one: bool, many: bool) -> Partition | None:
    for match in (_strictly, _loosely):
        if one and (sample := match(shape, signature, stored)) is not None:
            return Partition(1, sample, False)
        if many and shape and (sample := match(shape[1:], signature, stored)) is not None:
            return Partition(shape[0], sample, True)
    return None


def _strictly(shape: Shape, signature: Shape, stored: Shape) -> Shape | None:
    """The sample's shape, if the input takes `shape` as it is or with a batch axis of 1."""
    return next((tried for tried in (shape, (1, *shape)) if allows(from_signature(signature), tried)), None)


def _loosely(shape: Shape, signature: Shape, stored: Shape) -> Shape | None:
    """The sample's shape, if the input takes `shape` with axes of 1 added or dropped, or as flat data."""
    dims = squeezed(shape)
    single = (1, *signature[1:]) if signature[:1] == (-1,) else signature
    if allows(from_signature(squeezed(single)), dims):
        remaining = iter(dims)
        return tuple(1 if dim == 1 else next(remaining) for dim in single)
    if len(dims) > 1:
        return None
    size, known = math.prod(dims), abs(math.prod(single))
    if size == math.prod(stored):
        return stored
    if single.count(-1) == 1 and known and size % known == 0:
        return tuple(size // known if dim < 0 else dim for dim in single)
    return None


def row_layout(shape: Shape, stored: Shape) -> RowLayout | None:
    """How whole rows of an array fill a flat input, or one with an axis of such rows. None if they cannot."""
    (rows, *row), (steps, *step) = (squeezed(each) or (1,) for each in (shape, stored))
    width, size = math.prod(row), math.prod(stored)
    if not width or not size:
        return None
    if not row:
        return RowLayout(rows, 1, size, hop_unit=math.prod(step))
    if row in (step, [steps, *step]) or (not step and size % width == 0):
        return RowLayout(rows, width, size // width)
    if row == [steps] and len(step) == 1:
        return RowLayout(rows, width, step[0], is_transposed=True)
    return None
