"""Skips the zeros of a pruned float layer, such as one whose weights arrive through DENSIFY.

The lanes of a vector then run across rows, not columns, so that any pattern of zeros can be skipped. Each
output still adds its products in the order of their depths, which gives the bytes of the dense sum.

A *piece* is a range of depths whose inputs, for one block of rows, stay in the first cache. For each piece
the *table* lists the columns in groups, which are summed together to hide latency. In 32-bit words:

    steps, where each column's sums so far are, where they go, and then for each step and column:
    where its inputs are, and its weight

The columns of a group have about as many weights, and zeros pad the shorter ones. Places count bytes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Multiply, Sparsity
from circlet.pal.compiler.steps import InputLayout, SparseDot, SumOrder, has_order
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind
from circlet.pal.ir import intervals
from circlet.pal.ir.constants import derived
from circlet.pal.ir.extents import hint, is_symbolic
from circlet.pal.ir.program import Compute, Dot, Program, Step
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.rewriting import sliced, with_accumulator
from circlet.pal.ir.views import Array

_MOST_COLUMNS = 384
"""The most columns in one step, whose sums for a block of rows lie on the stack."""
_MOST_VECTORS, _MOST_GROUP = 7, 4
_LEAST_PRODUCTS = 2**18
"""Fewer do not repay compiling a routine of their own."""
_PIECE_SHARE = 3 / 4
"""The share of the first cache that a piece's inputs take."""
# Costs, in the time of multiply instructions.
_WEIGHT_COST = 1.5
"""Loading one weight and its place."""
_TRANSPOSE_COST = 10
"""Moving one vector of inputs or of sums between rows and lanes."""
_BY_LANE_SHARE = 0.7
"""A dense dot that multiplies by lane loads so little that it has about this share of the usual cost."""


def choose_sparse(program: Program, options: Options) -> Program:
    """Keeps the sums of pruned layers in plain order, so that skipping zeros will not change them."""

    def mark(step: Compute) -> list[Step]:
        if not (has_order(step, SumOrder.SEQUENTIAL) and _gains(step, options.target)):
            return [step]
        # A product of zero can only change the sign of a sum of zero, and adding 0 settles that.
        value = with_accumulator(step.value, accumulator(Kind.FLOAT32, intervals.ANY) + 0.0)
        return [replace(step, value=value, order=SumOrder.UNSPLIT)]

    return program.transformed(mark)


def skip_zero_weights(program: Program, options: Options) -> Program:
    room = options.limits.weight_bytes // 4  # a table and its dense copy take up to four times the weights

    def change(step: Compute) -> list[Step]:
        nonlocal room
        if not has_order(step, SumOrder.UNSPLIT) or (room := room - 4 * step.weights.size) < 0:
            return [step]
        columns, lanes = int(step.out.shape[-1]), options.target.lanes
        width = -(-columns // (-(-columns // _MOST_COLUMNS) * lanes)) * lanes
        return [
            _sparse_dot(sliced(step, step.out.rank - 1, start, min(width, columns - start)), options)
            for start in range(0, columns, width)
        ]

    return program.transformed(change)


def _gains(dot: Dot, target: Target) -> bool:
    weights, depth = dot.weights, dot.depth[-1] if dot.depth else 1
    if dot.x.dtype != np.float32 or dot.batch_rank or not weights.is_constant or dot.can_fail:
        return False
    if weights.size != depth * weights.shape[-1] or dot.x.strides[-1] != 1 or depth < target.lanes:
        return False
    # An open axis counts as one row, so that the choice holds for every size.
    rows = int(np.prod([extent for extent in dot.out.shape[:-1] if not is_symbolic(extent)]))
    if rows < target.lanes or rows * weights.size < _LEAST_PRODUCTS:
        return False
    sample = weights.array[..., :: max(weights.shape[-1] // target.lanes, 1)]
    vectors = _block_vectors(rows, target)
    products = weights.size * np.count_nonzero(sample) / sample.size * (vectors + _WEIGHT_COST)
    block = products + _TRANSPOSE_COST * vectors * (depth + weights.shape[-1])
    dense = rows * weights.size / target.lanes * (_BY_LANE_SHARE if target.multiplies_by_lane else 1)
    return bool(-(-rows // (vectors * target.lanes)) * block < dense)


def _block_vectors(rows: int, target: Target) -> int:
    """How many vectors of rows go together. More share each weight, but may leave lanes idle at the end."""
    return min(
        range(2, min(_MOST_VECTORS, (target.registers - 2) // 2) + 1),
        key=lambda vectors: -(-rows // (vectors * target.lanes)) * (vectors + _WEIGHT_COST),
    )


def _sparse_dot(dot: Dot, options: Options) -> SparseDot:
    target, depth, columns = options.target, int(dot.depth[-1]), int(dot.out.shape[-1])
    vectors = _block_vectors(-(-hint(dot.rows) // options.threads), target)
    longest = int(target.caches.first * _PIECE_SHARE) // (vectors * target.vector_bytes)
    group = min(_MOST_GROUP, (target.registers - 2) // vectors)
    sparsity = Sparsity(vectors, -(-depth // -(-depth // longest)), group)
    source = dot.weights.reshape(depth, columns)
    weights = derived(source, "dense", lambda: source.array)
    table = derived(source, (sparsity, target.lanes), partial(_table, weights.array, sparsity, target))
    x, layout = dot.x.reshape(*dot.out.shape[:-1], depth), InputLayout(dot.x.dtype, 0, 0, 0)
    return SparseDot(dot.origin, dot.out, dot.value, x, weights, Multiply.FLOAT, layout, sparsity, table)


def _table(weights: Array, sparsity: Sparsity, target: Target) -> Array:
    """See the head of this file. Past the columns' sums lie a place that holds zeros, and one for waste."""
    (depth, columns), (vectors, piece, group) = weights.shape, sparsity
    pitch, zeros = vectors * target.vector_bytes, sparsity.sum_places(columns, target.lanes) - 2

    def groups(start: int) -> Iterator[Array]:
        part = np.pad(weights[start : start + piece].T, ((0, -columns % group), (0, 0)))
        depths = np.argsort(part == 0, axis=1, kind="stable")  # those of the weights that count come first
        first = min(start, depth - piece)  # the last piece's inputs overlap those before
        places = ((depths + start - first) * pitch).astype(np.int32)
        entries = np.stack([places, np.take_along_axis(part, depths, 1).view(np.int32)], -1)
        counts = np.count_nonzero(part, axis=1)
        for members in np.argsort(counts, kind="stable").reshape(-1, group):
            steps, targets = counts[members].max(), np.where(members < columns, members, zeros + 1)
            sources = np.where((members < columns) & (start > 0), members, zeros)
            yield np.array([steps, *sources * pitch, *targets * pitch], np.int32)
            yield entries[members, :steps].transpose(1, 0, 2).reshape(-1)

    return np.concatenate([words for start in range(0, depth, piece) for words in groups(start)])
