"""Weighted layers with float32 activations."""

from __future__ import annotations

import numpy as np

from circlet.kernels.nn.weighted.factors import Factors, spread
from circlet.kernels.nn.weighted.layer import Arithmetic, Hybrid, WeightedLayer
from circlet.kernels.quantization.activation import real_activation
from circlet.kernels.quantization.constants import real_constant
from circlet.kernels.quantization.hybrid import quantize_rows
from circlet.pal.formula import Kind, Value, load, to_float, value_of
from circlet.pal.ir.recorder import Epilogue, Recorder, unchanged
from circlet.pal.ir.views import Extents, View
from circlet.pal.math.quantization import dequantize


class FloatArithmetic(Arithmetic):
    """Float32 sums. Weights that are stored otherwise are converted first, as ONE does."""

    def __init__(self, layer: WeightedLayer) -> None:
        super().__init__(layer)
        self._activation = real_activation(layer.node, layer.fuses_tanh)

    def factors(self, pal: Recorder, x: View, row_rank: int = 1) -> Factors:
        return self._real_factors(pal, x, unchanged)

    def _real_factors(self, pal: Recorder, x: View, scale: Epilogue) -> Factors:
        def finish(total: Value, _: Value, channels: Extents) -> Value:
            return self._activation(self._with_bias(scale(total), channels))

        return Factors(x, self._real_weights(pal), value_of(0, Kind.FLOAT32), finish)

    def _real_weights(self, pal: Recorder) -> View:
        view = self.weights.view
        if view.dtype == np.float32:
            return view
        if view.is_constant:
            return real_constant(self.node, self.weights)
        scales, zero_points = self.scales.astype(np.float32), self.zero_points.astype(np.int16)
        return pal.computed(np.float32, view.shape, dequantize(load(view), scales, zero_points))


class HybridArithmetic(FloatArithmetic):
    """The activations are quantized on the fly to meet signed weights."""

    def factors(self, pal: Recorder, x: View, row_rank: int = 1) -> Factors:
        rows = quantize_rows(pal, x, self.layer.hybrid is not Hybrid.SYMMETRIC, row_rank)

        def finish(total: Value, surplus: Value, channels: Extents) -> Value:
            steps, scales = to_float(total - surplus), spread(self.scales.astype(np.float32), channels)
            in_turn = self.layer.hybrid is Hybrid.ASYMMETRIC_IN_TURN
            real = steps * scales * rows.scale if in_turn else steps * (rows.scale * scales)
            return self._activation(self._with_bias(real, channels))

        return Factors(rows.codes, self.weights.view.reinterpret(np.int8), rows.zero_point, finish)


class BlockwiseArithmetic(FloatArithmetic):
    """LiteRT quantizes the activations, always asymmetrically. The blocks' scales make the sum a float."""

    def factors(self, pal: Recorder, x: View, row_rank: int = 1) -> Factors:
        rows = quantize_rows(pal, x, True, row_rank)
        steps = pal.computed(np.float32, x.shape, to_float(load(rows.codes) - rows.zero_point))
        return self._real_factors(pal, steps, lambda total: total * rows.scale)
