"""Weighted layers with quantized activations: exact sums of codes, requantized for the output."""

from __future__ import annotations

import numpy as np

from circlet.kernels.api.node import Fact, Port
from circlet.kernels.nn.weighted.factors import Factors, spread
from circlet.kernels.nn.weighted.layer import Arithmetic, Rounding, WeightedLayer
from circlet.kernels.quantization.activation import activation_range, code_bounds
from circlet.kernels.quantization.checks import require_symmetric
from circlet.kernels.quantization.mixed_types import require_circle
from circlet.kernels.quantization.multipliers import scaled_codes
from circlet.pal.formula import Value, clamp, load, select, value_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, Extents, View, constant
from circlet.pal.math.fixedpoint import Multiplier, requantize, rescale_wide, round_half_away
from circlet.schema.model import TensorType

_FEWEST_FOR_BYTES, _DEEPEST_FOR_BYTES = 32, 2**14
"""With fewer channels or terms, summing rows costs more than bytes save; deeper sums may pass 32 bits."""


class IntegerArithmetic(Arithmetic):
    def __init__(self, layer: WeightedLayer) -> None:
        x, out = layer.x, layer.out
        if x.type is TensorType.INT16 and not layer.takes_int16_zero_points:
            require_symmetric(x, out)
        super().__init__(layer)
        self._rounding = layer.rounding or _usual_rounding(layer)
        sum_scales = x.scale * self.scales.ravel()
        self._ratios = sum_scales / out.scale
        self._output = (out.zero_point, *code_bounds(out, activation_range(layer.node)))
        if self.bias and self.bias.type is TensorType.FLOAT32:
            require_circle(layer.node, self.bias, is_constant=True)
            self.bias = _quantized_bias(self.bias, sum_scales)

    def factors(self, pal: Recorder, x: View, row_rank: int = 1) -> Factors:
        def finish(total: Value, surplus: Value, channels: Extents) -> Value:
            return self._codes(total + self._with_bias(-surplus, channels), channels)

        zero = value_of(self.layer.x.zero_point)
        if self._gains_from_bytes():
            signed = self.node.derived(self.weights, "signed", lambda codes: (codes ^ 128).view(np.int8))
            return Factors(x, signed, zero, finish, 128 - self.zero_points)
        return Factors(x, self._centred_weights(pal), zero, finish)

    def _codes(self, total: Value, channels: Extents) -> Value:
        ratios = spread(self._ratios, channels)
        if self._rounding is Rounding.FLOAT64:
            return scaled_codes(total, ratios, *self._output)
        by = Multiplier.of(ratios)
        if self._rounding is Rounding.WIDE:
            zero_point, low, high = self._output
            return clamp(rescale_wide(total, by) + zero_point, low, high)
        codes = requantize(total, by, *self._output)
        room = (2**31 - 1) >> np.clip(by.exponent, 0, 31)
        # With 8 bits in and out, a sum that its multiplier shifts past 32 bits saturates the output anyway.
        is_narrow = self.layer.x.type is not TensorType.INT16 and self.layer.out.type is not TensorType.INT32
        if (is_narrow and total.fits(np.int32)) or total.within(-int(room.min()), int(room.min())):
            return codes
        # Where the original overflows, give the true result.
        return select(abs(total) <= room, codes, scaled_codes(total, ratios, *self._output))

    def _centred_weights(self, pal: Recorder) -> View:
        view = self.weights.view
        if view.dtype.kind == "i" and not self.zero_points.any():
            return view
        wider = np.int16 if view.dtype.itemsize == 1 else np.int32
        zero_points = self.zero_points.astype(wider)
        if not view.is_constant:
            return pal.computed(wider, view.shape, load(view) - zero_points)
        key = ("centred", zero_points.tobytes())
        return self.node.derived(self.weights, key, lambda codes: _narrowest(codes - zero_points))

    def _gains_from_bytes(self) -> bool:
        """Centred uint8 weights need 16 bits. Bytes multiply twice as fast, but then rows need summing."""
        layer, view = self.layer, self.weights.view
        are_bytes = layer.weights.type is layer.out.type is TensorType.UINT8
        if not (layer.sums_rows_cheaply and are_bytes and view.is_constant):
            return False
        channels = view.shape[layer.axis]
        is_large = (
            channels >= _FEWEST_FOR_BYTES and _FEWEST_FOR_BYTES <= view.size // channels <= _DEEPEST_FOR_BYTES
        )
        return is_large and bool((self.zero_points != 128).any())


def _usual_rounding(layer: WeightedLayer) -> Rounding:
    if layer.x.type is not TensorType.INT16:
        return Rounding.DOUBLE
    accumulator = layer.bias.type if layer.bias else layer.node.options.get("quantized_bias_type")
    is_narrow = accumulator is TensorType.INT32 and layer.weights.type is not TensorType.INT16
    return Rounding.DOUBLE if is_narrow else Rounding.WIDE


def _quantized_bias(bias: Port, scales: Array) -> Port:
    """TICO leaves a bias in float32 in grouped convolutions, and where it makes one up of zeros."""
    with np.errstate(all="ignore"):
        steps = bias.view.array.ravel() / scales
    codes = round_half_away(np.clip(np.nan_to_num(steps), -(2.0**46), 2.0**46))
    return Port(bias.tensor, bias.index, Fact.of(constant(codes)))


def _narrowest(centred: Array) -> Array:
    low, high = centred.min(initial=0), centred.max(initial=0)
    roomy = (kind for kind in (np.int8, np.int16) if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    return centred.astype(next(roomy, centred.dtype), copy=False)
