"""The graph behind an entry point, as far as goldens need it."""

from __future__ import annotations

from typing import NamedTuple

from circlet.interpreter.runner import Runner
from circlet.schema.model import Tensor


class Layer(NamedTuple):
    """One output of one node."""

    node: int
    operator: str
    key: int
    """Its key in a trace."""
    tensor: Tensor


def stored_layers(runner: Runner) -> list[Layer]:
    subgraph = runner.graph.subgraph
    return [
        Layer(node, operator.name, index, subgraph.tensors[index])
        for node, operator in enumerate(subgraph.operators)
        for index in operator.outputs
        if subgraph.tensors[index].type.dtype.kind != "c"  # a complex layer shows in the next real one
    ]


def code_sources(runner: Runner) -> dict[int, Tensor]:
    """For each tensor that DEQUANTIZE makes from codes, those codes: its values move in their steps."""
    subgraph = runner.graph.subgraph
    return {
        operator.outputs[0]: source
        for operator in subgraph.operators
        if operator.name == "DEQUANTIZE" and not operator.is_custom
        for source in [subgraph.tensors[operator.inputs[0]]]
        if source.type.dtype.kind in "iu"
    }
