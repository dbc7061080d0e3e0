"""Real FFTs with the rounding of KISS FFT, which TFLite Micro uses.

A real transform of length 2n is a complex one of length n, with even and odd samples as the two parts,
and one pass that tells the two apart. The complex one is a mixed-radix decimation in time. In fixed
point each stage divides by its radix, so both directions come out divided by the length.

Complex arrays are views of shape [..., part, row, column], with the real part first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.operands import need_vector
from circlet.kernels.api.options import whole_option
from circlet.kernels.api.registry import operator
from circlet.kernels.signal.frames import split_last
from circlet.pal.formula import Value, load, wrap
from circlet.pal.ir.recorder import Epilogue, Recorder, unchanged
from circlet.pal.ir.views import Array, View, complex_parts

_FORM = form("T -> T", T="float32 int16 int32")
_LONGEST = 2**20
_CONJUGATE = np.array([1, -1]).reshape(2, 1, 1)
"""Times a number, its conjugate; times a number with its parts swapped, the number times -i."""


@operator("SignalRfft", _FORM, is_custom=True)
def rfft(node: Node) -> Kernel:
    """The last axis, padded with zeros, becomes pairs of real and imaginary parts."""
    (x,), out = node.inputs, node.output
    outer, (samples,) = split_last(x)
    fft = _Fft.of(node, is_inverse=False)
    if samples is not None and samples > fft.length:
        raise ModelError(f"{x} has {samples} samples, more than its fft_length of {fft.length}")

    def execute(pal: Recorder) -> None:
        padding = [(0, 0)] * len(outer) + [(0, fft.length - x.view.shape[-1])]
        fft.forward(pal, _as_complex(out.view), _as_complex(pal.padded(x.view, padding, 0)))

    return Kernel([(*outer, fft.length + 2)], execute)


@operator("SignalIrfft", _FORM, is_custom=True)
def irfft(node: Node) -> Kernel:
    (x,), out = node.inputs, node.output
    outer, _ = split_last(x)
    fft = _Fft.of(node, is_inverse=True)
    shapes.require_shape(x, *outer, fft.length + 2)
    return Kernel(
        [(*outer, fft.length)], lambda pal: fft.inverse(pal, _as_complex(out.view), _as_complex(x.view))
    )


@operator("RFFT2D", form("float32, int32 -> complex64"))
def rfft_2d(node: Node) -> Kernel:
    """The last two axes are cut or padded to the given lengths. Of the last, half the bins are kept."""
    (x, lengths), out = node.inputs, node.output
    x.require_axes(2)
    height, width = need_vector(lengths, 2)
    if height is None or width is None:
        return Kernel([(*x.shape[:-2], None, None)])
    if height < 1 or width < 2 or width & (width - 1) or height & (height - 1):
        raise ModelError(f"its lengths are {height} and {width}; they must be powers of two, the last from 2")
    if max(height, width) > _LONGEST:
        raise UnsupportedError(f"its lengths are {height:,} and {width:,}; up to {_LONGEST:,} is implemented")
    across, down = (node.once(n, partial(_plan, x.dtype, n, False)) for n in (width, 2 * height))

    def execute(pal: Recorder) -> None:
        *outer, rows, columns = x.view.shape
        kept = x.view.reshape(math.prod(outer), rows, columns)
        kept = kept.slice(1, 0, min(rows, height)).slice(2, 0, min(columns, width))
        samples = pal.temporary(x.dtype, (kept.shape[0], height, width))
        pal.pad(samples, kept, [(0, 0), (0, height - kept.shape[1]), (0, width - kept.shape[2])], 0)
        result = complex_parts(out.view).reshape(kept.shape[0], height, width // 2 + 1, 2)
        spectra = result if height == 1 else pal.temporary(x.dtype, result.shape)
        across.forward(
            pal, _as_complex(spectra.reshape(kept.shape[0] * height, width + 2)), _as_complex(samples)
        )
        if height > 1:
            turned = spectra.move_axis(1, -1)
            lines = pal.computed(x.dtype, turned.shape, turned).reshape(
                math.prod(turned.shape[:2]), 2, 1, height
            )
            pal.map(result.move_axis(1, -1), down.complex_transform(pal, lines).reshape(*turned.shape))

    return Kernel([(*x.shape[:-2], height, width // 2 + 1)], execute)


def _as_complex(pairs: View) -> View:
    return pairs.reshape(math.prod(pairs.shape[:-1]), 1, pairs.shape[-1] // 2, 2).move_axis(-1, 1)


def _swapped(numbers: View) -> View:
    return numbers.slice(1, 1, 2, -1)


@dataclass(frozen=True)
class _Fft:
    dtype: np.dtype[Any]
    length: int
    is_inverse: bool
    radices: Sequence[int]
    """The radix of each stage, in the order that they run."""
    twiddles: Array
    """[part, k]: the kth power of the complex transform's root of unity."""
    split_twiddles: Array
    """[part, k - 1]: what the pass between the complex and the real transform turns bin k by."""

    @staticmethod
    def of(node: Node, is_inverse: bool) -> _Fft:
        return node.once("plan", lambda: _plan(node.output.dtype, _length(node), is_inverse))

    def forward(self, pal: Recorder, spectrum: View, samples: View) -> None:
        n = self.length // 2
        bins = self.complex_transform(pal, samples)
        even, odd = (self._divided(load(bins.at(3, 0).slice(1, part, 1)), 2) for part in (0, 1))
        ends = spectrum.at(2, 0).slice(2, 0, 2, n)
        pal.map(ends.slice(1, 0, 1), even + odd * np.array([1, -1]))
        pal.map(ends.slice(1, 1, 1), 0)
        self._mix_mirrored(pal, spectrum, bins, self._halved)

    def inverse(self, pal: Recorder, samples: View, spectrum: View) -> None:
        n = self.length // 2
        bins = pal.temporary(self.dtype, samples.shape)
        first, last = (load(spectrum.slice(1, 0, 1).slice(3, k, 1)) for k in (0, n))
        pal.map(bins.slice(3, 0, 1), self._divided(wrap(first + last * _CONJUGATE, self.dtype), 2))
        self._mix_mirrored(pal, bins, spectrum)
        result = load(self.complex_transform(pal, bins))
        pal.map(samples, result / self.length if self.dtype.kind == "f" else result)

    def _mix_mirrored(self, pal: Recorder, out: View, bins: View, finish: Epilogue = unchanged) -> None:
        """Fill the inner bins of one transform: k and n - k both come from k and n - k of the other."""
        n = self.length // 2
        if not (count := n // 2):
            return
        rising, falling = bins.slice(3, 1, count), bins.slice(3, n - 1, count, -1)
        a, b = (
            pal.computed(self.dtype, rising.shape, self._divided(each, 2))
            for each in (load(rising), wrap(load(falling) * _CONJUGATE, self.dtype))
        )
        gap, swapped_gap = load(a) - b, load(_swapped(a)) - _swapped(b)
        turned = pal.computed(self.dtype, a.shape, self._turned(gap, swapped_gap, self.split_twiddles))
        if below := (n - 1) // 2:
            first, second, third = (load(view.slice(3, 0, below)) for view in (a, b, turned))
            pal.map(out.slice(3, 1, below), finish(first + second + third))
        pal.map(out.slice(3, n - 1, count, -1), finish((load(a) + b - turned) * _CONJUGATE))

    def complex_transform(self, pal: Recorder, numbers: View) -> View:
        """At each stage, column c holds the transform of every `columns`th number from the cth.

        A stage reads each number twice, so the stage before stores it already divided by the radix.
        """
        batch, _, rows, columns = numbers.shape
        if self.radices:
            numbers = pal.computed(self.dtype, numbers.shape, self._divided(load(numbers), self.radices[0]))
        for radix, following in zip_longest(self.radices, self.radices[1:]):
            columns //= radix
            legs = self._legs(pal, numbers.reshape(batch, 2, rows, radix, columns).move_axis(3, 1))
            numbers = pal.temporary(self.dtype, (batch, 2, radix * rows, columns))
            for index, value in enumerate(self._butterfly(legs)):
                stored = self._divided(wrap(value, self.dtype), following) if following else value
                pal.map(numbers.slice(2, index * rows, rows), stored)
            rows *= radix
        return numbers.reshape(batch, 2, 1, rows)

    def _legs(self, pal: Recorder, split: View) -> list[View]:
        """A butterfly's inputs times their twiddles, from [batch, leg, part, row, column].

        The twiddles of the first leg, and of the first row, are 1. In fixed point that is one unit short,
        but changes no number that has been divided.
        """
        _, radix, _, rows, columns = split.shape
        if rows > 1:
            others, legs = split.slice(1, 1, radix - 1), pal.temporary(self.dtype, split.shape)
            powers = np.outer(np.arange(1, radix), np.arange(rows) * columns).reshape(radix - 1, 1, rows, 1)
            turned = self._turned(load(others), load(others.slice(2, 1, 2, -1)), self.twiddles[:, powers])
            pal.map(legs.at(1, 0), split.at(1, 0))
            pal.map(legs.slice(1, 1, radix - 1), turned)
            split = legs
        return [split.at(1, leg) for leg in range(radix)]

    def _butterfly(self, legs: Sequence[View]) -> list[Value]:
        """The transform of length 2, 3, 4 or 5, across `legs`."""
        a, radix = [load(leg) for leg in legs], len(legs)
        b = [load(_swapped(leg)) for leg in legs]
        if radix == 2:
            return [a[0] + a[1], a[0] - a[1]]
        if radix == 4:
            turn = (b[1] - b[3]) * (-_CONJUGATE if self.is_inverse else _CONJUGATE)
            even, odd, rest = a[0] + a[2], a[1] + a[3], a[0] - a[2]
            return [even + odd, rest + turn, even - odd, rest - turn]
        root = self.length // 2 // radix
        (cos1, sin1), (cos2, sin2) = self.twiddles[:, root], self.twiddles[:, 2 * root]
        if radix == 3:
            middle = a[0] - self._halved(a[1] + a[2])
            turn = self._rounded((b[1] - b[2]) * sin1) * _CONJUGATE
            return [a[0] + (a[1] + a[2]), middle - turn, middle + turn]
        far, near, far_gap, near_gap = a[1] + a[4], a[2] + a[3], b[1] - b[4], b[2] - b[3]
        middle1 = a[0] + self._rounded(far * cos1) + self._rounded(near * cos2)
        middle2 = a[0] + self._rounded(far * cos2) + self._rounded(near * cos1)
        turn1 = (self._rounded(far_gap * sin1) + self._rounded(near_gap * sin2)) * _CONJUGATE
        turn2 = (self._rounded(near_gap * sin1) - self._rounded(far_gap * sin2)) * _CONJUGATE
        return [a[0] + (far + near), middle1 - turn1, middle2 + turn2, middle2 - turn2, middle1 + turn1]

    def _turned(self, number: Value, swapped: Value, twiddles: Array) -> Value:
        cos, sin = twiddles
        return wrap(self._rounded(number * cos - swapped * (sin * _CONJUGATE)), self.dtype)

    def _rounded(self, product: Value) -> Value:
        """A product with a twiddle, back at the samples' scale."""
        bits = 8 * self.dtype.itemsize - 1
        return product if self.dtype.kind == "f" else (product + (1 << (bits - 1))) >> bits

    def _divided(self, x: Value, radix: int) -> Value:
        return x if self.dtype.kind == "f" else self._rounded(x * (int(np.iinfo(self.dtype).max) // radix))

    def _halved(self, x: Value) -> Value:
        return x * 0.5 if self.dtype.kind == "f" else wrap(x, np.int32) >> 1


def _length(node: Node) -> int:
    length = whole_option(node, "fft_length", 2)
    if length % 2:
        raise ModelError(f"its fft_length is {length}; it must be even")
    if length > _LONGEST:
        raise UnsupportedError(f"its fft_length is {length:,}; up to {_LONGEST:,} is implemented")
    return length


def _plan(dtype: np.dtype[Any], length: int, is_inverse: bool) -> _Fft:
    n = left = length // 2
    radices = []
    for radix in (4, 2, 3, 5):
        while left % radix == 0:
            radices.append(radix)
            left //= radix
    if left > 1:
        raise UnsupportedError(f"its fft_length is {length}; as on devices, no prime factor may exceed 5")

    def points(phases: Array) -> Array:
        # Some twiddles lie on a rounding boundary, so these are the C library's cos and sin, not NumPy's.
        angles = (-phases if is_inverse else phases).tolist()
        parts = np.array([list(map(math.cos, angles)), list(map(math.sin, angles))])
        if dtype.kind == "f":
            return parts.astype(dtype)
        return np.asarray(np.floor(0.5 + np.iinfo(dtype).max * parts), np.int64)

    twiddles = points(-2 * math.pi * np.arange(n) / n)
    split_twiddles = points(-math.pi * (np.arange(1, n // 2 + 1) / n + 0.5))
    return _Fft(dtype, length, is_inverse, radices[::-1], twiddles, split_twiddles)
