"""The integer LSTMs of TFLite Micro and LiteRT, which share a plan but round differently.

Gate sums are int16 with 12 fraction bits, gate values have 15, and the cell's scale is a power of two.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache

import numpy as np

from circlet.errors import UnsupportedError
from circlet.kernels.api.node import Node, Port
from circlet.kernels.api.values import ValueFunction, evaluate
from circlet.kernels.quantization.checks import binary_exponent, require_symmetric
from circlet.kernels.recurrent.lstm_cell import CANDIDATE, Lstm, LstmPorts, clipped
from circlet.kernels.recurrent.weights import multiply_codes, plus_bias
from circlet.pal.formula import Value, clamp, load, look_up, quotient, saturate, select, value_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, constant
from circlet.pal.math import fixedmath
from circlet.pal.math.fixedpoint import Multiplier, rescale, rescale_by, rescale_wide, rounding_shift_right

_GATE_SCALE = 2.0**-12
_PRODUCT_SCALE = 2.0**-30
"""The scale of one gate's value times another's."""


def _int16(x: Value) -> Value:
    return saturate(x, np.int16)


class _IntegerLstm(Lstm):
    def __init__(self, node: Node, ports: LstmPorts, cell_powers: range) -> None:
        super().__init__(node, ports)
        if (name := node.options["fused_activation_function"]) != "TANH":
            raise UnsupportedError(f"an integer LSTM is implemented with the activation TANH, not {name}")
        require_symmetric(ports.cell)
        if (power := binary_exponent(ports.cell.scale)) is None or power not in cell_powers:
            raise UnsupportedError(
                f"the cell state {ports.cell} has scale {ports.cell.scale:.6g}, "
                f"not a power of two from 2^{cell_powers[0]} to 2^{cell_powers[-1]}"
            )
        self.cell_power = power
        self.input_zero, self.hidden_zero = ports.inputs[0].zero_point, ports.hidden.zero_point
        self.input_ratios = self._ratios(ports.inputs[0], ports.input_weights[0])
        self.hidden_ratios = self._ratios(ports.hidden, ports.recurrent_weights)

    @abstractmethod
    def ratio(self, x: Port, weights: Port, gate: int) -> float:
        """The factor that takes a product of codes to the scale of a gate's sum."""

    def rescaled(self, total: Value, ratios: Sequence[float]) -> Value:
        """Sums for all gates, times each gate's ratio."""
        by = Multiplier.of(np.repeat(ratios, self.units))
        return rescale_wide(total, by) if self.ports.hidden.dtype == np.int16 else rescale(total, by)

    def weigh_inputs(self, pal: Recorder, inputs: Sequence[View]) -> View:
        (x,), ports = inputs, self.ports
        sums = pal.temporary(np.int16, (*x.shape[:-1], len(self.gates) * self.units))
        with_bias = plus_bias(self.node, pal, self.input_biases)

        def finish(total: Value) -> Value:
            return _int16(self.rescaled(with_bias(total), self.input_ratios))

        multiply_codes(self.node, pal, sums, x, self.input_zero, self.present(ports.input_weights[0]), finish)
        return sums

    def add_hidden(self, pal: Recorder, out: View, earlier: View, hidden: View) -> None:
        def finish(total: Value) -> Value:
            return _int16(self.recurrent_part(self.rescaled(total, self.hidden_ratios)) + earlier)

        weights = self.present(self.ports.recurrent_weights)
        multiply_codes(self.node, pal, out, hidden, self.hidden_zero, weights, finish)

    def recurrent_part(self, x: Value) -> Value:
        """`x` as it is added to the input's part of a gate."""
        return x

    def _ratios(self, x: Port, weights: Sequence[Port]) -> list[float]:
        return [self.ratio(x, weights[gate], gate) for gate in self.gates]


class MicroLstm(_IntegerLstm):
    """TFLite Micro's: composed of its FULLY_CONNECTED, MUL, LOGISTIC and TANH."""

    def __init__(self, node: Node, ports: LstmPorts) -> None:
        super().__init__(node, ports, cell_powers=range(-29, 1))
        self._to_hidden = Multiplier.of(_PRODUCT_SCALE / ports.hidden.scale)

    def ratio(self, x: Port, weights: Port, gate: int) -> float:
        return x.scale * weights.scale / _GATE_SCALE

    def recurrent_part(self, x: Value) -> Value:
        return _int16(x)

    def activate(self, pal: Recorder, gate: int, sums: View, cell: View) -> Value:
        return (fixedmath.tanh_int16 if gate == CANDIDATE else fixedmath.logistic_int16)(load(sums), 3, 0)

    def next_cell(self, cell: Value, admit: Value | None, forget: Value, candidate: Value) -> Value:
        assert admit is not None
        scale = self.ports.cell.scale
        kept, added = _scaled(forget * cell, 2.0**-15), _scaled(admit * candidate, _PRODUCT_SCALE / scale)
        total = _int16(_int16(kept) + _int16(added))
        limit = int(min(self.cell_clip / scale, 2**15 - 1))
        return clamp(total, -limit, limit) if self.cell_clip else total

    def emit(self, pal: Recorder, hidden: View, cell: View, gate: Value) -> None:
        shift = self.cell_power + 12
        squashed = fixedmath.tanh_int16(load(cell), 3 << max(shift, 0), max(-shift, 0))
        pal.map(hidden, saturate(rescale(gate * squashed, self._to_hidden) + self.hidden_zero, hidden.dtype))


def _scaled(x: Value, ratio: float) -> Value:
    """`rescale`, which for a power of two needs no 64-bit product."""
    by = Multiplier.of(ratio)
    if by.mantissa == 2**30 and by.exponent <= 0:
        return rounding_shift_right((x + 1) >> 1, -by.exponent)
    return rescale(x, by)


class LiteRtLstm(_IntegerLstm):
    """LiteRT's, which also has a coupled input gate, peepholes, layer norm and a projection.

    The node's five intermediate tensors give the scales of the gates' sums and of the unprojected output.
    """

    def __init__(self, node: Node, ports: LstmPorts) -> None:
        if ports.hidden.dtype != np.int8:
            raise UnsupportedError("with int16 activations, only TFLite Micro's plain LSTM is implemented")
        if (count := len(node.intermediates)) != 5:
            raise UnsupportedError(
                f"LiteRT's integer LSTM is implemented with 5 intermediate tensors, not {count}"
            )
        super().__init__(node, ports, cell_powers=range(-15, -8))
        if any(ports.peepholes) and self.width != self.units:
            raise UnsupportedError("LiteRT misplaces integer peepholes when a projection changes the width")
        self._peephole_ratios = {
            gate: self.ratio(ports.cell, ports.peepholes[gate], gate)
            for gate in self.gates
            if ports.peepholes[gate]
        }
        inner = node.intermediates[4]
        self._inner_zero = inner.zero_point if inner.dtype.kind in "iu" else 0
        self._to_inner = Multiplier.of(_ratio(_PRODUCT_SCALE, 1, inner.scale))
        self._cell_limit = _clip_limit(self.cell_clip, ports.cell)
        if ports.projection:
            self._to_hidden = Multiplier.of(_ratio(ports.projection.scale, inner.scale, ports.hidden.scale))
            self._hidden_limit = _clip_limit(self.projection_clip, node.output)

    def ratio(self, x: Port, weights: Port, gate: int) -> float:
        gate_scale = self.node.intermediates[gate].scale if any(self.ports.norm_weights) else _GATE_SCALE
        return _ratio(weights.scale, x.scale, gate_scale)

    def activate(self, pal: Recorder, gate: int, sums: View, cell: View) -> Value:
        x = load(sums)
        if peephole := self.ports.peepholes[gate]:
            x = _int16(x + _peeped(cell, peephole.view, self._peephole_ratios[gate]))
        if gain := self.ports.norm_weights[gate]:
            x = _layer_norm(pal, pal.computed(np.int16, sums.shape, x), gain, self.ports.biases[gate])
        return _squashed(fixedmath.tanh if gate == CANDIDATE else fixedmath.logistic, x, 3)

    def next_cell(self, cell: Value, admit: Value | None, forget: Value, candidate: Value) -> Value:
        added = (2**15 - 1 - forget if admit is None else admit) * candidate
        total = rounding_shift_right(forget * cell, 15) + rounding_shift_right(added, 30 + self.cell_power)
        return clipped(_int16(total), self._cell_limit)

    def emit(self, pal: Recorder, hidden: View, cell: View, gate: Value) -> None:
        inner = rescale(gate * _squashed(fixedmath.tanh, load(cell), 15 + self.cell_power), self._to_inner)
        if not self.ports.projection:
            pal.map(hidden, saturate(inner + self._inner_zero, np.int8))
            return
        # Before a projection, LiteRT applies the zero point with the opposite sign throughout.
        codes = pal.computed(np.int8, cell.shape, saturate(inner - self._inner_zero, np.int8))
        with_bias = plus_bias(self.node, pal, [self.ports.projection_bias])

        def finish(total: Value) -> Value:
            result = rescale(with_bias(total), self._to_hidden) + self.hidden_zero
            return clipped(saturate(result, np.int8), self._hidden_limit)

        multiply_codes(self.node, pal, hidden, codes, -self._inner_zero, [self.ports.projection], finish)


def _squashed(function: ValueFunction, x: Value, integer_bits: int) -> Value:
    """gemmlowp's logistic or tanh in 16-bit arithmetic, from a table with an entry for every int16."""
    return look_up(_gate_table(function, integer_bits), x + 2**15)


@cache
def _gate_table(function: ValueFunction, integer_bits: int) -> View:
    entries = evaluate(lambda x: function(x, integer_bits, bits=15), np.arange(-(2**15), 2**15))
    return constant(entries.astype(np.int16))


def _peeped(cell: View, weights: View, ratio: float) -> Value:
    """A peephole's term. LiteRT's vector code takes whole runs of 16 units, and rounds their ties up."""
    by, product = Multiplier.of(ratio), load(cell) * weights
    count = np.maximum(-by.exponent, 0)
    ties_up = (rescale_by(product, by.mantissa, by.exponent + count) + (1 << count >> 1)) >> count
    return select(value_of(np.arange(weights.size) < weights.size // 16 * 16), ties_up, rescale(product, by))


def _ratio(a: float, b: float, divisor: float) -> float:
    """`a * b / divisor` in float32, as LiteRT forms it."""
    with np.errstate(over="ignore"):
        return float(min(np.float32(a) * np.float32(b) / np.float32(divisor), np.finfo(np.float32).max))


def _clip_limit(real: float, port: Port) -> int:
    return int(min(_ratio(real, 1, port.scale), port.code_range[1]))


def _layer_norm(pal: Recorder, rows: View, gain: Port, bias: Port) -> Value:
    """LiteRT's integer layer norm. The mean and standardized values have 10 more fraction bits."""
    batch, count = rows.shape
    mean, variance, mantissa, exponent = (pal.temporary(np.int32, (batch, 1)) for _ in range(4))
    pal.reduce(mean.at(1, 0), "sum", rows, [count], lambda total: quotient(total << 10, count))

    def from_squares(total: Value) -> Value:
        spread = (total * (2**20 // count) - load(mean.at(1, 0)) * mean.at(1, 0)) >> 20
        return select(spread < 1, int(np.clip(_ratio(10000, gain.scale, 1), 1, 2**31 - 1)), spread)

    pal.reduce(variance.at(1, 0), "sum", load(rows) * rows, [count], from_squares)
    for view, part in zip((mantissa, exponent), fixedmath.inverse_sqrt(load(variance)), strict=True):
        pal.map(view, part)
    standardized = rescale_by((load(rows) << 10) - mean, mantissa, clamp(exponent, -31, 0))
    weighted = rounding_shift_right(standardized * gain.view + bias.view, 10)
    return _int16(rescale(weighted, Multiplier.of(gain.scale / _GATE_SCALE)))
