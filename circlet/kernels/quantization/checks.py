"""What a node's quantization is, and what kernels require of it."""

from __future__ import annotations

import math

import numpy as np

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api.forms import QUANTIZED
from circlet.kernels.api.node import Node, Port
from circlet.schema.model import TensorType


def holds_codes(port: Port) -> bool:
    """Whether the type is one that stands for real numbers, given a scale."""
    return port.type.value in QUANTIZED.split()


def is_scaled(*ports: Port) -> bool:
    """Whether an operator that also takes plain narrow integers has been given codes."""
    return any(holds_codes(port) and port.is_quantized for port in ports)


def is_plain(node: Node) -> bool:
    """Whether the elements are numbers rather than codes. int16 can be either."""
    out = node.output
    return not holds_codes(out) or (out.type is TensorType.INT16 and not is_scaled(*node.inputs, out))


def require_scales(*ports: Port) -> None:
    for port in ports:
        _ = port.scale  # reading it checks it


def require_unscaled(node: Node) -> None:
    for port in (*node.inputs, node.output):
        if is_scaled(port):
            raise UnsupportedError(f"{port} has a scale, but only plain integers are implemented")


def require_symmetric(*ports: Port) -> None:
    for port in ports:
        if port.zero_point:
            raise ModelError(f"{port} is {port.type}, so its zero point must be 0, not {port.zero_point}")


def require_symmetric_int16(node: Node) -> None:
    require_symmetric(*(port for port in (*node.inputs, node.output) if port.type is TensorType.INT16))


def suits_recipe(node: Node, scale: float, zero_point: int) -> bool:
    """Whether the output has the scale and zero point that one of TFLite's fixed-point kernels assumes."""
    out, tolerance = node.output, node.profile.recipe_scale_tolerance
    suits = math.isclose(out.scale, scale, rel_tol=tolerance) and out.zero_point == zero_point
    if not suits and node.profile.needs_recipe_scales:
        raise UnsupportedError(
            f"{out} has scale {out.scale:g} and zero point {out.zero_point}, but LiteRT's kernel is made for "
            f"{scale:g} and {zero_point}; numerics='tflm' runs it"
        )
    return suits


def binary_exponent(scale: float) -> int | None:
    """The n for which TFLite takes `scale` to be 2^n, if there is one."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def quantized_alike(a: Port, b: Port) -> bool:
    """Whether a code means the same in both, as far as the file says."""
    p, q = a.quantization, b.quantization
    if p is None or q is None or a.dtype.kind not in "iu":
        return True
    return np.array_equal(p.scale, q.scale) and np.array_equal(p.zero_point, q.zero_point)
