"""The LSTM with float32 activations, and weights of float32 or (hybrid) 8 bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from circlet.kernels.api.node import Node
from circlet.kernels.quantization.activation import real_activation
from circlet.kernels.recurrent.lstm_cell import CANDIDATE, Lstm, LstmPorts, clipped
from circlet.kernels.recurrent.weights import multiply_inputs, multiply_real, plus_bias, real_values, stacked
from circlet.pal.formula import Value, load
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View
from circlet.pal.math.floatmath import logistic, sqrt

_NORM_EPSILON = 1e-8


class RealLstm(Lstm):
    def __init__(self, node: Node, ports: LstmPorts) -> None:
        super().__init__(node, ports)
        self._activation = real_activation(node, takes_tanh=True)

    def weigh_inputs(self, pal: Recorder, inputs: Sequence[View]) -> View:
        stacks = [self.present(stack) for stack in self.ports.input_weights]
        return multiply_inputs(self.node, pal, inputs, stacks, self.input_biases)

    def add_hidden(self, pal: Recorder, out: View, earlier: View, hidden: View) -> None:
        weights = self.present(self.ports.recurrent_weights)
        if not self.is_diagonal:
            multiply_real(self.node, pal, out, hidden, weights, lambda total: total + earlier)
            return
        by_gate = (self.batch, len(self.gates), self.units)
        diagonals = load(stacked(self.node, pal, weights).reshape(*by_gate[1:]))
        pal.map(
            out.reshape(*by_gate),
            diagonals * hidden.reshape(self.batch, 1, self.units) + earlier.reshape(*by_gate),
        )

    def activate(self, pal: Recorder, gate: int, sums: View, cell: View) -> Value:
        x = load(sums)
        if peephole := self.ports.peepholes[gate]:
            x += real_values(peephole, peephole.view) * cell
        if gain := self.ports.norm_weights[gate]:
            rows = pal.computed(np.float32, sums.shape, x)
            x = _standardized(pal, rows) * gain.view + self.ports.biases[gate].view
        return self._activation(x) if gate == CANDIDATE else logistic(x)

    def next_cell(self, cell: Value, admit: Value | None, forget: Value, candidate: Value) -> Value:
        return clipped(forget * cell + (1 - forget if admit is None else admit) * candidate, self.cell_clip)

    def emit(self, pal: Recorder, hidden: View, cell: View, gate: Value) -> None:
        output = gate * self._activation(load(cell))
        if not self.ports.projection:
            pal.map(hidden, output)
            return
        with_bias = plus_bias(self.node, pal, [self.ports.projection_bias])
        multiply_real(
            self.node,
            pal,
            hidden,
            pal.computed(np.float32, cell.shape, output),
            [self.ports.projection],
            lambda total: clipped(with_bias(total), self.projection_clip),
        )


def _standardized(pal: Recorder, rows: View) -> Value:
    batch, count = rows.shape
    mean, gain = (pal.temporary(np.float32, (batch, 1)) for _ in range(2))
    pal.reduce(mean.at(1, 0), "sum", rows, [count], lambda total: total / count)
    centred = load(rows) - mean
    pal.reduce(
        gain.at(1, 0),
        "sum",
        centred * centred,
        [count],
        lambda total: 1 / sqrt(total / count + _NORM_EPSILON),
    )
    return centred * gain
