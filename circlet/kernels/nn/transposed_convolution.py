"""Transposed convolutions, in which input i adds to output `i * stride + tap * dilation - padding`.

The outputs whose positions are equal modulo the stride form a phase. They all meet the same few taps,
so each phase is an ordinary convolution into a strided view of the output, and nothing is multiplied
by a stuffed zero. Neighbouring phases that read the same inputs are batched into one product.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Dim, Kernel, Node, Port, Shape
from circlet.kernels.api.operands import need_vector
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.nn.weighted import arithmetic_of, layer_forms
from circlet.kernels.nn.weighted.factors import Factors
from circlet.kernels.nn.weighted.layer import Hybrid, Rounding, WeightedLayer
from circlet.kernels.nn.windows import Axis, Sweep, border, spatial_axes, window_counts, windows
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View
from circlet.schema.model import TensorType

_MEDIAPIPE_OPTIONS = struct.Struct("<3i")


@operator(
    "TRANSPOSE_CONV",
    *layer_forms("int32, {weights}, {x}, {bias}?"),
    form("int32, int8, int16, int16 -> int16"),
    traits=Trait.ROW_WISE,
    shape_input=0,
)
def transpose_conv(node: Node) -> Kernel:
    wanted, weights, x, bias = node.inputs
    x.require_rank(4)
    weights.require_rank(4)
    is_wide = x.type is TensorType.INT16 and not bias and not node.profile.transpose_conv_reads_bias_type
    rounding = Rounding.WIDE if is_wide else None
    layer = WeightedLayer(node, x, weights, bias, node.output, 0, Hybrid.ASYMMETRIC_IN_TURN, rounding)
    axes, must_lead_back = spatial_axes(node, "hw"), node.profile.transpose_conv_checks_shape
    return _transposed(layer, axes, (1, 2, 3, 0), need_vector(wanted, 4), must_lead_back)


@operator("CONV_3D_TRANSPOSE", form("int32, float32|float16, float32, float32|float16? -> float32"))
def conv_3d_transpose(node: Node) -> Kernel:
    wanted, weights, x, bias = node.inputs
    x.require_rank(5)
    weights.require_rank(5)
    layer = WeightedLayer(node, x, weights, bias, node.output, axis=3)
    return _transposed(layer, spatial_axes(node, "dhw"), (0, 1, 2, 4, 3), need_vector(wanted, 5))


@operator("Convolution2DTransposeBias", form("float32, float32, float32 -> float32"), is_custom=True)
def mediapipe_transpose_conv(node: Node) -> Kernel:
    """MediaPipe's. Its options are a C struct, and only the output tensor states the output's shape."""
    (x, weights, bias), out = node.inputs, node.output
    x.require_rank(4)
    weights.require_rank(4)
    if len(node.custom_options) < _MEDIAPIPE_OPTIONS.size:
        raise ModelError(
            f"its options have {len(node.custom_options)} bytes, too few for a padding and two strides"
        )
    padding, stride_w, stride_h = _MEDIAPIPE_OPTIONS.unpack_from(node.custom_options)
    options = {
        "padding": {1: "SAME", 2: "VALID"}.get(padding, padding),
        "stride_w": stride_w,
        "stride_h": stride_h,
    }
    axes = spatial_axes(replace(node, options=options), "hw")
    if x.shape[1:3] == x.tensor.shape[1:3] and len(out.tensor.shape) == 4:
        image: Shape = out.tensor.shape[1:3]
    else:
        image = tuple(
            map(shapes.derive, (axis.transposed_size for axis in axes), x.shape[1:3], weights.shape[1:3])
        )
    return _transposed(
        WeightedLayer(node, x, weights, bias, out, axis=0), axes, (1, 2, 3, 0), (None, *image, None)
    )


def _transposed(
    layer: WeightedLayer, axes: Sequence[Axis], order: Sequence[int], dims: Shape, must_lead_back: bool = True
) -> Kernel:
    """`order` transposes the weights to [*taps, input channels, output channels].

    `dims` is the output's shape. Unless the forward convolution `must_lead_back` from it to the input's,
    the result is cropped or extended to it.
    """
    x, weights, out, arithmetic = layer.x, layer.weights, layer.out, arithmetic_of(layer)
    *taps, depth, _ = (weights.shape[axis] for axis in order)
    shapes.agree(
        depth, x.shape[-1], f"the filter {weights} has {depth} input channels, but {x} has {x.shape[-1]}"
    )
    shape = _output_shape(x, dims, arithmetic.channels, axes, tuple(taps), must_lead_back)

    def execute(pal: Recorder) -> None:
        factors = arithmetic.factors(pal, x.view, x.rank - 1)
        _record(pal, out.view, factors, factors.weights.transpose(*order), axes)

    return Kernel([shape], execute, multiply_adds=shapes.element_count((*x.shape, *taps, shape[-1])) or 0)


def _output_shape(
    x: Port, dims: Shape, channels: Dim, axes: Sequence[Axis], taps: Shape, must_lead_back: bool
) -> Shape:
    complaint = (
        f"the output shape {shapes.show(dims)} does not suit {x} of shape {shapes.show(x.shape)} "
        f"and a filter of {shapes.show(taps)} with {channels} output channels"
    )
    if any(dim is not None and dim < 0 for dim in dims):
        raise ModelError(complaint)
    forward = window_counts(axes, dims[1:-1] if must_lead_back else (None,) * len(axes), taps)
    for found, size in zip(forward, x.shape[1:-1], strict=True):
        shapes.agree(found, size, complaint)
    batch, channels = (
        shapes.agree(dims[0], x.shape[0], complaint),
        shapes.agree(dims[-1], channels, complaint),
    )
    return (batch, *dims[1:-1], channels)


class _Phases(NamedTuple):
    """`width` phases from `first` on. Each uses the taps that follow those of the one before."""

    first: int
    width: int
    sweep: Sweep
    """Over the input. It meets the filter's taps backwards."""
    last_tap: int
    tap_step: int


def _record(pal: Recorder, out: View, factors: Factors, filters: View, axes: Sequence[Axis]) -> None:
    sizes = factors.x.shape[1:-1]
    phases = [list(runs) for runs in map(_phases, axes, sizes, filters.shape, out.shape[1:])]
    pal.limits.check("nodes", math.prod(map(len, phases)), "the number of its stride phases")
    edges = [border(size, *(run.sweep for run in runs)) for size, runs in zip(sizes, phases, strict=True)]
    padding = [(0, 0), *edges, (0, 0)]
    padded = pal.padded(factors.x, padding, factors.zero)
    for runs in itertools.product(*phases):
        part, taps = out, filters
        for index, (run, axis) in enumerate(zip(runs, axes, strict=True)):
            count = run.sweep.windows
            part = part.slice(index + 1, run.first, count, axis.stride if count > 1 else 1)
            taps = taps.slice(index, run.last_tap, run.sweep.taps, -run.tap_step if run.sweep.taps > 1 else 1)
        patches = windows(padded, padding, [run.sweep for run in runs])
        batch = [index for index, run in enumerate(runs) if run.width > 1]
        widths = [runs[index].width for index in batch]
        factors.dot(
            pal,
            part.strided((*widths, *part.shape), (*(out.strides[i + 1] for i in batch), *part.strides)),
            patches.broadcast((*widths, *patches.shape)),
            taps.strided((*widths, *taps.shape), (*(filters.strides[i] for i in batch), *taps.strides)),
        )


def _phases(axis: Axis, size: int, taps: int, out_size: int) -> Iterator[_Phases]:
    """Runs of phases that cover an axis of the output once. Their number is bounded by the taps."""
    stride, dilation, padding = axis.stride, axis.dilation, int(axis.leading_padding(out_size, taps))
    common, phase_count = math.gcd(stride, dilation), int(min(stride, out_size))
    tap_step = stride // common
    first_taps = {(tap * dilation - padding) % stride: tap for tap in range(min(taps, tap_step))}
    cuts = {0, phase_count, int(out_size % stride), *first_taps, *(phase + 1 for phase in first_taps)}

    def between(phase: int, end: int) -> _Phases:
        own = range(first_taps.get(phase, taps), taps, tap_step)
        last = own[-1] if own else 0
        start, count = (phase + padding - last * dilation) // stride, -((phase - out_size) // stride)
        sweep = Sweep(count, len(own), start, 1, dilation // common).within(size)
        return _Phases(phase, end - phase, sweep, last - sweep.skipped * tap_step, tap_step)

    ordered = sorted(cut for cut in cuts if cut <= phase_count)
    pieces = itertools.starmap(between, itertools.pairwise(ordered))
    for _, group in itertools.groupby(pieces, lambda p: (p.sweep, p.sweep.taps and p.last_tap - p.first)):
        run = list(group)
        yield run[0]._replace(width=sum(piece.width for piece in run))
