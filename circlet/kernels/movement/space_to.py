"""SPACE_TO_DEPTH and SPACE_TO_BATCH_ND, and their inverses."""

from __future__ import annotations

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Dim, Kernel, Node, Shape, concrete
from circlet.kernels.api.operands import need_pairs
from circlet.kernels.api.options import whole_option
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.movement.pad import known_pairs, padded_shape
from circlet.kernels.movement.transfer import MOVABLE, Transfer, deliver, rearranged, zero_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, bits

_WITH_BLOCKS = form("T, int32|int64, int32|int64 -> T", T=MOVABLE)


def _times(dim: Dim, factor: Dim) -> Dim:
    return shapes.element_count([dim, factor])


def _over(dim: Dim, divisor: Dim, what: str) -> Dim:
    if dim is None or divisor is None:
        return None
    if dim % divisor:
        raise ModelError(f"{what} is {dim}, which does not divide into blocks of {divisor}")
    return dim // divisor


@operator("SPACE_TO_DEPTH", form("T -> T", T=MOVABLE), traits=Trait.ROW_WISE)
@operator("DEPTH_TO_SPACE", form("T -> T", T=MOVABLE), traits=Trait.ROW_WISE)
def trade_depth(node: Node) -> Kernel:
    (x,), block = node.inputs, whole_option(node, "block_size", low=1)
    x.require_rank(4)
    batch, height, width, depth = x.shape
    if node.name == "SPACE_TO_DEPTH":
        rows, columns = _over(height, block, "the height"), _over(width, block, "the width")
        split: Shape = (batch, rows, block, columns, block, depth)
        shape = (batch, rows, columns, _times(depth, block**2))
    else:
        channels = _over(depth, block**2, "the depth")
        split = (batch, height, width, block, block, channels)
        shape = (batch, _times(height, block), _times(width, block), channels)
    return rearranged(node, shape, lambda view: view.reshape(*concrete(split)).transpose(0, 1, 3, 2, 4, 5))


def _blocks_and_edges(node: Node) -> tuple[Shape, list[tuple[Dim, Dim]]] | None:
    """The block size of each spatial axis, and the padding or cropping of every axis."""
    x, sizes, amounts = node.inputs
    blocks = sizes.need_dims()
    if blocks is None:
        return None
    if len(blocks) >= x.rank:
        raise ModelError(f"{sizes} has {len(blocks)} block sizes, too many for {x} of rank {x.rank}")
    if any(block is not None and block < 1 for block in blocks):
        raise ModelError(f"the block sizes {shapes.show(blocks)} must be positive")
    return blocks, [(0, 0), *need_pairs(amounts, len(blocks)), *[(0, 0)] * (x.rank - 1 - len(blocks))]


def _as_batches(space: View, blocks: tuple[int, ...]) -> View:
    """[batch, *spatial, *rest] seen as [*blocks, batch, *(spatial / blocks), *rest]."""
    spatial = slice(1, 1 + len(blocks))
    shape, strides = list(space.shape), list(space.strides)
    shape[spatial] = [size // block for size, block in zip(shape[spatial], blocks, strict=True)]
    strides[spatial] = [stride * block for stride, block in zip(strides[spatial], blocks, strict=True)]
    return space.strided([*blocks, *shape], [*space.strides[spatial], *strides])


@operator("SPACE_TO_BATCH_ND", _WITH_BLOCKS)
def space_to_batch(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    transfer, zero = Transfer(node, x, out), zero_of(out)
    if (geometry := _blocks_and_edges(node)) is None:
        return Kernel([(None,) * x.rank])
    blocks, padding = geometry
    batch, *dims = padded_shape(x.shape, padding)
    spatial = [_over(dim, block, "a padded size") for dim, block in zip(dims, blocks, strict=False)]

    def execute(pal: Recorder) -> None:
        space = pal.padded(bits(transfer.view(pal)), known_pairs(padding), zero)
        batches = _as_batches(space, concrete(blocks))
        pal.map(bits(out.view).reshape(*batches.shape), batches)

    return Kernel([(shapes.element_count([batch, *blocks]), *spatial, *dims[len(blocks) :])], execute)


@operator("BATCH_TO_SPACE_ND", _WITH_BLOCKS)
def batch_to_space(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    transfer = Transfer(node, x, out)
    if (geometry := _blocks_and_edges(node)) is None:
        return Kernel([(None,) * x.rank])
    blocks, crops = geometry
    batch = _over(x.shape[0], shapes.element_count(blocks), "the batch size")
    whole = (batch, *map(_times, x.shape[1:], blocks), *x.shape[1 + len(blocks) :])
    shape = tuple(
        shapes.derive(lambda dim, before, after: dim - before - after, dim, *pair)
        for dim, pair in zip(whole, crops, strict=True)
    )

    def execute(pal: Recorder) -> None:
        space = pal.temporary(out.dtype, concrete(whole))
        batches = _as_batches(space, concrete(blocks))
        pal.map(batches, transfer.view(pal).reshape(*batches.shape))
        for axis, ((before, _), size) in enumerate(zip(known_pairs(crops), concrete(shape), strict=True)):
            space = space.slice(axis, before, size)
        deliver(pal, out, space)

    return Kernel([shape], execute)
