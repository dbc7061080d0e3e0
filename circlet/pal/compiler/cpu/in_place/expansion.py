"""Brings each dot that keeps its weights in place into the form that expands them in registers.

float32 weights that fewer bits hold exactly are read from a compact copy, which gives the same bytes for
less traffic. A model that was trained in 16 bits has such weights. Where a converter has folded a norm's
scales into them, they need 24.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from circlet.pal.compiler.cpu.packing import input_layout
from circlet.pal.compiler.lowering.weight_packing import unshifted
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import SEGMENT_WORDS, Multiply, Storage
from circlet.pal.compiler.steps import StoredDot, SumOrder, depth_runs, has_order
from circlet.pal.compiler.target import Target
from circlet.pal.formula import Kind, load, value_of
from circlet.pal.ir.coding import Coding, coding_of
from circlet.pal.ir.constants import ALIGNMENT, converted, derived, round_up
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Dot, Map, Program, Step, all_steps
from circlet.pal.ir.rewriting import same_as, with_accumulator
from circlet.pal.ir.views import Array, Buffer, Extents, View, allocate, bits

_COMPACT_BYTES, _COMPACT_SHARE = 350 << 20, 0.4
"""The budget for compact copies: these bytes, or this share of the originals if that is more."""
_WEIGHT_BYTES = {"bfloat16": 2, "float16": 2, "float24": 3}
_CHECKED_AT_ONCE = 2**16
_PIECE_WORDS = 1024
"""The longest piece of depth. Its expanded weights stay in the first cache while many rows use them."""
_LEAST_PIECE_WORDS = 128
_LEAST_SCRATCH_ROWS = 8
"""Fewer rows would not repay keeping expanded weights in a scratch buffer."""
_MOST_COLUMNS_PER_VECTOR = 4
"""Columns that share a vector. More gain little, and take longer to shuffle into place."""
_MANY_ROWS, _MANY_ROW_COLUMNS = 512, 8
"""So many rows outgrow the second cache, so more columns share each pass, and their scratch lies there."""
_SCALING_COST = 1.5
"""The cost of converting and scaling a vector of sums, in multiply-add instructions."""


def expand_in_registers(program: Program, options: Options) -> Program:
    compact = _compact_copies(program, options.target)

    def expand(step: Compute) -> list[Step]:
        if not has_order(step, SumOrder.IN_PLACE):
            return [step]
        steps: list[Step] = []
        coding = compact.get(step.weights.buffer) or coding_of(step.weights)
        dot = _stored_dot(step, coding, options.target, steps)
        return [*steps, *(_by_pieces(dot, options.target) if _repays_scratch(dot) else [dot])]

    return program.transformed(expand)


def _stored_dot(step: Dot, coding: Coding, target: Target, steps: list[Step]) -> StoredDot:
    """`step` on weights in `coding`. The steps that rearrange its inputs are appended to `steps`."""
    columns, depth, unit = int(step.out.shape[-1]), int(math.prod(step.depth)), coding.unit
    of_bytes = Multiply.QUAD if target.quad_input else Multiply.PAIR
    multiply = Multiply.FLOAT if step.x.dtype.kind == "f" else of_bytes
    has_blocks, scales = coding.block not in (0, depth), coding.scales
    piece = _piece(depth, coding.block if has_blocks else unit, multiply)
    shape, pitch = (depth // piece, piece // unit, columns), 3 if coding.format == "float24" else 1
    weights = bits(coding.codes).strided(shape, (pitch * piece // unit, pitch, pitch * depth // unit))
    if scales is not None and scales.dtype == np.float16 and not target.converts_float16:
        scales = converted(scales, np.dtype(np.float32))
    by_block = (piece // coding.block, 1, depth // coding.block) if has_blocks else (0, 0, 1)
    scaling = tuple(bits(view).strided(shape, by_block) for view in (scales, coding.zero_points) if view)
    per_vector, words = target.lanes * multiply.group * unit, 1
    if scaling and multiply is not Multiply.FLOAT:
        words = min((4, 2, 1), key=lambda n: -(-piece // (n * per_vector)) * (n * unit + _SCALING_COST))
    storage = Storage(coding.format, coding.zero_points is not None, coding.block // unit, words)
    step_shape = words, target.lanes // SEGMENT_WORDS, SEGMENT_WORDS // words, words, multiply.group, unit
    x = _arranged(step, piece, step_shape, steps).slice(-1, 0, piece // unit, unit)
    layout = input_layout(target, step, multiply, unit - 1, unit - 1)
    value = unshifted(step, layout, step.out.rank - 1)
    return StoredDot(step.origin, step.out, value, x, weights, multiply, layout, storage, scaling=scaling)


def _piece(depth: int, unit: int, multiply: Multiply) -> int:
    """The length of a piece: the longest in range that divides the depth in whole `unit`s, or all."""
    lengths = range(_PIECE_WORDS * multiply.group // unit * unit, _LEAST_PIECE_WORDS * multiply.group, -unit)
    return next((length for length in lengths if depth % length == 0), depth)


def _arranged(dot: Dot, piece: int, step_shape: Extents, steps: list[Step]) -> View:
    """The inputs as [*rows, pieces, whole steps of depth], each step in the order of its weights' vectors."""
    x, rows, per_step = dot.x, dot.out.shape[:-1], math.prod(step_shape)
    pieces, length = math.prod(dot.depth) // piece, round_up(piece, per_step)
    if len(depth_runs(dot)) > 1:
        steps.append(Map(dot.origin, x := allocate(x.dtype, x.shape), load(dot.x)))
    x = x.reshape(*rows, pieces, piece)
    if length > piece:
        padded = allocate(x.dtype, (*rows, pieces, length))
        steps.append(Map(dot.origin, padded.slice(-1, 0, piece), load(x)))
        steps.append(Map(dot.origin, padded.slice(-1, piece, length - piece), value_of(0, load(x).kind)))
        x = padded
    # A spare line keeps the rows from crowding into a few sets of the cache.
    copy = allocate(x.dtype, (pieces, *rows, length + ALIGNMENT // x.dtype.itemsize))
    copy, lead = copy.slice(-1, 0, length).move_axis(0, -2), (*rows, pieces, length // per_step)
    vector, segment, lane, word, element, half = range(len(lead), len(lead) + len(step_shape))
    x = x.reshape(*lead, *step_shape).transpose(*range(len(lead)), word, half, segment, vector, lane, element)
    steps.append(Map(dot.origin, copy.reshape(*x.shape), load(x)))
    return copy


def _piece_words(dot: StoredDot) -> int:
    return -(-dot.depth[-1] * dot.x.strides[-1] // dot.multiply.group)


def _repays_scratch(dot: StoredDot) -> bool:
    return _piece_words(dot) <= _PIECE_WORDS and dot.rows >= _LEAST_SCRATCH_ROWS


def _by_pieces(dot: StoredDot, target: Target) -> list[Step]:
    """A step for each piece, so that its inputs stay in cache while all the columns go past."""
    steps: list[Step] = []
    own = next(node for node in dot.nodes if node.op is Op.ACCUMULATOR)
    total, pieces, (*rows, columns) = own, dot.depth[0], dot.out.shape
    fitting = min(1 << (_PIECE_WORDS // _piece_words(dot)).bit_length() - 1, _MOST_COLUMNS_PER_VECTOR)
    shared = min(_MANY_ROW_COLUMNS, target.lanes) if dot.rows >= _MANY_ROWS else fitting
    # A float sum keeps its order.
    storage = dot.storage._replace(has_scratch=True, columns_per_vector=shared if own.kind is Kind.INT else 1)
    for piece in range(pieces):
        out, value = dot.out, with_accumulator(dot.value, total)
        if piece < pieces - 1:
            # Columns outermost, so that the sums so far are read and written in order.
            out = allocate(np.int32 if own.kind is Kind.INT else np.float32, (columns, *rows))
            out, value = out.move_axis(0, -1), total
            total = same_as(own + load(out), own)
        weights, *scaling = (view.slice(0, piece, 1) for view in dot.factors[1:])
        x = dot.x.slice(-2, piece, 1)
        steps.append(
            replace(dot, out=out, value=value, x=x, weights=weights, scaling=tuple(scaling), storage=storage)
        )
    return steps


def _compact_copies(program: Program, target: Target) -> dict[Buffer, Coding]:
    dots = [step for step in all_steps(program.steps) if has_order(step, SumOrder.IN_PLACE)]
    codings = {dot.weights.buffer: coding_of(dot.weights) for dot in dots}
    floats = {buffer: coding.codes for buffer, coding in codings.items() if coding.format == "float32"}
    room = max(_COMPACT_BYTES, sum(buffer.nbytes for buffer in floats) * _COMPACT_SHARE)
    found = {}
    for buffer, weights in floats.items():
        format = weights.once(("format", target.converts_float16), partial(_narrowest, weights.array, target))
        if format and (size := weights.size * _WEIGHT_BYTES[format]) <= room:
            found[buffer], room = Coding(format, _copy_as(format, weights)), room - size
    return found


def _narrowest(floats: Array, target: Target) -> str | None:
    pieces, used = np.array_split(floats, -(-floats.size // _CHECKED_AT_ONCE)), 0
    for piece in pieces:
        used |= int(np.bitwise_or.reduce(piece.view(np.uint32)))
        if used & 0xFF:
            return None
    if not used & 0xFFFF:
        return "bfloat16"
    if not target.converts_float16:
        return None  # a core so old is slow to spread bytes, too
    with np.errstate(all="ignore"):
        return "float16" if all((piece.astype(np.float16) == piece).all() for piece in pieces) else "float24"


def _copy_as(format: str, weights: View) -> View:
    if format == "float16":
        return derived(weights, format, lambda: weights.array, np.dtype(np.float16))
    if format == "bfloat16":
        return derived(weights, format, lambda: weights.array.view(np.uint16)[1::2])

    def triples() -> Array:
        """The high three bytes of each weight, padded so that a vector can be loaded at the last."""
        padded = np.zeros(weights.size + ALIGNMENT // 3, "V3")
        padded[: weights.size] = weights.array.view("u1,V3")["f1"]
        return padded.view(np.uint8)

    return derived(weights, format, triples)
