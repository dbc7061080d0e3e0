"""Picking slices of a table by index."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Fact, Kernel, Node, Port, Shape
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.movement.indices import index, index_depth, offsets, require_indices
from circlet.kernels.movement.transfer import MOVABLE, Transfer
from circlet.kernels.quantization.constants import coded_rows, has_coded_rows, is_coded_weights, real_constant
from circlet.pal.formula import Value, load
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, bits, constant
from circlet.schema.model import TensorType

_INDEX = "int16|int32|int64"
_CODES = "int4|uint4|int8|uint8"
_DECODED = "int8|uint8|int16|float32"


def _with_unit_axes(view: View, axis: int, count: int, rank: int) -> View:
    """`view` with `rank` axes of size one in place of the `count` from `axis` on."""
    end = axis + count
    return view.strided(
        [*view.shape[:axis], *[1] * rank, *view.shape[end:]],
        [*view.strides[:axis], *[0] * rank, *view.strides[end:]],
    )


def _counted_from_start(node: Node, indices: Port, extents: Shape) -> Port:
    stored = indices.tensor.data
    if not node.profile.wraps_negative_indices or stored is None or stored.min(initial=0) >= 0:
        return indices
    sizes = np.array([extent or 0 for extent in extents], np.int64)
    wrapped = np.where((stored < 0) & (stored >= -sizes), stored + sizes, stored)
    return Port(indices.tensor, indices.index, Fact.of(constant(wrapped.reshape(stored.shape))))


def _as_reals(node: Node, table: Port) -> Port:
    """A coded table as float32. One with scales on a later axis stays as it is, and is picked in place."""
    if table.quantization is not None and (table.quantization.axis or table.rank < 2):
        return table
    tensor = replace(table.tensor, type=TensorType.FLOAT32, quantization=None)
    return Port(tensor, table.index, Fact.of(real_constant(node, table)))


def _gather(node: Node, table: Port, indices: Port, axis: int, batch_rank: int, is_signed: bool) -> Kernel:
    out = node.output
    if out.dtype == np.float32 and not (axis or is_signed) and is_coded_weights(table):
        table = _as_reals(node, table)
    transfer = Transfer(node, table, out)
    picks = shapes.require_shape(indices, *table.shape[:batch_rank], *indices.shape[batch_rank:])
    require_indices(indices, indices.value, table.shape[axis])
    inner = table.shape[axis + 1 :]

    def execute(pal: Recorder) -> None:
        if transfer.is_copy and not axis and has_coded_rows(table.view):
            count = indices.view.size
            row = index(indices, indices.view.reshape(count, 1), table.view.shape[0])
            coded_rows(pal, out.view.reshape(count, out.view.size // count), table.view, row)
            return
        spread = _with_unit_axes(
            _with_unit_axes(indices.view, indices.rank, 0, len(inner)), batch_rank, 0, axis - batch_rank
        )
        position = index(indices, spread, table.view.shape[axis])

        def read(view: View) -> Value:
            view = view.reinterpret(np.int8) if is_signed and view.dtype == np.uint8 else view
            return load(
                _with_unit_axes(view, axis, 1, indices.rank - batch_rank), position * view.strides[axis]
            )

        pal.map(bits(out.view), transfer.value(read))

    return Kernel(
        [(*picks[:batch_rank], *table.shape[batch_rank:axis], *picks[batch_rank:], *inner)], execute
    )


@operator("GATHER", form(f"T, {_INDEX} -> T", T=MOVABLE), form(f"{_CODES}, {_INDEX} -> {_DECODED}"))
def gather(node: Node) -> Kernel:
    table, indices = node.inputs
    axis, stated = shapes.normalize_axis(node.options["axis"], table.rank), node.options["batch_dims"]
    batch_rank = stated + indices.rank if stated < 0 else stated
    if not 0 <= batch_rank <= min(axis, indices.rank):
        raise ModelError(f"batch_dims {stated} does not suit axis {axis} and indices of rank {indices.rank}")
    indices = _counted_from_start(node, indices, (table.shape[axis],))
    return _gather(node, table, indices, axis, batch_rank, is_signed=False)


@operator(
    "EMBEDDING_LOOKUP",
    form("int32, T -> T", T=MOVABLE),
    form(f"int32, {_CODES} -> {_DECODED}"),
    traits=Trait.READS_BLOCKS,
)
def embedding_lookup(node: Node) -> Kernel:
    indices, table = node.inputs
    indices.require_rank(1)
    table.require_axes(2)
    is_signed = (
        node.profile.uint8_weights_may_be_signed
        and (table.type, node.output.type) == (TensorType.UINT8, TensorType.FLOAT32)
        and not (table.quantization and table.quantization.zero_point.any())
    )
    return _gather(node, table, indices, 0, 0, is_signed)


@operator("GATHER_ND", form(f"T, {_INDEX} -> T", T=MOVABLE))
def gather_nd(node: Node) -> Kernel:
    (table, indices), out = node.inputs, node.output
    if indices.rank and (indices.shape[-1] or 0) <= table.rank:
        indices = _counted_from_start(node, indices, table.shape[: indices.shape[-1]])
    transfer, depth = Transfer(node, table, out), index_depth(indices, table.shape)
    if depth is None:
        return Kernel([None])

    def read(view: View) -> Value:
        spread = _with_unit_axes(indices.view, indices.rank - 1, 0, table.rank - depth)
        return load(_with_unit_axes(view, 0, depth, 0), offsets(indices, spread, view))

    shape = indices.shape[:-1] + table.shape[depth:]
    return Kernel([shape], lambda pal: pal.map(bits(out.view), transfer.value(read)))
