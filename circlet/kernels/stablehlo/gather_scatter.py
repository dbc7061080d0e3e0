"""STABLEHLO_GATHER and STABLEHLO_SCATTER: windows of an operand, at starts that an index tensor gives.

The gathered result and the scattered updates have two kinds of axes, in any order. Window axes run along
the operand's axes, less those that are dropped because the window is one element thick there. The other
axes count the index vectors.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import ANY, form
from circlet.kernels.api.node import Kernel, Node, Port, Shape, concrete
from circlet.kernels.api.options import axis_options, list_option, whole_option
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.movement.indices import coordinates
from circlet.kernels.movement.transfer import overwritable
from circlet.kernels.stablehlo.regions import Region
from circlet.pal.formula import Value, clamp, load, select, value_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, bits


class _Geometry:
    """What both operators' options say, under the names that `options` lists for them."""

    def __init__(self, node: Node, *options: str) -> None:
        operand, self._indices = node.inputs[:2]
        self._vector_axis = whole_option(node, "index_vector_dim", 0, self._indices.rank)
        vectors = (*self._indices.shape, 1)[: max(self._indices.rank, self._vector_axis + 1)]
        self.counts = shapes.replaced(vectors, self._vector_axis)
        """The shape of the index tensor, less the axis of each vector."""
        window_option, dropped_option, started_option = options
        dropped = _axes(node, dropped_option, operand.rank)
        self.kept = [axis for axis in range(operand.rank) if axis not in dropped]
        """The operand's axis for each window axis."""
        rank = len(self.kept) + len(self.counts)
        self.window_axes = _axes(node, window_option, rank)
        if len(self.window_axes) != len(self.kept) or self.window_axes != sorted(self.window_axes):
            raise ModelError(
                f"its {window_option} are {self.window_axes}, not {len(self.kept)} axes in order"
            )
        self.order = [axis for axis in range(rank) if axis not in self.window_axes] + self.window_axes
        """Transposes the result or the updates to [*counts, *window]."""
        self.started = _axes(node, started_option, operand.rank)
        """The operand's axis for each element of an index vector."""
        complaint = f"its {started_option} are {self.started}, but {self._indices} has other vectors"
        shapes.agree(vectors[self._vector_axis], len(self.started), complaint)

    def vectors(self) -> View:
        """The indices as [*counts, element]."""
        view = self._indices.view
        return (
            view.reshape(*view.shape, 1)
            if self._vector_axis == view.rank
            else view.move_axis(self._vector_axis, -1)
        )

    def interleaved(self, window: Shape) -> Shape:
        """The shape of the result or the updates."""
        dims = dict(zip(self.order, (*self.counts, *window), strict=True))
        return tuple(dims[axis] for axis in sorted(dims))


def _axes(node: Node, name: str, rank: int) -> list[int]:
    axes = list(list_option(node, name, int))
    if len(set(axes)) < len(axes) or not all(0 <= axis < rank for axis in axes):
        raise ModelError(f"its {name} are {axes[:32]}, not distinct axes of a tensor of rank {rank}")
    return axes


def _require_window(operand: Port, sizes: Shape) -> None:
    for size, extent in zip(sizes, operand.shape, strict=True):
        if size is not None and extent is not None and not 0 <= size <= extent:
            raise ModelError(f"a window of {shapes.show(sizes)} does not fit in {shapes.show(operand.shape)}")


@operator("STABLEHLO_GATHER", form("T, int32|int64 -> T", T=ANY))
def gather(node: Node) -> Kernel:
    """A start is clamped so that its window fits."""
    operand, out = node.inputs[0], node.output
    geometry = _Geometry(node, "offset_dims", "collapsed_slice_dims", "start_index_map")
    sizes = axis_options(node, "slice_sizes", operand.rank)
    if any(size != 1 for axis, size in enumerate(sizes) if axis not in geometry.kept):
        raise ModelError(f"its slice_sizes are {list(sizes)}, but those of collapsed axes must be 1")
    _require_window(operand, sizes)
    window = tuple(sizes[axis] for axis in geometry.kept)

    def execute(pal: Recorder) -> None:
        source, offset = bits(operand.view), value_of(0)
        for element, axis in enumerate(geometry.started):
            starts = geometry.vectors().at(-1, element)
            start = load(starts.reshape(*starts.shape, *[1] * len(window)))
            offset += clamp(start, 0, source.shape[axis] - sizes[axis]) * source.strides[axis]
        first = source.strided(window, [source.strides[axis] for axis in geometry.kept])
        pal.map(bits(out.view).transpose(*geometry.order), load(first, offset))

    return Kernel([geometry.interleaved(window)], execute)


@operator("STABLEHLO_SCATTER", form("T, int32|int64, T -> T", T=ANY), traits=Trait.EFFECTS)
def scatter(node: Node) -> Kernel:
    """Updates apply in the order of their index vectors. Elements outside the operand are dropped."""
    (operand, indices, updates), out = node.inputs, node.output
    region = Region(node, "update_computation_subgraph_index")
    if any(port.fact.shape is None for port in node.inputs):
        return Kernel([operand.fact.shape], arguments=region.arguments)
    geometry = _Geometry(node, "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims")
    shapes.require_shape(updates, *geometry.interleaved((None,) * len(geometry.kept)))
    thickness = dict(zip(geometry.kept, (updates.shape[axis] for axis in geometry.window_axes), strict=True))
    sizes = tuple(thickness.get(axis, 1) for axis in range(operand.rank))
    if 0 not in operand.shape:
        _require_window(operand, sizes)

    def execute(pal: Recorder) -> None:
        whole = overwritable(pal, out)
        pal.map(whole, bits(operand.view))
        if not whole.size or not updates.view.size:
            return
        count = math.prod(concrete(geometry.counts))
        vectors, windows = geometry.vectors(), updates.view.transpose(*geometry.order)
        vectors = pal.computed(indices.dtype, vectors.shape, vectors).reshape(count, len(geometry.started))
        windows = pal.computed(out.dtype, windows.shape, windows).reshape(count, *concrete(sizes))
        with pal.repeat(count) as turn:
            starts = {
                axis: load(vectors.at(0, turn).at(0, place)) for place, axis in enumerate(geometry.started)
            }
            _update(pal, out.view, windows.at(0, turn), starts, region)

    return Kernel([operand.shape], execute, arguments=region.arguments)


def _update(pal: Recorder, whole: View, window: View, starts: Mapping[int, Value], region: Region) -> None:
    """Combine `window` into `whole`. One that sticks out is moved inside, and its elements the other way."""
    source, source_offset = bits(window), value_of(0)
    target, target_offset = bits(whole).strided(window.shape, whole.strides), value_of(0)
    is_inside = value_of(np.True_)
    for axis, stated in starts.items():
        size, extent = window.shape[axis], whole.shape[axis]
        start = clamp(stated, 0, extent - size)
        position = start - clamp(stated, -size, extent) + coordinates(pal, size, window.rank - 1 - axis)
        is_inside &= (position >= 0) & (position < size)
        source, source_offset = (
            source.slice(axis, 0, 1),
            source_offset + clamp(position, 0, size - 1) * window.strides[axis],
        )
        target_offset += start * whole.strides[axis]
    old, new = (pal.temporary(whole.dtype, window.shape) for _ in range(2))
    pal.map(bits(old), load(target, target_offset))
    pal.map(bits(new), load(source, source_offset))
    pal.map(target, select(is_inside, bits(region.combine(pal, old, new)), bits(old)), target_offset)
