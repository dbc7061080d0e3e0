"""Turns a step into a call: a routine, with the addresses and numbers that it is called on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from circlet.pal.compiler.assembly import Address, Axis, Call, numbers_of
from circlet.pal.compiler.lowering.float_order import (
    axes_of,
    in_epilogue,
    merged,
    outermost_first,
    runs_along,
)
from circlet.pal.compiler.lowering.instruction_selection import NARROW, Encoder, Selection
from circlet.pal.compiler.rewrites.simplify import lane_bits, split_constant
from circlet.pal.compiler.routine import (
    TILED_AXES,
    Access,
    Instruction,
    Instructions,
    Method,
    Multiply,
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
from circlet.pal.ir.extents import capacity, is_symbolic
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Dot, Map, Reduce
from circlet.pal.ir.recorder import accumulator, identity
from circlet.pal.ir.rewriting import fastest_axis
from circlet.pal.ir.views import View, type_name

_SUM_CHAINS = 4
"""The latency of a float addition, in cycles."""
_FIXED_METHODS = (Method.DEPTHWISE, Method.STORED_DOT, Method.SPARSE_DOT)
"""The methods whose emitters must know the shape of the weights."""


def lower(step: Compute, target: Target, address_of: Callable[[View], Address]) -> Call:
    """The routine gets only the numbers that emitters need: strides of 0 and 1, and the weights' shape."""
    encoder = Encoder([in_epilogue(step, step.out), *_factors(step)], target)
    value, inner, base = _select_instructions(step, encoder)
    views, axes = encoder.views, axes_of(encoder.views)
    method, kept, depth = _arrange(step, axes[: step.out.rank], axes[step.out.rank :])
    unit = [Axis(1, (0,) * len(views))]
    kept = unit * (TILED_AXES - len(kept)) + kept
    axes = kept + (depth or unit * (method is not Method.MAP))
    operands = tuple(
        Access(type_name(view.dtype), tuple(0 if s == 0 else 1 if s == 1 else None for s in strides))
        for view, *strides in zip(views, *(axis.strides for axis in axes), strict=True)
    )
    routine = Routine(method, (), len(kept), operands, value, inner, lanes=target.vector_bytes * 8 // base)
    routine = _with_decisions(routine._replace(parameters=len(encoder.parameters)), step, axes)
    routine = routine._replace(extents=_fixed_extents(routine, axes))
    addresses, parameters = tuple(map(address_of, views)), tuple(encoder.parameters)
    return Call(step.origin, routine, addresses, parameters, numbers_of(axes), tuple(encoder.messages))


def _with_decisions(routine: Routine, step: Compute, axes: list[Axis]) -> Routine:
    """`routine` with all that the passes have decided about `step`."""
    if isinstance(step, Reduce):
        routine = routine._replace(reduction=step.how, multiply=Multiply.FLOAT if _is_fused(step) else None)
    elif isinstance(step, PackedProduct):
        routine = routine._replace(multiply=step.multiply)
    match step:
        case PackedDot():
            routine = routine._replace(panel=step.panel, split_k=step.split_k, is_packed=step.is_packed)
            last_depths = 0 if is_symbolic(step.layout.used) else step.layout.used + 1
            routine = routine._replace(last_depths=last_depths, has_blocks=bool(step.scaling))
            return routine._replace(chains=step.chains, skips_zeros=step.skips_zeros)
        case StoredDot():
            return routine._replace(method=Method.STORED_DOT, storage=step.storage)
        case SparseDot():  # as one panel, its columns are never shared out among threads
            return routine._replace(method=Method.SPARSE_DOT, sparsity=step.sparsity, panel=axes[-2].extent)
        case Transform():
            return routine._replace(stages=step.stages)
    # Several running sums hide the latency of a long one.
    is_long = capacity(axes[-1].extent) >= _SUM_CHAINS * LEAST_CHAIN_STEPS * routine.lanes
    return routine._replace(chains=_SUM_CHAINS if is_long and routine.method is Method.REDUCE_ALONG else 1)


def _fixed_extents(routine: Routine, axes: list[Axis]) -> tuple[int | None, ...]:
    first = len(axes)
    if routine.stages:
        first = routine.kept - TILED_AXES
    elif routine.is_packed or routine.method in _FIXED_METHODS:
        first = routine.kept - 1
    return (None,) * first + tuple(int(axis.extent) for axis in axes[first:])


def _is_fused(step: Compute) -> bool:
    """Whether it is a sum of products that are not rounded before they are added."""
    is_sum = isinstance(step, OrderedReduce) and step.is_fused and step.how == "sum"
    return is_sum and step.formulas[1].op is Op.MULTIPLY


def _select_instructions(step: Compute, encoder: Encoder) -> tuple[Instructions, Instructions, int]:
    """A routine's `value` and `inner`, and the bits of its narrowest lane."""
    out, target, place = step.out, encoder.target, partial(in_epilogue, step)
    inner_roots = step.formulas[1].args if _is_fused(step) else step.formulas[1:]
    if isinstance(step, Transform):
        base = 16 if step.value.op is Op.ACCUMULATOR and out.dtype.itemsize == 2 else 32
        selection: Selection | None = Selection([step.terms], base, target)
    else:
        selection = Selection(inner_roots, 64, target) if inner_roots else None
        base = _base_bits(step, selection, target)
    is_narrowed = base == 32 and type_name(out.dtype) in ("int8", "uint8", "int16")
    is_clamped = step.value.op in (Op.MINIMUM, Op.MAXIMUM)
    if is_narrowed and step.value.fits(out.dtype) and (target.has_packs or is_clamped):
        value = _encode_packed_look_up(encoder, step, place)
        value = value or _encode_saturating(encoder, step.value, out.dtype, place)
    else:
        value, _ = encoder.encode(Selection([step.value], 8 * out.dtype.itemsize, target), base, place)
    if selection is None:
        return value, (), base
    inner, roots = encoder.encode(selection, base, lambda view: view.broadcast(out.shape + step.depth))
    if isinstance(step, Reduce):
        is_integer = step.terms.kind is Kind.INT
        most = base if isinstance(step, Transform) else 64
        kind = f"i{max(_total_bits(step, most), base)}" if is_integer else inner[roots[0]].type
        inner += (Instruction(Op.REDUCE, kind, tuple(roots), identity(step.how, step.terms)),)
    return value, inner, base


def _factors(step: Compute) -> list[View]:
    """`x` and the weights, over the output's axes and then the depth."""
    rows, domain = step.out.rank - 1, step.out.shape + step.depth
    if isinstance(step, Dot):
        x, batch = step.x.strides, step.batch_rank
        views = [step.x.strided(domain, (*x[:rows], 0, *x[rows:]))]
        for weights in step.factors[1:]:
            *along, across = weights.strides
            views.append(
                weights.strided(domain, (*along[:batch], *[0] * (rows - batch), across, *along[batch:]))
            )
        return views
    if isinstance(step, PackedDepthwise):
        return [step.x.move_axis(-1, rows), step.weights.move_axis(-1, 0).broadcast(domain)]
    return []


def _base_bits(step: Compute, inner: Selection | None, target: Target) -> int:
    """The width that sets the lane count: under 32 only if every value of the step is that narrow."""
    stored = 8 * step.out.dtype.itemsize
    if step.factors or step.out.dtype.kind == "b" or stored >= 32:
        return 32
    nodes = walk([step.value, *(inner.roots if inner else ())])
    if not all(node.op in NARROW for node in nodes):
        return 32
    if not target.has_vectors and (len(nodes) > 1 or step.depth or not _moves_words(step, target)):
        return 32
    selections = [Selection([step.value], stored, target), *([inner] if inner else [])]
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
    if step.out.dtype.itemsize > 1 or value.op is not Op.LOAD or not value.args:
        return ()
    (index,) = value.args
    if not index.fits(np.uint8):
        return ()
    after_packs = rebuilt(value, (accumulator(Kind.INT, (index.low, index.high)),))
    selection = Selection([after_packs], 8, encoder.target)
    if selection.narrowest_lane > 8:
        return ()
    formula = _encode_saturating(encoder, index, np.dtype(np.uint8), place)
    look_up = encoder.encode(selection, 8, place)[0][-1]
    return (*formula, look_up._replace(args=(len(formula) - 1,)))


def _arrange(step: Compute, kept: list[Axis], depth: list[Axis]) -> tuple[Method, list[Axis], list[Axis]]:
    """Order and merge the axes, and choose the method that suits them."""
    if isinstance(step, Dot):
        return Method.DOT, [*merged(kept[:-1]), kept[-1]], _without_units(depth[:-1]) + depth[-1:]
    if isinstance(step, Transform):
        return Method.TRANSFORM, [*merged(kept[:-TILED_AXES]), *kept[-TILED_AXES:]], depth
    if isinstance(step, PairedDepthwise):
        return Method.DEPTHWISE, [*merged(kept[:-1]), kept[-1]], depth
    if isinstance(step, PackedDepthwise):
        taps = _without_units(depth)
        if [extent for extent, _ in taps[-2:]] != [2, 2]:  # those fill a word together
            taps.sort(key=lambda axis: axis.extent if axis.extent > 4 else axis.extent // 3)
        return Method.DEPTHWISE, [*_without_units(kept[:-1]), kept[-1]], taps
    kept = merged(sorted(kept, key=lambda axis: -abs(axis.strides[0])))
    if isinstance(step, Map):
        return Method.MAP, _with_source_rows(kept), []
    if isinstance(step, OrderedReduce):
        return Method.REDUCE_ALONG if step.is_along else Method.REDUCE, kept, _without_units(depth)
    depth = merged(sorted(depth, key=outermost_first))
    return Method.REDUCE_ALONG if runs_along(kept, depth) else Method.REDUCE, kept, depth


def _without_units(axes: list[Axis]) -> list[Axis]:
    return [axis for axis in axes if axis.extent > 1]


def _with_source_rows(kept: list[Axis]) -> list[Axis]:
    """In a transpose, the axis along which the source is contiguous becomes the rows of each tile."""
    for operand, stride in enumerate(kept[-1].strides if kept else ()):
        sources = [axis for axis in kept[:-1] if axis.strides[operand] == 1]
        if abs(stride) > 1 and sources:
            return [*(axis for axis in kept[:-1] if axis is not sources[-1]), sources[-1], kept[-1]]
    return kept
