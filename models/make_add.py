"""Writes add_int8.circle, one quantized ADD that broadcasts, and its sample inputs."""

from pathlib import Path

import numpy as np

from circlet import ModelBuilder

HERE = Path(__file__).parent


def add_model() -> ModelBuilder:
    builder = ModelBuilder("Adds a row to each row of a matrix, in int8")
    graph = builder.subgraph()
    a = graph.input("a", "int8", [2, 3], scale=0.05, zero_point=-10)
    b = graph.input("b", "int8", [3], scale=0.02, zero_point=5)
    total = graph.tensor("int8", [2, 3], name="sum", scale=0.07, zero_point=-3)
    graph.operator("ADD", [a, b], [total])
    graph.outputs(total)
    return builder


if __name__ == "__main__":
    (HERE / "add_int8.circle").write_bytes(add_model().build("circle"))
    a, b = np.array([[1, 2, 3], [-1.5, 0, 4.5]], np.float32), np.array([0.5, -1, 2], np.float32)
    np.savez(HERE / "add_inputs.npz", a=a, b=b)
