"""Sums the differences between two tensors over a stream of samples."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from circlet.pal.ir.views import Array
from circlet.schema import Tensor
from circlet.workbench.codes import parameters, quantization_of, real_values, same_encoding
from circlet.workbench.diff.report import VARYING_MARGIN, Difference, Layer, LayerDiff, Tolerance

_FAR_OFF = 10 / 255
"""As a share of a quantized tensor's range: more than a well-calibrated model is off from its float one."""
_DWARFING = 32.0
"""Beside values this large, a row or column that stays within 1 counts as scores."""
_FEWEST_SCORES = 32
"""The least size of such a row or column. A shorter one could stay within 1 by chance."""
_SCORE_ERROR = 0.1
"""Scores that are all near zero have a low SQNR anyway, so one must also be off by this much."""
_MOST_QUANTITIES = 16
"""An output of up to this many values may be a regressor's, each in a unit of its own."""
_FEWEST_SAMPLES = 16
"""With fewer, one value's variance between samples is too much a matter of chance to judge it alone."""


class Criterion(NamedTuple):
    """What one pair of tensors is held to."""

    tolerance: Tolerance
    min_sqnr: float | None
    """The least SQNR in dB, if that is the test rather than each element's distance."""
    is_between_codes: bool
    """B is a dump of real values that no codes stand for. Besides the SQNR, none may be far off."""
    is_output: bool
    codes: Tensor | None
    """What A is dequantized from, if anything."""
    step: float
    """The coarser of the two sides' quantization steps, also if they are dequantized; or 0."""
    unexplained: Callable[[Array, Array, Array], Array]
    """`FloatNoise.unexplained` for A."""


class LayerErrors:
    """B's error against A. Two NaNs are equal, as are two infinities of one sign."""

    def __init__(self, a: Tensor, b: Tensor, criterion: Criterion) -> None:
        self._a, self._b, self.criterion = a, b, criterion
        self._is_alike = same_encoding(a, b)
        self.has_floats = a.type.dtype.kind in "fc" or b.type.dtype.kind in "fc"
        self.quantized = next((tensor for tensor in (b, a) if quantization_of(tensor)), None)
        """The side whose steps and saturation count."""
        self.values = self.differing = self.both_nan = self._saturated = 0
        self.max_error = self._max_steps = 0.0
        self._power_a = self._power_b = self._product = self._noise = self._squared_steps = 0.0
        self.first_difference: Difference | None = None
        self._variation = _Variation() if criterion.is_output and criterion.min_sqnr is not None else None
        self._error_variation = _Variation()

    def add(self, a: Array, b: Array, first_sample: int) -> None:
        """Take in two stacks of samples."""
        if "c" in (a.dtype.kind, b.dtype.kind):
            a, b = (np.stack([stack.real, stack.imag], -1) for stack in (a, b))
        is_reshaped = self.criterion.is_output and a.squeeze().shape != b.squeeze().shape
        if a.size != b.size or is_reshaped:
            self.values, self.differing = self.values + a.size, self.differing + a.size
            self._noise = self.max_error = math.inf
            self.first_difference = self.first_difference or Difference(
                first_sample, None, a[0].size, b[0].size
            )
        elif a.size and self._is_alike and not (self.has_floats or self._variation) and np.array_equal(a, b):
            self._add_equal(b)
        elif a.size:
            with np.errstate(all="ignore"):
                self._add(a, b, first_sample)

    @property
    def sqnr(self) -> float:
        return _decibels(self._power_a, self._noise)

    @property
    def varying_sqnr(self) -> float | None:
        """The SQNR of what varies between samples, which a large mean, such as a pressure's, cannot fill.

        Of a few values that are no scores, the worst counts too, so that a large one hides no small one.
        """
        if (variation := self._variation) is None:
            return None
        # Scores hardly vary if the samples are alike, and rounding that away does no harm.
        step = 0 if variation.is_far_from_zero else self.criterion.step
        if variation.variance <= step**2:
            return None
        pairs = [(variation.variance, max(self._noise / self.values - step**2 / 4, 0))]
        if variation.are_quantities and variation.count >= _FEWEST_SAMPLES:
            each = zip(variation.variances.flat, self._error_variation.variances.flat, strict=True)
            pairs += [(signal, noise) for signal, noise in each if signal > (2 * self.criterion.step) ** 2]
        return min(_decibels(*pair) for pair in pairs)

    @property
    def rests_on_its_mean(self) -> bool:
        """Whether a regressor's output is off by over a step, with no variation to measure that against."""
        if (variation := self._variation) is None or variation.variance > 0:
            return False
        is_off = self.max_error > self.criterion.step > 0
        return is_off and variation.are_quantities and variation.is_far_from_zero

    @property
    def diverges(self) -> bool:
        least, varying = self.criterion.min_sqnr, self.varying_sqnr
        if least is None or self.first_difference is not None:
            return self.first_difference is not None
        return self.sqnr < least or (varying is not None and varying < least - VARYING_MARGIN)

    def summary(self, a: Layer, b: Layer, sqnr_loss: float) -> LayerDiff:
        count, norms = max(self.values, 1), math.sqrt(self._power_a) * math.sqrt(self._power_b)
        return LayerDiff(
            a,
            b,
            is_output=self.criterion.is_output,
            diverges=self.diverges,
            values=self.values,
            differing=self.differing,
            max_error=self.max_error,
            max_steps=self._max_steps if self.quantized else None,
            rms_steps=math.sqrt(self._squared_steps / count) if self.quantized else None,
            sqnr=self.sqnr,
            varying_sqnr=self.varying_sqnr,
            sqnr_loss=sqnr_loss,
            cosine=max(-1.0, min(self._product / norms, 1.0)) if 0 < norms < math.inf else None,
            saturated=self._saturated / count if self.quantized else None,
            first_difference=self.first_difference,
        )

    def _add_equal(self, codes: Array) -> None:
        """Take in codes that both sides have: the usual case between runtimes, at a third of the work."""
        real = real_values(self._b, codes)
        power = _dot(real, real)
        self._power_a += power
        self._power_b += power
        self._product += power
        self.values += codes.size
        self._add_saturated(codes)

    def _add(self, a: Array, b: Array, first_sample: int) -> None:
        real_a, real_b = real_values(self._a, a).reshape(b.shape), real_values(self._b, b)
        raw_a = a.reshape(b.shape)
        shown_a, shown_b = (raw_a, b) if self._is_alike else (real_a, real_b)
        differs = shown_a != shown_b
        error = np.abs(real_a - real_b)
        if not math.isfinite(error.max()):
            is_finite = np.isfinite(real_a) & np.isfinite(real_b)
            both_nan = np.isnan(real_a) & np.isnan(real_b)
            self.both_nan += int(np.count_nonzero(both_nan))
            differs &= ~both_nan
            error = np.where(is_finite, error, np.where(differs, np.inf, 0))
            real_a, real_b = np.where(is_finite, real_a, 0), np.where(is_finite, real_b, 0)
        self.values += b.size
        self.differing += int(np.count_nonzero(differs))
        self.max_error = max(self.max_error, float(error.max()))
        self._power_a += _dot(real_a, real_a)
        self._power_b += _dot(real_b, real_b)
        self._product += _dot(real_a, real_b)
        self._noise += _dot(error, error)
        if self._variation is not None:
            self._variation.add(real_a)
            if real_a[0].size <= _MOST_QUANTITIES:
                self._error_variation.add(real_a - real_b)
        if self.quantized is not None:
            self._add_steps(b if self.quantized is self._b else a, error)
        if self.first_difference is not None or not differs.any():
            return
        if self.criterion.min_sqnr is None:
            beyond = differs & self._is_beyond(raw_a, b, real_a, error)
        elif self.criterion.is_between_codes:
            low, high = self._a.type.code_range
            beyond = error > _FAR_OFF * (high - low) * parameters(self._a, a)[0]
        elif self.criterion.is_output:
            beyond = _ruined_scores(real_a, error, self.criterion.min_sqnr)
        else:
            return
        if beyond.any():
            place = tuple(map(int, np.unravel_index(beyond.argmax(), b.shape)))
            found = shown_a[place].item(), shown_b[place].item()
            self.first_difference = Difference(first_sample + place[0], place[1:], *found)

    def _add_steps(self, codes: Array, error: Array) -> None:
        assert self.quantized is not None
        steps = error.reshape(codes.shape) / parameters(self.quantized, codes)[0]
        if self._is_alike:
            steps = np.rint(steps)
        self._max_steps = max(self._max_steps, float(steps.max()))
        self._squared_steps += _dot(steps, steps)
        self._add_saturated(codes)

    def _add_saturated(self, codes: Array) -> None:
        if self.quantized is None:
            return
        zero_point = parameters(self.quantized, codes)[1]
        # After a ReLU, the lowest code is a true zero and nothing was lost.
        for end in self.quantized.type.code_range:
            if (is_lossy := zero_point != end).any():
                is_at_end = codes == end
                self._saturated += int(
                    np.count_nonzero(is_at_end if is_lossy.all() else is_at_end & is_lossy)
                )

    def _is_beyond(self, a: Array, b: Array, real_a: Array, error: Array) -> Array | bool:
        tolerance, codes = self.criterion.tolerance, self.criterion.codes
        steps, atol = tolerance.steps or 0, tolerance.atol or 0
        if self.quantized is not None:
            return np.abs(a.astype(np.int64) - b.astype(np.int64)) > steps
        if not self.has_floats:
            return True
        if codes is not None:  # half a step more absorbs rounding, and admits no further code
            return np.asarray(error > atol + (steps + 0.5) * parameters(codes, b)[0])
        excess = error - atol - tolerance.rtol * np.abs(real_a)
        if not tolerance.rtol:
            return np.asarray(excess > 0)
        return self.criterion.unexplained(real_a, error, excess)


class _Variation:
    """The variance of each element between samples, by Chan's update."""

    def __init__(self) -> None:
        self._mean = self._squares = np.zeros(())
        self.count = self._degrees = 0
        self._pooled_squares, self._lowest, self._highest = 0.0, math.inf, -math.inf

    @property
    def variance(self) -> float:
        """Pooled over the elements, also those of earlier samples in another shape."""
        return self._pooled_squares / max(self._degrees, 1)

    @property
    def variances(self) -> Array:
        return np.asarray(self._squares / max(self.count - 1, 1))

    @property
    def is_far_from_zero(self) -> bool:
        return self._lowest > 1 or self._highest < -1

    @property
    def are_quantities(self) -> bool:
        """Whether the elements are few, and not all within the range of scores."""
        return self._mean.size <= _MOST_QUANTITIES and max(self._highest, -self._lowest) > 1

    def add(self, stack: Array) -> None:
        self._lowest, self._highest = min(self._lowest, stack.min()), max(self._highest, stack.max())
        if stack.shape[1:] != self._mean.shape:
            self._mean, self._squares, self.count = np.zeros(stack.shape[1:]), np.zeros(()), 0
        # Counted from one sample, so that equal samples have no variance at all.
        offsets = stack - stack[0]
        shift, centred = stack[0] + offsets.mean(axis=0) - self._mean, offsets - offsets.mean(axis=0)
        share = len(stack) / (self.count + len(stack))
        squares = np.square(centred).sum(axis=0) + np.square(shift) * self.count * share
        self._squares, self._pooled_squares = self._squares + squares, self._pooled_squares + squares.sum()
        self._degrees += stack.size - (0 if self.count else stack[0].size)
        self._mean, self.count = self._mean + shift * share, self.count + len(stack)


def _decibels(signal: float, noise: float) -> float:
    if not noise:
        return math.inf
    return 10 * math.log10(signal / noise) if signal / noise > 0 else -math.inf


def _ruined_scores(real: Array, error: Array, min_sqnr: float) -> Array:
    """The worst of the scores that stand beside far larger values, if their own SQNR is too low.

    A detector's output has rows or columns of both, and its boxes alone would decide the SQNR of the whole.
    """
    size = np.abs(real)
    for axis in range(1, real.ndim):
        peaks = size.max(axis=tuple(other for other in range(real.ndim) if other != axis), keepdims=True)
        if peaks.max() > _DWARFING and real.size >= _FEWEST_SCORES * peaks.size:
            scores, noise = real * (peaks <= 1), np.where(peaks <= 1, error, 0)
            is_noisy = _dot(scores, scores) < _dot(noise, noise) * np.power(10.0, min_sqnr / 10)
            if is_noisy and noise.max() > _SCORE_ERROR:
                return np.asarray(noise == noise.max())
    return np.zeros(real.shape, bool)


def _dot(a: Array, b: Array) -> float:
    # Not BLAS, whose threads cost more than they give on these sizes.
    return float(np.einsum("i,i", a.ravel(), b.ravel()))
