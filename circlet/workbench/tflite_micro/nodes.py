"""A model's nodes as TFLite Micro's kernels see them, and the faults that they can have."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

from circlet.interpreter.arena import ALIGNMENT
from circlet.interpreter.call_tree import CallTree, ConfiguredOperator
from circlet.kernels.quantization.activation import ACTIVATION_RANGES
from circlet.pal.ir.constants import round_up
from circlet.schema import Tensor
from circlet.schema.model import TensorStorage
from circlet.workbench.tflite_micro.operators import micro_kernel

WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
REDUCTIONS = ("MEAN", "SUM", "REDUCE_ALL", "REDUCE_MAX", "REDUCE_MIN")


class MicroNode:
    """An operator with its tensors, whose shapes are the inferred ones."""

    def __init__(self, call: CallTree, configured: ConfiguredOperator) -> None:
        self.call, self.origin, self.operator = call, configured.bound.origin, configured.bound.operator
        self.kernel = micro_kernel(self.operator.name, self.operator.is_custom)
        self.name = self.operator.name if self.kernel else ""
        """Empty without a kernel, so that no custom operator passes for a builtin of its name."""
        self.options: Mapping[str, Any] = self.operator.options
        self.error = call.graph.context.problems.get(self.origin) or configured.error
        """Why circlet cannot run it. Without one, its tensors are known to suit the operator."""
        self.inputs = [self._tensor(index) if index >= 0 else None for index in self.operator.inputs]
        self.outputs = [self._tensor(index) for index in self.operator.outputs]

    def _tensor(self, index: int) -> Tensor:
        declared, shape = self.call.graph.tensors[index], self.call.shape(index)
        return declared if shape == declared.shape else replace(declared, shape=shape)

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def input(self, position: int) -> Tensor:
        tensor = self.inputs[position]
        assert tensor is not None
        return tensor

    @property
    def operands(self) -> list[Tensor]:
        return [*filter(None, self.inputs), *self.outputs]

    @property
    def compressed(self) -> list[Tensor]:
        return [x for x in self.operands if x.storage is TensorStorage.COMPRESSED]

    @property
    def x(self) -> Tensor:
        """The data that it works on."""
        return self.input(2 if self.name == "TRANSPOSE_CONV" else 0)

    @property
    def out(self) -> Tensor:
        return self.outputs[0]

    @property
    def type(self) -> str:
        return self.x.type.value

    @property
    def is_weighted(self) -> bool:
        return self.name in WEIGHTED

    @property
    def weights(self) -> Tensor:
        return self.input(1)

    @property
    def bias(self) -> Tensor | None:
        return self.optional(3 if self.name == "TRANSPOSE_CONV" else 2) if self.is_weighted else None

    @property
    def bias_type(self) -> str | None:
        return self.bias.type.value if self.bias else None

    def leading_padding(self) -> tuple[int, int]:
        """The rows above and the columns to the left of a convolution's input."""
        height, width = (
            (self.out.shape[axis] - 1) * self.options[f"stride_{side}"]
            + (self.weights.shape[axis] - 1) * self.options[f"dilation_{side}_factor"]
            + 1
            - self.x.shape[axis]
            for axis, side in ((1, "h"), (2, "w"))
        )
        return max(height, 0) // 2, max(width, 0) // 2

    @property
    def activation_clamps(self) -> bool:
        """Whether a quantized node's fused activation does more than its output's own range."""
        low, high = ACTIVATION_RANGES.get(self.options["fused_activation_function"], (-math.inf, math.inf))
        half, step, zero = 2 ** (8 * self.out.type.dtype.itemsize - 1), scale(self.out), zero_point(self.out)
        return bool(low / step + zero >= 0.5 - half or high / step + zero <= half - 1.5)

    @property
    def is_dilated(self) -> bool:
        return (self.options["dilation_h_factor"], self.options["dilation_w_factor"]) != (1, 1)


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return round_up(size, alignment)


def elements(tensor: Tensor) -> int:
    return math.prod(tensor.shape)


def byte_size(tensor: Tensor) -> int:
    return elements(tensor) * tensor.type.dtype.itemsize


def scale_count(tensor: Tensor) -> int:
    return len(tensor.quantization.scale) if tensor.quantization else 0


def scale(tensor: Tensor) -> float:
    """The first scale, which is all that most kernels read."""
    return float(tensor.quantization.scale[0]) if tensor.quantization else 0.0


def zero_point(tensor: Tensor) -> int:
    return int(tensor.quantization.zero_point[0]) if tensor.quantization else 0


def quantized_alike(a: Tensor, b: Tensor) -> bool:
    return (scale(a), zero_point(a)) == (scale(b), zero_point(b))


Kind: TypeAlias = Literal["refused", "differs", "unchecked", "risk"]
"""The firmware fails or aborts; gives other values; cannot be compared, because circlet does not run the
node; or does one of the first two on some inputs only."""


class Fault(NamedTuple):
    kind: Kind
    message: str
    remedy: str
