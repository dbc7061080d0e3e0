"""SPLIT, SPLIT_V and UNPACK: one tensor into several along an axis."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Dim, Kernel, Node, Port, concrete
from circlet.kernels.api.operands import need_axis, need_vector
from circlet.kernels.api.options import require_count
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.movement.transfer import MOVABLE, Transfer, deliver
from circlet.pal.ir.recorder import Recorder


def _parted(node: Node, x: Port, axis: int, sizes: Sequence[Dim], drops_axis: bool = False) -> Kernel:
    """Each output takes its size's worth of positions along `axis` of `x`."""
    transfers = [Transfer(node, x, out) for out in node.outputs]

    def execute(pal: Recorder) -> None:
        start = 0
        for transfer, size in zip(transfers, concrete(tuple(sizes)), strict=True):
            deliver(pal, transfer.out, transfer.view(pal).slice(axis, start, size))
            start += size

    if drops_axis:
        return Kernel([shapes.replaced(x.shape, axis)] * len(sizes), execute)
    return Kernel([shapes.replaced(x.shape, axis, size) for size in sizes], execute)


@operator("UNPACK", form("T -> T...", T=MOVABLE))
def unpack(node: Node) -> Kernel:
    (x,), count = node.inputs, len(node.outputs)
    require_count(node, "num", node.outputs, "outputs")
    axis = shapes.normalize_axis(node.options["axis"], x.rank)
    shapes.require_shape(x, *shapes.replaced(x.shape, axis, count))
    return _parted(node, x, axis, [1] * count, drops_axis=True)


@operator("SPLIT", form("int32|int64, T -> T...", T=MOVABLE), traits=Trait.ROW_WISE)
def split(node: Node) -> Kernel:
    x, count = node.inputs[1], len(node.outputs)
    require_count(node, "num_splits", node.outputs, "outputs")
    if (axis := need_axis(x, node.inputs[0])) is None:
        return Kernel([(None,) * x.rank] * count)
    extent = x.shape[axis]
    if extent is not None and extent % count:
        raise ModelError(f"axis {axis} of {x} has size {extent}, which does not divide by {count}")
    return _parted(node, x, axis, [None if extent is None else extent // count] * count)


@operator("SPLIT_V", form("T, int32|int64, int32|int64 -> T...", T=MOVABLE), traits=Trait.ROW_WISE)
def split_v(node: Node) -> Kernel:
    x, listed, count = node.inputs[0], node.inputs[1], len(node.outputs)
    require_count(node, "num_splits", node.outputs, "outputs")
    sizes, axis = need_vector(listed, count), need_axis(x, node.inputs[2])
    if sizes.count(-1) > 1 or any(size is not None and size < -1 for size in sizes):
        raise ModelError(f"the sizes {shapes.show(sizes[:32])} may have one -1, and no other negative")
    if axis is None:
        return Kernel([(None,) * x.rank] * count)
    extent, stated = x.shape[axis], shapes.total([size for size in sizes if size != -1])
    rest = None if extent is None or stated is None else extent - stated
    if rest is not None and (rest < 0 or (rest and -1 not in sizes)):
        raise ModelError(f"the sizes {shapes.show(sizes[:32])} do not add up to {extent}, axis {axis} of {x}")
    return _parted(node, x, axis, [rest if size == -1 else size for size in sizes])
