"""Repeating a tensor: along new axes, along axes of size one, or whole."""

from __future__ import annotations

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Kernel, Node, Shape, concrete
from circlet.kernels.api.operands import need_sizes
from circlet.kernels.api.options import list_option, only_options
from circlet.kernels.api.registry import operator
from circlet.kernels.movement.reshape import shape_as_tensor
from circlet.kernels.movement.transfer import MOVABLE, rearranged
from circlet.pal.ir.views import View

_WITH_SIZES = form("T, int32|int64 -> T", T=MOVABLE)


def _tiled(node: Node, source: Shape, shape: Shape) -> Kernel:
    """The first input, seen as `source`, repeated along each axis to fill `shape`."""
    for size, dim in zip(source, shape, strict=True):
        if size is not None and dim and (not size or dim % size):
            raise ModelError(
                f"{shapes.show(source)} does not tile {shapes.show(shape)}: {dim} is no multiple of {size}"
            )

    def arrange(view: View) -> View:
        view = view.reshape(*concrete(source))
        extents, strides = list[int](), list[int]()
        for size, stride, dim in zip(view.shape, view.strides, concrete(shape), strict=True):
            extents += [dim and dim // size, size]
            strides += [0, stride]
        return view.strided(extents, strides)

    return rearranged(node, shape, arrange)


@operator("TILE", _WITH_SIZES)
def tile(node: Node) -> Kernel:
    x, multiples = node.inputs
    shapes.require_shape(multiples, x.rank)
    repeats = need_sizes(multiples) or (None,) * x.rank
    return _tiled(node, x.shape, tuple(map(shapes.element_count, zip(x.shape, repeats, strict=True))))


@operator("BROADCAST_TO", _WITH_SIZES)
def broadcast_to(node: Node) -> Kernel:
    x, wanted = node.inputs[0], need_sizes(node.inputs[1])
    if wanted is None:
        return Kernel([None])
    complaint = f"{x} of shape {shapes.show(x.shape)} does not broadcast to {shapes.show(wanted[:32])}"
    if x.rank > len(wanted):
        raise ModelError(complaint)
    source = (1,) * (len(wanted) - x.rank) + x.shape
    shape = tuple(
        dim if size in (1, None) else shapes.agree(size, dim, complaint)
        for size, dim in zip(source, wanted, strict=True)
    )
    return _tiled(node, source, shape)


@operator("BROADCAST_ARGS", form("T, T -> T", T="int32 int64"))
def broadcast_args(node: Node) -> Kernel:
    a, b = map(need_sizes, node.inputs)
    if a is None or b is None:
        return Kernel([(None,)])
    node.environment.limits.check("rank", max(len(a), len(b)), "the length of its result")
    return shape_as_tensor(node.output, shapes.broadcast(a, b))


@operator("Broadcast", form("T -> T", T=MOVABLE), is_custom=True)
def broadcast(node: Node) -> Kernel:
    """The axes `broadcast_axes` are new, and the input's dimensions are tiled along the others."""
    only_options(node, "broadcast_sizes", "broadcast_axes")
    x, sizes = node.inputs[0], list_option(node, "broadcast_sizes", int)
    axes = list_option(node, "broadcast_axes", int, ())
    node.environment.limits.check("rank", max(len(sizes), len(axes)), "the rank of its output")
    if len(set(axes)) < len(axes):
        raise ModelError(f"its broadcast_axes {list(axes)} give an axis twice")
    if not all(0 <= axis < len(sizes) for axis in axes):
        raise ModelError(f"its broadcast_axes {list(axes)} are not all axes of {list(sizes)}")
    x.require_rank(len(sizes) - len(axes))
    dims = iter(x.shape)
    return _tiled(node, tuple(1 if axis in axes else next(dims) for axis in range(len(sizes))), sizes)


@operator("BroadcastTo", _WITH_SIZES, is_custom=True)
def tensorflow_broadcast_to(node: Node) -> Kernel:
    """BROADCAST_TO as converters wrote it before it was a builtin. Its options only repeat the types."""
    only_options(node, "T", "Tidx")
    return broadcast_to(node)
