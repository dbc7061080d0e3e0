"""Operators that change or report a shape and leave the elements where they are."""

from __future__ import annotations

import math

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import ANY, INTEGERS, form
from circlet.kernels.api.node import Kernel, Node, Port, Shape
from circlet.kernels.api.operands import need_integer
from circlet.kernels.api.options import only_options, option
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.movement.transfer import MOVABLE, Transfer, deliver
from circlet.pal.formula import load, value_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View

_RESHAPING = Trait.RESHAPES | Trait.ROW_WISE


def reshaped(shape: Shape, wanted: Shape, zero_copies: bool = False) -> Shape:
    """The shape that `wanted` describes for the elements of `shape`. One -1 is inferred."""
    described = f"{shapes.show(shape[:32])} cannot be reshaped to {shapes.show(wanted[:32])}"
    if any(dim is not None and dim < -1 for dim in wanted):
        raise ModelError(f"{described}: a size is below -1")
    if wanted.count(-1) > 1:
        raise ModelError(f"{described}: more than one size is -1")
    if zero_copies and 0 in wanted[len(shape) :]:
        raise ModelError(f"{described}: a 0 has no dimension to copy")
    copied = [axis for axis, dim in enumerate(wanted) if zero_copies and dim == 0]
    dims = [shape[axis] if axis in copied else None if dim == -1 else dim for axis, dim in enumerate(wanted)]
    free = [axis for axis, dim in enumerate(dims) if dim is None]
    count, placed = shapes.element_count(shape), math.prod(dim for dim in dims if dim is not None)
    if count is None:
        factor = math.prod(dim for dim in shape if dim is not None)
        if not free and placed % factor:
            raise ModelError(f"{described}: {placed} elements are no multiple of {factor}")
    elif not free or not placed:
        if placed != count:
            raise ModelError(f"{described}: it has {count} elements, not {placed}")
        if -1 in wanted:
            dims[wanted.index(-1)] = 0
    elif count % placed:
        raise ModelError(f"{described}: {count} elements do not divide by {placed}")
    elif len(free) == 1:
        dims[free[0]] = count // placed
    return tuple(dims)


def shape_as_tensor(out: Port, shape: Shape) -> Kernel:
    """The kernel of an operator whose output is `shape` itself."""
    if any(dim is not None and dim > np.iinfo(out.dtype).max for dim in shape):
        raise ModelError(f"the shape {shapes.show(shape)} does not fit in {out.type}")
    elements = np.fromiter(shape, object)
    return Kernel([elements.shape], values=[elements])


def _same_elements(node: Node, shape: Shape | None) -> Kernel:
    transfer = Transfer(node, node.inputs[0], node.output)
    return Kernel(
        [shape], lambda pal: deliver(pal, node.output, transfer.view(pal)), aliases=transfer.is_copy
    )


@operator("RESHAPE", form("T, int32|int64? -> T", T=MOVABLE), traits=_RESHAPING, shape_input=1)
def reshape(node: Node) -> Kernel:
    x, sizes = node.inputs
    wanted: Shape | None
    if sizes and sizes.rank == 1:
        wanted = sizes.need_dims()
    else:
        # Old files write a scalar's shape as [0]; some state the shape on the output tensor alone.
        wanted = tuple(node.options.get("new_shape") or node.output.tensor.shape_signature)
        if wanted == (0,) and shapes.element_count(x.shape) == 1:
            wanted = ()
    node.environment.limits.check("rank", len(wanted or ()), "the rank of its output")
    return _same_elements(node, None if wanted is None else reshaped(x.shape, wanted))


@operator("SQUEEZE", form("T -> T", T=MOVABLE), traits=_RESHAPING)
def squeeze(node: Node) -> Kernel:
    shape = node.inputs[0].shape
    axes = {shapes.normalize_axis(axis, len(shape)) for axis in node.options.get("squeeze_dims") or ()}
    for axis in axes:
        if shape[axis] not in (1, None):
            raise ModelError(f"it squeezes axis {axis} of {shapes.show(shape)}, whose size is not 1")
    if not axes and None in shape:
        return _same_elements(node, None)
    axes = axes or {axis for axis, dim in enumerate(shape) if dim == 1}
    return _same_elements(node, tuple(dim for axis, dim in enumerate(shape) if axis not in axes))


@operator("EXPAND_DIMS", form("T, int32|int64 -> T", T=MOVABLE), traits=_RESHAPING)
def expand_dims(node: Node) -> Kernel:
    x, axis = node.inputs[0], need_integer(node.inputs[1])
    if axis is None:
        return _same_elements(node, (None,) * (x.rank + 1))
    return _same_elements(node, shapes.inserted(x.shape, shapes.normalize_axis(axis, x.rank + 1), 1))


@operator("DENSIFY", form("T -> T", T=MOVABLE))
def densify(node: Node) -> Kernel:
    """The loader has already expanded the sparse constant."""
    return _same_elements(node, node.inputs[0].shape)


@operator("SHAPE", form("any -> int32|int64"), traits=Trait.MEASURES)
def shape_of(node: Node) -> Kernel:
    declared = node.options.get("out_type")
    # Without an options table the type reads as float32, and the tensor's stands.
    if str(declared) in ("int32", "int64") and declared is not node.output.type:
        raise ModelError(f"its out_type is {declared}, but {node.output} is {node.output.type}")
    return shape_as_tensor(node.output, node.inputs[0].shape)


@operator("RANK", form("any -> int32"))
def rank_of(node: Node) -> Kernel:
    return Kernel([()], values=[np.array(node.inputs[0].rank, np.int32)])


@operator("BITCAST", form("T -> U", T=ANY.replace("bool ", ""), U=ANY.replace("bool ", "")))
def bitcast(node: Node) -> Kernel:
    """A wider element corresponds to a last axis of narrower ones, least significant first."""
    (x,), out = node.inputs, node.output
    before, after = x.dtype.itemsize, out.dtype.itemsize

    def unsigned(view: View) -> View:
        return view.reinterpret(f"u{view.dtype.itemsize}")

    def split(pal: Recorder) -> None:
        whole = load(unsigned(x.view).reshape(*x.view.shape, 1))
        pal.map(unsigned(out.view), whole >> np.arange(0, 8 * before, 8 * after))

    def join(pal: Recorder) -> None:
        whole = value_of(0)
        for part in range(after // before):
            whole |= load(unsigned(x.view).at(-1, part)) << (8 * before * part)
        pal.map(unsigned(out.view), whole)

    if before == after:
        return Kernel([x.shape], lambda pal: pal.map(unsigned(out.view), unsigned(x.view)), in_place=True)
    if before > after:
        return Kernel([(*x.shape, before // after)], split)
    return Kernel([shapes.require_shape(x, *x.shape[:-1], after // before)[:-1]], join)


@operator("OutShapeOfReshape", form("T, U -> int64", T=INTEGERS, U=INTEGERS), is_custom=True)
def out_shape_of_reshape(node: Node) -> Kernel:
    """The shape that RESHAPE would give, with `special_zero` making a 0 copy the input's dimension."""
    only_options(node, "special_zero")
    zero_copies = option(node, "special_zero", bool, False)
    for port in node.inputs:
        port.require_rank(1)
        node.environment.limits.check("rank", port.shape[0] or 0, f"the length of {port}")
    shape, wanted = (port.need_dims() for port in node.inputs)
    if shape is None or wanted is None or (zero_copies and None in wanted):
        return Kernel([node.inputs[1].shape])
    if any(dim is not None and dim < 0 for dim in shape):
        raise ModelError(f"the input shape {shapes.show(shape)} has a negative size")
    return shape_as_tensor(node.output, reshaped(shape, wanted, zero_copies))
