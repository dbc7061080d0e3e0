"""Logical and bitwise operators."""

from __future__ import annotations

from circlet.kernels.api.forms import binary, unary
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.elementwise.builders import elementwise, elementwise_operator, formula_operator
from circlet.pal.formula import Value, minimum

_BITS = binary("int8 uint8 int16 uint16 int32 uint32 int64")

formula_operator("LOGICAL_AND", binary("bool"), Value.__and__)
formula_operator("LOGICAL_OR", binary("bool"), Value.__or__)
formula_operator("LOGICAL_NOT", unary("bool"), Value.__invert__)
formula_operator("BITWISE_XOR", _BITS, Value.__xor__)


@elementwise_operator("RIGHT_SHIFT", _BITS)
def right_shift(node: Node) -> Kernel:
    """The count is clamped to what the type allows."""
    return elementwise(node, lambda x, count: x >> minimum(count, 8 * node.output.dtype.itemsize - 1))
