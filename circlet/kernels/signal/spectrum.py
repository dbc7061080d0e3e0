"""The steps around the FFT: headroom before it, and energies by channel after it."""

from __future__ import annotations

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Kernel, Node, Port
from circlet.kernels.api.options import whole_option
from circlet.kernels.api.registry import operator
from circlet.pal.formula import Value, bit_length, clamp, equal, load, look_up, maximum, select, value_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array

_CHANNEL_GROUPS, _LEAST_GROUP = 5, 8


@operator("SignalFftAutoScale", form("int16 -> int16, int32"), is_custom=True)
def fft_auto_scale(node: Node) -> Kernel:
    """The samples shifted left as far as they go, and the number of bits."""
    (x,), (out, bits) = node.inputs, node.outputs
    x.require_rank(1)

    def headroom(peak: Value) -> Value:
        return select(equal(peak, 0), 0, maximum(15 - bit_length(peak), 0))

    def execute(pal: Recorder) -> None:
        pal.reduce(bits.view, "maximum", abs(load(x.view)), x.view.shape, headroom)
        pal.map(out.view, load(x.view) << clamp(bits.view, 0, 15))

    return Kernel([x.shape, ()], execute)


@operator("SignalEnergy", form("int16 -> uint32"), is_custom=True)
def energy(node: Node) -> Kernel:
    """The squared magnitudes of a range of bins, and zeros outside it."""
    (x,), out = node.inputs, node.output
    x.require_rank(1)
    bins = shapes.derive(lambda parts: parts // 2, x.shape[0])
    end = whole_option(node, "end_index", 0, 2**31 - 1 if bins is None else bins)
    start = whole_option(node, "start_index", 0, end)

    def execute(pal: Recorder) -> None:
        real, imaginary = (load(x.view.slice(0, 2 * start + part, end - start, 2)) for part in (0, 1))
        pal.map(out.view.slice(0, 0, start), 0)
        pal.map(out.view.slice(0, start, end - start), real * real + imaginary * imaginary)
        pal.map(out.view.slice(0, end, out.view.size - end), 0)

    return Kernel([(bins,)], execute)


@operator("SignalFilterBank", form("uint32, int16, int16, int16, int16, int16 -> uint64"), is_custom=True)
def filter_bank(node: Node) -> Kernel:
    """Triangular filters: channel c is band c by the "unweights", plus band c + 1 by the weights."""
    (x, weights, unweights, *layout), out = node.inputs, node.output
    channels = whole_option(node, "num_channels")
    for port in node.inputs:
        port.require_rank(1)
    tables = [_band_table(port, channels + 1) for port in layout]
    first_bins, first_weights, widths = tables
    if first_bins is None or first_weights is None or widths is None:
        return Kernel([(channels,)])
    widest = max(int(widths.max()), 0)
    node.environment.limits.check("tensor_bytes", 8 * widths.size * widest, "the byte size of its bands")
    offsets = np.arange(widest)
    is_inside = offsets < widths
    bins, taps = (np.where(is_inside, first + offsets, 0) for first in (first_bins, first_weights))
    for port, indices in ((x, bins), (weights, taps), (unweights, taps)):
        length = port.shape[0]
        if widest and length is not None and not 0 <= indices.min() <= indices.max() < length:
            raise ModelError(f"its bands reach from {indices.min()} to {indices.max()}, outside {port}")

    def side(slope: Port, bands: slice, width: int) -> Value:
        part = bands, slice(width)
        gains = look_up(slope.view, value_of(taps[part])) * is_inside[part].astype(np.int8)
        return look_up(x.view, value_of(bins[part])) * gains

    def execute(pal: Recorder) -> None:
        # Bands widen with frequency, so each group of channels sums only as far as its own widest.
        for start in range(0, channels, size := max(-(-channels // _CHANNEL_GROUPS), _LEAST_GROUP)):
            stop = min(start + size, channels)
            width = max(int(widths[start : stop + 1].max()), 0)
            lower, upper = slice(start, stop), slice(start + 1, stop + 1)
            terms = side(unweights, lower, width) + side(weights, upper, width) if width else 0
            pal.reduce(out.view.slice(0, start, stop - start), "sum", terms, [width])

    return Kernel([(channels,)], execute)


def _band_table(port: Port, bands: int) -> Array | None:
    """One number for each band, as a column."""
    if port.shape[0] is not None and port.shape[0] < bands:
        raise ModelError(f"{port} has {port.shape[0]} elements, but {bands - 1} channels need {bands}")
    table = port.need()
    return None if table is None else table[:bands, None].astype(np.int64)
