"""Loads a model to report on it, whether it can run or not."""

from collections.abc import Sequence

from circlet.interpreter.call_tree import CallTree, infer_call_tree
from circlet.interpreter.interpreter import ModelSource
from circlet.interpreter.runtime import Runtime
from circlet.limits import Limits
from circlet.schema import Model, load


def examine(model: ModelSource, limits: Limits) -> Runtime:
    """A runtime of its own, so that assumed shapes never reach one that runs."""
    return Runtime(model if isinstance(model, Model) else load(model, limits), limits=limits)


def call_each_subgraph(
    runtime: Runtime, input_shapes: Sequence[tuple[int, ...]] | None = None
) -> list[CallTree]:
    """A call tree for each subgraph: its first call in an inference, or else one at its stored shapes."""
    calls: dict[int, CallTree] = {}
    for graph in runtime.graphs:
        if graph.index not in calls:
            for call in infer_call_tree(graph, None if graph.index else input_shapes).with_calls():
                calls.setdefault(call.graph.index, call)
    return [calls[index] for index in sorted(calls)]
