"""Operators that scale a tensor by statistics of its own elements."""

from __future__ import annotations

import math

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import FLOATS, QUANTIZED, form, unary
from circlet.kernels.api.node import Dim, Kernel, Node, Port
from circlet.kernels.api.options import real_option, whole_option
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.api.rows import per_row, sum_per_row
from circlet.kernels.quantization.activation import ACTIVATION_RANGES, activation_range, bound
from circlet.kernels.quantization.checks import require_scales, suits_recipe
from circlet.kernels.quantization.in_float32 import in_float32
from circlet.pal.formula import Value, load, maximum, saturate, value_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View
from circlet.pal.math import fixedmath, floatmath
from circlet.pal.math.fixedpoint import rescale_by

_SMALLEST_L2_NORM = 1e-6
_CODES = f"uint4 {QUANTIZED}".replace(" ", "|")


@operator("L2_NORMALIZATION", unary(FLOATS, QUANTIZED), traits=Trait.ROW_WISE)
def l2_normalize(node: Node) -> Kernel:
    x, out, limits = node.inputs[0], node.output, activation_range(node)
    x.require_axes(1)

    def in_floats(pal: Recorder, result: View, reals: View) -> None:
        norm = per_row(pal, np.float32, reals.shape, "sum", _square(load(reals)), floatmath.sqrt)
        pal.map(result, bound(load(reals) / maximum(norm, _SMALLEST_L2_NORM), limits))

    def inverse_norm(total: Value) -> tuple[Value, Value]:
        mantissa, exponent = fixedmath.inverse_sqrt(total)
        return mantissa, -exponent

    def in_fixed_point(pal: Recorder) -> None:
        steps = _centred(x)
        mantissa, shift = sum_per_row(pal, x.view.shape, _square(steps), inverse_norm)
        # The two types multiply by 128 at different points, and so round differently.
        early = 7 if out.dtype == np.uint8 else 0
        scaled = rescale_by(steps << early, mantissa, (7 - early) - shift)
        pal.map(out.view, saturate(scaled + out.zero_point, out.dtype))

    is_8bit = out.dtype.itemsize == 1 and limits == ACTIVATION_RANGES["NONE"]
    if is_8bit and suits_recipe(node, 1 / 128, out.code_range[0] + 128):
        require_scales(x)
        return Kernel([x.shape], in_fixed_point)
    return in_float32(node, in_floats)


@operator("LOCAL_RESPONSE_NORMALIZATION", unary(FLOATS, QUANTIZED))
def local_response_normalize(node: Node) -> Kernel:
    bias, alpha, beta = (real_option(node, name) for name in ("bias", "alpha", "beta"))
    radius = whole_option(node, "radius")
    node.inputs[0].require_axes(1)

    def record(pal: Recorder, out: View, x: View) -> None:
        reach = min(radius, x.shape[-1] - 1)
        is_short = node.profile.lrn_stops_one_channel_short and reach == radius
        padded = pal.padded(x, [(0, 0)] * (x.rank - 1) + [(reach, reach)], 0.0)
        windows = padded.strided(
            (*x.shape, 2 * reach + (not is_short)), (*padded.strides, padded.strides[-1])
        )
        pal.reduce(
            out,
            "sum",
            _square(load(windows)),
            windows.shape[-1:],
            lambda total: floatmath.power(total * alpha + bias, value_of(-beta, total.kind)) * x,
        )

    return in_float32(node, record)


@operator(
    "INSTANCE_NORM",
    form("T, T, T -> T", T=FLOATS),
    form(f"T, float32|{_CODES}, float32|{_CODES}|int32|int64 -> T", T=QUANTIZED),
    traits=Trait.ROW_WISE,
)
def instance_normalize(node: Node) -> Kernel:
    """Over each channel of each sample. Rank 4 is [N, H, W, C], but rank 3 is [N, C, L]."""
    source, epsilon, limits = node.inputs[0], real_option(node, "epsilon"), activation_range(node)
    source.require_rank(3, 4)
    channel_axis = 3 if source.rank == 4 else 1
    _require_channels(node, source.shape[channel_axis])

    def record(pal: Recorder, out: View, x: View, gamma: View, beta: View) -> None:
        out, x = (view.move_axis(channel_axis, 1) for view in (out, x))
        shape = (*x.shape[:2], math.prod(x.shape[2:]))
        out, x = out.reshape(*shape), x.reshape(*shape)
        deviation = load(x) - per_row(pal, np.float32, shape, "sum", x, lambda total: total / shape[-1])
        scaled = deviation * _inverse_rms(pal, shape, deviation, epsilon)
        pal.map(out, bound(scaled * gamma.reshape(gamma.size, 1) + beta.reshape(beta.size, 1), limits))

    return in_float32(node, record)


@operator(
    "RMS_NORM",
    form("T, T, T? -> T", T=FLOATS),
    form(f"T, float32|{_CODES}, T? -> T", T=QUANTIZED),
    traits=Trait.ROW_WISE,
)
def rms_normalize(node: Node) -> Kernel:
    """Along the last axis. Early files have a third input, which is added."""
    source, epsilon = node.inputs[0], real_option(node, "epsilon")
    source.require_axes(1)
    _require_channels(node, source.shape[-1])

    def record(pal: Recorder, out: View, x: View, gamma: View, beta: View | None = None) -> None:
        scaled = load(x) * _inverse_rms(pal, x.shape, load(x), epsilon) * gamma.reshape(gamma.size)
        pal.map(out, scaled if beta is None else scaled + beta.reshape(beta.size))

    return in_float32(node, record)


def _inverse_rms(pal: Recorder, shape: tuple[int, ...], x: Value, epsilon: float) -> Value:
    return per_row(
        pal,
        np.float32,
        shape,
        "sum",
        _square(x),
        lambda total: 1 / floatmath.sqrt(total / shape[-1] + epsilon),
    )


def _square(x: Value) -> Value:
    return x * x


def _require_channels(node: Node, channels: Dim) -> None:
    for port in filter(None, node.inputs[1:]):
        lengths = [dim for dim in port.shape if dim not in (1, None)]
        if len(lengths) > 1 or (lengths and channels not in (None, lengths[0])):
            raise ModelError(
                f"{port} has shape {shapes.show(port.shape)}, but must hold one number, or one for each "
                f"channel of {node.inputs[0]} of shape {shapes.show(node.inputs[0].shape)}"
            )


def _centred(port: Port) -> Value:
    """An input's codes less its zero point."""
    return load(port.view) - port.zero_point
