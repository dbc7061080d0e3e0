"""Turns a step into a call: a routine, with the addresses and numbers that it is called on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from circlet.pal.compiler.assembly import Address, Call
from circlet.pal.compiler.lowering.float_order import (
    Axis,
    axes_of,
    merged,
    outermost_first,
    runs_along,
)
from circlet.pal.compiler.lowering.instruction_selection import Encoder, Selection, can_be_narrow
from circlet.pal.compiler.rewrites.simplify import lane_bits, split_constant
from circlet.pal.compiler.routine import (
    TILED_AXES,
    Access,
    Instruction,
    Instructions,
    Method,
    Multiply,
    Number,
    Routine,
)
from circlet.pal.compiler.steps import (
    OrderedReduce,
    PackedDepthwise,
    PackedDot,
    PackedProduct,
    PairedDepthwise,
    SparseDot,
    StoredDot,
    Transform,
)
from circlet.pal.compiler.target import LEAST_CHAIN_STEPS, Target
from circlet.pal.formula import Kind, Value, rebuilt, walk
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import capacity
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Dot, Map, Reduce
from circlet.pal.ir.recorder import accumulator, identity
from circlet.pal.ir.rewriting import fastest_axis
from circlet.pal.ir.views import View, type_name

_SUM_CHAINS = 4
"""The latency of a float addition, in cycles."""
_FIXED_METHODS = (Method.DEPTHWISE, Method.STORED_DOT, Method.SPARSE_DOT)
"""Those whose emitters must know the shape of the weights."""


def lower(step: Compute, target: Target, address_of: Callable[[View], Address]) -> Call:
    encoder = Encoder([_in_epilogue(step, step.out), *_factors(step)], target)
    value, inner, base = _select_instructions(step, encoder)
    axes = axes_of(encoder.views)
    method, kept, depth = _arrange(step, axes[: step.out.rank], axes[step.out.rank :])
    unit: list[Axis] = [(1, (0,) * len(encoder.views))]
    kept = unit * (TILED_AXES - len(kept)) + kept
    axes = kept + (depth or unit * (method is not Method.MAP))
    extents = tuple(extent for extent, _ in axes)
    strides = list(zip(*(strides for _, strides in axes), strict=True))
    routine = Routine(
        method,
        extents,
        len(kept),
        tuple(Access(type_name(view.dtype), each) for view, each in zip(encoder.views, strides, strict=True)),
        value,
        inner,
        step.how if isinstance(step, Reduce) else None,
        step.multiply if isinstance(step, PackedProduct) else Multiply.FLOAT if _is_fused(step) else None,
        target.vector_bytes * 8 // base,
        len(encoder.parameters),
    )
    if isinstance(step, PackedDot):
        routine = routine._replace(panel=step.panel, split_k=step.split_k, is_packed=step.is_packed)
        routine = routine._replace(last_depths=step.layout.used + 1, has_blocks=bool(step.scaling))
        routine = routine._replace(skips_zeros=step.skips_zeros)
    elif isinstance(step, StoredDot):
        routine = routine._replace(storage=step.storage)
    elif isinstance(step, SparseDot):  # as one panel, its columns are never shared out among threads
        routine = routine._replace(method=Method.SPARSE_DOT, sparsity=step.sparsity, panel=extents[-2])
    elif isinstance(step, Transform):
        routine = routine._replace(stages=step.stages)
    return Call(
        step.origin,
        _unspecialized(routine._replace(chains=_chains(step, routine, capacity(extents[-1])))),
        tuple(map(address_of, encoder.views)),
        tuple(encoder.parameters),
        (*extents, *(stride for each in strides for stride in each)),
        tuple(encoder.messages),
    )


def _in_epilogue(step: Compute, view: View) -> View:
    """A view of the output's shape, over the output's axes and then the depth."""
    strides = view.broadcast(step.out.shape).strides + (0,) * len(step.depth)
    return view.strided(step.out.shape + step.depth, strides)


def _is_fused(step: Compute) -> bool:
    """Whether it is a sum of products that are not rounded before they are added."""
    is_sum = isinstance(step, OrderedReduce) and step.is_fused and step.how == "sum"
    return is_sum and step.formulas[1].op is Op.MULTIPLY


def _select_instructions(step: Compute, encoder: Encoder) -> tuple[Instructions, Instructions, int]:
    """A routine's `value` and `inner`, and the bits of its narrowest lane."""
    out, target, in_epilogue = step.out, encoder.target, partial(_in_epilogue, step)
    inner_roots = step.formulas[1].args if _is_fused(step) else step.formulas[1:]
    if isinstance(step, Transform):
        base = 16 if step.value.op is Op.ACCUMULATOR and out.dtype.itemsize == 2 else 32
        selection: Selection | None = Selection([step.terms], base, target)
    else:
        selection = Selection(inner_roots, 64, target) if inner_roots else None
        base = _base_bits(step, step.value, selection, target)
    is_narrowed = base == 32 and type_name(out.dtype) in ("int8", "uint8", "int16")
    if is_narrowed and step.value.fits(out.dtype) and (target.has_packs or _is_clamped(step.value)):
        value = _encode_packed_look_up(encoder, step, in_epilogue) or _encode_saturating(
            encoder, step.value, out.dtype, in_epilogue
        )
    else:
        value, _ = encoder.encode(Selection([step.value], 8 * out.dtype.itemsize, target), base, in_epilogue)
    if selection is None:
        return value, (), base
    inner, roots = encoder.encode(selection, base, lambda view: view.broadcast(out.shape + step.depth))
    if isinstance(step, Reduce):
        is_integer = step.terms.kind is Kind.INT
        most = base if isinstance(step, Transform) else 64
        kind = f"i{max(_total_bits(step, most), base)}" if is_integer else inner[roots[0]].type
        inner += (Instruction(Op.REDUCE, kind, tuple(roots), identity(step.how, step.terms)),)
    return value, inner, base


def _is_clamped(value: Value) -> bool:
    return value.op in (Op.MINIMUM, Op.MAXIMUM)


def _chains(step: Compute, routine: Routine, depth: int) -> int:
    """How many running sums each output has. Several hide the latency of a long sum."""
    if isinstance(step, PackedDot):
        return step.chains
    is_long = (
        routine.method is Method.REDUCE_ALONG and depth >= _SUM_CHAINS * LEAST_CHAIN_STEPS * routine.lanes
    )
    return _SUM_CHAINS if is_long else 1


def _unspecialized(routine: Routine) -> Routine:
    """`routine` with only the numbers that emitters need: strides of 0 and 1, and the weights' shape."""
    rank, numbers = len(routine.extents), routine.numbers
    has_fixed_weights = routine.is_packed or routine.method in _FIXED_METHODS
    first_fixed = (
        routine.kept - TILED_AXES if routine.stages else routine.kept - 1 if has_fixed_weights else rank
    )
    extents: list[Number] = [
        int(n) if n is not None and axis >= first_fixed else None for axis, n in enumerate(numbers[:rank])
    ]
    return routine.with_numbers(
        extents + [0 if stride == 0 else 1 if stride == 1 else None for stride in numbers[rank:]]
    )


def _factors(step: Compute) -> list[View]:
    """`x` and the weights, over the output's axes and then the depth."""
    rows, domain = step.out.rank - 1, step.out.shape + step.depth
    if isinstance(step, Dot):
        x, batch = step.x.strides, step.batch_rank
        return [
            step.x.strided(domain, (*x[:rows], 0, *x[rows:])),
            *(
                view.strided(domain, (*each[:batch], *(0,) * (rows - batch), each[-1], *each[batch:-1]))
                for view in step.factors[1:]
                for each in [view.strides]
            ),
        ]
    if isinstance(step, PackedDepthwise):
        return [step.x.move_axis(-1, rows), step.weights.move_axis(-1, 0).broadcast(domain)]
    return []


def _base_bits(step: Compute, value: Value, inner: Selection | None, target: Target) -> int:
    """The width that sets the lane count: under 32 only if every value of the step is that narrow."""
    stored = 8 * step.out.dtype.itemsize
    if step.factors or step.out.dtype.kind == "b" or stored >= 32:
        return 32
    nodes = walk([value, *(inner.roots if inner else ())])
    if not all(map(can_be_narrow, nodes)):
        return 32
    if not target.has_vectors and (len(nodes) > 1 or step.depth or not _moves_words(step, target)):
        return 32
    selections = [Selection([value], stored, target), *([inner] if inner else [])]
    bits = max(stored, _total_bits(step, 32), *(each.narrowest_lane for each in selections))
    return 32 if bits == 16 and any(node.op is Op.LOAD and node.args for node in nodes) else bits


def _moves_words(step: Compute, target: Target) -> bool:
    """Whether a copy or a fill can treat a scalar register as a vector."""
    axis = fastest_axis(step.out)
    views = [view.broadcast(step.out.shape) for view in step.reads]
    is_dense = axis is not None and all(v.dtype == step.out.dtype and v.strides[axis] == 1 for v in views)
    return is_dense and target.reads_unaligned


def _total_bits(step: Compute, most: int) -> int:
    """The lane that a reduction's accumulator needs."""
    if not isinstance(step, Reduce):
        return 8
    totals = [node for node in step.nodes if node.op is Op.ACCUMULATOR]
    return min(max([lane_bits(step.terms), *map(lane_bits, totals)]), most)


def _encode_saturating(
    encoder: Encoder, value: Value, dtype: np.dtype[Any], place: Callable[[View], View]
) -> Instructions:
    """Leave a final clamp to the saturating packs, and to a few operations on the packed result."""
    lowest, highest = intervals.of_type(dtype)
    limits: dict[Op, Value] = {}
    for op, own in ((Op.MINIMUM, highest), (Op.MAXIMUM, lowest)):
        parts = split_constant(value, op)
        if parts and parts[1].op is Op.LITERAL and parts[1].fits(dtype) and lane_bits(parts[0]) <= 32:
            value = parts[0]
            if parts[1].detail != own:
                limits = {op: parts[1], **limits}
    parts = split_constant(value, Op.ADD) if encoder.target.has_saturate_sum and dtype.itemsize == 1 else None
    if parts and parts[1].op is Op.LITERAL and parts[1].within(-256, 256) and lane_bits(parts[0]) <= 32:
        value, limits = parts[0], {Op.ADD: parts[1], **limits}  # the zero point
    formula, roots = encoder.encode(Selection([value, *limits.values()], 32, encoder.target), 32, place)
    return (*formula, Instruction(Op.SATURATE, "i32", tuple(roots), tuple(limits)))


def _encode_packed_look_up(encoder: Encoder, step: Compute, place: Callable[[View], View]) -> Instructions:
    """A final table of bytes is read after the packs, for four vectors at once. Empty if there is none."""
    value = step.value
    if (
        step.out.dtype.itemsize > 1
        or value.op is not Op.LOAD
        or not value.args
        or not value.args[0].fits(np.uint8)
    ):
        return ()
    (index,) = value.args
    selection = Selection(
        [rebuilt(value, (accumulator(Kind.INT, (index.low, index.high)),))], 8, encoder.target
    )
    if selection.narrowest_lane > 8:
        return ()
    formula = _encode_saturating(encoder, index, np.dtype(np.uint8), place)
    look_up = encoder.encode(selection, 8, place)[0][-1]
    return (*formula, look_up._replace(args=(len(formula) - 1,)))


def _arrange(step: Compute, kept: list[Axis], depth: list[Axis]) -> tuple[Method, list[Axis], list[Axis]]:
    """Order and merge the axes, and choose the method that suits them."""
    if isinstance(step, Dot):
        return (
            Method.STORED_DOT if isinstance(step, StoredDot) else Method.DOT,
            [*merged(kept[:-1]), kept[-1]],
            [axis for axis in depth[:-1] if axis[0] > 1] + depth[-1:],
        )
    if isinstance(step, Transform):
        return Method.TRANSFORM, [*merged(kept[:-TILED_AXES]), *kept[-TILED_AXES:]], depth
    if isinstance(step, PairedDepthwise):
        return Method.DEPTHWISE, [*merged(kept[:-1]), kept[-1]], depth
    if isinstance(step, PackedDepthwise):
        taps = [axis for axis in depth if axis[0] > 1]
        if [extent for extent, _ in taps[-2:]] != [2, 2]:  # those fill a word together
            taps.sort(key=lambda axis: axis[0] if axis[0] > 4 else axis[0] // 3)
        return Method.DEPTHWISE, [*(axis for axis in kept[:-1] if axis[0] > 1), kept[-1]], taps
    kept = merged(sorted(kept, key=lambda axis: -abs(axis[1][0])))
    if isinstance(step, Map):
        return Method.MAP, _with_source_rows(kept), []
    if isinstance(step, OrderedReduce):
        return (
            Method.REDUCE_ALONG if step.is_along else Method.REDUCE,
            kept,
            [axis for axis in depth if axis[0] > 1],
        )
    depth = merged(sorted(depth, key=outermost_first))
    return Method.REDUCE_ALONG if runs_along(kept, depth) else Method.REDUCE, kept, depth


def _with_source_rows(kept: list[Axis]) -> list[Axis]:
    """In a transpose, the axis along which the source is contiguous becomes the rows of each tile."""
    for operand, stride in enumerate(kept[-1][1] if kept else ()):
        sources = [axis for axis in kept[:-1] if axis[1][operand] == 1]
        if abs(stride) > 1 and sources:
            return [*(axis for axis in kept[:-1] if axis is not sources[-1]), sources[-1], kept[-1]]
    return kept
