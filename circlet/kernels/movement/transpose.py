"""TRANSPOSE, REVERSE_V2 and REVERSE_SEQUENCE."""

from __future__ import annotations

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Kernel, Node, Shape, concrete
from circlet.kernels.api.operands import need_vector
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.movement.indices import along, coordinates, require_indices, span_text
from circlet.kernels.movement.transfer import MOVABLE, Transfer, rearranged
from circlet.pal.formula import check_range, clamp, load, select
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, bits

_WITH_AXES = form("T, int32|int64 -> T", T=MOVABLE)


def _distinct_axes(axes: Shape, rank: int) -> Shape:
    normalized = tuple(None if axis is None else shapes.normalize_axis(axis, rank) for axis in axes)
    known = [axis for axis in normalized if axis is not None]
    if len(set(known)) < len(known):
        raise ModelError(f"the axes {shapes.show(axes[:32])} name one axis twice")
    return normalized


@operator("TRANSPOSE", _WITH_AXES, traits=Trait.ROW_WISE)
def transpose(node: Node) -> Kernel:
    x, permutation = node.inputs
    order = _distinct_axes(need_vector(permutation, x.rank), x.rank)
    shape = tuple(None if axis is None else x.shape[axis] for axis in order)
    return rearranged(node, shape, lambda view: view.transpose(*concrete(order)))


@operator("REVERSE_V2", _WITH_AXES)
def reverse(node: Node) -> Kernel:
    x, listed = node.inputs
    axes = _distinct_axes(listed.need_dims() or (), x.rank)

    def arrange(view: View) -> View:
        for axis in concrete(axes):
            view = view.slice(axis, view.shape[axis] - 1, view.shape[axis], -1)
        return view

    return rearranged(node, x.shape, arrange)


@operator("REVERSE_SEQUENCE", _WITH_AXES)
def reverse_sequence(node: Node) -> Kernel:
    (x, lengths), out = node.inputs, node.output
    time, batch = (shapes.normalize_axis(node.options[name], x.rank) for name in ("seq_dim", "batch_dim"))
    if time == batch:
        raise ModelError(f"axis {time} is both its seq_dim and its batch_dim")
    shapes.require_shape(lengths, x.shape[batch])
    require_indices(lengths, lengths.value, shapes.derive(lambda steps: steps + 1, x.shape[time]))
    transfer = Transfer(node, x, out)

    def execute(pal: Recorder) -> None:
        steps = x.view.shape[time]
        stated = load(lengths.view.reshape(lengths.view.size, *[1] * (x.rank - 1 - batch)))
        length = check_range(stated, 0, steps, f"{lengths} holds a length outside {span_text(steps)}")
        step = coordinates(pal, steps, x.rank - 1 - time)
        source = clamp(select(length > step, length - 1 - step, step), 0, steps - 1)
        pal.map(bits(out.view), along(bits(transfer.view(pal)), time, source))

    return Kernel([x.shape], execute)
