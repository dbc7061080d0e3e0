"""Rewrites the packed int8 weights of a dot in a form that a microcontroller multiplies faster.

They keep their size and their strides. See `Multiply` for the forms.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import SUMMED_REACH, Multiply
from circlet.pal.compiler.steps import PackedDot
from circlet.pal.formula import Kind, load
from circlet.pal.ir import intervals
from circlet.pal.ir.constants import derived
from circlet.pal.ir.program import Compute, Program, Reduce, Step
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.rewriting import same_as, with_accumulator
from circlet.pal.ir.views import Array, View, allocate

_FEWEST_UNSIGNED_COLUMNS = 4
"""With fewer, summing the inputs costs more than unsigned weights save."""


def recode_weights(program: Program, target: Microcontroller) -> Program:
    def recode(step: Compute) -> list[Step]:
        if isinstance(step, PackedDot) and step.multiply is Multiply.QUAD:
            for form in target.recodings():
                if form is Multiply.UNSIGNED and _gains_from_unsigned(step):
                    return _with_unsigned_weights(step)
                if form is Multiply.TWO_COLUMNS or (form is Multiply.SUMMED_COLUMNS and _can_sum(step)):
                    return [_recoded(step, form)]
        return [step]

    return program.transformed(recode)


def _words(step: PackedDot) -> View:
    """All of the packed weights, as [batch and panel, depth step, column]."""
    buffer, steps = step.weights.buffer, int(np.prod(step.depth))
    return View(buffer, step.weights.dtype, (buffer.nbytes // 4,), (1,)).reshape(
        buffer.nbytes // (4 * steps * step.panel), steps, step.panel
    )


def _bytes(words: View) -> Array:
    return words.array.view(np.int8).reshape(*words.shape, 4)


def _can_sum(step: PackedDot) -> bool:
    """Whether `a + 256 * b` fits int16, and every odd column's sum the bits that are left to it."""
    odd = _bytes(_words(step))[:, :, 1::2].astype(np.int32)
    reach = intervals.magnitude(intervals.of_view(step.x))
    return bool(odd.min() > -128 and reach * int(np.abs(odd).sum((1, 3)).max()) < SUMMED_REACH)


def _recoded(step: PackedDot, form: Multiply) -> PackedDot:
    words, is_wide = _words(step), step.x.dtype.itemsize == 2

    def arrange() -> Array:
        weights = _bytes(words)
        if form is Multiply.UNSIGNED:
            return weights.view(np.uint8) ^ 128
        # Halves of a word of bytes are depths 0 and 2, then 1 and 3. Those of int16 inputs are in order.
        depths = weights[..., [0, 1, 2, 3] if is_wide else [0, 2, 1, 3]].astype(np.int16)
        even, odd = depths[:, :, 0::2], depths[:, :, 1::2]
        return np.asarray((even if form is Multiply.SUMMED_COLUMNS else even & 255) + (odd << 8))

    weights = step.weights._replace(buffer=derived(words, (form, is_wide), arrange).buffer)
    return replace(step, weights=weights, multiply=form)


def _gains_from_unsigned(step: PackedDot) -> bool:
    is_shallow = 4 * int(np.prod(step.depth)) * 255**2 < 2**31
    return step.x.dtype.itemsize == 1 and is_shallow and step.out.shape[-1] >= _FEWEST_UNSIGNED_COLUMNS


def _with_unsigned_weights(step: PackedDot) -> list[Step]:
    """128 times the sum of each row's inputs comes off the accumulator."""
    x, rows = step.x, step.out.shape[:-1]
    run = 4 * (x.shape[-1] - 1) + step.layout.used + 1
    terms = load(x.strided((*x.shape[:-1], run), (*x.strides[:-1], 1)))
    over = (*step.depth[:-1], run)
    reach = int(np.prod(over)) * 255
    total, sums = accumulator(Kind.INT, (-reach, reach)), allocate(np.int32, rows)
    surplus = total << 7
    corrected = accumulator(Kind.INT, (-255 * reach, 255 * reach)) - same_as(
        load(sums.reshape(*rows, 1)), surplus
    )
    value = with_accumulator(step.value, corrected)
    return [
        Reduce(step.origin, sums, surplus, "sum", terms, over),
        replace(_recoded(step, Multiply.UNSIGNED), value=value),
    ]
