"""A spectrogram, log-mel energies or MFCCs in float32, by the definitions of `tf.signal`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.front_ends.chain import Chain
from circlet.workbench.front_ends.settings import Settings

_FULL_SCALE = 32768


def add_spectral_features(chain: Chain, settings: Settings) -> None:
    """Each kind goes one stage further than the one before it."""
    chain.then("CAST", "samples", type="float32")
    chain.then("MUL", "windowed", (_hann(settings.window) / _FULL_SCALE).astype(np.float32))
    chain.fft(settings.fft)
    if settings.kind == "spectrogram":
        _add_magnitudes(chain, settings.features, settings.power)
        return
    filters = _mel_filters(settings)
    bins = int(np.flatnonzero(filters.any(axis=0))[-1]) + 1  # the rest would cost flash and time
    start, size = np.array([[0, 0], [1, 2 * bins]], np.int32)
    chain.then("SLICE", "band", start, size, shape=(1, 2 * bins))
    _add_magnitudes(chain, bins, settings.power)
    _add_product(chain, "mel", filters[:, :bins], settings.log_offset)
    chain.then("LOG", "log_mel")
    if settings.kind == "mfcc":
        _add_product(chain, "mfcc", _cosines(settings.coefficients, settings.channels), 0)


def _add_magnitudes(chain: Chain, bins: int, power: int) -> None:
    chain.then("SQUARE", "squares")
    chain.reshape("pairs", 1, bins, 2)
    chain.then("SUM", "power", np.array([2], np.int32), shape=(1, bins), keep_dims=False)
    if power == 1:
        chain.then("SQRT", "magnitude")


def _add_product(chain: Chain, name: str, weights: Array, bias: float) -> None:
    biases = np.full(len(weights), bias, np.float32)
    chain.then("FULLY_CONNECTED", name, weights.astype(np.float32), biases, shape=(1, len(weights)))


def _hann(length: int) -> Array:
    """The periodic window, which `tf.signal.hann_window` makes symmetric if its length is odd."""
    return np.hanning(length + 1 - length % 2)[:length]


def _mel_filters(settings: Settings) -> Array:
    """[channel, bin]: triangles of height 1, evenly spaced on HTK's mel scale."""
    edges = np.linspace(_mel(settings.low), _mel(settings.high), settings.channels + 2)
    bins = _mel(np.fft.rfftfreq(settings.fft, 1 / settings.rate))
    filters: Array = np.maximum(1 - np.abs(bins - edges[1:-1, None]) / (edges[1] - edges[0]), 0)
    filters[:, 0] = 0  # as in HTK, the constant term is left out
    if not filters.any():
        raise InputError("no bin of the FFT lies between --low and --high")
    return filters


def _mel(hertz: ArrayLike) -> Array:
    return np.asarray(1127 * np.log1p(np.divide(hertz, 700)))


def _cosines(coefficients: int, channels: int) -> Array:
    """[coefficient, channel]: the DCT-II, with HTK's scale for every row."""
    angles = np.pi * np.outer(np.arange(coefficients), np.arange(channels) + 0.5) / channels
    return np.asarray(np.sqrt(2 / channels) * np.cos(angles))
