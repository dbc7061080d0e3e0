"""The description of a convolution or matrix product, and the base class of its arithmetics."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from typing import NamedTuple

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Node, Port
from circlet.kernels.nn.weighted.factors import Factors
from circlet.kernels.quantization.constants import real_constant
from circlet.pal.formula import Value
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, Extents, View
from circlet.schema.model import TensorType


class Hybrid(enum.Enum):
    """How one of LiteRT's hybrid kernels quantizes its input and scales its sums."""

    SYMMETRIC = enum.auto()
    ASYMMETRIC = enum.auto()
    ASYMMETRIC_IN_TURN = enum.auto()
    """It applies the two scales one after the other, rather than their product."""

    @staticmethod
    def by_option(node: Node) -> Hybrid:
        return Hybrid.ASYMMETRIC if node.options["asymmetric_quantize_inputs"] else Hybrid.SYMMETRIC


class Rounding(enum.Enum):
    """How an integer sum reaches the output's scale."""

    DOUBLE = enum.auto()
    """A 31-bit multiplier and two roundings."""
    WIDE = enum.auto()
    """A 15-bit multiplier and one rounding, for 64-bit accumulators."""
    FLOAT64 = enum.auto()
    """The ratio itself and one rounding."""


class WeightedLayer(NamedTuple):
    """`out = activation(x * weights + bias)`. Each choice counts only where the types call for it."""

    node: Node
    x: Port
    weights: Port
    bias: Port
    out: Port
    axis: int
    """The axis of `weights` that output channels run along."""
    hybrid: Hybrid = Hybrid.ASYMMETRIC
    rounding: Rounding | None = None
    """None for TFLite's usual choice, in which the accumulator has the type of the bias."""
    fuses_tanh: bool = False
    takes_int16_zero_points: bool = False
    sums_rows_cheaply: bool = False
    """Each row of `x` meets all the channels at once, so summing it costs little beside the product."""


class Arithmetic(ABC):
    """How a layer's sums are formed and finished. Making one checks the layer's bias and scales."""

    def __init__(self, layer: WeightedLayer) -> None:
        self.layer, self.node, self.weights, self.bias = layer, layer.node, layer.weights, layer.bias
        self.channels = self.weights.shape[layer.axis]
        if self.bias:
            count = shapes.element_count(self.bias.shape)
            complaint = f"the bias {self.bias} has {count} elements for {self.channels} output channels"
            self.channels = shapes.agree(self.channels, count, complaint)
        for port in (self.weights, self.bias):
            if port.type is TensorType.FLOAT16 and not port.fact.is_constant:
                raise UnsupportedError(f"{port} is float16, which is implemented for constants only")
        if self.weights.dtype.kind != "f" and self.weights.tensor.block_scales is None:
            self.scales, self.zero_points = self._weight_quantization(layer.axis % self.weights.rank)

    @abstractmethod
    def factors(self, pal: Recorder, x: View, row_rank: int = 1) -> Factors:
        """The factors for `x`, a view of the input. A hybrid kernel scales its last `row_rank` axes alike."""

    def _weight_quantization(self, axis: int) -> tuple[Array, Array]:
        """The weights' scales and zero points, shaped to broadcast against them."""
        weights, parameters = self.weights, self.weights.quantization
        if parameters is not None and (count := len(parameters.scale)) > 1:
            if parameters.axis != axis:
                raise UnsupportedError(
                    f"{weights} has scales along axis {parameters.axis}, not along its output channels, "
                    f"axis {axis}"
                )
            complaint = f"{weights} has {count} scales for {self.channels} output channels"
            self.channels = shapes.agree(self.channels, count, complaint)
        scales, zero_points = weights.per_channel()
        if weights.type is TensorType.INT16 and zero_points.any() and not self.node.profile.mixes_types:
            raise ModelError(f"{weights} is int16, so its zero points must be 0")
        return scales, zero_points

    def _with_bias(self, x: Value, channels: Extents) -> Value:
        if not self.bias:
            return x
        is_half = self.bias.type is TensorType.FLOAT16
        return x + (real_constant(self.node, self.bias) if is_half else self.bias.view).reshape(*channels)
