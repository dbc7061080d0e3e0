"""Small models, and edits to them through the generated bindings, which share no code with circlet."""

import flatbuffers
import numpy as np
import pytest

from circlet.schema.builder import ModelBuilder, Sparsity

tflite = pytest.importorskip("ai_edge_litert.schema_py_generated")

X = np.int8([[-9, 2, 30, 4]])


def add_model(format="tflite"):
    """y = relu(x + w), with tensors x, w, y and w in buffer 1."""
    b = ModelBuilder()
    g = b.subgraph()
    x = g.input("x", "int8", [1, 4], scale=0.5, zero_point=3, signature=[-1, 4])
    w = g.constant(np.int8([1, 2, 3, 4]), scale=0.5, name="w")
    y = g.tensor("int8", [1, 4], scale=0.5, name="y", signature=[-1, 4])
    g.operator("ADD", [x, w], [y], fused_activation_function="RELU")
    g.outputs(y)
    b.signature("add", g, inputs={"a": x}, outputs={"b": y})
    b.metadata("note", b"kept")
    return b.build(format)


def constant_model(values, format="tflite", **details):
    b = ModelBuilder()
    g = b.subgraph()
    g.outputs(g.constant(values, **details))
    return b.build(format)


def calling_model(*callees):
    """Subgraph i calls subgraph `callees[i]`; one more subgraph calls nothing."""
    b = ModelBuilder()
    for callee in callees:
        b.subgraph().operator("CALL_ONCE", [], [], init_subgraph_index=callee)
    b.subgraph()
    return b.build()


def varied_model(format):
    """A little of everything that the reader decodes."""
    b = ModelBuilder()
    g, other = b.subgraph(), b.subgraph("other")
    sparse = g.constant(np.eye(4, dtype=np.float32), sparsity=Sparsity(compressed=(0, 1), blocks={1: 2}))
    packed = g.constant([[1], [-2], [3]], type="int4", scale=[1, 2, 3])
    state = g.tensor("int16", [2], variable=True)
    y, z = g.tensor("float32", [4]), g.tensor("float32", [4])
    g.custom("Mix", [sparse, packed, None, state], [y], n=1, sizes=[1, 2], inner={"a": "b", "c": 0.5})
    g.operator("IF", [g.constant(True), y], [z], then_subgraph_index=1, else_subgraph_index=1)
    g.outputs(z)
    x, y = other.input("x", "float32", [4]), other.tensor("float32", [4])
    other.operator("RESHAPE", [x], [y], new_shape=[4])
    other.outputs(y)
    return b.build(format)


def unpack(data):
    return tflite.ModelT.InitFromPackedBuf(bytearray(data), 0)


def pack(model, identifier=b"TFL3"):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), identifier)
    return bytes(builder.Output())


def edited(data, changes):
    """`data` with attributes set by dotted path. G, T and O stand for the first subgraph and its lists."""
    model = unpack(data)
    graph = model.subgraphs[0]
    for path, value in changes.items():
        first, *steps, last = path.split(".")
        target = {"M": model, "G": graph, "T": graph.tensors, "O": graph.operators}[first]
        for step in steps:
            target = target[int(step)] if step.isdigit() else getattr(target, step)
        setattr(target, last, value)
    return pack(model, data[4:8])


def with_appended_weights(position=1024):
    changes = {"M.buffers.1.data": None, "M.buffers.1.offset": position, "M.buffers.1.size": 4}
    return edited(add_model(), changes).ljust(position, b"\0") + bytes([1, 2, 3, 4])
