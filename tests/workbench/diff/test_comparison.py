"""The figures and verdicts of a layer-by-layer comparison."""

import math
import tracemalloc
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

import circlet
from circlet import InputError
from circlet.workbench.diff import Difference, Tolerance, diff, diff_dump
from circlet.workbench.inputs import random_samples, read_samples
from tests.support import commands, corpus
from tests.support.commands import affine, identity
from tests.support.comparisons import (
    DIGITS,
    FLOAT,
    INT8,
    ROWS,
    loaded,
)
from tests.support.models import OneOperator, const, feed, result


def test_figures_are_those_of_their_definitions():
    a, b = loaded(commands.identity(), commands.identity("int8", scale=0.5, zero_point=-128))
    real = np.array([0.0, 1.2, 200.0, 3.0, 3.1, 0.1])
    rounded = np.array([0.0, 1.0, 127.5, 3.0, 3.0, 0.0])
    (layer,) = diff(a, b, real.reshape(2, 1, 3)).layers
    assert (layer.values, layer.differing, layer.max_error, layer.max_steps) == (6, 4, 72.5, 145)
    assert layer.saturated == 1 / 6  # the two lowest codes are true zeros
    assert layer.rms_steps == pytest.approx(np.sqrt(np.mean((real - rounded) ** 2)) / 0.5)
    assert layer.sqnr == pytest.approx(10 * np.log10(np.sum(real**2) / np.sum((real - rounded) ** 2)))
    assert layer.cosine == pytest.approx(real @ rounded / np.linalg.norm(real) / np.linalg.norm(rounded))


def test_the_first_difference_is_found_beyond_the_first_chunk():
    a, b = loaded(commands.affine(offset=1.0), commands.affine(factor=3.0))
    samples = np.zeros((600, 1, 3), np.float32)
    samples[555, 0, 2] = 1
    first = diff(a, b, samples).first_divergence
    assert (first.b.name, first.first_difference, first.differing) == (
        "scaled",
        Difference(555, (0, 2), 2, 3),
        1,
    )
    assert diff(a, b, samples, tolerance=Tolerance(atol=1)).first_divergence is None


def test_float_rounding_between_pals_is_no_divergence():
    case = corpus.case("tinyml/ad01_fp32")
    a, b = (circlet.Interpreter(case.model_path, pal=pal) for pal in ("reference", "native"))
    assert diff(a, b, [inputs for inputs, _ in case.steps]).first_divergence is None
    a, b = (circlet.Interpreter(FLOAT, pal=pal) for pal in ("reference", "native"))
    assert diff(a, b, random_samples(a, 10)).most_hurt is None


def test_state_carries_over_only_in_a_sequence_and_is_put_back():
    a, b = loaded(commands.accumulator(), commands.accumulator(gain=2))
    ones = np.ones((3, 1, 1), np.float32)
    for sequence, differing in ((False, 0), (True, 2)):
        found = diff(a, b, ones, sequence=sequence)
        assert [layer.differing for layer in found.layers if layer.is_output] == [differing]
        assert found.first_divergence.b.name == "step"
    assert a.run(ones[0])[0].item() == 0


def test_nan_equals_nan_and_differs_from_a_number():
    a, b, c = loaded(commands.affine(), commands.affine(), commands.affine(factor=0.0))
    samples = np.float32([[[np.nan, np.inf, 1]]])
    assert diff(a, b, samples).first_divergence is None
    first = diff(a, c, samples).first_divergence
    assert (first.differing, first.sqnr, first.first_difference.index) == (2, -math.inf, (0, 1))


def test_shapes_may_change_between_samples():
    found = diff(
        *loaded(commands.nonzero(), commands.nonzero()), np.float32([[0, 0, 0], [1, 0, 1], [1, 1, 1]])
    )
    assert [layer.values for layer in found.layers] == [9, 5]


def test_memory_does_not_grow_with_the_samples():
    a, b = loaded(*[commands.identity(shape=(1, 20_000))] * 2)
    tracemalloc.start()
    diff(a, b, ([np.ones((1, 20_000), np.float32)] for _ in range(1000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # the samples alone are 80 MB


def test_an_output_of_another_shape_diverges():
    def reshaped(*shape):
        return OneOperator("RESHAPE", [feed(ROWS), const(shape, "int32")], [result("float32", shape)]).model

    assert diff(*loaded(reshaped(2, 3), reshaped(3, 2)), [ROWS]).first_divergence.is_output
    assert diff(*loaded(reshaped(2, 3), reshaped(1, 2, 3)), [ROWS]).first_divergence is None


def test_dequantized_values_are_compared_in_steps(tmp_path):
    codes = np.int16([30000, 1])
    (interpreter,) = loaded(
        OneOperator("DEQUANTIZE", [feed(codes, scale=0.001)], [result("float32", [2])]).model
    )
    np.save(tmp_path / "node0.npy", (codes + 1) * 0.001)
    assert diff_dump(interpreter, tmp_path, [codes]).first_divergence.first_difference.index == (0,)
    assert diff_dump(interpreter, tmp_path, [codes], tolerance=Tolerance(steps=1)).first_divergence is None


def test_empty_tensors_give_no_verdict():
    with pytest.raises(InputError, match="nothing to compare"):
        diff(*loaded(*[identity(shape=(1, 0))] * 2), np.zeros((2, 1, 0), np.float32))


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize(("type", "diverges"), [("int8", True), ("int16", False)])
def test_boxes_do_not_hide_scores_that_quantization_has_ruined(axis, type, diverges):
    found = np.random.default_rng(0).random((1, 1, 100, 5)) * [640, 640, 640, 640, 1]
    samples = found if axis == 2 else found.swapaxes(2, 3)
    shape = samples.shape[1:]
    a, b = loaded(identity(shape=shape), identity(type, shape, scale=640 / np.iinfo(type).max))
    (layer,) = diff(a, b, samples).layers
    assert (layer.sqnr > 40, layer.diverges) == (True, diverges)


def test_outputs_without_a_number_give_no_verdict():
    with pytest.raises(InputError, match="only NaN on both sides"):
        diff(*loaded(affine(np.nan), affine(np.nan, offset=2)), ROWS[:, None])


@pytest.mark.parametrize("error", [0, 1j])
def test_a_complex_tensor_is_compared(tmp_path, error):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x, spectrum = graph.input("x", "float32", [1, 4]), graph.tensor("complex64", [1, 3])
    graph.operator("RFFT2D", [x, graph.constant(np.int32([1, 4]))], [spectrum])
    graph.operator("COMPLEX_ABS", [spectrum], [y := graph.tensor("float32", [1, 3])])
    graph.outputs(y)
    np.complex64(np.fft.rfft([1, 2, 3, 5]) + error).tofile(tmp_path / "node0.bin")
    assert diff_dump(builder.build(), tmp_path, np.float32([[[1, 2, 3, 5]]])).passed == (not error)


def regressor(gain, step=None):
    """1,013 + 8 * gain * x, with its output rounded to `step`."""
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    gains = np.float32(gain).reshape(-1, 1)
    x, y = graph.input("x", "float32", [1, 1]), graph.tensor("float32", shape := [1, len(gains)])
    weights, bias = graph.constant(8 * gains), graph.constant(np.float32([1013] * len(gains)))
    graph.operator("FULLY_CONNECTED", [x, weights, bias], [y])
    if step:
        graph.operator("QUANTIZE", [y], [y := graph.tensor("int8", shape, scale=step, zero_point=-128)])
    graph.outputs(y)
    return builder.build()


def quantized_regressor(gains):
    """The same in 16x8, for gains that are multiples of a quarter."""
    weights = const(np.int8(4 * np.array(gains))[:, None], scale=2.0)
    bias = const(np.int64([1013 / 2e-3] * len(gains)), scale=2e-3)
    x, y = feed(np.int16([[0]]), scale=1e-3), result("int16", [1, len(gains)], scale=0.04)
    return OneOperator("FULLY_CONNECTED", [x, weights, bias], [y]).model


@pytest.mark.parametrize(
    ("gain", "step", "passes"), [(1, 4.2, True), (-1, 4.2, False), (0, 4.2, False), (1, 50, False)]
)
def test_a_large_mean_does_not_hide_what_varies(gain, step, passes):
    samples = np.random.default_rng(0).normal(size=(5000, 1, 1)).astype(np.float32)  # several batches
    a, b = loaded(regressor(1), regressor(gain, step))
    output = diff(a, b, samples).layers[-1]
    real, coded = a.run_batch(samples)[0], b.outputs[0].dequantize(b.run_batch(samples)[0])
    assert output.varying_sqnr == pytest.approx(
        10 * np.log10(real.var() / np.mean((real - coded) ** 2)), abs=0.01
    )
    assert (output.sqnr > 30, not output.diverges) == (True, passes)


def test_one_sample_passes_a_regressor_only_within_a_step():
    right, wrong, one = quantized_regressor([1]), quantized_regressor([-1]), np.ones((1, 1, 1), np.float32)
    found = diff(regressor(1), right, one)
    assert (found.passed, "hardly varies" in found.notes[0]) == (True, True)
    with pytest.raises(InputError, match="large mean alone; give samples"):
        diff(regressor(1), wrong, one)
    assert diff(regressor(1), wrong, one, tolerance=Tolerance(min_sqnr=15)).passed


@pytest.mark.parametrize(("gain", "passes"), [(1, True), (0, False), (-1, False)])
def test_a_regressors_large_value_does_not_hide_a_small_one(gain, passes):
    samples = np.random.default_rng(0).normal(size=(100, 1, 1)).astype(np.float32)
    assert diff(regressor([5, 0.25]), quantized_regressor([5, 0.25 * gain]), samples).passed == passes


def test_models_and_samples_may_be_paths():
    assert diff(str(FLOAT), INT8, DIGITS).passed
    with pytest.raises(circlet.CircletError, match="cannot read 'absent"):
        diff("absent.circle", INT8, DIGITS)


def test_a_recording_carries_state_in_python_as_in_the_command(tmp_path):
    a, b = loaded(commands.accumulator(), commands.accumulator(gain=2))
    samples = replace(
        read_samples(a, [np.float32([[1], [2], [3]])]), is_sequence=True
    )  # as a front end sets it
    np.savez(tmp_path / "dump.npz", after=np.cumsum([1.0, 2, 3]))
    assert diff_dump(a, tmp_path / "dump.npz", samples).passed
    assert next(layer for layer in diff(a, b, samples).layers if layer.is_output).diverges


@pytest.mark.parametrize("names", list(permutations(["int8", "int8_float_io", "uint8_io"], 2)), ids="-".join)
def test_the_type_of_an_input_does_not_excuse_other_codes_behind_it(names):
    """The converter made all three from one calibration."""
    a, b = (circlet.load(corpus.case(f"converter/cnn_{name}").model_path) for name in names)
    graph = b.subgraphs[0]
    dense = next(operator for operator in graph.operators if operator.name == "FULLY_CONNECTED")
    bias = graph.tensors[dense.inputs[2]].data.tobytes()
    without_bias = bytes(b.source).replace(bias, bytes(len(bias)))
    a, b, without_bias = loaded(a, b, without_bias)
    assert diff(a, b, random_samples(a, 8)).passed
    assert diff(a, without_bias, random_samples(a, 8)).first_divergence.b.operator == "FULLY_CONNECTED"


def test_weights_with_one_scale_in_place_of_several_get_the_remedy():
    a, b = loaded(*(corpus.case(f"converter/mlp_int8{end}").model_path for end in ("", "_per_tensor")))
    assert "--min-sqnr 15" in diff(a, b, random_samples(a, 8)).notes[-1]
