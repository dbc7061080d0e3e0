"""Rewrites packed weights in a form that is smaller, or that a microcontroller multiplies faster.

`Multiply` describes the faster forms of int8. The smaller forms change no weight. Integers from 0 to 15
become nibbles. Floats become float16, or codes of 4 or 8 bits with scales, and are expanded in registers.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.mcu.codes import LARGEST_NIBBLE, Codes, smallest_form
from circlet.pal.compiler.mcu.compact_loads import with_compact_weights
from circlet.pal.compiler.mcu.nibble_weights import LEAST_NIBBLES
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import SUMMED_REACH, Multiply
from circlet.pal.compiler.steps import PackedDot
from circlet.pal.formula import Kind, load
from circlet.pal.ir import intervals
from circlet.pal.ir.constants import converted, derived
from circlet.pal.ir.program import Compute, Program, Reduce, Step
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.rewriting import same_as, with_accumulator
from circlet.pal.ir.views import Array, View, allocate, constant

_OFFSETS = {Multiply.UNSIGNED: (1, 1), Multiply.SUMMED_UNSIGNED: (1, 0)}
"""Whether a form adds 128 to the weights of an even column, and of an odd one."""
_FEWEST_OFFSET_COLUMNS = 4
"""With fewer that gain 128, summing the inputs costs more than the form saves."""
_LEAST_BLOCK = 8
"""The fewest weights that are tried as sharing a scale."""


def recode_weights(program: Program, target: Microcontroller) -> Program:
    def recode(step: Compute) -> list[Step]:
        if isinstance(step, Reduce):
            return [with_compact_weights(step)]
        if not isinstance(step, PackedDot) or not step.is_packed:
            return [step]
        if step.multiply is Multiply.FLOAT:
            return [_with_compact_floats(step)]
        if step.multiply is Multiply.QUAD:
            if _has_nibbles(step):
                return [_as_nibbles(step, target)]
            for form in target.recodings:
                if _suits(step, form):
                    return _with_row_sums(step, form) if form in _OFFSETS else [_recoded(step, form)]
        return [step]

    return program.transformed(recode)


def _words(step: PackedDot) -> View:
    """All of the packed weights, as [batch and panel, depth step, column]."""
    words, steps = step.weights.whole_buffer(), math.prod(step.depth)
    return words.reshape(words.size // (steps * step.panel), steps, step.panel)


def _bytes(words: View) -> Array:
    return words.array.view(np.int8).reshape(*words.shape, 4)


def _with_compact_floats(step: PackedDot) -> PackedDot:
    words, inner = _words(step), step.depth[-1]

    def find() -> Codes | Array | None:
        by_column = np.ascontiguousarray(words.array.transpose(0, 2, 1))
        blocks = [size for size in range(_LEAST_BLOCK, inner) if inner % size == 0 and len(step.depth) == 1]
        groupings = [by_column.reshape(-1, size) for size in (words.shape[1], *blocks)]
        return smallest_form(*groupings, may_negate=True)

    form = words.once(("compact", step.depth), find)
    if isinstance(form, Codes):
        return _as_codes(step, form)
    return step if form is None else replace(step, weights=converted(step.weights, form.dtype))


def _as_codes(step: PackedDot, form: Codes) -> PackedDot:
    """The codes lie in the order of the words. Blocks that each have a scale become an axis of the depth."""
    assert form.scales is not None
    words, batch, x, depth = _words(step), step.batch_rank, step.x, step.depth
    (panels, steps, panel), block = words.shape, form.codes.shape[1]
    if block < steps:
        depth = (steps // block, block)
        x = x.reshape(*x.shape[:-1], *depth)
    shape = (*step.weights.shape[:batch], *depth, step.out.shape[-1])
    batch_columns = [stride // steps for stride in step.weights.strides[:batch]]
    column_bytes = -(-steps >> form.has_nibbles)

    def arrange() -> Array:
        codes = form.codes.reshape(panels, panel, steps).transpose(0, 2, 1).reshape(panels, -1)
        codes = form.packed(codes.T).T
        return np.pad(codes, [(0, 0), (0, panel * column_bytes - codes.shape[1])])

    def by_column(name: str, numbers: Array) -> View:
        stored = (
            derived(words, (name, depth), lambda: numbers.reshape(-1, steps // block).T)
            if numbers.size > 1
            else constant(numbers)
        )
        along = (panels * panel, 0) if block < steps else (0,) * len(depth)
        return stored.strided(shape, [each * (numbers.size > 1) for each in (*batch_columns, *along, 1)])

    strides = [
        *(columns * column_bytes for columns in batch_columns),
        *((panel >> form.has_nibbles) * math.prod(depth[axis + 1 :]) for axis in range(len(depth))),
        column_bytes,
    ]
    weights = derived(words, ("codes", depth), arrange).strided(shape, strides)
    scaling = by_column("scales", form.scales), by_column("zero points", form.zero_points)
    return replace(
        step, x=x, weights=weights if form.has_nibbles else weights.reinterpret(np.int8), scaling=scaling
    )


def _has_nibbles(step: PackedDot) -> bool:
    codes = _words(step).array.view(np.uint8)
    return codes.size >= LEAST_NIBBLES and codes.max() <= LARGEST_NIBBLE


def _as_nibbles(step: PackedDot, target: Microcontroller) -> PackedDot:
    # SMLAD takes bytes 0 and 2 together, which must be successive depths if the inputs are int16.
    words, is_paired = _words(step), target.widens_inputs and step.x.dtype.itemsize == 2

    def arrange() -> Array:
        even, odd = np.moveaxis(words.array.view(np.uint8).reshape(-1, 2, step.split_k, 4), 1, 0)
        depths = [0, 2, 1, 3] if is_paired else [0, 1, 2, 3]
        return np.ascontiguousarray((even | odd << 4)[..., depths]).view(np.int16)

    pairs = derived(words, ("nibbles", is_paired), arrange)
    weights = step.weights._replace(buffer=pairs.buffer, dtype=pairs.dtype)
    return replace(step, weights=weights, multiply=Multiply.UNSIGNED)


def _suits(step: PackedDot, form: Multiply) -> bool:
    if form is Multiply.TWO_COLUMNS:
        return True
    largest_x, columns = intervals.magnitude(intervals.of_view(step.x)), step.out.shape[-1]
    is_shallow = 4 * math.prod(step.depth) * largest_x * 255 < 2**31
    if form is Multiply.UNSIGNED:
        return step.x.dtype.itemsize == 1 and is_shallow and columns >= _FEWEST_OFFSET_COLUMNS
    # Each odd column's sum must fit the bits that are left to it, and each `a + 256 * b` int16.
    odd = _bytes(_words(step))[:, :, 1::2].astype(np.int32)
    if largest_x * int(np.abs(odd).sum((1, 3)).max()) >= SUMMED_REACH:
        return False
    if form is Multiply.SUMMED_COLUMNS:
        return bool(odd.min() > -128)
    return is_shallow and columns >= 2 * _FEWEST_OFFSET_COLUMNS


def _recoded(step: PackedDot, form: Multiply) -> PackedDot:
    words, is_wide = _words(step), step.x.dtype.itemsize == 2

    def arrange() -> Array:
        weights = _bytes(words)
        if form is Multiply.UNSIGNED:
            return weights.view(np.uint8) ^ 128
        # Halves of a word of bytes are depths 0 and 2, then 1 and 3. Those of int16 inputs are in order.
        order = [0, 1, 2, 3] if is_wide else [0, 2, 1, 3]
        depths = weights[..., order].astype(np.int16)
        even, odd = depths[:, :, 0::2], depths[:, :, 1::2]
        if form is Multiply.SUMMED_UNSIGNED:  # padding stays zero, since the row sums leave it out
            is_counted = np.ones((*step.depth, 4), np.int16)
            is_counted[..., -1, step.layout.used + 1 :] = 0
            even = (even + 128) * is_counted.reshape(-1, 1, 4)[..., order]
        return np.asarray((even & 255 if form is Multiply.TWO_COLUMNS else even) + (odd << 8))

    weights = step.weights._replace(buffer=derived(words, (form, is_wide), arrange).buffer)
    return replace(step, weights=weights, multiply=form)


def _with_row_sums(step: PackedDot, form: Multiply) -> list[Step]:
    """Where a column's weights have gained 128, so many times the sum of the row's inputs comes off."""
    x, rows = step.x, step.out.shape[:-1]
    run = 4 * (x.shape[-1] - 1) + step.layout.used + 1
    terms = load(x.strided((*x.shape[:-1], run), (*x.strides[:-1], 1)))
    over = (*step.depth[:-1], run)
    reach = math.prod(over) * max(intervals.magnitude(intervals.of_view(x)), 1)
    total, sums = accumulator(Kind.INT, (-reach, reach)), allocate(np.int32, rows)
    surplus = total << 7
    gained = same_as(load(sums.reshape(*rows, 1)), surplus) * np.resize(_OFFSETS[form], step.out.shape[-1])
    corrected = accumulator(Kind.INT, (-255 * reach, 255 * reach)) - gained
    value = with_accumulator(step.value, corrected)
    return [
        Reduce(step.origin, sums, surplus, "sum", terms, over),
        replace(_recoded(step, form), value=value),
    ]
