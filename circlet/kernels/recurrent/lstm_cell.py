"""The tensors of an LSTM and the order of its steps, whatever the arithmetic."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Node, Port
from circlet.kernels.api.options import real_option
from circlet.kernels.recurrent import sequence
from circlet.kernels.recurrent.weights import check_codes
from circlet.pal.formula import Value, clamp, load
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View

INPUT, FORGET, CANDIDATE, OUTPUT = range(4)
_GATE_NAMES = ("input", "forget", "cell", "output")


@dataclass(frozen=True)
class LstmPorts:
    """One direction's tensors. Each list of weights has a port, perhaps omitted, for each of four gates."""

    inputs: Sequence[Port]
    input_weights: Sequence[Sequence[Port]]
    """One list of weights for each of `inputs`."""
    recurrent_weights: Sequence[Port]
    peepholes: Sequence[Port]
    biases: Sequence[Port]
    norm_weights: Sequence[Port]
    projection: Port
    projection_bias: Port
    hidden: Port
    cell: Port

    @property
    def is_plain(self) -> bool:
        """Whether it has four gates and no extras, like every LSTM that TFLite Micro runs."""
        return bool(self.input_weights[0][INPUT]) and not any(
            [*self.peepholes, *self.norm_weights, self.projection]
        )


class Lstm(sequence.Cell):
    """An LSTM cell for one direction. Without an input gate, one minus the forget gate stands in for it."""

    def __init__(self, node: Node, ports: LstmPorts) -> None:
        self.node, self.ports, self.inputs = node, ports, ports.inputs
        self.gates = range(INPUT if ports.input_weights[0][INPUT] else FORGET, 4)
        self.cell_clip, self.projection_clip = (
            real_option(node, f"{n}_clip", may_be_infinite=True) for n in ("cell", "proj")
        )
        if min(self.cell_clip, self.projection_clip) < 0:
            raise ModelError("its cell_clip or proj_clip is negative")
        self.units, _ = sequence.weight_shape(ports.input_weights[0][OUTPUT], None, None)
        self.width = (
            sequence.weight_shape(ports.projection, None, self.units)[0] if ports.projection else self.units
        )
        self.batch = sequence.state_batch(ports.cell, self.units)
        if sequence.state_batch(ports.hidden, self.width) != self.batch:
            raise ModelError(f"the states {ports.hidden} and {ports.cell} differ in batch size")
        self.is_diagonal = ports.recurrent_weights[OUTPUT].rank == 1
        self._check_weights()
        self.matrices = [port for stack in (*ports.input_weights, ports.recurrent_weights) for port in stack]
        self.matrices.append(ports.projection)
        check_codes(node, *self.matrices, *ports.peepholes, *ports.norm_weights)
        if self.is_diagonal and ports.recurrent_weights[OUTPUT].dtype.kind != "f":
            raise UnsupportedError("diagonal recurrent weights are implemented in float32 only")
        self.input_biases = [] if any(ports.norm_weights) else self.present(ports.biases)
        """Those that join the inputs' products. With layer norm, they are added after it instead."""

    @abstractmethod
    def weigh_inputs(self, pal: Recorder, inputs: Sequence[View]) -> View:
        """What the inputs add to every gate, as [time, batch, gates * units]."""

    @abstractmethod
    def add_hidden(self, pal: Recorder, out: View, earlier: View, hidden: View) -> None:
        """Fill `out` with `earlier`, one step of `weigh_inputs`, plus what the hidden state adds."""

    @abstractmethod
    def activate(self, pal: Recorder, gate: int, sums: View, cell: View) -> Value:
        """A gate's value, from its part of the sums that `add_hidden` gave."""

    @abstractmethod
    def next_cell(self, cell: Value, admit: Value | None, forget: Value, candidate: Value) -> Value: ...

    @abstractmethod
    def emit(self, pal: Recorder, hidden: View, cell: View, gate: Value) -> None:
        """Set the hidden state, from the new cell state and the output gate."""

    def present(self, by_gate: Sequence[Port]) -> Sequence[Port]:
        return by_gate[self.gates.start :]

    def record(self, pal: Recorder, inputs: Sequence[View], out: View, backwards: bool) -> None:
        hidden = self.ports.hidden.view.reshape(self.batch, self.width)
        cell = self.ports.cell.view.reshape(self.batch, self.units)
        from_inputs = self.weigh_inputs(pal, inputs)
        sums = pal.temporary(from_inputs.dtype, from_inputs.shape[1:])

        def gate(which: int) -> Value:
            return self.activate(
                pal, which, sums.slice(1, self.gates.index(which) * self.units, self.units), cell
            )

        with pal.repeat(out.shape[0]) as time:
            self.add_hidden(pal, sums, from_inputs.at(0, time, backwards), hidden)
            admit = gate(INPUT) if INPUT in self.gates else None
            pal.map(cell, self.next_cell(load(cell), admit, gate(FORGET), gate(CANDIDATE)))
            self.emit(pal, hidden, cell, gate(OUTPUT))
            pal.map(out.at(0, time, backwards), hidden)

    def _check_weights(self) -> None:
        ports, gates = self.ports, self.gates
        for x, stack in zip(ports.inputs, ports.input_weights, strict=True):
            _require_gates("input weights", stack, gates, self.units, sequence.feature_count(x))
        if self.is_diagonal and self.width != self.units:
            raise ModelError(f"its recurrent weights are diagonal, but {ports.projection} is not square")
        columns = () if self.is_diagonal else (self.width,)
        _require_gates("recurrent weights", ports.recurrent_weights, gates, self.units, *columns)
        _require_gates("a bias", ports.biases, gates, self.units)
        if any(self.present(ports.peepholes)):
            peeping = [gate for gate in gates if gate != CANDIDATE]
            _require_gates("peephole weights", ports.peepholes, peeping, self.units)
        if any(ports.norm_weights):
            _require_gates("layer norm weights", ports.norm_weights, gates, self.units)
        if ports.projection_bias:
            if not ports.projection:
                raise ModelError("it has a projection bias, but no projection weights")
            shapes.require_shape(ports.projection_bias, self.width)


def _require_gates(what: str, by_gate: Sequence[Port], gates: Sequence[int], *shape: int | None) -> None:
    for gate in gates:
        if not by_gate[gate]:
            raise ModelError(f"its {_GATE_NAMES[gate]} gate lacks {what}")
        shape = shapes.require_shape(by_gate[gate], *shape)
    # A peephole is the one thing that LiteRT lets a missing input gate keep.
    if INPUT not in gates and by_gate[INPUT] and what != "peephole weights":
        raise ModelError(f"its input gate has {what}, but no input weights")


def clipped(x: Value, limit: float) -> Value:
    """`x` within `limit` of zero. A limit of 0 means none."""
    return clamp(x, -limit, limit) if limit else x
