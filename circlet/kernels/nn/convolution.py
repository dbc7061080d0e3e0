"""Convolutions: a matrix product of the filter with a view of the input's windows."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Dim, Kernel, Node, Shape
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.nn.weighted import arithmetic_of, layer_forms
from circlet.kernels.nn.weighted.factors import Factors
from circlet.kernels.nn.weighted.layer import Hybrid, WeightedLayer
from circlet.kernels.nn.windows import (
    Sweep,
    padded_windows,
    spatial_axes,
    sweeps_over,
    window_counts,
)
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View


@operator("CONV_2D", *layer_forms(), traits=Trait.ROW_WISE)
def conv_2d(node: Node) -> Kernel:
    x, weights, bias = node.inputs
    x.require_rank(4)
    weights.require_rank(4)
    scales = set() if weights.quantization is None else set(weights.quantization.scale.tolist())
    is_symmetric = len(scales) == 1 and x.shape[3] == weights.shape[3]
    hybrid = Hybrid.SYMMETRIC if is_symmetric else Hybrid.ASYMMETRIC_IN_TURN
    layer = WeightedLayer(
        node,
        x,
        weights,
        bias,
        node.output,
        axis=0,
        hybrid=hybrid,
        fuses_tanh=node.profile.conv_fuses_tanh,
        sums_rows_cheaply=weights.shape[3] != 1,
    )
    return _convolution(layer, "hw", (1, 2, 3, 0))


@operator("DEPTHWISE_CONV_2D", *layer_forms(), traits=Trait.ROW_WISE)
def depthwise_conv_2d(node: Node) -> Kernel:
    """A convolution with a group for each channel. As in LiteRT, the shapes give the depth multiplier."""
    x, weights, bias = node.inputs
    x.require_rank(4)
    shapes.require_shape(weights, 1, None, None, None)
    return _convolution(WeightedLayer(node, x, weights, bias, node.output, axis=3), "hw", (1, 2, 0, 3))


@operator("CONV_3D", form("float32, float32|float16, float32|float16? -> float32"), traits=Trait.ROW_WISE)
def conv_3d(node: Node) -> Kernel:
    x, weights, bias = node.inputs
    x.require_rank(5)
    weights.require_rank(5)
    return _convolution(WeightedLayer(node, x, weights, bias, node.output, axis=4), "dhw", (0, 1, 2, 3, 4))


def _convolution(layer: WeightedLayer, axis_names: str, order: Sequence[int]) -> Kernel:
    """`order` transposes the weights to [*taps, input channels of a group, output channels]."""
    node, x, weights, out = layer.node, layer.x, layer.weights, layer.out
    arithmetic = arithmetic_of(layer)
    axes = spatial_axes(node, axis_names)
    *taps, group_depth, _ = (weights.shape[axis] for axis in order)
    _require_whole_groups(node, group_depth, arithmetic.channels)
    shape: Shape = (x.shape[0], *window_counts(axes, x.shape[1:-1], tuple(taps)), arithmetic.channels)

    def execute(pal: Recorder) -> None:
        factors = arithmetic.factors(pal, x.view, x.rank - 1)
        filters = factors.weights.transpose(*order)
        sweeps = sweeps_over(x.view, axes, filters.shape[:-2])
        for axis, sweep in enumerate(sweeps):
            filters = filters.slice(axis, sweep.skipped, sweep.taps)
        is_depthwise = group_depth == 1 and x.shape[-1] != 1
        (_depthwise if is_depthwise else _grouped)(pal, out.view, factors, filters, sweeps)

    return Kernel([shape], execute, multiply_adds=shapes.element_count((*shape, *taps, group_depth)) or 0)


def _require_whole_groups(node: Node, group_depth: Dim, channels: Dim) -> None:
    x, weights, _ = node.inputs
    depth = x.shape[-1]
    if depth is None or group_depth is None or depth == group_depth:
        return
    if not depth or not group_depth or depth % group_depth:
        raise ModelError(f"the filter {weights} has {group_depth} input channels, but {x} has {depth}")
    if channels is not None and channels % (depth // group_depth):
        raise ModelError(
            f"the filter {weights} has {channels} output channels, which do not divide among the "
            f"{depth // group_depth} groups that the {depth} channels of {x} form"
        )


def _grouped(pal: Recorder, out: View, factors: Factors, filters: View, sweeps: list[Sweep]) -> None:
    views = [out, padded_windows(pal, factors.x, sweeps, factors.zero), filters]
    groups = factors.x.shape[-1] // filters.shape[-2] if filters.shape[-2] else 1
    if groups > 1:
        views = [v.reshape(*v.shape[:-1], groups, v.shape[-1] // groups).move_axis(-2, 0) for v in views]
    factors.dot(pal, views[0], views[1], views[2], groups)


def _depthwise(pal: Recorder, out: View, factors: Factors, filters: View, sweeps: list[Sweep]) -> None:
    x = factors.x
    multiplier = out.shape[-1] // x.shape[-1]
    if multiplier > 1:
        # Each output channel gets an input channel of its own.
        repeated = x.reshape(*x.shape, 1).broadcast((*x.shape, multiplier))
        x = pal.computed(x.dtype, repeated.shape, repeated).reshape(*x.shape[:-1], out.shape[-1])
    factors.depthwise(pal, out, padded_windows(pal, x, sweeps, factors.zero), filters.at(-2, 0))
