"""The plan in a circle file, read back as ONE's importer and luci-interpreter read it."""

import struct

import numpy as np
import pytest

import circlet
from circlet.workbench.memory import write_plan
from tests.support import corpus
from tests.support.commands import MODELS, call


def decoded(file):
    """As luci's `decoded_execution_plan`: a count, then each node's number, length and words."""
    data = circlet.load(file).metadata["ONE_execution_plan_table"]
    count, *words = struct.unpack(f"<{len(data) // 4}I", data)
    table = {}
    while words:
        number, length = words[:2]
        table[number], words = words[2 : 2 + length], words[2 + length :]
    assert len(table) == count
    return table


def luci_nodes(graph):
    """In postorder: each node's tensor, and the operator that runs there; or None for either."""
    writers = {index: op for op in graph.operators for index in op.outputs}
    nodes, seen = [], set()

    def visit(index):
        if index in seen:
            return
        op = writers.get(index)
        seen.update([index] if index >= 0 else [])
        if op is not None and op not in seen:
            seen.add(op)
            for argument in [*op.inputs, *[-1] * (op.name == "RESHAPE" and len(op.inputs) == 1)]:
                visit(argument)
            has_several = op.name in ("SPLIT", "SPLIT_V", "UNPACK", "TOPK_V2")
            nodes.append((None if has_several else index, op))
            if not has_several:
                return
        nodes.append((index if index >= 0 else None, None))

    for output in reversed(graph.outputs):
        visit(output)
        nodes.append((None, None))
    return nodes


def assert_sound(model):
    """Runs twice on a buffer whose bytes are marked with the tensor that was last written to them."""
    plan, file = write_plan(model)
    graph, table = circlet.load(file).subgraphs[0], decoded(file)
    nodes = luci_nodes(graph)
    assert [entry[0] for entry in table.values()] == list(table) == list(range(len(nodes)))
    buffer, spans = np.full(plan.execution_plan_bytes, -1, np.int32), {}
    for number, (index, _) in enumerate(nodes):
        if index is not None:
            tensor, offset = graph.tensors[index], table[number][1]
            spans[index] = np.arange(
                offset, offset + np.prod(tensor.shape, dtype=int) * tensor.type.dtype.itemsize
            )
            if tensor.data is not None or index in graph.inputs:
                buffer[spans[index]] = index
    for _ in range(2):
        for op in (op for _, op in nodes if op is not None):
            for index in op.outputs:
                buffer[spans[index]] = index
            assert all((buffer[spans[i]] == i).all() for i in (*op.inputs, *op.outputs) if i >= 0), op.name
        assert all((buffer[spans[index]] == index).all() for index in graph.outputs)
    return table


@pytest.mark.parametrize("name", ["core/nets/kws_ref_model", "tico/uint8_cnn", "tico/uint8_mlp"])
def test_no_live_tensor_is_overwritten(name):
    assert_sound(corpus.case(name).model_path)


def test_nodes_are_numbered_from_the_last_output():
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x = graph.input("x", "float32", [2, 64])
    top, bottom, dense, flat = (graph.tensor("float32", shape) for shape in ([1, 64], [1, 64], [1, 8], [64]))
    graph.operator("SPLIT", [graph.constant(np.int32(0)), x], [top, bottom], num_splits=2)
    graph.operator("FULLY_CONNECTED", [top, graph.constant(np.ones((8, 64), np.float32)), None], [dense])
    graph.operator("RESHAPE", [bottom], [flat], new_shape=[64])
    graph.outputs(dense, flat)
    # axis, x, SPLIT, bottom, new shape, RESHAPE, output 1, top, weights, no bias, FULLY_CONNECTED, output 0
    assert len(assert_sound(builder.build("circle"))) == 12


def test_the_command_writes_a_model_that_runs_as_before(capsys, tmp_path):
    original, planned = MODELS / "digits_int8.circle", tmp_path / "planned.circle"
    assert "by the execution plan in" in call(capsys, "plan", original, "-o", planned).out
    assert len(decoded(planned)) == len(assert_sound(original))
    assert call(capsys, "diff", original, planned, "--random", 2, "--pal", "reference").status == 0


def test_what_no_plan_can_place_is_refused():
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    graph.operator("WHERE", [graph.input("x", "bool", [3])], [found := graph.tensor("int64", [3, 1])])
    graph.outputs(found)
    with pytest.raises(circlet.UnsupportedError, match="data decides"):
        write_plan(builder.build("circle"))
    with pytest.raises(circlet.UnsupportedError, match=r"\(MEAN\) needs memory"):
        write_plan(corpus.case("tico/resnet").model_path)
