"""One inference followed without data: every tensor's shape and every node's kernel, subgraphs included.

Unlike `Graph.analyse`, it does not stop at what it cannot infer. Where a shape depends on data, or a
node cannot run, it takes the shape that the file declares, notes that, and goes on.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from circlet.errors import CircletError
from circlet.interpreter.binding import BoundOperator
from circlet.interpreter.graph import Facts, Graph, blaming
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Fact, Kernel, Port
from circlet.schema.checks import called_subgraphs


@dataclass(frozen=True, eq=False)
class ConfiguredOperator:
    """A node, with one call of each subgraph that it may run."""

    bound: BoundOperator
    kernel: Kernel | None
    """None if it cannot be configured."""
    calls: tuple[CallTree, ...]
    error: CircletError | None
    """Why it has no kernel. A shape that had to be assumed may be the only cause."""


@dataclass(eq=False)
class CallTree:
    """One call of a graph, with the calls that its nodes make."""

    graph: Graph
    facts: Facts
    operators: list[ConfiguredOperator] = field(default_factory=list)
    assumed: set[int] = field(default_factory=set)
    """The tensors whose shapes could not be inferred."""

    def shape(self, tensor: int) -> tuple[int, ...]:
        return shapes.filled(self.graph.fact(self.facts, tensor).shape, self.graph.tensors[tensor].shape)

    def size(self, tensor: int) -> int:
        """The tensor's bytes."""
        return math.prod(self.shape(tensor)) * self.graph.tensors[tensor].type.dtype.itemsize

    def with_calls(self) -> Iterator[CallTree]:
        """This call and every call below it."""
        yield self
        for node in self.operators:
            for call in node.calls:
                yield from call.with_calls()


def infer_call_tree(graph: Graph, input_shapes: Sequence[tuple[int, ...]] | None = None) -> CallTree:
    """Follow `graph` from inputs of these shapes, or of those that the file stores."""
    graph.context.budget.begin_pass()
    arguments = _stored_inputs(graph) if input_shapes is None else [Fact(shape) for shape in input_shapes]
    return _follow(graph, arguments, count(1))


def tensor_shapes(graph: Graph, input_shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """The shape of each of the graph's tensors. Input shapes that contradict the model are refused."""
    for index, shape in zip(graph.subgraph.inputs, input_shapes, strict=True):
        graph.check_size(Port(graph.tensors[index], index, Fact(shape)))
    graph.context.budget.begin_pass()
    graph.infer([Fact(shape) for shape in input_shapes])
    found = infer_call_tree(graph, input_shapes)
    return [found.shape(index) for index in range(len(graph.tensors))]


def output_shapes(
    graph: Graph, wanted: Sequence[int]
) -> list[tuple[tuple[int, ...], tuple[int, ...] | None]]:
    """For each tensor of an entry point: its shape at the stored input shapes, and its shape signature."""
    signatures = dict(zip(graph.subgraph.outputs, graph.output_facts, strict=True))
    usual = dict(signatures)
    if any(
        graph.tensors[index].shape != graph.tensors[index].shape_signature for index in graph.subgraph.inputs
    ):
        graph.context.budget.begin_pass()
        with suppress(CircletError):  # a stored shape is only an example, which the model may not take
            usual |= graph.analyse(_stored_inputs(graph))[0]
    return [
        (
            shapes.filled(usual.get(index, Fact(None)).shape, graph.tensors[index].shape),
            None if signature is None else tuple(-1 if dim is None else dim for dim in signature),
        )
        for index in wanted
        for signature in [signatures.get(index, Fact(None)).shape]
    ]


def _stored_inputs(graph: Graph) -> list[Fact]:
    return [Fact(graph.tensors[index].shape) for index in graph.subgraph.inputs]


def _follow(graph: Graph, arguments: Sequence[Fact], visited: Iterator[int]) -> CallTree:
    found = CallTree(graph, dict(zip(graph.subgraph.inputs, arguments, strict=True)))
    for bound in graph.operators:
        graph.context.limits.check("nodes", next(visited), "the number of nodes, with subgraphs expanded,")
        kernel, error = _configure(graph, bound, found.facts)
        for index in bound.operator.outputs:
            if not shapes.is_known(graph.fact(found.facts, index).shape):
                found.facts[index] = Fact(found.shape(index))
                found.assumed.add(index)
        calls = tuple(
            _follow(callee, _stored_inputs(callee) if kernel is None else kernel.arguments, visited)
            for callee in (graph.callees[index].graph for index in called_subgraphs(bound.operator))
        )
        found.operators.append(ConfiguredOperator(bound, kernel, calls, error))
    return found


def _configure(graph: Graph, bound: BoundOperator, facts: Facts) -> tuple[Kernel | None, CircletError | None]:
    try:
        with blaming(bound.origin):
            if bound.is_folded:
                return graph.configure(bound, facts)[1], None
            return graph.infer_operator(bound, facts), None
    except CircletError as error:
        return None, error
