"""The runtime graph: a subgraph's nodes bound to kernels, and the two passes over them.

`infer` follows shapes, and whatever values are known, without data. `record` does the same with
every extent a number or symbolic, and also executes each kernel, which yields a PAL's program.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeAlias

from circlet.errors import CircletError, LimitError, ModelError, Origin, UnsupportedError
from circlet.interpreter import folding
from circlet.interpreter.binding import BoundOperator, bind
from circlet.interpreter.context import Context
from circlet.interpreter.list_writes import find_list_writes
from circlet.kernels.api import shapes
from circlet.kernels.api.node import OMITTED, Callee, Fact, Kernel, NeedsPython, Node, Port, Shape
from circlet.kernels.api.registry import Trait
from circlet.kernels.quantization.constants import stored_constant
from circlet.limits import out_of_memory
from circlet.pal.interface import Executable
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import filled_state
from circlet.schema.model import Tensor, TensorType

Facts: TypeAlias = dict[int, Fact]


class GraphCallee(Callee, Protocol):
    """A callee, with the graph behind it."""

    graph: Graph

    def executables(self) -> list[Executable]:
        """What it has compiled to run from Python."""


class NeedsValues(NeedsPython):
    """A node cannot be configured until these tensors have been computed."""

    def __init__(self, bound: BoundOperator, tensors: list[int]) -> None:
        self.bound, self.tensors = bound, tensors


@contextmanager
def blaming(origin: Origin) -> Iterator[None]:
    """Name the node in any error, unless a node inside a subgraph has been named already."""
    try:
        yield
    except CircletError as error:
        error.at(origin)
        raise
    except MemoryError as error:
        raise out_of_memory("run it").at(origin) from error


def _name_tensors(error: CircletError, node: Node) -> None:
    """Add the node's inputs to a message that names none of its tensors."""
    inputs = [str(port) for port in node.inputs if port]
    named = (name in str(error) for name in (*inputs, *map(str, node.outputs)))
    if inputs and error.location is None and not any(named):
        error.args = (f"{error}; it reads {', '.join(inputs[:6])}",)


def _are_empty(outputs: Sequence[Shape | None]) -> bool:
    return bool(outputs) and all(shape and 0 in shape and None not in shape for shape in outputs)


def _write_extents(pal: Recorder, out: Port) -> None:
    """Give a view to a shape that is held as a tensor. Unless something reads it, the compiler drops it."""
    if out.fact.view is None and (elements := out.fact.partial_value) is not None:
        for position, element in enumerate(elements.flat):
            pal.map(out.view.reshape(elements.size).at(0, position), element)


class Graph:
    def __init__(self, context: Context, index: int, callees: Mapping[int, GraphCallee]) -> None:
        self.context, self.index, self.callees = context, index, callees
        self.subgraph = context.model.subgraphs[index]
        self.tensors = self.subgraph.tensors
        self.fixed: Facts = {}
        """Constants, folded results and variables: the same in every pass."""
        for number, tensor in enumerate(self.tensors):
            if number in self.subgraph.inputs or tensor.unsupported is not None:
                continue
            if tensor.is_variable:
                self.fixed[number] = self._variable(number, tensor)
            elif tensor.stored is not None:
                self.fixed[number] = Fact.of(stored_constant(tensor))
        self.operators = [bind(context, index, position) for position in range(len(self.subgraph.operators))]
        self.output_facts = [Fact(None)] * len(self.subgraph.outputs)
        """For an entry point, what is known of its outputs from its inputs' signatures."""
        self._list_writes = find_list_writes(self.subgraph, self.operators) if index else {}

    def fact(self, facts: Facts, tensor: int) -> Fact:
        return facts.get(tensor) or self.fixed.get(tensor) or Fact(None)

    def infer(self, arguments: Sequence[Fact]) -> list[Fact]:
        facts, _ = self.analyse(arguments)
        return [self.fact(facts, index) for index in self.subgraph.outputs]

    def analyse(self, arguments: Sequence[Fact]) -> tuple[Facts, list[Kernel | None]]:
        """What is known of each tensor, and each node's kernel (None where it cannot be configured)."""
        facts = dict(zip(self.subgraph.inputs, arguments, strict=True))
        kernels: list[Kernel | None] = []
        for bound in self.operators:
            kernel = None
            try:
                with blaming(bound.origin):
                    kernel = self.infer_operator(bound, facts)
            except LimitError:
                raise
            except UnsupportedError as error:
                if not self.context.is_loading:
                    raise
                self.context.note_problem(bound.origin, error)
            write = self._list_writes.get(bound.origin.node)
            if write and kernel and not bound.is_folded and write.applies(partial(self.fact, facts)):
                facts[bound.operator.outputs[0]] = Fact(self.fact(facts, write.items).shape)
            kernels.append(kernel)
        return facts, kernels

    def inline(self, pal: Recorder, arguments: Sequence[Fact]) -> list[Fact]:
        facts, caller = dict(zip(self.subgraph.inputs, arguments, strict=True)), pal.origin
        put_off = {position for write in self._list_writes.values() for position in write.slices}
        for position, bound in enumerate(self.operators):
            write = self._list_writes.get(position)
            if write and write.applies(partial(self.fact, facts)):
                pal.origin = bound.origin
                facts[bound.operator.outputs[0]] = Fact.of(write.record(pal, partial(self.fact, facts)))
            elif position not in put_off:
                for due in [*(write.slices if write else ()), position]:
                    self.record(self.operators[due], pal, facts)
        pal.origin = caller
        return [self.fact(facts, index) for index in self.subgraph.outputs]

    def record(self, bound: BoundOperator, pal: Recorder, facts: Facts) -> None:
        """Record one node and add its outputs to `facts`; or raise `NeedsPython` and record nothing."""
        if bound.is_folded:
            return
        with blaming(bound.origin):
            node, kernel = self.configure(bound, facts)
            pal.origin = bound.origin
            if folding.fold(bound, node, kernel):
                for out in node.outputs:
                    _write_extents(pal, out)
            else:
                if needed := [port.index for port in node.inputs if port.is_needed and port.value is None]:
                    raise NeedsValues(bound, needed)
                if kernel.execute is None:
                    raise NeedsPython
                with pal.block() as steps:
                    kernel.execute(pal)
                pal.steps += steps
            for out in node.outputs:
                if out.tensor.is_variable and out.index in self.fixed:
                    variable = self.fixed[out.index]
                    assert variable.view is not None
                    shapes.require_shape(out, *variable.view.shape)
                    pal.map(variable.view, out.view)
                else:
                    facts[out.index] = Fact(out.view.shape, out.view, out.fact.partial_value)

    def configure(self, bound: BoundOperator, facts: Facts) -> tuple[Node, Kernel]:
        assert bound.definition is not None
        self.context.budget.count_node()
        operator = bound.operator
        indices = operator.inputs + (-1,) * (bound.input_count - len(operator.inputs))
        while len(indices) > bound.input_count and indices[-1] < 0:
            indices = indices[:-1]
        node = Node(
            operator.name,
            operator.options,
            tuple(Port(self.tensors[i], i, self.fact(facts, i)) if i >= 0 else OMITTED for i in indices),
            tuple(Port(self.tensors[i], i, Fact(None)) for i in operator.outputs),
            tuple(Port(self.tensors[i], i, Fact(None)) for i in operator.intermediates),
            self.context,
            self.callees,
            (self.index, bound.origin.node),
            bound.memo,
            operator.custom_options,
        )
        try:
            kernel = bound.definition.configure(node)
        except LimitError:
            raise
        except CircletError as error:
            _name_tensors(error, node)
            raise
        if len(kernel.shapes) != len(node.outputs):
            raise ModelError(
                f"it gives {len(kernel.shapes)} outputs, but the model lists {len(node.outputs)}"
            )
        for out, shape in zip(node.outputs, kernel.shapes, strict=True):
            out.fact = Fact(shape)
            self.check_size(out)
        if kernel.execute and _are_empty(kernel.shapes) and not bound.has(Trait.EFFECTS):
            kernel = replace(kernel, execute=lambda pal: None)
        return node, kernel

    def check_size(self, port: Port) -> None:
        if port.fact.shape is None:
            return
        known = [dim for dim in port.shape if dim is not None]
        if any(dim < 0 for dim in known):
            raise ModelError(f"{port} would have the negative shape {shapes.show(port.shape)}")
        limits = self.context.limits
        if port.rank > min(limits.rank, _NUMPY_RANK):
            raise limits.exceeded("rank", f"the rank of {port} is {port.rank}")
        # Zero dimensions count as one: strides and loops over the other axes must stay sane too.
        size = math.prod(dim or 1 for dim in known) * port.dtype.itemsize
        if size > limits.tensor_bytes:
            raise limits.exceeded(
                "tensor_bytes", f"{port} of shape {shapes.show(port.shape)} takes {size:,} bytes"
            )

    def infer_operator(self, bound: BoundOperator, facts: Facts) -> Kernel | None:
        definition, inputs = bound.definition, [index for index in bound.operator.inputs if index >= 0]
        if definition is None or bound.is_folded:
            return None
        if not definition.has(Trait.EFFECTS) and any(
            self.fact(facts, index).shape is None for index in inputs
        ):
            return None
        node, kernel = self.configure(bound, facts)
        if folding.fold(bound, node, kernel) and all(index in self.fixed for index in inputs):
            bound.is_folded = True
        for out in node.outputs:
            if not out.tensor.is_variable:
                (self.fixed if bound.is_folded else facts)[out.index] = out.fact
        return kernel

    def _variable(self, number: int, tensor: Tensor) -> Fact:
        port = Port(tensor, number, Fact(tensor.shape))
        self.check_size(port)
        port.check_zero_points()
        start = port.zero_point if tensor.type is TensorType.INT8 and port.is_quantized else 0
        state = self.context.state  # which a start from stored images may have been using
        return Fact.of(state.setdefault((self.index, number), filled_state(port.dtype, tensor.shape, start)))


_NUMPY_RANK = 30
"""NumPy holds 64 axes, and a kernel may split each axis in two."""
