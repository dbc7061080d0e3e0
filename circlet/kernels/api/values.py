"""Functions of formula values, and tensors as such values."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from circlet.kernels.api.node import Port
from circlet.pal.formula import Value, load, select, value_of
from circlet.pal.ir.recorder import Recorder, unchanged
from circlet.pal.ir.views import Array, View
from circlet.pal.math import floatmath
from circlet.pal.math.quantization import dequantize, quantize

ValueFunction: TypeAlias = Callable[..., Value]


def evaluate(formula: ValueFunction, arguments: Array) -> Array:
    """`formula` of each of `arguments`, now."""
    return np.broadcast_to(formula(value_of(arguments)).known, arguments.shape)


def read(view: View) -> Value:
    """The elements of `view`, with float16 widened to float32."""
    if view.dtype != np.float16:
        return load(view)
    if view.is_constant:
        return value_of(view.array.astype(np.float32))
    return floatmath.from_half(load(view.reinterpret(np.int16)))


def write(pal: Recorder, out: View, value: Value) -> None:
    """Store `value` in `out`, with float32 narrowed to float16: the inverse of `read`."""
    if out.dtype == np.float16:
        out, value = out.reinterpret(np.int16), floatmath.to_half(value)
    pal.map(out, value)


def to_reals(port: Port) -> ValueFunction:
    """A formula from an input's elements to the floats that they stand for. It checks the scales now."""
    if port.dtype.kind == "f":
        return unchanged
    scale, zero_point = port.per_channel()
    return lambda codes: dequantize(codes, scale, zero_point)


def from_reals(out: Port) -> ValueFunction:
    """The inverse of `to_reals`, for an output."""
    if out.dtype.kind == "f":
        return unchanged
    scale, zero_point = out.scale, out.zero_point
    return lambda real: quantize(real, scale, zero_point, *out.code_range)


def as_numbers(view: View) -> Value:
    """The elements, with booleans as 0 and 1."""
    return select(load(view), 1, 0) if view.dtype == np.bool_ else load(view)
