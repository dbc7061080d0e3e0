"""Graphs whose shapes depend on data take a shortcut, which passes nothing that the executor refuses."""

import numpy as np
import pytest

import circlet
from circlet.interpreter.executor import Executor
from circlet.pal import cpython
from tests.support import peers
from tests.support.models import assert_same, seeded
from tests.support.scripts import f32, i32, script


def masked_rows():
    g, x = script(("float32", [12, 3]))
    kept = g("GREATER", g("GATHER", x, i32(0), axis=1), f32(0), type="bool")
    rows = g("GATHER_ND", x, g("WHERE", kept, type="int64"))
    return g.returns(g("SUM", g("MUL", rows, rows), i32([1]))).build()


def first_rows():
    """One more than the first has positive elements: a shape that needs a computed value."""
    g, x = script(("float32", [12, 3]))
    positive = g("CAST", g("GREATER", g("GATHER", x, i32(0)), f32(0), type="bool"), type="int32")
    count = g("ADD", g("SUM", positive, i32([0]), keep_dims=True), i32([1]))
    return g.returns(g("SLICE", x, i32([0, 0]), g("CONCATENATION", count, i32([3])))).build()


def distinct_values():
    g, x = script(("float32", [12, 3]))
    values, _ = g.emit(
        "UNIQUE", g.tensors([g("RESHAPE", x, i32([-1]))]), ["float32", "int32"], idx_out_type="int32"
    )
    return g.returns(g("NEG", values)).build()


@pytest.mark.parametrize("build", [masked_rows, first_rows, distinct_values])
def test_later_calls_skip_the_executor_and_match_litert(build, monkeypatch):
    monkeypatch.setattr("circlet.pal.runtime.executable._FEWEST_CALLS", 1000)  # a sample goes the long way
    model, rng = build(), seeded(0)
    steps = [[f32(rng.integers(-3, 4, (12, 3)) + shift)] for shift in rng.integers(-4, 4, 60)]
    interpreter = circlet.Interpreter(model)
    for _ in ("learning", "learnt"):
        for step, expected in zip(steps, peers.litert(model, steps), strict=True):
            assert_same(interpreter.run(*step), expected)
        monkeypatch.setattr(Executor, "run", lambda *_, **__: pytest.fail("it went the long way"))


@pytest.mark.parametrize("build", [masked_rows, first_rows])
def test_wrong_inputs_are_still_refused_or_converted(build):
    interpreter, x = circlet.Interpreter(build()), np.ones((12, 3), np.float32)
    expected = interpreter.run(x)
    for same in (x.tolist(), x.astype(np.float64), np.asfortranarray(x)):
        assert_same(interpreter.run(same), expected)
    for wrong in ((x[:5],), (x, x), ()):
        with pytest.raises(circlet.InputError):
            interpreter.run(*wrong)


def test_an_input_that_no_node_reads_is_checked_too():
    g, x, _ = script(("float32", [4]), ("float32", [2]))
    interpreter = circlet.Interpreter(g.returns(g("WHERE", x, type="int64")).build())
    assert interpreter.run(f32([0, 1, 0, 1]), f32([0, 0]))[0].tolist() == [[1], [3]]
    with pytest.raises(circlet.InputError):
        interpreter.run(f32([0, 1, 0, 1]), f32([0, 0, 0]))


@pytest.mark.parametrize("build", [masked_rows, first_rows, distinct_values])
def test_a_call_that_leaves_the_shortcut_runs_no_segment_twice(build, monkeypatch):
    """New counts, and the sampling of provisional code, both send a call the long way."""
    model, rng, ran, builtin = build(), seeded(0), [], cpython.builtin

    def counted(*arguments):
        enter = builtin(*arguments)
        return lambda inputs: (outputs := enter(inputs), outputs is None or ran.append(enter))[0]

    monkeypatch.setattr(cpython, "builtin", counted)
    steps = [[f32(rng.integers(-3, 4, (12, 3)) + shift)] for shift in rng.integers(-4, 4, 60)]
    single, batched = circlet.Interpreter(model), circlet.Interpreter(model)
    for step, expected in zip(steps, peers.litert(model, steps), strict=True):
        for run in (single.run, lambda x: [y[0] for y in batched.run_batch(x[None])]):
            ran.clear()
            assert_same(run(*step), expected)
            assert len(ran) == len(set(ran)) > 0
