"""4-bit and blockwise weights, packed or in place, agree with the reference PAL between guard pages."""

import numpy as np
import pytest

import circlet
from circlet.pal.compiler.cpu.host import host_targets
from tests.support.guarded import GuardedPal
from tests.support.weights import dense_model

TARGETS = list(host_targets())


def assert_agrees(model, x, target=None, tolerance=4e-6):
    (found,) = circlet.Interpreter(model, GuardedPal(target)).run(x)
    np.testing.assert_allclose(found, circlet.Interpreter(model, "reference").run(x)[0], 0, tolerance)


def inputs(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


@pytest.mark.parametrize("widths", [(262, 251), (3001, 20)], ids=["wide", "split"])
@pytest.mark.parametrize("target", TARGETS)
def test_one_row_of_packed_nibbles_is_exact(target, widths):
    assert_agrees(dense_model("int4", widths), inputs(1, widths[0]), target, tolerance=0)


@pytest.mark.parametrize(("format", "rows"), [("int4", 1), ("int4", 9), ("int8", 3)])
@pytest.mark.parametrize("target", TARGETS)
def test_packed_blocks(target, format, rows):
    assert_agrees(dense_model(f"{format}-blockwise", [288, 251], rows), inputs(rows, 288), target)


@pytest.mark.parametrize("most_packed", [0, 2**23], ids=["in place", "packed"])
@pytest.mark.parametrize("block", [2, 12, 16, 64, 96, 256, 768])
def test_any_size_of_block(block, most_packed, monkeypatch):
    monkeypatch.setattr("circlet.pal.compiler.cpu.in_place.selection._MOST_EXPANDED", most_packed)
    monkeypatch.setattr("tests.support.weights.BLOCK", block)
    model = dense_model("int4-blockwise", [768, 90])
    for rows in (1, 9):
        assert_agrees(model, inputs(rows, 768))


@pytest.mark.parametrize("format", ["int4", "int4-blockwise"])
def test_every_way_to_run_packed_weights_gives_the_same_bytes(format):
    interpreter, stack = circlet.Interpreter(dense_model(format, [256, 288, 64])), inputs(17, 1, 256)
    alone = np.stack([interpreter.run(x)[0] for x in stack])
    np.testing.assert_array_equal(interpreter.run_batch(stack)[0], alone)
    np.testing.assert_array_equal(interpreter.trace(stack[0]).outputs[0], alone[0])


@pytest.mark.parametrize("format", ["int8", "int4-blockwise"])
def test_a_row_of_zeros_gives_the_bias(format):
    model = dense_model(format, [64, 40], 2)
    bias = next(t.data for t in circlet.load(model).subgraphs[0].tensors if t.shape == (40,))
    x = inputs(2, 64) * np.float32([[0], [1]])
    np.testing.assert_array_equal(circlet.Interpreter(model).run(x)[0][0], bias)


def test_no_rows():
    (found,) = circlet.Interpreter(dense_model("int4-blockwise", [64, 40]), GuardedPal()).run(inputs(0, 64))
    assert found.shape == (0, 40)
