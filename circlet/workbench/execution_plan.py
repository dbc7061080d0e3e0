"""The execution plan that ONE's `circle-execution-plan` writes into a circle file.

ONE's importer, luci, turns the file into a graph with a node for every input, constant, operator and output,
and numbers these in postorder from the outputs. The plan gives each number its turn to run and an offset into
one buffer, which luci-interpreter's static memory manager follows. The weights are copied into that buffer
too. No kernel works in place, and the portable (`mcu`) ones need no scratch memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from circlet.errors import UnsupportedError, node_label
from circlet.interpreter.arena import ALIGNMENT
from circlet.interpreter.call_tree import CallTree
from circlet.pal.memory import planner
from circlet.schema import Model, Subgraph, with_metadata

METADATA_NAME = "ONE_execution_plan_table"

_SEVERAL_OUTPUTS = ("SPLIT", "SPLIT_V", "UNPACK", "TOPK_V2")
"""luci gives these a node of their own, and one more for each output."""
_WITH_TEMPORARIES = ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_PROD", "TRANSPOSE_CONV", "BATCH_MATMUL", "GRU")
_OFFSET_LIMIT = 2**31


class _Node(NamedTuple):
    """One of luci's. Its `place` is an index into the subgraph's list of that `kind`."""

    kind: str
    place: int
    slot: int = 0
    """For an "operand" that the file leaves out, its position among those of operator `place`."""


def with_execution_plan(model: Model, call: CallTree) -> tuple[bytes, int]:
    """The model's file with a plan, and the size of the buffer that it needs."""
    graph = model.subgraphs[0]
    writers = {index: place for place, op in enumerate(graph.operators) for index in op.outputs}
    order = _postorder(graph, writers)
    turns = {node: turn for turn, node in enumerate(order)}
    if reason := next(_obstacles(model, call, turns), None):
        raise UnsupportedError(f"cannot write an execution plan into this model: {reason}")
    last_use = {argument: turns[node] for node in order for argument in _arguments(graph, writers, node)}
    last_use |= {_Node("tensor", index): len(order) for index in graph.outputs}

    def block(node: _Node) -> planner.Block:
        if node.kind == "operand":  # RESHAPE's new shape, which luci makes a constant
            shape = graph.operators[node.place].options.get("new_shape") or ()
            return planner.Block(4 * len(shape), 0, len(order))
        if node.kind != "tensor":
            return planner.Block(0, 0, 0)
        if node.place not in writers:  # an input or a constant, which the next run needs again
            return planner.Block(call.size(node.place), 0, len(order))
        first_use = turns.get(_Node("operator", writers[node.place]), turns[node])
        return planner.Block(call.size(node.place), first_use, last_use[node])

    plan = planner.plan(list(map(block, order)), ALIGNMENT)
    if plan.size >= _OFFSET_LIMIT:
        raise UnsupportedError("cannot write an execution plan into this model: it needs 2 GiB or more")
    # After their count, each entry has a node's number, how many words follow, its turn and its offset.
    words = [word for turn, offset in enumerate(plan.offsets) for word in (turn, 2, turn, offset)]
    table = np.array([len(order), *words], "<u4").tobytes()
    return with_metadata(model, METADATA_NAME, table), plan.size


def _arguments(graph: Subgraph, writers: dict[int, int], node: _Node) -> list[_Node]:
    if node.kind == "output":
        return [_Node("tensor", graph.outputs[node.place])]
    place = {"tensor": writers.get(node.place), "operator": node.place}.get(node.kind)
    if place is None:
        return []
    operator = graph.operators[place]
    if node.kind == "tensor" and operator.name in _SEVERAL_OUTPUTS:
        return [_Node("operator", place)]
    inputs = (*operator.inputs, -1)[:2] if operator.name == "RESHAPE" else operator.inputs
    return [_Node("tensor", i) if i >= 0 else _Node("operand", place, slot) for slot, i in enumerate(inputs)]


def _postorder(graph: Subgraph, writers: dict[int, int]) -> list[_Node]:
    """As `loco::postorder_traversal`: outputs from last to first, and arguments from first to last."""
    order, seen = [], set()
    stack = [(_Node("output", place), False) for place in range(len(graph.outputs))]
    while stack:
        node, is_done = stack.pop()
        if is_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((each, False) for each in reversed(_arguments(graph, writers, node)))]
    return order


def _obstacles(model: Model, call: CallTree, turns: dict[_Node, int]) -> Iterator[str]:
    """Whatever luci-interpreter would allocate although no plan can give it an offset."""
    graph = model.subgraphs[0]
    yield from map(str, call.graph.context.problems.values())
    if len(model.subgraphs) > 1:
        yield "it has several subgraphs, and a plan covers only the first"
    if call.assumed:
        yield "data decides some of its shapes"
    for place, op in enumerate(graph.operators):
        if (
            op.is_custom
            or op.name in _WITH_TEMPORARIES
            or (op.outputs[1:] and op.name not in _SEVERAL_OUTPUTS)
        ):
            yield f"{node_label(place, op.name)} needs memory that this plan cannot place"
    written = {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    for index, tensor in enumerate(graph.tensors):
        if tensor.is_variable:
            yield f"tensor {index} is a variable"
        if (index in written or tensor.stored is not None) and _Node("tensor", index) not in turns:
            yield f"no output depends on tensor {index}, so it would get no offset"
