"""StableHLO's binary operators. They do not broadcast, integers wrap, and floats are not clamped."""

from __future__ import annotations

from circlet.kernels.api import shapes
from circlet.kernels.api.forms import ANY, INTEGERS, binary
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.values import ValueFunction
from circlet.kernels.elementwise.builders import elementwise, elementwise_operator
from circlet.pal.formula import Value, clamp, maximum, minimum, select
from circlet.schema.model import TensorType

_OPERATIONS: dict[str, tuple[ValueFunction, ValueFunction]] = {
    # on numbers, on booleans
    "STABLEHLO_ADD": (Value.__add__, Value.__or__),
    "STABLEHLO_MULTIPLY": (Value.__mul__, Value.__and__),
    "STABLEHLO_MAXIMUM": (maximum, Value.__or__),
    "STABLEHLO_MINIMUM": (minimum, Value.__and__),
    "STABLEHLO_AND": (Value.__and__, Value.__and__),
}
_TOP_BIT = -(2**63)


def _pairwise(node: Node, formula: ValueFunction) -> Kernel:
    a, b = node.inputs
    return elementwise(node, formula, shapes.require_shape(b, *a.shape))


@elementwise_operator("STABLEHLO_ADD", binary(ANY))
@elementwise_operator("STABLEHLO_MULTIPLY", binary(ANY))
@elementwise_operator("STABLEHLO_MAXIMUM", binary(ANY))
@elementwise_operator("STABLEHLO_MINIMUM", binary(ANY))
@elementwise_operator("STABLEHLO_AND", binary("bool", INTEGERS))
def combine(node: Node) -> Kernel:
    on_numbers, on_bools = _OPERATIONS[node.name]
    if node.output.type is TensorType.UINT64 and on_numbers in (maximum, minimum):
        # A formula holds uint64 as signed. With the top bit flipped, that has the right order.
        return _pairwise(node, lambda a, b: on_numbers(a ^ _TOP_BIT, b ^ _TOP_BIT) ^ _TOP_BIT)
    return _pairwise(node, on_bools if node.output.type is TensorType.BOOL else on_numbers)


@elementwise_operator("STABLEHLO_SHIFT_LEFT", binary(INTEGERS))
def shift_left(node: Node) -> Kernel:
    """A count that is negative, or not below the type's width, shifts every bit out."""
    last = 8 * node.output.dtype.itemsize - 1
    return _pairwise(node, lambda x, by: select((by < 0) | (by > last), 0, x << clamp(by, 0, last)))
