"""A node's options, scales and weights."""

import sys

import numpy as np
import pytest

import circlet
from circlet.workbench.inspection import inspect_model
from tests.support import corpus, peers
from tests.support.commands import MODELS, call


def test_details_are_those_that_litert_reads():
    peers.require("ai_edge_litert")
    from ai_edge_litert.interpreter import Interpreter

    path = corpus.case("tinyml/kws_ref_model").model_path
    node, peer = inspect_model(path, details=[0]).nodes[0], Interpreter(str(path))
    weights = node.inputs[1]
    scales = peer.get_tensor_details()[weights.index]["quantization_parameters"]["scales"]
    real = peer.get_tensor(weights.index) * scales[:, None, None, None]
    assert (node.label, node.options["stride_h"], node.options["padding"]) == ("CONV_2D+RELU", 2, "SAME")
    assert (weights.scale, weights.quantized_axis) == (tuple(scales), 0)
    found = weights.values
    assert (found.minimum, found.maximum, found.std, found.zeros) == pytest.approx(
        (real.min(), real.max(), real.std(), np.mean(real == 0)), rel=1e-5
    )


def test_blockwise_weights_are_summed_up_as_real_values():
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    weights = graph.constant(np.ones((1, 64), np.int8), type="int4", block_scales=np.float16([[1, 3]]))
    graph.operator("DEQUANTIZE", [weights], [y := graph.tensor("float32", [1, 64])])
    graph.outputs(y)
    (found,) = inspect_model(builder.build(), details=True).nodes[0].inputs
    assert (found.block_size, found.values.mean, found.values.first[0]) == (32, 2, 1)


def test_the_command_shows_a_fused_activation_and_the_nodes_asked_for(capsys):
    model = MODELS / "digits_int8.circle"
    assert "CONV_2D+RELU" in call(capsys, "inspect", model).out
    assert call(capsys, "inspect", model, "--node", 0, "--node", 3).out.count("function: RELU") == 2
    assert call(capsys, "inspect", model, "--details").out.count("output 0: tensor") == 6
    assert "no node '6'" in call(capsys, "inspect", model, "--node", 6).err


def test_the_details_of_every_node_do_not_flood_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    words = ["inspect", MODELS / "mobilenet_front.tflite", "--details"]
    cut, whole = (call(capsys, *words, *more).out.splitlines() for more in ([], ["--all"]))
    assert cut[-1] == f"... and {len(whole) - len(cut) + 1} more lines, which --all or a pipe shows"
