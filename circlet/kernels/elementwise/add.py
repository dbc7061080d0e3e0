"""ADD and SUB: `out = activation(a + b)` or `activation(a - b)`, where a and b broadcast.

This is the operator to read first. `configure` runs when shapes become known: it checks the node and
derives every constant. `execute` then records one primitive, which a PAL runs in each call.
"""

from __future__ import annotations

import math

from circlet.errors import UnsupportedError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import FLOATS, INDEX, QUANTIZED, binary
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.values import ValueFunction, read, write
from circlet.kernels.elementwise.builders import elementwise_operator
from circlet.kernels.quantization.activation import activation_range, code_bounds, with_activation
from circlet.kernels.quantization.checks import binary_exponent, is_plain, require_symmetric_int16
from circlet.kernels.quantization.mixed_types import WITH_PARAMETER, in_mixed_types, is_mixed
from circlet.kernels.quantization.multipliers import CommonScale
from circlet.pal.formula import Value, clamp
from circlet.pal.ir.recorder import Recorder
from circlet.pal.math.fixedpoint import Multiplier, requantize, rounding_shift_right
from circlet.schema.model import TensorType

_FORMS = (binary(FLOATS, INDEX, QUANTIZED), *WITH_PARAMETER)


@elementwise_operator("ADD", *_FORMS)
def add(node: Node) -> Kernel:
    return configure(node, lambda a, b: a + b)


@elementwise_operator("SUB", *_FORMS)
def subtract(node: Node) -> Kernel:
    return configure(node, lambda a, b: a - b)


def configure(node: Node, combine: ValueFunction) -> Kernel:
    (a, b), out = node.inputs, node.output
    shape = shapes.broadcast(a.shape, b.shape)
    if is_mixed(node):
        formula = in_mixed_types(node, combine)
    elif is_plain(node):
        formula = with_activation(node, combine)
    else:
        require_symmetric_int16(node)
        formula = _shifted(node, combine) if _only_shifts(node) else _rescaled(node, combine)

    def execute(pal: Recorder) -> None:
        write(pal, out.view, formula(read(a.view), read(b.view)))

    return Kernel([shape], execute, in_place=True)


def _rescaled(node: Node, combine: ValueFunction) -> ValueFunction:
    """TFLite's quantized addition: both inputs move to one fine scale, and their sum to the output's."""
    (a, b), out = node.inputs, node.output
    common = CommonScale([a, b])
    to_output = Multiplier.of(common.step / out.scale)
    low, high = code_bounds(out, activation_range(node))

    def formula(a_codes: Value, b_codes: Value) -> Value:
        x, y = common.convert([a_codes - a.zero_point, b_codes - b.zero_point])
        return requantize(combine(x, y), to_output, out.zero_point, low, high)

    return formula


def _only_shifts(node: Node) -> bool:
    """LiteRT has a kernel of its own for int16 tensors whose scales are all powers of two."""
    return (
        node.profile.add_may_only_shift
        and node.output.type is TensorType.INT16
        and node.options["pot_scale_int16"]
        and all(binary_exponent(port.scale) is not None for port in (*node.inputs, node.output))
    )


def _shifted(node: Node, combine: ValueFunction) -> ValueFunction:
    """LiteRT's power-of-two addition: the finer input is shifted to the other's scale, the output's."""
    out = node.output
    a_shift, b_shift = (round(math.log2(out.scale / port.scale)) for port in node.inputs)
    if min(a_shift, b_shift) != 0:
        raise UnsupportedError(
            "where int16 scales are powers of two, LiteRT needs the output to have the larger input's; "
            "numerics='tflm' runs it"
        )
    low, high = code_bounds(out, activation_range(node))

    def formula(a_codes: Value, b_codes: Value) -> Value:
        x, y = rounding_shift_right(a_codes, a_shift), rounding_shift_right(b_codes, b_shift)
        return clamp(combine(x, y), low, high)

    return formula
