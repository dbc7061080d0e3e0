"""Goldens catch every change that matters, and say where it is."""

import numpy as np
import pytest

from circlet import Interpreter, ModelBuilder
from circlet.workbench.golden import check_golden, record_golden
from circlet.workbench.inputs import random_samples, read_samples
from tests.support.commands import MODELS, accumulator, affine, identity, nonzero
from tests.support.comparisons import (
    ROWS,
    check,
    edit,
    record,
)


def test_a_failure_says_where_how_many_and_how_much(path):
    model = identity("int8", scale=0.5)
    record(model, path, ROWS.astype(np.int8))
    edit(path, "0/output_0", lambda stored: stored + np.int8([[[0, 0, 0]], [[0, 3, -1]]]))
    (found,) = check(model, path).mismatches
    assert (found.name, found.sample, found.index, found.stored, found.actual) == ("x", 1, (0, 1), 8, 5)
    assert (found.values, found.samples, found.compared, found.largest, found.largest_steps) == (
        2,
        1,
        6,
        1.5,
        3,
    )
    assert check(model, path, steps=2).mismatches[0].values == 1
    assert check(model, path, steps=3)
    assert not check(model, path, atol=1.4)
    assert check(model, path, atol=1.5)


@pytest.mark.parametrize(
    ("model", "node"), [(affine(factor=3), 0), (affine(offset=2), 1)], ids=["mul", "add"]
)
def test_a_changed_model_is_checked_and_the_first_diverging_node_named(path, model, node):
    record(affine(), path, ROWS, layers=True)
    report = check(model, path)
    assert (report.passed, report.model_changed, report.divergence.node) == (False, True, node)
    assert f"node {node} ({['MUL', 'ADD'][node]})" in str(report)


def test_a_models_file_is_checked_with_the_goldens_numerics(path):
    model = MODELS / "digits_int8.circle"
    litert = Interpreter(model, numerics="litert")
    record_golden(litert, random_samples(litert, 2000), path)
    assert check_golden(model, path).passed
    assert not check_golden(Interpreter(model), path).passed


def test_a_changed_model_with_the_same_outputs_passes_and_says_so(path):
    record(affine(), path, ROWS)
    assert not check(affine(), path).model_changed
    report = check(affine(signature=(-1, 3)), path)
    assert report.passed
    assert "has changed" in str(report)


@pytest.mark.parametrize(
    "model",
    [
        identity("int8", scale=0.25),
        identity("int16", scale=0.5),
        identity("int8", (1, 4), scale=0.5),
        identity("int8", names="xy", scale=0.5),
    ],
    ids=["scale", "type", "shape", "count"],
)
def test_a_changed_interface_fails_even_if_the_codes_agree(path, model):
    record(identity("int8", scale=0.5), path, ROWS.astype(np.int8))
    report = check(model, path)
    assert report.incompatible
    assert not report


@pytest.mark.parametrize(
    ("actual", "stored", "passes"),
    [
        ([100, 0, 1], [100.001, 0, 1], True),
        ([100, 0, 1], [100, 1e-4, 1], False),
        ([-1e9, 640, 1e-7], [-1e9, 640, 1.01e-7], False),
        ([100, 0, 1], [100.1, 0, 1], False),
        ([100, 0, 1], [100, 0.01, 1], False),
        ([1e-9, 0, 0], [2e-9, 0, 0], False),
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1.00001], True),
        ([np.nan, 0, 1], [0, 0, 1], False),
        ([0, 0, 1], [np.nan, 0, 1], False),
        ([0, 0, 1], [np.inf, 0, 1], False),
        ([np.inf, 0, 1], [-np.inf, 0, 1], False),
        ([np.inf, 0, 1], [np.inf, 0, 2], False),
    ],
)
@pytest.mark.filterwarnings("error")
def test_floats_tolerate_rounding_and_nothing_else(path, actual, stored, passes):
    record(identity(), path, actual)
    edit(path, "0/output_0", lambda _: np.array([[stored]], np.float32))
    assert check(identity(), path).passed == passes


def test_integers_that_are_not_codes_are_always_exact(path):
    record(identity("int64"), path, [2**62, 0, 0])
    edit(path, "0/output_0", lambda stored: stored + 1)
    (found,) = check(identity("int64"), path, steps=5, atol=5).mismatches
    assert (found.values, found.largest) == (3, 1)


def test_dequantized_outputs_are_compared_in_steps(path):
    builder = ModelBuilder()
    graph = builder.subgraph()
    real = graph.tensor("float32", [1])
    graph.operator("DEQUANTIZE", [graph.input("x", "int16", [1], scale=0.001)], [real])
    graph.outputs(real)
    record(builder.build(), path, np.int16([30000]))
    edit(path, "0/output_0", lambda stored: stored + np.float32(0.001))
    assert check(builder.build(), path).mismatches[0].largest_steps == 1
    assert check(builder.build(), path, steps=1)


def test_a_sequence_carries_state_and_leaves_the_interpreter_alone(path):
    interpreter = Interpreter(accumulator())
    interpreter.run([[100]])
    record_golden(interpreter, read_samples(interpreter, [[1, 2, 3]]), path, sequence=True, layers=True)
    with np.load(path) as golden:
        assert golden["0/output_0"].ravel().tolist() == [0, 1, 3]
    assert check_golden(interpreter, path)
    assert interpreter.run([[0]])[0].item() == 100
    report = check(accumulator(gain=2), path)
    assert report.mismatches[0].sample == 1
    assert (report.divergence.operator, report.divergence.mismatch.sample) == ("MUL", 0)


def test_shapes_may_change_between_samples(path):
    assert record(nonzero(), path, [[1, 0, 0], [0, 2, 0], [3, 4, 0]]).groups == (2, 1)
    assert check(nonzero(), path)
    edit(path, "0/input_0", lambda stored: stored + np.float32([[0, 0, 0], [1, 0, 0]]))
    assert "in sample 1, it is int64 [2, 1] instead of int64 [1, 1]" in str(check(nonzero(), path))


def test_a_difference_far_into_a_long_golden_is_found(path):
    interpreter = Interpreter(affine())
    record_golden(interpreter, random_samples(interpreter, 9000), path)
    edit(
        path,
        "0/output_0",
        lambda stored: stored + (np.arange(9000) == 8500)[:, None, None].astype(np.float32),
    )
    (found,) = check_golden(interpreter, path).mismatches
    assert (found.sample, found.values, found.compared) == (8500, 3, 27000)


def test_a_diverging_layer_is_counted_over_all_samples(path):
    record(affine(), path, np.ones((30, 3)), layers=True)
    assert "tensor 'scaled': 90 of 90 values differ in 30 sample(s)" in str(check(affine(factor=3), path))


def test_it_says_when_no_layer_is_shared(path):
    record(affine(), path, ROWS, layers=True)
    assert "shares no layer" in str(check(identity(), path))


def test_a_layer_with_the_same_codes_on_another_scale_diverges(path):
    def rescaled(scale):
        builder = ModelBuilder()
        graph = builder.subgraph()
        codes, real = (
            graph.tensor("int8", [1], name="codes", scale=scale),
            graph.tensor("float32", [1], name="y"),
        )
        graph.operator("QUANTIZE", [graph.input("x", "float32", [1])], [codes])
        graph.operator("DEQUANTIZE", [codes], [real])
        graph.outputs(real)
        return builder.build()

    record(rescaled(1.0), path, [1000], layers=True)
    assert "with scale 2 " in check(rescaled(2.0), path).divergence.mismatch.form


def test_an_output_without_a_number_is_pointed_out(path):
    record(identity(), path, [np.nan] * 3)
    assert check(identity(), path).notes == ["output 'x' is NaN throughout the golden"]


def test_an_empty_output_is_pinned_too(path):
    record(nonzero(), path, [0, 0, 0])
    assert check(nonzero(), path)
    edit(path, "0/input_0", lambda stored: stored + 1)
    assert not check(nonzero(), path)


def test_a_tolerance_without_effect_is_pointed_out(path):
    record(affine(), path, ROWS)
    assert "steps have no effect" in str(check(affine(), path, steps=1))
    record(identity("int32"), path, [1, 2, 3])
    assert "atol and rtol have no effect" in str(check(identity("int32"), path, atol=1))
