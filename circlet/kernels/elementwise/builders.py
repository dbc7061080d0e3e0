"""Turns a formula into the kernel of an elementwise operator.

The builders differ in what the formula is handed: `elementwise` gives elements as they are stored,
`quantized_elementwise` gives codes less their zero points, and `real_elementwise` gives the float32
numbers that codes mean. `sampled` follows TFLite's tables for a function of one real number.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlet.kernels.api import shapes
from circlet.kernels.api.forms import Form
from circlet.kernels.api.node import Kernel, Node, Port, Shape
from circlet.kernels.api.registry import Configure, Trait, operator
from circlet.kernels.api.values import ValueFunction, evaluate, from_reals, read, write
from circlet.kernels.quantization.checks import (
    holds_codes,
    quantized_alike,
    require_scales,
    require_symmetric_int16,
)
from circlet.kernels.quantization.tables import interpolate, interpolation_table
from circlet.pal.formula import Value, look_up
from circlet.pal.ir import intervals
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, constant
from circlet.pal.math.quantization import dequantize, quantize


def elementwise_operator(name: str, *forms: Form) -> Callable[[Configure], Configure]:
    """`operator`, with the traits of one that works element by element."""
    return operator(name, *forms, traits=Trait.ROW_WISE)


def elementwise(node: Node, formula: ValueFunction, shape: Shape | None = None) -> Kernel:
    """`formula` of the inputs' elements, which broadcast to `shape` or else against each other."""
    if shape is None:
        shape = shapes.broadcast(*(port.shape for port in node.inputs))

    def execute(pal: Recorder) -> None:
        write(pal, node.output.view, formula(*(read(port.view) for port in node.inputs)))

    return Kernel([shape], execute, in_place=True)


def formula_operator(
    name: str, form: Form, formula: ValueFunction, build: Callable[..., Kernel] = elementwise
) -> None:
    """Register an operator that has nothing to check, so that its kernel is `build(node, formula)`."""
    elementwise_operator(name, form)(lambda node: build(node, formula))


def quantized_elementwise(node: Node, formula: ValueFunction, shape: Shape | None = None) -> Kernel:
    """`formula` from the inputs' codes less their zero points to the output's codes."""
    require_scales(*node.inputs, node.output)

    def of_codes(*codes: Value) -> Value:
        return formula(*(code - port.zero_point for code, port in zip(codes, node.inputs, strict=True)))

    return elementwise(node, tabulated(node, of_codes) if len(node.inputs) == 1 else of_codes, shape)


def real_elementwise(node: Node, formula: ValueFunction) -> Kernel:
    """`formula` of floats, for float tensors and quantized ones alike."""
    out = node.output
    if out.dtype.kind == "f":
        return elementwise(node, formula)

    def of_steps(*steps: Value) -> Value:
        reals = (dequantize(step, port.scale, 0) for step, port in zip(steps, node.inputs, strict=True))
        return from_reals(out)(formula(*reals))

    return quantized_elementwise(node, of_steps)


def choosing(node: Node, choose: ValueFunction) -> ValueFunction:
    """`choose`, with the last two inputs moved to the output's scale wherever `Transfer` would move them."""
    out = node.output

    def mover(port: Port) -> ValueFunction:
        if not node.profile.keeps_real_values or not holds_codes(out) or quantized_alike(port, out):
            return lambda element: element
        scale, zero_point, encode = port.scale, port.zero_point, from_reals(out)
        return lambda codes: encode(dequantize(codes, scale, zero_point))

    first, second = map(mover, node.inputs[-2:])
    return lambda *values: choose(*values[:-2], first(values[-2]), second(values[-1]))


def tabulated(node: Node, formula: ValueFunction) -> ValueFunction:
    """A formula of the first input's codes, turned into a look-up if there are only 256 of them."""
    source = node.inputs[0].dtype
    if source.itemsize > 1:
        return formula
    low, high = intervals.of_type(source)

    def fill() -> View:
        return constant(evaluate(formula, np.arange(low, high + 1)).astype(node.output.dtype))

    return lambda codes: look_up(node.once("table", fill), codes - low)


def sampled(node: Node, formula: ValueFunction, for_table: ValueFunction | None = None) -> Kernel:
    """`formula` of a float tensor; for codes, a table of `for_table`, which defaults to the same."""
    x, out = node.inputs[0], node.output
    if out.dtype.kind == "f":
        return elementwise(node, formula)
    function = for_table or formula

    def entry(steps: Value) -> Value:
        real = function(dequantize(steps, x.scale, 0))
        return quantize(real * (1 / out.scale), 1.0, out.zero_point, *out.code_range)

    require_symmetric_int16(node)
    return quantized_elementwise(node, entry if x.dtype.itemsize == 1 else interpolated(node, function))


def interpolated(node: Node, function: ValueFunction) -> ValueFunction:
    """A real `function` as a formula from the node's symmetric int16 input to its output."""
    scale, out_scale = np.float32(node.inputs[0].scale), np.float32(node.output.scale)
    return lambda codes: interpolate(
        node.once("table", lambda: interpolation_table(function, scale, 0, out_scale)), codes
    )
