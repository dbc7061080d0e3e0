"""What making an interpreter accepts, infers and refuses, before any data."""

import numpy as np
import pytest

import circlet
from circlet import InputError, Interpreter, ModelError, UnsupportedError
from tests.support.commands import affine
from tests.support.models import OneOperator, feed, result


def test_a_model_is_a_path_or_bytes_or_already_loaded(tmp_path):
    path = tmp_path / "misnamed.circle"
    path.write_bytes(data := affine())
    for source in (path, str(path), data, bytearray(data), memoryview(data), circlet.load(path)):
        assert Interpreter(source).run([[1, 2, 3]])[0].tolist() == [[3, 5, 7]]


@pytest.mark.parametrize(
    "setting", [{"pal": "gpu"}, {"numerics": "exact"}, {"threads": 0}, {"threads": 1.5}, {"operators": [abs]}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"^{next(iter(setting))} is"):
        Interpreter(affine(), **setting)


def test_a_target_that_this_cpu_lacks_is_refused():
    with pytest.raises(UnsupportedError, match=r"generic, but not 'z80'"):
        Interpreter(affine(), circlet.NativePal("z80")).run([[1, 2, 3]])


def test_one_error_lists_every_unsupported_operator_and_type_by_node():
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x, wide = graph.input("x", "float32", [3]), graph.input("wide", "float64", [3])
    a, b, c = (graph.tensor("float32", [3]) for _ in range(3))
    graph.operator("STABLEHLO_CBRT", [x], [a])
    graph.operator("RELU", [a], [b])
    graph.custom("Mystery", [b], [c])
    graph.operator("TANH", [wide], [d := graph.tensor("float64", [3])])
    graph.outputs(c, d)
    with pytest.raises(UnsupportedError) as refusal:
        Interpreter(builder.build("tflite"))
    _, *lines = str(refusal.value).splitlines()
    nodes = [line.strip().partition(":")[0] for line in lines]
    assert nodes == ["node 0 (STABLEHLO_CBRT)", "node 2 (Mystery)", "node 3 (TANH)"]
    assert "float64" in lines[2]


def add(a, b):
    """The output's declared shape is wrong, as it is only a hint."""
    inputs = [feed(np.zeros(np.abs(signature), np.float32), signature=signature) for signature in (a, b)]
    return OneOperator("ADD", inputs, [result("float32", [7])]).model


def test_output_shapes_are_inferred_from_the_inputs():
    (output,) = Interpreter(add([-1, 1, 3], [2, -1])).outputs
    assert (output.shape_signature, output.shape, output.dtype) == ((-1, 2, 3), (1, 2, 3), np.float32)


def test_a_contradiction_surfaces_at_load_despite_unknown_dimensions():
    with pytest.raises(ModelError, match=r"node 0 \(ADD\)"):
        Interpreter(add([-1, 3], [-1, 4]))


def test_a_contradiction_that_only_the_data_has_is_an_input_error():
    with pytest.raises(InputError, match=r"node 0 \(ADD\).*inputs of shape \[2\], \[3\]"):
        Interpreter(add([-1], [-1])).run([1, 2], [1, 2, 3])
