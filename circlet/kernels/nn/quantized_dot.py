"""The custom operator QuantizedDot: a tensor contraction whose quantization comes as inputs."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import OMITTED, Fact, Kernel, Node, Port
from circlet.kernels.api.options import only_options, option
from circlet.kernels.api.registry import operator
from circlet.kernels.nn.weighted import arithmetic_of
from circlet.kernels.nn.weighted.layer import WeightedLayer
from circlet.pal.ir.recorder import Recorder
from circlet.schema.model import Quantization


@operator(
    "QuantizedDot",
    form(
        "A, B, float32, A, float32, B, float32, Y -> Y", A="int8 uint8", B="int8 uint8", Y="int8 uint8 int32"
    ),
    is_custom=True,
)
def quantized_dot(node: Node) -> Kernel:
    """Contracts the last axes of a with the first of b, by int8 BATCH_MATMUL's arithmetic."""
    (a, b, *parameters), out = node.inputs, node.output
    only_options(node, "reduction_axes_count")
    count = option(node, "reduction_axes_count", int)
    if not 0 <= count <= min(a.rank, b.rank):
        raise ModelError(f"it cannot contract {count} axes of {a} of rank {a.rank} and {b} of rank {b.rank}")
    kept = a.rank - count
    complaint = (
        f"the paired axes differ: {shapes.show(a.shape[kept:])} of {a}, {shapes.show(b.shape[:count])} of {b}"
    )
    paired = [shapes.agree(x, y, complaint) for x, y in zip(a.shape[kept:], b.shape[:count], strict=True)]
    shape = a.shape[:kept] + b.shape[count:]
    multiply_adds = shapes.element_count((*shape, *paired)) or 0
    matrix_shape = (shapes.element_count(paired), shapes.element_count(b.shape[count:]))
    x, weights, result = map(_quantized, (a, b, out), parameters[::2], parameters[1::2])
    if x is None or weights is None or result is None:
        return Kernel([shape], multiply_adds=multiply_adds)
    weights.fact = Fact(matrix_shape)
    arithmetic = arithmetic_of(WeightedLayer(node, x, weights, OMITTED, result, axis=1))

    def execute(pal: Recorder) -> None:
        rows, depth, columns = map(
            math.prod, (a.view.shape[:kept], a.view.shape[kept:], b.view.shape[count:])
        )
        weights.fact = Fact.of(b.view.reshape(depth, columns))
        factors = arithmetic.factors(pal, a.view.reshape(rows, depth))
        factors.dot(pal, out.view.reshape(rows, columns), factors.x, factors.weights)

    return Kernel([shape], execute, multiply_adds=multiply_adds)


def _quantized(port: Port, scale: Port, zero_point: Port) -> Port | None:
    """`port` as if it declared this quantization, once that is known."""
    shapes.require_single(scale)
    shapes.require_single(zero_point)
    step, zero = scale.need(), zero_point.need()
    if step is not None and not 0 < step.item() < math.inf:
        raise ModelError(f"the scale {scale} is {step.item()}; it must be positive and finite")
    if step is None or zero is None:
        return None
    quantization = Quantization(step.reshape(1), zero.reshape(1).astype(np.int64))
    return Port(dataclasses.replace(port.tensor, quantization=quantization), port.index, port.fact)
