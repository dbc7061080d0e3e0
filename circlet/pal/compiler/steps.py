"""The kinds of step that passes make from the four primitives, to carry a decision on to lowering."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from circlet.pal.compiler.routine import Multiply, Sparsity, Stages, Storage
from circlet.pal.formula import walk
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Depthwise, Dot, Product, Reduce, Step
from circlet.pal.ir.views import View, merge_axes


@dataclass(frozen=True, eq=False)
class OrderedReduce(Reduce):
    """A float reduction whose order is settled: its depth axes may be neither reordered nor merged."""

    is_along: bool
    """Lanes run along the last depth axis, which must stay contiguous; or else across the outputs."""
    is_fused: bool
    """Its terms are products, which are not rounded before they are added."""


def term_views(step: Reduce) -> list[View]:
    """The views that a reduction's terms load."""
    return [node.detail for node in walk([step.terms]) if node.op is Op.LOAD]


class SumOrder(enum.Enum):
    """The order in which a dot adds its products."""

    SEQUENTIAL = enum.auto()
    """One running sum for each output."""
    UNSPLIT = enum.auto()
    """The same, and even with few columns the lanes do not share out the depth."""
    CHAINED = enum.auto()
    """Several running sums for each output, which suits one row. A batch keeps them, and so the bytes."""
    IN_PLACE = enum.auto()
    """The lanes of a vector run down a column of the weights as stored, which are never packed."""
    WINOGRAD = enum.auto()
    """A convolution that sums the products of transformed inputs and weights."""


@dataclass(frozen=True, eq=False)
class OrderedDot(Dot):
    """A dot whose order of summation is settled, but whose weights are not yet packed."""

    order: SumOrder

    @classmethod
    def of(cls, dot: Dot, order: SumOrder) -> OrderedDot:
        return cls(dot.origin, dot.out, dot.value, dot.x, dot.weights, order)


def has_order(step: Step, order: SumOrder) -> TypeGuard[OrderedDot]:
    return isinstance(step, OrderedDot) and step.order is order


def depth_runs(dot: Dot) -> list[tuple[int, int]]:
    """The fewest (extent, stride) axes that walk the depth of a dot's inputs."""
    runs = merge_axes(dot.depth, [dot.x.strides[dot.out.rank - 1 :]])
    return [(extent, stride) for extent, (stride,) in runs]


def depth_slice(dot: Dot, axis: int, start: int, count: int) -> Dot:
    """`dot` with the products of a range of one depth axis alone. Its epilogue stays as it is."""
    x = dot.x.slice(dot.out.rank - 1 + axis, start, count)
    return replace(dot, x=x, weights=dot.weights.slice(dot.batch_rank + axis, start, count))


def is_blockwise(dot: Dot) -> bool:
    """Whether it multiplies bytes by float weights that are stored as blocks of codes with a scale each."""
    return dot.x.dtype.kind != "f" and dot.weights.dtype.kind == "f"


class InputLayout(NamedTuple):
    """How a packed product needs its inputs stored. Each position of its view `x` starts a word."""

    dtype: np.dtype[Any]
    shift: int
    """Added to each input, so that it fits `dtype`."""
    used: int
    """How many elements past the view's last position count."""
    read: int
    """How many are read. Those beyond `used` meet weights of zero, but must be there."""

    def suits(self, x: View) -> bool:
        is_inside = (x.span()[1] + self.read + 1) * x.dtype.itemsize <= x.buffer.nbytes
        return x.dtype == self.dtype and is_inside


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
    """A dot with packed weights, which are 32-bit words. Its depth counts steps of `split_k` lanes."""

    panel: int
    """How many columns of weights lie together in memory. A tile spans one such panel."""
    split_k: int
    chains: int
    is_packed: bool
    skips_zeros: bool = False


class PackedDepthwise(PackedProduct, Depthwise):
    """A depthwise step whose weights are dense, in the type that `multiply` takes."""


class PairedDepthwise(PackedDepthwise):
    """A depthwise step for a scalar core. `weights` is each channel's first word, which its others follow."""


@dataclass(frozen=True, eq=False)
class StoredDot(PackedProduct, Dot):
    """A dot that reads its weights as the file stores them.

    Its depth has two axes: pieces, whose sums are added in turn, and the stored elements of a piece.
    """

    storage: Storage


@dataclass(frozen=True, eq=False)
class SparseDot(PackedProduct, Dot):
    """A float dot with one axis of depth, and a `table` of those of its weights that are not zero."""

    sparsity: Sparsity
    table: View

    @property
    def factors(self) -> tuple[View, ...]:
        return (self.x, self.weights, self.table.at(0, 0).broadcast(self.weights.shape))


@dataclass(frozen=True, eq=False)
class Transform(OrderedReduce):
    """`out[..., i, j, c]` sums `x[..., k, l, c] * M[i, k] * M[j, l]`, where M is the product of `stages`.

    Along a side of length 1, M is 1. An integer sum wraps at 32 bits, or at 16 if it is stored as it is in so
    many. A float one has a single stage, and may skip its factors of 0.
    """

    stages: Stages
