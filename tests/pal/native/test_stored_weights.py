"""Dense layers that read their weights in place agree with the reference PAL, between guard pages."""

import pickle

import numpy as np
import pytest

import circlet
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.ir.coding import CodedBuffer
from tests.support.guarded import GuardedPal
from tests.support.weights import FORMATS, add_weights, dense_model, embedding_model

TARGETS = list(host_targets())


@pytest.fixture(autouse=True)
def _no_model_is_small(monkeypatch):
    for limit in ("_MOST_EXPANDED", "_MOST_PACKED", "_MOST_PACKED_FLOATS"):
        monkeypatch.setattr(f"circlet.pal.compiler.cpu.in_place.selection.{limit}", 0)


@pytest.fixture
def never_expanded(monkeypatch):
    monkeypatch.setattr(CodedBuffer, "data", property(lambda _: pytest.fail("a constant was expanded")))


def inputs(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("target", TARGETS)
def test_every_format_on_every_target(target, format):
    """The depth ends in part of a vector, and the rows and columns in part of a tile."""
    turn = TARGETS.index(target) + FORMATS.index(format)
    depth, rows = 288 if "blockwise" in format else (262, 288)[turn % 4 == 0], (1, 7, 9)[turn % 3]
    model, x = dense_model(format, [depth, 251], rows), inputs(rows, depth)
    (found,) = circlet.Interpreter(model, GuardedPal(target, at_start=turn % 5 == 0)).run(x)
    (expected,) = circlet.Interpreter(model, "reference").run(x)
    is_integer_sum = format in ("int8", "int4")
    np.testing.assert_allclose(found, expected, 0, 0 if is_integer_sum else 4e-6)  # a few ulps of the sums


@pytest.mark.parametrize("target", TARGETS)
def test_a_quantized_layer_gives_the_same_codes(target):
    rng, graph = np.random.default_rng(0), (builder := circlet.ModelBuilder()).subgraph()
    x = graph.input("x", "int8", [5, 262], scale=0.1, zero_point=-7)
    weights, _ = add_weights(graph, ("int8", "int4")[TARGETS.index(target) % 2], (251, 262), rng)
    graph.operator("FULLY_CONNECTED", [x, weights], [out := graph.tensor("int8", [5, 251], scale=0.1)])
    graph.outputs(out)
    model, codes = builder.build(), rng.integers(-128, 128, (5, 262), np.int8)
    found, expected = (
        circlet.Interpreter(model, pal).run(codes) for pal in (GuardedPal(target), "reference")
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("target", TARGETS)
def test_very_many_rows_give_the_same_sums(target, monkeypatch):
    monkeypatch.setattr("circlet.pal.compiler.cpu.in_place.expansion._MANY_ROWS", 13)
    model, x = dense_model(("int8", "int4")[TARGETS.index(target) % 2], [262, 251], 13), inputs(13, 262)
    found, expected = (circlet.Interpreter(model, pal).run(x) for pal in (GuardedPal(target), "reference"))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("rows", [1, 5, 13])
@pytest.mark.parametrize(
    ("format", "depth"),
    [
        ("float32", 3100),
        ("float32-from-products", 3100),
        ("float32", 3001),
        ("int4", 8600),
        ("int4-blockwise", 8640),
    ],
)
def test_a_deep_layer_goes_in_pieces(format, depth, rows):
    """A prime depth has only one."""
    model, x = dense_model(format, [depth, 23], rows), inputs(rows, depth)
    (found,), (expected,) = (circlet.Interpreter(model, pal).run(x) for pal in (GuardedPal(), "reference"))
    np.testing.assert_allclose(found, expected, 0, 4e-6)


@pytest.mark.usefixtures("never_expanded")
@pytest.mark.parametrize("format", ["float32", "uint4", "uint8", "int4", "int4-blockwise"])
def test_every_way_to_run_gives_the_same_bytes_and_expands_nothing(format):
    interpreter, stack = circlet.Interpreter(dense_model(format, [256, 288, 256])), inputs(17, 1, 256)
    alone = np.stack([interpreter.run(x)[0] for x in stack])
    np.testing.assert_array_equal(interpreter.run_batch(stack)[0], alone)
    np.testing.assert_array_equal(interpreter.run(stack[:, 0])[0], alone[:, 0])
    np.testing.assert_array_equal(interpreter.trace(stack[0]).outputs[0], alone[0])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(interpreter)).run(stack[0])[0], alone[0])


@pytest.mark.parametrize("format", ["float32", "int4-blockwise"])
def test_threads_and_changing_rows_give_the_same_bytes(format):
    model, x = dense_model(format, [2048, 250]), inputs(301, 2048)
    (expected,), shared = circlet.Interpreter(model).run(x), circlet.Interpreter(model, threads=2)
    for rows in (301, 1, 2, 8, 9, 130, 0, 7):
        np.testing.assert_array_equal(shared.run(x[:rows])[0], expected[:rows])


@pytest.mark.usefixtures("never_expanded")
def test_dequantize_leaves_its_work_to_the_layer():
    assert circlet.Interpreter(dense_model("int4-dequantized", [256, 256])).run(inputs(1, 256))[0].any()


@pytest.mark.parametrize("format", [format for format in FORMATS if "-from-" in format])
def test_a_compact_copy_changes_no_byte(format, monkeypatch):
    model, x = dense_model(format, [262, 251]), inputs(1, 262)
    compact = circlet.Interpreter(model).run(x)
    monkeypatch.setattr("circlet.pal.compiler.cpu.in_place.expansion._compact_copies", lambda *_: {})
    np.testing.assert_array_equal(circlet.Interpreter(model).run(x), compact)


@pytest.mark.usefixtures("never_expanded")
@pytest.mark.parametrize("format", FORMATS)
def test_a_table_expands_only_the_rows_that_are_picked(format):
    model, real = embedding_model(format, (700, 96), 3)
    interpreter, picks = circlet.Interpreter(model, GuardedPal()), np.int32([699, 0, 41])
    np.testing.assert_array_equal(interpreter.run(picks)[0], real[picks])
    with pytest.raises(circlet.InputError, match="outside 0 to 699"):
        interpreter.run(np.int32([0, 700, 0]))


def test_a_file_that_changes_does_not_reach_a_loaded_model(tmp_path):
    path, x = tmp_path / "model.circle", inputs(1, 256)
    size = path.write_bytes(dense_model("uint4", [256, 256]))
    interpreter, expected = circlet.Interpreter(path), circlet.Interpreter(path.read_bytes()).run(x)
    with path.open("r+b") as file:
        file.write(bytes(size))
    np.testing.assert_array_equal(interpreter.run(x), expected)
