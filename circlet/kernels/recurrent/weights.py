"""Products with the weights of several gates at once, in float32, hybrid and integer arithmetic."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

import numpy as np

from circlet.errors import UnsupportedError
from circlet.kernels.api.node import Node, Port
from circlet.kernels.nn.weighted.factors import Factors
from circlet.kernels.quantization.hybrid import is_hybrid, quantize_rows
from circlet.pal.formula import Operand, Value, load, to_float, value_of
from circlet.pal.ir.recorder import Epilogue, Recorder, unchanged
from circlet.pal.ir.views import View

REAL_WEIGHTS = "float32 int8 uint8"
"""The types of weights under float32 activations. With integers the kernel is hybrid."""


def check_codes(node: Node, *weights: Port) -> None:
    """Integer weights must be signed codes, with one scale and no zero point."""
    for port in weights:
        if port and port.dtype.kind != "f":
            is_signed = port.dtype.kind == "i" or is_hybrid(node, port)
            if port.zero_point or not port.scale or not is_signed:
                raise UnsupportedError(f"{port} is not quantized symmetrically, as recurrent weights must be")


def real_values(port: Port, view: View) -> Value:
    """A view of float32 or hybrid weights, as float32."""
    return load(view) if port.dtype.kind == "f" else to_float(view.reinterpret(np.int8)) * port.scale


def stacked(node: Node, pal: Recorder, ports: Sequence[Port]) -> View:
    """Tensors of one shape and type, joined along their first axis."""
    views = [port.view for port in ports]
    if all(view.is_constant for view in views):
        if len(views) == 1:
            return views[0]
        # The first buffer keeps the result and its key, so a strong reference would close a cycle.
        key = tuple((weakref.ref(view.buffer), *view[1:]) for view in views)
        return node.derived(ports[0], key, lambda _: np.concatenate([view.array for view in views]))
    rows, *rest = views[0].shape
    joined = pal.temporary(views[0].dtype, (len(views) * rows, *rest))
    for index, view in enumerate(views):
        pal.map(joined.slice(0, index * rows, rows), view)
    return joined


def multiply_real(
    node: Node, pal: Recorder, out: View, x: View, weights: Sequence[Port], epilogue: Epilogue = unchanged
) -> None:
    """Rows of float32 `x` times stacked [outputs, inputs] `weights`."""
    if weights[0].dtype.kind == "f":
        pal.dot(out, x, stacked(node, pal, weights).transpose(1, 0), epilogue)
        return
    codes, scale, zero_point = quantize_rows(pal, x, node.options["asymmetric_quantize_inputs"])
    scale *= np.repeat([port.scale for port in weights], weights[0].view.shape[0])
    multiply_codes(
        node, pal, out, codes, zero_point, weights, lambda total: epilogue(to_float(total) * scale)
    )


def multiply_inputs(
    node: Node,
    pal: Recorder,
    inputs: Sequence[View],
    weights: Sequence[Sequence[Port]],
    biases: Sequence[Port],
) -> View:
    """The biases plus each input times its own stack of weights."""
    shape = (*inputs[0].shape[:-1], sum(port.view.shape[0] for port in weights[0]))
    epilogue = plus_bias(node, pal, biases)
    for x, stack in zip(inputs, weights, strict=True):
        sums = pal.temporary(np.float32, shape)
        multiply_real(node, pal, sums, x, stack, epilogue)
        epilogue = load(sums).__add__
    return sums


def multiply_codes(
    node: Node, pal: Recorder, out: View, x: View, zero: Operand, weights: Sequence[Port], epilogue: Epilogue
) -> None:
    """`multiply_real` for codes less their `zero` point, in exact integers."""
    matrix = stacked(node, pal, weights).transpose(1, 0).reinterpret(np.int8)
    factors = Factors(x, matrix, value_of(zero), lambda total, surplus, _: epilogue(total - surplus))
    factors.dot(pal, out, x, matrix)


def plus_bias(node: Node, pal: Recorder, biases: Sequence[Port]) -> Epilogue:
    """An epilogue that adds the stacked biases, if there are any."""
    return load(stacked(node, pal, biases)).__add__ if any(biases) else unchanged
