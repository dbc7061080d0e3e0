"""TFLite Micro's microfrontend library as a graph of its Signal operators, which share its arithmetic.

The library works out its tables in float32. So does this module, step for step, since the last bit of a
table decides features.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.front_ends.chain import Chain
from circlet.workbench.front_ends.settings import Settings

# The library's defaults, which ESPHome and micro_speech keep. "Bits" are those after the binary point.
_WEIGHT_BITS = 12
_NOISE_BITS, _SHARE_BITS = 10, 14
_EVEN_SMOOTHING, _ODD_SMOOTHING, _LEAST_SIGNAL = (
    int(share * 2**_SHARE_BITS) for share in (0.025, 0.06, 0.05)
)
_GAIN_BITS, _SNR_BITS = 21, 12
_GAIN_STRENGTH, _GAIN_OFFSET = 0.95, 80
_LOG_SCALE = 64
_UNITS_PER_FEATURE = 25.6
"""Training divides the library's integers by this, to get features of about 0 to 26."""
_UNITS_PER_256_CODES = 666
"""25.6 times 26, as firmware rounds it."""


def add_microfrontend(chain: Chain, settings: Settings) -> None:
    graph, channels = chain.graph, settings.channels
    shift = graph.tensor("int32", (), name="headroom")
    noise = graph.tensor("uint32", (channels,), name="noise")
    # What the FFT's division by its length, and the root of the weights' scale, leave to make up.
    correction_bits = settings.fft.bit_length() - 1 - _WEIGHT_BITS // 2
    weights, unweights, edges = _filter_bank(settings)
    layout = (np.asarray(table, np.int16) for table in (edges[:-1], edges[:-1] - edges[0], np.diff(edges)))

    chain.then("SignalWindow", "windowed", _hann(settings.window), shift=_WEIGHT_BITS)
    chain.reshape("flat", settings.window)
    chain.then("SignalFftAutoScale", "scaled", also=shift)
    chain.fft(settings.fft)
    bins = (settings.fft // 2 + 1,)
    chain.then("SignalEnergy", "energy", type="uint32", shape=bins, start_index=edges[0], end_index=edges[-1])
    chain.then(
        "SignalFilterBank",
        "mel",
        weights,
        unweights,
        *layout,
        type="uint64",
        shape=(channels,),
        num_channels=channels,
    )
    chain.then("SignalFilterBankSquareRoot", "amplitude", shift, type="uint32")
    chain.then(
        "SignalFilterBankSpectralSubtraction",
        "denoised",
        also=noise,
        num_channels=channels,
        smoothing=_EVEN_SMOOTHING,
        one_minus_smoothing=2**_SHARE_BITS - _EVEN_SMOOTHING,
        alternate_smoothing=_ODD_SMOOTHING,
        alternate_one_minus_smoothing=2**_SHARE_BITS - _ODD_SMOOTHING,
        smoothing_bits=_NOISE_BITS,
        min_signal_remaining=_LEAST_SIGNAL,
        clamping=False,
        spectral_subtraction_bits=_SHARE_BITS,
    )
    if not settings.no_pcan:
        gains = _gain_table(_NOISE_BITS - correction_bits)
        chain.then("SignalPCAN", "levelled", noise, gains, snr_shift=_GAIN_BITS - correction_bits - _SNR_BITS)
    chain.then(
        "SignalFilterBankLog",
        "log",
        type="int16",
        output_scale=_LOG_SCALE,
        input_correction_bits=correction_bits,
    )
    if settings.int8:
        _add_codes(chain)
    else:
        chain.then("CAST", "units", type="float32")
        chain.then("MUL", "real", np.float32(1 / _UNITS_PER_FEATURE))


def _add_codes(chain: Chain) -> None:
    chain.then("CAST", "units", type="int32")
    chain.then("MUL", "widened", np.int32(256))
    chain.then("ADD", "rounded", np.int32(_UNITS_PER_256_CODES // 2))
    chain.then("DIV", "levels", np.int32(_UNITS_PER_256_CODES))
    chain.then("ADD", "centred", np.int32(-128))
    chain.then("MINIMUM", "clamped", np.int32(127))
    chain.then("CAST", "codes", type="int8")


def _hann(length: int) -> Array:
    angles = np.float32(2 * np.pi) / np.float32(length) * (np.arange(length, dtype=np.float32) + 0.5)
    return _fixed(0.5 - 0.5 * _single(np.cos(angles, dtype=np.float64)))


def _filter_bank(settings: Settings) -> tuple[Array, Array, Array]:
    """Each bin's weight in the channel that falls across it and in the one that rises; and the first bin of
    each band between two channels' centres, with the end of the last."""
    low, high = _mel(settings.low), _mel(settings.high)
    bands = settings.channels + 1
    centres = low + (high - low) / np.float32(bands) * np.arange(bands + 1, dtype=np.float32)
    hertz_per_bin = np.float32(settings.rate / settings.fft)
    mels = _mel(np.arange(settings.fft // 2 + 1, dtype=np.float32) * hertz_per_bin)
    first = int(1.5 + np.float32(settings.low) / hertz_per_bin)
    edges = np.maximum([first, *np.searchsorted(mels, centres[1:], side="right")], first)
    if not first < edges[-1] < len(mels):
        raise InputError(
            "the microfrontend needs bins between --low and --high, and --high below half of --rate"
        )
    band = np.repeat(np.arange(bands), np.diff(edges))
    falling = (centres[band + 1] - mels[first : edges[-1]]) / (centres[band + 1] - centres[band])
    return _fixed(falling), _fixed(1 - falling), edges


def _gain_table(noise_bits: int) -> Array:
    """The gains for noise of 0 and 1; then, for each longer bit length, a parabola through three gains."""

    def gain(noise: ArrayLike) -> Array:
        base = _single(noise) / 2**noise_bits + _GAIN_OFFSET
        gains = 2**_GAIN_BITS * _single(np.power(base, -np.float32(_GAIN_STRENGTH), dtype=np.float64))
        return np.asarray(np.minimum(gains + 0.5, 2**15 - 1), np.int16)

    start, middle, end = (gain(2.0 ** np.arange(1, 32) * place) for place in (1, 1.5, 2))
    linear = 4 * (middle - start) - (end - start)
    parabolas = np.stack([start, linear, end - start - linear, np.zeros_like(start)], axis=1)
    return np.append(gain([0, 1]), parabolas.ravel()[:-1])


def _mel(hertz: ArrayLike) -> Array:
    return _single(1127 * _single(np.log1p(_single(hertz) / 700, dtype=np.float64)))


def _single(values: ArrayLike) -> Array:
    """Rounding a float64 result gives the same float32 on every machine."""
    return np.asarray(values, np.float32)


def _fixed(weights: Array) -> Array:
    return np.asarray(np.floor(weights * 2**_WEIGHT_BITS + 0.5), np.int16)
