"""STABLEHLO_PAD and DILATE: a filler around a tensor, and between its elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import ANY, form
from circlet.kernels.api.node import Kernel, Node, Port, Shape, concrete
from circlet.kernels.api.options import axis_options
from circlet.kernels.api.registry import operator
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View

LOWEST_PADDING = -(2**31)


class Spacing(NamedTuple):
    """Along one axis, element i moves to `before + i * step`. A negative border cuts elements off."""

    before: int
    after: int
    step: int

    def size(self, count: int) -> int:
        size = self.before + self.after + (count and (count - 1) * self.step + 1)
        if size < 0:
            raise ModelError(f"a padding of {self.before} and {self.after} cuts off more than an axis has")
        return size


def spaced_shape(shape: Shape, spacings: Sequence[Spacing]) -> Shape:
    return tuple(shapes.derive(spacing.size, dim) for spacing, dim in zip(spacings, shape, strict=True))


def spaced(pal: Recorder, x: View, filler: View, spacings: Sequence[Spacing]) -> View:
    """`x` with `filler` wherever none of its elements goes. Writing each once saves a later copy."""
    if all(spacing == (0, 0, 1) for spacing in spacings):
        return x
    whole = part = pal.temporary(x.dtype, concrete(spaced_shape(x.shape, spacings)))
    for axis, (before, _, step) in enumerate(spacings):
        size, first = whole.shape[axis], max(0, -(before // step))
        count = max(0, min(x.shape[axis], -((before - size) // step)) - first)
        start, step = before + first * step if count else 0, step if count > 1 else 1
        end = start + (count and (count - 1) * step + 1)
        gaps = part.slice(axis, start + 1, max(count - 1, 0), step)
        gaps = gaps.strided((step - 1, *gaps.shape), (part.strides[axis], *gaps.strides))
        for empty in (part.slice(axis, 0, start), gaps, part.slice(axis, end, size - end)):
            pal.map(empty, filler.reshape())
        x, part = x.slice(axis, first, count), part.slice(axis, start, count, step)
    pal.map(part, x)
    return whole


def _spaced_kernel(node: Node, filler: Port, spacings: Sequence[Spacing]) -> Kernel:
    x = node.inputs[0]
    shapes.require_single(filler)
    return Kernel(
        [spaced_shape(x.shape, spacings)],
        lambda pal: node.output.share(pal, spaced(pal, x.view, filler.view, spacings)),
    )


@operator("STABLEHLO_PAD", form("T, T -> T", T=ANY))
def pad(node: Node) -> Kernel:
    x, filler = node.inputs
    before, after = (
        axis_options(node, f"edge_padding_{end}", x.rank, LOWEST_PADDING) for end in ("low", "high")
    )
    steps = [between + 1 for between in axis_options(node, "interior_padding", x.rank)]
    return _spaced_kernel(node, filler, list(map(Spacing, before, after, steps)))


@operator("DILATE", form("T, int32, T -> T", T=ANY))
def dilate(node: Node) -> Kernel:
    x, dilations, filler = node.inputs
    shapes.require_shape(dilations, x.rank)
    if (steps := dilations.need()) is None:
        return Kernel([(None,) * x.rank])
    if (steps < 1).any():
        raise ModelError(f"{dilations} is {steps.tolist()}, but each must be from 1 to {2**31 - 1}")
    return _spaced_kernel(node, filler, [Spacing(0, 0, step) for step in steps.tolist()])
