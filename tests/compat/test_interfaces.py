"""One script sees the same through the real LiteRT or TFLite Micro package as through ours."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import circlet
from circlet.compat import litert, tflm
from circlet.workbench.preflight import preflight
from tests.compat import scripts
from tests.support import corpus, peers
from tests.support.commands import MODELS

PACKAGES = {litert: "ai_edge_litert.interpreter", tflm: "tflite_micro.python.tflite_micro.runtime"}
KWS = "tinyml/kws_ref_model"
PLAYS = [
    (litert, "litert_steps", KWS),
    (litert, "litert_steps", "converter/dynamic_spatial_int8"),
    (litert, "litert_steps", "converter/lstm_fused_float32"),
    (litert, "litert_steps", "converter/multi_io_int8_float_io"),
    (litert, "litert_steps", "converter/while_loop_float32"),
    (litert, "litert_every_tensor", "converter/mlp_int8"),
    (litert, "litert_views", KWS),
    (litert, "litert_larger_batch", "converter/mlp_int8"),
    (litert, "litert_batch_with_resized_output", "converter/mlp_int8"),
    (litert, "litert_private_details", "converter/mlp_int8"),
    (litert, "litert_fallback_from_a_delegate", KWS),
    (litert, "litert_signatures", "converter/signatures_float32"),
    (litert, "litert_mistakes", KWS),
    (tflm, "tflm_steps", KWS),
    (tflm, "tflm_steps", "tinyml/trained_lstm_int8"),
    (tflm, "tflm_steps", "tinyml/hello_world_float"),
    (tflm, "tflm_every_tensor", KWS),
    (tflm, "tflm_mistakes", KWS),
]


def arguments(name):
    case = corpus.case(name)
    return str(case.model_path), [inputs for inputs, _ in case.steps]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """What each play sees on the real package, from one child process for each package."""
    seen, folder = {}, tmp_path_factory.mktemp("peers")
    requests, answers = folder / "requests", folder / "answers"
    for module, package in PACKAGES.items():
        peers.require(package)
        plays = [play for play in PLAYS if play[0] is module]
        requests.write_bytes(pickle.dumps([(script, *arguments(name)) for _, script, name in plays]))
        subprocess.run([sys.executable, "-I", scripts.__file__, package, requests, answers], check=True)
        seen.update(zip(plays, pickle.loads(answers.read_bytes()), strict=True))
    return seen


def assert_alike(ours, theirs, where="seen"):
    assert type(ours) is type(theirs), where
    if isinstance(theirs, dict | list):
        keys = theirs.keys() if isinstance(theirs, dict) else range(len(theirs))
        assert len(ours) == len(theirs), where
        for key in keys:
            assert_alike(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, np.ndarray):
        tolerance = 1e-5 if theirs.dtype.kind == "f" else 0  # sums of floats are ordered differently
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=where, strict=True)
    else:
        assert ours == theirs, where


@pytest.mark.parametrize("play", PLAYS, ids=[f"{script}-{name}" for _, script, name in PLAYS])
def test_script_sees_the_same(play, real):
    module, script, name = play
    assert_alike(getattr(scripts, script)(module, *arguments(name)), real[play])


def test_blockwise_weights_report_their_scales():
    """The expected entry is that of LiteRT 2.4 for this model."""
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x, y = graph.input("x", "float32", [1, 64]), graph.tensor("float32", [1, 2])
    weights = graph.constant(
        np.ones((2, 64), np.int8), type="int4", block_scales=np.float16([[1, 2], [3, 4]])
    )
    graph.operator("FULLY_CONNECTED", [x, weights, None], [y])
    graph.outputs(y)
    details = litert.Interpreter(model_content=builder.build()).get_tensor_details()[weights]
    expected = {"scales": np.float16([1, 2, 3, 4]), "zero_points": np.int32([])}
    assert_alike(details["quantization_parameters"], expected | {"quantized_dimension": 0, "block_size": 32})
    assert details["quantization"] == (0.0, 0)


@pytest.fixture
def chain():
    """LiteRT's interface on (x + x) + x, in tensors 0, 1 and 2."""
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x, twice, thrice = (
        graph.input("x", "float32", [2]),
        graph.tensor("float32", [2]),
        graph.tensor("float32", [2]),
    )
    graph.operator("ADD", [x, x], [twice])
    graph.operator("ADD", [twice, x], [thrice])
    graph.outputs(thrice)
    interpreter = litert.Interpreter(model_content=builder.build())
    interpreter.allocate_tensors()
    return interpreter


def test_a_tensor_without_a_value_is_an_error_rather_than_stale_data(chain):
    with pytest.raises(ValueError, match="has no value"):
        chain.get_tensor(2)
    chain.invoke()
    with pytest.raises(circlet.CircletError, match="its buffer is reused"):
        chain.get_tensor(1)
    with pytest.raises(ValueError, match="its buffer is reused"):
        chain.tensor(1)()


def test_arrays_are_copied_on_the_way_in_and_out(chain):
    x = np.float32([1, 2])
    chain.set_tensor(0, x)
    x[:] = 0
    chain.invoke()
    chain.get_tensor(2)[:] = 0
    assert chain.get_tensor(2).tolist() == [3, 6]


def test_a_huge_resize_is_refused_before_anything_is_allocated(chain):
    chain.resize_tensor_input(0, [2**30, 2**30])
    with pytest.raises(RuntimeError, match="tensor_bytes"):
        chain.allocate_tensors()


def test_an_arena_that_the_wheel_would_refuse_draws_a_warning(capsys):
    model = MODELS / "mobilenet_front.tflite"
    needed = preflight(model, "reference").arena_bytes
    with pytest.raises(peers.PeerRefused):
        peers.tflm(model.read_bytes(), [], arena_size=needed - 1000)
    with pytest.warns(RuntimeWarning, match=f"{needed:,}"):
        tflm.Interpreter.from_file(model, arena_size=needed - 1000)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tflm.Interpreter.from_file(model, arena_size=needed).print_allocations()
    assert "Arena allocation head 73728 bytes" in capsys.readouterr().err


def test_signatures_of_one_subgraph_each_get_their_own_outputs():
    builder = circlet.ModelBuilder()
    for graph in (builder.subgraph(), builder.subgraph()):
        x, y, z = graph.input("x", "float32", [1]), graph.tensor("float32", [1]), graph.tensor("float32", [1])
        graph.operator("NEG", [x], [y])
        graph.operator("SQUARE", [x], [z])
        graph.outputs(y, z)
    builder.signature("negate", graph, inputs={"x": x}, outputs={"y": y})
    builder.signature("square", graph, inputs={"x": x}, outputs={"z": z})
    interpreter = litert.Interpreter(model_content=builder.build("tflite"))
    found = [interpreter.get_signature_runner(key)(x=np.float32([3])) for key in ("negate", "square")]
    assert found == [{"y": -3}, {"z": 9}]
