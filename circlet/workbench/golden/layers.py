"""The tensors that a golden stores as its layers."""

from __future__ import annotations

from typing import NamedTuple

from circlet.interpreter.runner import Runner
from circlet.schema.model import Tensor


class NodeOutput(NamedTuple):
    """One output of one node."""

    node: int
    operator: str
    tensor_index: int
    tensor: Tensor


def stored_layers(runner: Runner) -> list[NodeOutput]:
    subgraph = runner.subgraph
    return [
        NodeOutput(node, operator.name, index, subgraph.tensors[index])
        for node, operator in enumerate(subgraph.operators)
        for index in operator.outputs
        if subgraph.tensors[index].type.dtype.kind != "c"  # a complex layer shows in the next real one
    ]
