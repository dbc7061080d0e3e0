"""Operators that combine elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from circlet.kernels.api import shapes
from circlet.kernels.api.forms import INDEX, QUANTIZED, Form, form
from circlet.kernels.api.node import Kernel, Node, Port
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.api.values import as_numbers, from_reals
from circlet.kernels.quantization.checks import holds_codes, is_scaled, require_scales
from circlet.kernels.quantization.multipliers import to_codes
from circlet.pal.formula import (
    Kind,
    Value,
    bit_length,
    clamp,
    load,
    maximum,
    minimum,
    quotient,
    saturate,
    value_of,
)
from circlet.pal.ir.program import Reduction
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Extents, Role, View
from circlet.pal.math.fixedpoint import Multiplier, rescale_by, rescale_wide

Combine: TypeAlias = Callable[[Recorder, View, View, Extents], None]
"""Fills an output from an input that has the output's axes, followed by the reduced ones."""

_NUMBERS = f"float32 {INDEX} {QUANTIZED}"
_COUNT = form("bool, int32|int64 -> int64")
"""As in PyTorch, a sum of booleans counts them."""


def _along_axes(types: str) -> Form:
    return form("T, int32|int64 -> T", T=types)


@operator("SUM", _along_axes(_NUMBERS), _COUNT, traits=Trait.ROW_WISE)
@operator("MEAN", _along_axes(_NUMBERS), traits=Trait.ROW_WISE)
def total(node: Node) -> Kernel:
    x, out, is_mean = node.inputs[0], node.output, node.name == "MEAN"
    if holds_codes(out):
        require_scales(x, out)

    def finish(accumulated: Value, count: int) -> Value:
        if holds_codes(out):
            steps, by = accumulated - count * x.zero_point, Multiplier.of(x.scale / out.scale)
            return _mean_codes(steps, by, count, out) if is_mean and count else to_codes(steps, by, out)
        if not is_mean:
            return accumulated
        return quotient(accumulated, count) if accumulated.kind is Kind.INT else accumulated / count

    def combine(pal: Recorder, result: View, terms: View, over: Extents) -> None:
        pal.reduce(
            result, "sum", as_numbers(terms), over, lambda accumulated: finish(accumulated, math.prod(over))
        )

    return _reduction(node, combine)


def _mean_codes(steps: Value, by: Multiplier, count: int, out: Port) -> Value:
    """`steps` times `by / count` as TFLite forms it, with the mantissa truncated."""
    divisor = maximum(count if steps.fits(np.int32) else int(count), 1)
    shift = minimum(bit_length(divisor) - 1, min(32, 31 + int(by.exponent)))
    mantissa, exponent = quotient(int(by.mantissa) << shift, divisor), int(by.exponent) - shift
    if divisor.is_known:
        return to_codes(steps, Multiplier(mantissa.known, exponent.known), out)
    return clamp(rescale_by(steps, minimum(mantissa, 2**31 - 1), exponent) + out.zero_point, *out.code_range)


@operator("REDUCE_MAX", _along_axes(f"{_NUMBERS} bool"), traits=Trait.ROW_WISE)
@operator("REDUCE_MIN", _along_axes(f"{_NUMBERS} bool"), traits=Trait.ROW_WISE)
@operator("REDUCE_ANY", _along_axes("bool"))
@operator("REDUCE_ALL", _along_axes("bool"))
def extremum(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    how: Reduction = "maximum" if node.name in ("REDUCE_MAX", "REDUCE_ANY") else "minimum"
    rescales = is_scaled(x, out) and (x.scale, x.zero_point) != (out.scale, out.zero_point)

    def finish(best: Value) -> Value:
        if rescales:
            return to_codes(best - x.zero_point, Multiplier.of(x.scale / out.scale), out)
        return best > 0 if out.dtype == np.bool_ else best

    def combine(pal: Recorder, result: View, terms: View, over: Extents) -> None:
        if out.dtype == np.float32 and 0 in over:
            # TFLite starts from the last finite number, not from infinity.
            pal.map(result, np.finfo(np.float32).min if how == "maximum" else np.finfo(np.float32).max)
        else:
            pal.reduce(result, how, as_numbers(terms), over, finish)

    return _reduction(node, combine)


@operator("REDUCE_PROD", _along_axes(_NUMBERS))
def product(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    if not is_scaled(x, out):
        return _reduction(node, lambda pal, result, terms, over: pal.reduce(result, "product", terms, over))
    require_scales(x, out)

    def combine(pal: Recorder, result: View, terms: View, over: Extents) -> None:
        count = math.prod(over)
        if not count:
            pal.map(result, from_reals(out)(value_of(np.float32(1))))
            return
        # Each factor brings its share of the rescaling, which keeps the running product small.
        by = Multiplier.of(x.scale / out.scale ** (1 / count))
        factors = pal.computed(terms.dtype, terms.shape, terms).reshape(*result.shape, count)
        running = pal.temporary(np.int32, result.shape, Role.MUTABLE)
        pal.map(running, load(factors.at(-1, 0)) - x.zero_point)
        with pal.repeat(count - 1) as position:
            steps = load(factors.slice(-1, 1, count - 1).at(-1, position)) - x.zero_point
            pal.map(running, saturate(rescale_wide(steps * running, by), np.int32))
        pal.map(result, clamp(rescale_wide(load(running), by) + out.zero_point, *out.code_range))

    return _reduction(node, combine)


def _reduction(node: Node, combine: Combine) -> Kernel:
    (x, axes), keep_dims = node.inputs, node.options["keep_dims"]
    listed = axes.need() if x.rank else np.empty(0, np.int32)  # as in TFLite, a scalar's axes do not matter
    if listed is None:
        return Kernel([(None,) * x.rank if keep_dims else None])
    reduced = sorted({shapes.normalize_axis(axis, x.rank) for axis in set(listed.ravel().tolist())})
    kept = [axis for axis in range(x.rank) if axis not in reduced]
    shape = tuple(x.shape[axis] if axis in kept else 1 for axis in (range(x.rank) if keep_dims else kept))

    def execute(pal: Recorder) -> None:
        terms = x.view.transpose(*kept, *reduced)
        result = node.output.view.reshape(*terms.shape[: len(kept)])
        if not reduced:
            terms = terms.reshape(*terms.shape, 1)
        combine(pal, result, terms, terms.shape[len(kept) :])

    return Kernel([shape], execute)
