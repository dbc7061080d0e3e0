"""What follows the filter bank, channel by channel: root, noise reduction, gain control and logarithm.

Devices compute these in unsigned 32-bit arithmetic, and the formulas wrap wherever that does.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.options import option, whole_option
from circlet.kernels.api.registry import operator
from circlet.kernels.api.streaming import private_state, streaming_operator
from circlet.pal.formula import (
    Kind,
    Value,
    bit_length,
    check_range,
    clamp,
    equal,
    load,
    look_up,
    maximum,
    minimum,
    select,
    to_float,
    to_int,
    wrap,
)
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, View
from circlet.pal.math.floatmath import sqrt

_LN2 = 45426
"""ln 2, with 16 fraction bits."""
_LARGEST_STEP = 2**11
"""More than the error of a float32 square root of a uint64."""
_GAIN_TABLE_LENGTH = 125
"""Two gains for noise of 0 and 1, and a parabola in every four entries for each longer bit length."""


def _uint32(x: Value) -> Value:
    return wrap(x, np.uint32)


@operator("SignalFilterBankSquareRoot", form("uint64, int32 -> uint32"), is_custom=True)
def square_root(node: Node) -> Kernel:
    (x, bits), out = node.inputs, node.output
    x.require_rank(1)
    shapes.require_single(bits)

    def execute(pal: Recorder) -> None:
        shift = check_range(load(bits.view.reshape()), 0, 31, f"the shift in {bits} must be from 0 to 31")
        pal.map(out.view, _nearest_root(load(x.view)) >> shift)

    return Kernel([x.shape], execute)


def _nearest_root(x: Value) -> Value:
    """The square root of a uint64, which a formula holds as signed. That of a 32-bit number keeps to 16 bits.

    Devices have no float64. So a float32 root gives the first 22 bits or so, and its exact remainder the
    rest. `root` is then the true root rounded down, or at least the nearest integer or the one before that.
    """
    real = sqrt(_as_float32((x >> 42) & (2**22 - 1), _as_float32((x >> 21) & (2**21 - 1), x, 21), 42))
    quarter = to_int(real * 0.25, 0, 2**30)
    remainder = x - (quarter * quarter << 4)
    step = _as_float32(wrap(remainder >> 21, np.int32), remainder, 21) / maximum(
        real + to_float(quarter) * 4, 1
    )
    root = (quarter << 2) + to_int(step + _LARGEST_STEP, 0, 2 * _LARGEST_STEP) - _LARGEST_STEP
    nearest = root + select(x - root * root > root, 1, 0)
    return clamp(nearest, 0, select(equal(x >> 32, 0), 2**16 - 1, 2**32 - 1))


def _as_float32(high: Value, low: Value, bits: int) -> Value:
    """`high * 2^bits`, plus a float `low` or so many bits of an integer one. No part needs a 64-bit cast."""
    return to_float(high) * 2.0**bits + to_float(low & (2**bits - 1) if low.kind is Kind.INT else low)


@streaming_operator("SignalFilterBankSpectralSubtraction", form("uint32 -> uint32, uint32"))
def spectral_subtraction(node: Node) -> Kernel:
    """The signal less a running estimate of the noise, and that estimate."""
    (x,), (out, noise_out) = node.inputs, node.outputs
    channels = whole_option(node, "num_channels")
    shape = shapes.require_shape(x, channels)
    noise = private_state(node, "noise estimate", np.uint32, shape)
    extra_bits = whole_option(node, "smoothing_bits", 0, 31)
    fraction_bits = whole_option(node, "spectral_subtraction_bits", 0, 32)
    least_share = whole_option(node, "min_signal_remaining")
    is_clamped = option(node, "clamping", bool, False)
    even_and_odd = [
        [whole_option(node, name), whole_option(node, f"alternate_{name}")]
        for name in ("smoothing", "one_minus_smoothing")
    ]

    def execute(pal: Recorder) -> None:
        new_share, old_share = (np.resize(shares, channels) for shares in even_and_odd)
        signal = _uint32(load(x.view) << extra_bits)
        estimate = _uint32((signal * new_share + load(noise) * old_share) >> fraction_bits)
        pal.map(noise_out.view, minimum(estimate, signal) if is_clamped else estimate)
        pal.map(noise, noise_out.view)
        floor = _uint32(load(x.view) * least_share >> fraction_bits)
        pal.map(out.view, maximum((signal - noise_out.view) >> extra_bits, floor))

    return Kernel([shape, shape], execute)


@operator("SignalPCAN", form("uint32, uint32, int16 -> uint32"), is_custom=True)
def pcan(node: Node) -> Kernel:
    """Per-channel amplitude normalization: a gain that falls with the noise, then a soft threshold."""
    (x, noise, gains), out = node.inputs, node.output
    snr_shift = whole_option(node, "snr_shift", 0, 32)
    x.require_rank(1)
    shape = shapes.require_shape(noise, *x.shape)
    (length,) = shapes.require_shape(gains, None)
    if length is not None and length < _GAIN_TABLE_LENGTH:
        raise ModelError(f"{gains} has {length} elements, but a table of gains has {_GAIN_TABLE_LENGTH}")

    def execute(pal: Recorder) -> None:
        snr = _uint32(load(x.view) * _uint32(_gain(load(noise.view), gains.view)) >> snr_shift)
        quiet = minimum(snr, 2**13)
        pal.map(out.view, select(snr < 2**13, quiet * quiet >> 20, (snr >> 6) - 64))

    return Kernel([shape], execute)


def _gain(noise: Value, table: View) -> Value:
    bits = bit_length(maximum(noise, 2))
    fraction = (noise << 11 >> bits) & 1023
    constant, linear, square = (look_up(table, 4 * bits - 6 + power) for power in range(3))
    rise = wrap(((square * fraction >> 5) + (linear << 5)) * fraction + 2**14, np.int32) >> 15
    return select(noise < 2, look_up(table, minimum(noise, 1)), wrap(constant + rise, np.int16))


@operator("SignalFilterBankLog", form("uint32 -> int16"), is_custom=True)
def log(node: Node) -> Kernel:
    (x,), out = node.inputs, node.output
    x.require_rank(1)
    correction_bits = whole_option(node, "input_correction_bits", 0, 31)
    scale = whole_option(node, "output_scale")

    def execute(pal: Recorder) -> None:
        log2 = _log2(maximum(_uint32(load(x.view) << correction_bits), 1))
        natural = (log2 * _LN2 + 2**15) >> 16
        pal.map(out.view, minimum(_uint32(natural * scale + 2**15) >> 16, 2**15 - 1))

    return Kernel([x.shape], execute)


def _log2(x: Value) -> Value:
    """The binary logarithm, with 16 fraction bits."""
    whole = bit_length(x) - 1
    fraction = (x << 16 >> whole) & 0xFFFF
    below, above = (look_up(_log2_corrections(), (fraction >> 9) + side) for side in (0, 1))
    return (whole << 16) + fraction + below + ((above - below) * (fraction & 511) >> 16)


@cache
def _log2_corrections() -> Array:
    """How far log2(1 + f) lies above f, at the ends of 128 segments."""
    fractions = np.arange(129) / 128
    return np.asarray(np.rint(2**16 * (np.log2(1 + fractions) - fractions)), np.int16)
