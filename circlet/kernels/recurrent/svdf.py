"""SVDF: each filter projects the input to one number, and then weighs its last few such numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.options import whole_option
from circlet.kernels.api.registry import operator
from circlet.kernels.quantization.activation import real_activation
from circlet.kernels.quantization.multipliers import requantized
from circlet.kernels.recurrent.sequence import state_batch, weight_shape
from circlet.kernels.recurrent.weights import (
    REAL_WEIGHTS,
    check_codes,
    multiply_codes,
    multiply_real,
    plus_bias,
    real_values,
)
from circlet.pal.formula import Value, load, saturate, wrap
from circlet.pal.ir.recorder import Epilogue, Recorder
from circlet.pal.ir.views import View
from circlet.pal.math.fixedpoint import Multiplier, rescale


class _Arithmetic(NamedTuple):
    project: Callable[[Recorder, View], None]
    """Fills the newest entry of each filter."""
    weigh: Callable[[View, View], Value]
    """The products of the state and the time weights."""
    finish: Epilogue


@operator(
    "SVDF",
    form("float32, W, W, float32?, float32 -> float32", W=REAL_WEIGHTS),
    form("int8, int8, S, int32?, S -> int8", S="int8 int16"),
)
def svdf(node: Node) -> Kernel:
    (x, feature_weights, time_weights, bias, state), out = node.inputs, node.output
    rank = whole_option(node, "rank", 1)
    filters, memory = weight_shape(time_weights, None, None)
    if filters % rank:
        raise ModelError(f"its {filters} filters do not divide into units of rank {rank}")
    batch, units = state_batch(state, filters * memory), filters // rank
    _, features = shapes.require_shape(feature_weights, filters, shapes.require_shape(x, batch, None)[1])
    if bias:
        shapes.require_shape(bias, units)
    check_codes(node, feature_weights, time_weights)
    arithmetic = _real(node) if x.dtype.kind == "f" else _integer(node)

    def execute(pal: Recorder) -> None:
        # One shift of the whole state ages every filter, and leaves junk only where new entries go.
        flat, older = state.view.reshape(state.view.size), max(state.view.size - 1, 0)
        newest = pal.temporary(state.dtype, (batch, filters))
        arithmetic.project(pal, newest)
        pal.map(flat.slice(0, 0, older), pal.computed(state.dtype, (older,), flat.slice(0, 1, older)))
        pal.map(flat.reshape(batch, filters, memory).at(2, memory - 1), newest)
        run = (units, rank * memory)
        terms = arithmetic.weigh(flat.reshape(batch, *run), time_weights.view.reshape(*run))
        with_bias = plus_bias(node, pal, [bias])
        pal.reduce(out.view, "sum", terms, run[1:], lambda total: arithmetic.finish(with_bias(total)))

    return Kernel([(batch, units)], execute, multiply_adds=batch * filters * ((features or 0) + memory))


def _real(node: Node) -> _Arithmetic:
    x, feature_weights, time_weights, *_ = node.inputs
    return _Arithmetic(
        lambda pal, newest: multiply_real(node, pal, newest, x.view, [feature_weights]),
        lambda history, weights: load(history) * real_values(time_weights, weights),
        real_activation(node, takes_tanh=True),
    )


def _integer(node: Node) -> _Arithmetic:
    """As on devices, the activation is not applied, and both the state and the final sum wrap."""
    (x, feature_weights, time_weights, _, state), out = node.inputs, node.output
    input_zero, state_zero, _ = (port.zero_point for port in (x, state, out))
    if node.profile.svdf_needs_int16_state and (state.dtype != np.int16 or state_zero):
        raise UnsupportedError(f"LiteRT has no kernel for a state like {state}, only for symmetric int16")
    to_state = Multiplier.of(x.scale * feature_weights.scale / state.scale)
    to_output = Multiplier.of(state.scale * time_weights.scale / out.scale)

    def entry(total: Value) -> Value:
        return saturate(rescale(total, to_state), state.dtype) + state_zero

    return _Arithmetic(
        lambda pal, newest: multiply_codes(node, pal, newest, x.view, input_zero, [feature_weights], entry),
        lambda history, weights: (load(history) - state_zero) * weights,
        lambda total: requantized(wrap(total, np.int32), to_output, out),
    )
