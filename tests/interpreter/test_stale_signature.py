"""A tool that wraps an int8 model in QUANTIZE and DEQUANTIZE may leave its signature on the inner tensors."""

import numpy as np
import pytest

import circlet
from circlet.compat import litert
from circlet.workbench.inspection import inspect_model


@pytest.fixture
def model():
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x, y = graph.input("x", "float32", [3]), graph.tensor("float32", [3])
    codes = graph.tensor("int8", [3], scale=0.5)
    graph.operator("QUANTIZE", [x], [codes])
    graph.operator("DEQUANTIZE", [codes], [y])
    graph.outputs(y)
    builder.signature("serve", graph, {"x": codes}, {"y": codes})
    return builder.build()


def test_the_model_runs_and_only_its_signature_is_refused(model):
    interpreter = circlet.Interpreter(model, "reference")
    assert interpreter.run(x=np.float32([0.4, 1, -2]))[0].tolist() == [0.5, 1, -2]
    assert not inspect_model(model).problems
    with pytest.raises(circlet.ModelError, match="'x' is tensor 2, which is not among its subgraph's inputs"):
        interpreter.signature("serve")
    with pytest.raises(ValueError, match="out of date"):
        litert.Interpreter(model_content=model).get_signature_runner()(x=np.zeros(3, np.int8))
