"""Operands of unlike types, which TICO leaves in circle files. They mean what they meant in PyTorch."""

from __future__ import annotations

from circlet.errors import ModelError
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Node, Port
from circlet.kernels.api.values import ValueFunction, from_reals, to_reals
from circlet.kernels.quantization.activation import activation_range, bound
from circlet.pal.formula import to_float

_PARAMETER = "float32|uint4|uint8|int16"
WITH_PARAMETER = [
    form(f"{inputs} -> {codes}")
    for codes in ("uint8", "int16")
    for inputs in (f"{codes}, {_PARAMETER}", f"{_PARAMETER}, {codes}")
]
"""Arithmetic between an activation and a constant that is quantized like a weight, or not at all."""


def require_circle(node: Node, port: Port, *, is_constant: bool = False) -> None:
    """Only a circle file may give `port` its type."""
    if not node.profile.mixes_types or (is_constant and port.value is None):
        where = "for a constant in a circle file" if is_constant else "in a circle file"
        raise ModelError(f"{port} is {port.type}, a type that it may have only {where}")


def is_mixed(node: Node) -> bool:
    return any(port.type is not node.output.type for port in node.inputs)


def in_mixed_types(node: Node, formula: ValueFunction) -> ValueFunction:
    """`formula` of the inputs' real values, with the fused activation, as the output's type."""
    out, limits = node.output, activation_range(node)
    for port in node.inputs:
        if port.type is not out.type:
            require_circle(node, port, is_constant=out.dtype.kind != "f" and port.dtype.kind != "f")
    left, right = (to_float if port.dtype.itemsize > 2 else to_reals(port) for port in node.inputs)
    encode = from_reals(out)
    return lambda a, b: encode(bound(formula(left(a), right(b)), limits))
