"""Runs a recurrent cell over one step, along a sequence, or along it both ways.

A cell multiplies the inputs of all steps by its weights at once, and only then loops over time.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Dim, Kernel, Node, Port
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Role, View


class Cell(ABC):
    """One direction of a recurrent layer. Making one checks its tensors."""

    inputs: Sequence[Port]
    """The sequences that it reads: one, or that and an auxiliary one."""
    batch: int
    width: int
    """The number of features in its output."""
    matrices: Sequence[Port]
    """The weights that each step multiplies by."""

    @abstractmethod
    def record(self, pal: Recorder, inputs: Sequence[View], out: View, backwards: bool) -> None:
        """Record the loop over time. Every view is [time, batch, features]."""


def weight_shape(port: Port, *wanted: Dim) -> tuple[int, ...]:
    """`shapes.require_shape`. A dimension that is only known at run time is taken as declared."""
    return shapes.filled(shapes.require_shape(port, *wanted), port.tensor.shape)


def state_batch(port: Port, width: int) -> int:
    """How many rows of `width` elements a state tensor holds."""
    view = port.fact.view
    if view is None or view.buffer.role is not Role.STATE:
        raise ModelError(f"{port} holds the layer's state, so it must be a variable tensor")
    if not width or view.size % width:
        raise ModelError(f"{port} has shape {shapes.show(view.shape)}, which is not rows of {width} elements")
    return view.size // width


def feature_count(port: Port) -> Dim:
    port.require_rank(2, 3)
    return port.shape[-1]


def one_step(node: Node, cell: Cell) -> Kernel:
    (x,) = cell.inputs
    shapes.require_shape(x, cell.batch, None)

    def execute(pal: Recorder) -> None:
        inputs, out = (port.view.reshape(1, *port.view.shape) for port in (x, node.output))
        cell.record(pal, [inputs], out, backwards=False)

    return Kernel([(cell.batch, cell.width)], execute, multiply_adds=_multiply_adds([cell], 1))


def along_sequence(node: Node, cells: Sequence[Cell]) -> Kernel:
    """The kernel for a whole sequence. A second cell runs backwards, into a second or a merged output."""
    time_axis, batch = 0 if node.options["time_major"] else 1, cells[0].batch
    leading = shapes.inserted((batch,), time_axis, None)
    for cell in cells:
        shapes.agree(batch, cell.batch, "the states of its two directions differ in batch size")
        for x in cell.inputs:
            steps = shapes.require_shape(x, *leading, None)[time_axis]
            leading = shapes.replaced(leading, time_axis, steps)
    is_merged = node.options.get("merge_outputs", False)
    widths = [cell.width for cell in cells]

    def execute(pal: Recorder) -> None:
        for index, cell in enumerate(cells):
            out = (
                node.output.view.slice(2, index * widths[0], cell.width)
                if is_merged
                else node.outputs[index].view
            )
            inputs = [x.view.move_axis(time_axis, 0) for x in cell.inputs]
            cell.record(pal, inputs, out.move_axis(time_axis, 0), backwards=index == 1)

    results = [(*leading, width) for width in ([sum(widths)] if is_merged else widths)]
    return Kernel(results, execute, multiply_adds=_multiply_adds(cells, leading[time_axis]))


def two_way_inputs(x: Port, auxiliary: Port, has_auxiliary_weights: bool) -> tuple[list[Port], list[Port]]:
    """What each direction reads. Without weights of its own, an auxiliary input is the backward input."""
    if not has_auxiliary_weights:
        return [x], [auxiliary or x]
    if not auxiliary:
        raise ModelError("it has auxiliary weights, but no auxiliary input")
    return [x, auxiliary], [x, auxiliary]


def _multiply_adds(cells: Sequence[Cell], steps: Dim) -> int:
    sizes = (shapes.element_count(port.shape) or 0 for cell in cells for port in cell.matrices if port)
    return sum(sizes) * cells[0].batch * (steps or 0)
