"""Binds a model's graphs to their kernels, and checks them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from circlet.errors import CircletError, LimitError, Origin
from circlet.interpreter import binding
from circlet.interpreter.context import Context
from circlet.interpreter.executor import Executor
from circlet.interpreter.graph import Graph
from circlet.kernels.api.node import Fact, Port
from circlet.kernels.api.shapes import from_signature
from circlet.pal.interface import Executable
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array
from circlet.schema.checks import called_subgraphs


class Subroutine:
    """A graph as kernels call it: their `Callee`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.input_types = [graph.tensors[index].type for index in graph.subgraph.inputs]
        self.output_types = [graph.tensors[index].type for index in graph.subgraph.outputs]

    def passes_through(self, position: int) -> bool:
        return self.graph.subgraph.inputs[position] == self.graph.subgraph.outputs[position]

    def infer(self, arguments: Sequence[Fact]) -> list[Fact]:
        return self.graph.infer(arguments)

    def inline(self, pal: Recorder, arguments: Sequence[Fact]) -> list[Fact]:
        return self.graph.inline(pal, arguments)

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        return self.executor.run(tuple(arguments))

    def executables(self) -> list[Executable]:
        return self.executor.executables

    @cached_property
    def executor(self) -> Executor:
        return Executor(self.graph, self.graph.subgraph.outputs)


def bind_graphs(context: Context) -> list[Graph]:
    """Bind every subgraph, and infer the entry points' shapes. Faults go to the context's `problems`."""
    model, subroutines = context.model, dict[int, Subroutine]()
    variables = (tensor for graph in model.subgraphs for tensor in graph.tensors if tensor.is_variable)
    context.reserve_state(sum(math.prod(t.shape) * t.type.dtype.itemsize for t in variables))
    graphs = [_bind(context, index, subroutines).graph for index in range(len(model.subgraphs))]
    for index in dict.fromkeys([0, *(signature.subgraph for signature in model.signatures)]):
        _infer_entry(graphs[index])
    context.is_loading = False
    return graphs


def _bind(context: Context, index: int, bound: dict[int, Subroutine]) -> Subroutine:
    """Bind a subgraph once, after those that it calls. The loader has refused recursion."""
    if index not in bound:
        operators = context.model.subgraphs[index].operators
        callees = {
            callee: _bind(context, callee, bound) for op in operators for callee in called_subgraphs(op)
        }
        bound[index] = Subroutine(Graph(context, index, callees))
    return bound[index]


def _infer_entry(graph: Graph) -> None:
    context, subgraph = graph.context, graph.subgraph
    arguments = [Fact(from_signature(graph.tensors[index].shape_signature)) for index in subgraph.inputs]
    touched = {index for operator in subgraph.operators for index in operator.inputs + operator.outputs}
    for index in {*subgraph.inputs, *subgraph.outputs}:
        try:
            binding.require_real(graph.tensors[index], index)
            if index not in touched:
                binding.require_readable(graph.tensors[index], index)
                Port(graph.tensors[index], index, Fact(None)).check_zero_points()
        except CircletError as error:
            context.note_problem(Origin(f"tensor {index}", graph.index), error)
    context.budget.begin_pass()
    try:
        for index, fact in zip(subgraph.inputs, arguments, strict=True):
            graph.check_size(Port(graph.tensors[index], index, fact))
        graph.output_facts = graph.infer(arguments)
    except CircletError as error:
        if isinstance(error, LimitError) or not context.problems:
            context.note_problem(Origin("shapes", graph.index), error)
