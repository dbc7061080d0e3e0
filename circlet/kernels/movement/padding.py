"""Borders of a constant, or of the input's own reflection."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.errors import ModelError
from circlet.kernels import shapes
from circlet.kernels.forms import form
from circlet.kernels.movement.common import (
    MOVABLE,
    Transfer,
    need_pairs,
    quantized_alike,
    total,
    zero_of,
)
from circlet.kernels.node import Dim, Kernel, Node, Shape, concrete
from circlet.kernels.registry import operator
from circlet.pal.recorder import Recorder
from circlet.pal.views import bits


def padded_shape(shape: Shape, padding: Sequence[tuple[Dim, Dim]]) -> Shape:
    return tuple(total([dim, *pair]) for dim, pair in zip(shape, padding, strict=True))


def known_pairs(pairs: Sequence[tuple[Dim, Dim]]) -> list[tuple[int, int]]:
    return [(before, after) for before, after in map(concrete, pairs)]


@operator("PAD", form("T, int32|int64, T? -> T", T=MOVABLE))
@operator("PADV2", form("T, int32|int64, T? -> T", T=MOVABLE))
def pad(node: Node) -> Kernel:
    (x, amounts, filler), out = node.inputs, node.output
    padding, transfer = need_pairs(amounts, x.rank), Transfer(node, x, out)
    zero, fill = zero_of(out), Transfer(node, filler, out) if filler else None
    if fill is not None:
        shapes.require_single(filler)
        if fill.is_copy and not quantized_alike(filler, out):
            raise ModelError(f"the padding value {filler} must have the scale and zero point of {out}")

    def execute(pal: Recorder) -> None:
        border = zero if fill is None else bits(fill.view(pal)).reshape()
        pal.pad(bits(out.view), bits(transfer.view(pal)), known_pairs(padding), border)

    return Kernel([padded_shape(x.shape, padding)], execute)


@operator("MIRROR_PAD", form("T, int32|int64 -> T", T=MOVABLE))
def mirror_pad(node: Node) -> Kernel:
    (x, amounts), out = node.inputs, node.output
    padding, transfer = need_pairs(amounts, x.rank), Transfer(node, x, out)
    mode = node.options["mode"]
    skipped = int(mode == "REFLECT")  # SYMMETRIC repeats the edge itself
    for axis, (dim, pair) in enumerate(zip(x.shape, padding, strict=True)):
        widest = max(amount or 0 for amount in pair)
        if dim is not None and widest > max(dim - skipped, 0):
            raise ModelError(f"axis {axis} of {x} has size {dim}, too few for {mode} padding of {widest}")

    def execute(pal: Recorder) -> None:
        view = transfer.view(pal)
        for axis, (before, after) in enumerate(known_pairs(padding)):
            if before or after:
                size = view.shape[axis]
                wider = pal.temporary(view.dtype, out.view.shape[: axis + 1] + view.shape[axis + 1 :])
                pal.map(wider.slice(axis, 0, before), view.slice(axis, before - 1 + skipped, before, -1))
                pal.map(wider.slice(axis, before, size), view)
                pal.map(
                    wider.slice(axis, before + size, after), view.slice(axis, size - 1 - skipped, after, -1)
                )
                view = wider
        out.share(pal, view)

    return Kernel([padded_shape(x.shape, padding)], execute)
