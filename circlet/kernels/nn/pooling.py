"""Pools: a reduction over a view of the input's windows. Cells outside the image never count."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from circlet.kernels.api.forms import QUANTIZED, form
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.options import whole_option
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.movement.indices import coordinates
from circlet.kernels.nn.windows import (
    Sweep,
    padded_windows,
    spatial_axes,
    sweeps_over,
    window_counts,
)
from circlet.kernels.quantization.activation import activation_range, code_bounds, real_activation
from circlet.kernels.quantization.mixed_types import require_circle
from circlet.kernels.quantization.multipliers import scaled_codes
from circlet.pal.formula import (
    Kind,
    Value,
    clamp,
    load,
    maximum,
    minimum,
    quotient,
    select,
    to_float,
    value_of,
)
from circlet.pal.ir import intervals
from circlet.pal.ir.extents import hint, is_symbolic
from circlet.pal.ir.program import Reduction
from circlet.pal.ir.recorder import Epilogue, Recorder, unchanged
from circlet.pal.ir.views import View
from circlet.pal.math.floatmath import sqrt
from circlet.pal.math.quantization import quantize

_FORM = form("T -> T", T=f"float32 {QUANTIZED}")
_SAME_SCALE = 1e-6
"""TFLite Micro takes scales this close to be one, and so pools raw codes."""

_Finish: TypeAlias = Callable[[Value, Value], Value]
"""From a window's accumulator and the number of cells summed to the output."""


class _Reducer(NamedTuple):
    how: Reduction
    fill: float = 0
    """The padding: a cell that changes no result."""
    term: Epilogue = unchanged


@operator("MAX_POOL_2D", _FORM, traits=Trait.ROW_WISE)
def max_pool_2d(node: Node) -> Kernel:
    x = node.inputs[0]
    lowest = -math.inf if x.dtype.kind == "f" else x.code_range[0]
    rescaled, activation = _rescaling(node), _activation(node)
    return _pool(node, _Reducer("maximum", lowest), rescaled or (lambda largest, _: activation(largest)))


@operator("AVERAGE_POOL_2D", _FORM, form("float32 -> uint8|int16"), traits=Trait.ROW_WISE)
def average_pool_2d(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    if x.type is not out.type:  # TICO leaves a padded input in float32
        require_circle(node, x)
        target = out.scale, out.zero_point, *code_bounds(out, activation_range(node))
        return _pool(node, _Reducer("sum"), lambda total, cells: quantize(_mean(total, cells), *target))
    activation, rescaled = _activation(node), _rescaling(node)
    return _pool(node, _Reducer("sum"), rescaled or (lambda total, cells: activation(_mean(total, cells))))


@operator("L2_POOL_2D", form("float32 -> float32"), traits=Trait.ROW_WISE)
def l2_pool_2d(node: Node) -> Kernel:
    activation, squares = _activation(node), _Reducer("sum", term=lambda x: x * x)
    return _pool(node, squares, lambda total, cells: activation(sqrt(_mean(total, cells))))


def _pool(node: Node, reducer: _Reducer, finish: _Finish) -> Kernel:
    x, out = node.inputs[0], node.output
    x.require_rank(4)
    axes = spatial_axes(node, "hw")
    filter_sizes = tuple(whole_option(node, name, low=1) for name in ("filter_height", "filter_width"))

    def execute(pal: Recorder) -> None:
        sweeps = sweeps_over(x.view, axes, filter_sizes)
        cells = value_of(1) if reducer.how == "maximum" else _cells(pal, x.view, sweeps)
        _reduce_windows(pal, out.view, x.view, sweeps, reducer, lambda found: finish(found, cells))

    return Kernel([(x.shape[0], *window_counts(axes, x.shape[1:3], filter_sizes), x.shape[3])], execute)


def _reduce_windows(
    pal: Recorder, out: View, x: View, sweeps: list[Sweep], reducer: _Reducer, epilogue: Epilogue
) -> None:
    down, across = sweeps
    height = x.shape[1]
    # Tall windows that overlap share most of their rows, so each row is reduced only once.
    if across.taps > 3 and down.windows * down.taps > 4 * height:
        is_wider = reducer.how == "sum" and x.dtype.kind != "f"
        dtype = (np.int32 if across.taps < 2**15 else np.int64) if is_wider else x.dtype
        rows = pal.temporary(dtype, (x.shape[0], height, *out.shape[2:]))
        _reduce_windows(pal, rows, x, [Sweep(height, 1, 0, 1, 1), across], reducer, unchanged)
        low, high = (across.taps * end for end in intervals.of_type(x.dtype))
        reducer = reducer._replace(term=(lambda row: clamp(row, low, high)) if is_wider else unchanged)
        x, sweeps = rows, [down, Sweep(across.windows, 1, 0, 1, 1)]
    patches = padded_windows(pal, x, sweeps, reducer.fill).move_axis(-1, 3)
    pal.reduce(out, reducer.how, reducer.term(load(patches)), patches.shape[4:], epilogue)


def _cells(pal: Recorder, x: View, sweeps: list[Sweep]) -> Value:
    """How many taps of each window meet the image."""
    cells = value_of(1)
    for trailing_axes, size, sweep in zip((2, 1), x.shape[1:3], sweeps, strict=True):
        if not is_symbolic(sweep.start) and sweep.start >= 0 and sweep.end <= size:
            cells *= sweep.taps
            continue
        pal.reserve_table(8 * hint(sweep.windows) * (cells.known.size if cells.is_known else 1))
        starts = coordinates(pal, sweep.windows, trailing_axes) * sweep.stride + sweep.start
        cells *= clamp(minimum(starts + sweep.taps, size) - maximum(starts, 0), 1, sweep.taps)
    return cells


def _mean(total: Value, cells: Value) -> Value:
    """`total / cells`. An integer is rounded, with ties away from zero."""
    if total.kind is not Kind.INT:
        return total / to_float(cells)
    dividend = abs(total) + (cells >> 1)
    # Vector units cannot divide. With this many bits, a reciprocal rounded up is exact.
    shift = (dividend.high * cells.high).bit_length()
    if cells.is_known and dividend.high << shift < 2**63:
        size = (dividend * -(-(1 << shift) // cells.known)) >> shift
    else:
        size = quotient(dividend, cells)
    return select(total < 0, -size, size)


def _activation(node: Node) -> Epilogue:
    out, limits = node.output, activation_range(node)
    if out.dtype.kind == "f":
        return real_activation(node)
    low, high = out.code_range if limits[0] == -math.inf else code_bounds(out, limits)
    return lambda codes: clamp(codes, low, high)


def _rescaling(node: Node) -> _Finish | None:
    """The mean of raw codes at the output's scale, if that is another."""
    x, out = node.inputs[0], node.output
    if not (x.is_quantized or out.is_quantized) or not node.profile.pools_rescale:
        return None
    if abs(x.scale - out.scale) <= _SAME_SCALE and x.zero_point == out.zero_point:
        return None
    ratio, output = x.scale / out.scale, (out.zero_point, *code_bounds(out, activation_range(node)))
    return lambda total, cells: scaled_codes(
        total - cells * x.zero_point, ratio / to_float(cells, Kind.FLOAT64), *output
    )
