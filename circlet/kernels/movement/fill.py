"""Tensors made from a rule: one value, a ramp, one-hot rows and diagonals."""

from __future__ import annotations

import math

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.operands import need_integer, need_sizes
from circlet.kernels.api.registry import operator
from circlet.kernels.movement.indices import coordinates
from circlet.kernels.movement.transfer import MOVABLE, Transfer, blank, overwritable
from circlet.pal.formula import Operand, equal, select
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import bits, constant


@operator("FILL", form("int32|int64, T -> T", T=MOVABLE))
def fill(node: Node) -> Kernel:
    (sizes, filler), out = node.inputs, node.output
    shapes.require_single(filler)
    transfer = Transfer(node, filler, out)
    return Kernel([need_sizes(sizes)], lambda pal: pal.map(out.view, transfer.view(pal).reshape()))


@operator("ZEROS_LIKE", form("T -> T", T=MOVABLE))
def zeros_like(node: Node) -> Kernel:
    zero = blank(node)
    return Kernel([node.inputs[0].shape], lambda pal: pal.map(bits(node.output.view), zero))


@operator("RANGE", form("T, T, T -> T", T="float32 int32 int64"))
def range_(node: Node) -> Kernel:
    for port in node.inputs:
        shapes.require_single(port)
    start, limit, delta = (port.need_extents() for port in node.inputs)
    if start is None or limit is None or delta is None:
        return Kernel([(None,)])
    if node.output.dtype.kind == "i":
        first, step = start.item(), delta.item()
        count = _range_length(first, limit.item(), step, -((first - limit.item()) // (step or 1)))
        return Kernel(
            [(count,)], lambda pal: pal.map(node.output.view, coordinates(pal, count) * step + first)
        )
    with np.errstate(all="ignore"):
        count = _range_length(
            start.item(), limit.item(), delta.item(), np.ceil((limit - start) / delta).item()
        )

    def execute(pal: Recorder) -> None:
        pal.reserve_table(count * delta.itemsize)
        # LiteRT adds the step over and over, and in float32 the rounding errors add up too.
        ramp = np.full(count, delta.item(), delta.dtype)
        ramp[:1] = start.item()
        with np.errstate(over="ignore"):
            node.output.share(pal, constant(np.add.accumulate(ramp, dtype=ramp.dtype, out=ramp)))

    return Kernel([(count,)], execute)


def _range_length(start: float, limit: float, delta: float, steps: float) -> int:
    is_finite = not isinstance(steps, float) or math.isfinite(steps)
    if not ((delta > 0 and start <= limit) or (delta < 0 and start >= limit)) or not is_finite:
        raise ModelError(f"steps of {delta:.7g} do not lead from {start:.7g} to {limit:.7g}")
    return int(steps) if isinstance(steps, float) else steps


@operator("ONE_HOT", form("uint8|int32|int64, int32, T, T -> T", T=MOVABLE))
def one_hot(node: Node) -> Kernel:
    """An index outside the depth gives a row that is all off."""
    (indices, depth, *values), out = node.inputs, node.output
    axis = shapes.normalize_axis(node.options["axis"], indices.rank + 1)
    for port in values:
        shapes.require_single(port)
    transfers = [Transfer(node, port, out) for port in values]

    def execute(pal: Recorder) -> None:
        on, off = (bits(transfer.view(pal)).reshape() for transfer in transfers)
        hot = indices.view.reshape(*indices.view.shape[:axis], 1, *indices.view.shape[axis:])
        position = coordinates(pal, out.view.shape[axis], indices.rank - axis)
        pal.map(bits(out.view), select(equal(hot, position), on, off))

    return Kernel([shapes.inserted(indices.shape, axis, need_integer(depth))], execute)


def _write_diagonal(pal: Recorder, diagonal: Transfer, elsewhere: Operand) -> None:
    out, shape = overwritable(pal, diagonal.out), diagonal.source.view.shape
    pal.map(out, elsewhere)
    pal.map(out.strided(shape, [*out.strides[:-2], sum(out.strides[-2:])]), diagonal.value())


@operator("MATRIX_DIAG", form("T -> T", T=MOVABLE))
def matrix_diag(node: Node) -> Kernel:
    (x,), out = node.inputs, node.output
    x.require_axes(1)
    transfer, zero = Transfer(node, x, out), blank(node)
    return Kernel([(*x.shape, x.shape[-1])], lambda pal: _write_diagonal(pal, transfer, zero))


@operator("MATRIX_SET_DIAG", form("T, T -> T", T=MOVABLE))
def matrix_set_diag(node: Node) -> Kernel:
    (x, diagonal), out = node.inputs, node.output
    x.require_axes(2)
    batch = shapes.require_shape(diagonal, *x.shape[:-2], shapes.derive(min, *x.shape[-2:]))[:-1]
    old, new = Transfer(node, x, out), Transfer(node, diagonal, out)
    return Kernel([(*batch, *x.shape[-2:])], lambda pal: _write_diagonal(pal, new, old.value()))
