"""Goldens and diffs pass float rounding, however near zero, and nothing else."""

import numpy as np
import pytest

import circlet
from circlet import Interpreter, ModelBuilder
from circlet.workbench.diff import diff
from circlet.workbench.golden import check_golden, record_golden
from circlet.workbench.inputs import Batch, Samples, read_samples
from tests.support import corpus
from tests.support.comparisons import dense, edit, loaded, record
from tests.support.models import OneOperator, const, feed, result

RNG = np.random.default_rng(0)
WEIGHTS, SAMPLES = RNG.normal(size=(10, 256)) / 16, RNG.normal(size=(20, 1, 256)).astype(np.float32)


@pytest.fixture(params=["golden", "diff"])
def agree(request, tmp_path):
    """Whether the second interpreter passes for the first."""

    def verdict(a, b, samples=SAMPLES, sequence=False):
        if request.param == "diff":
            return diff(a, b, samples, sequence=sequence).first_divergence is None
        stream = samples if isinstance(samples, Samples) else read_samples(a, [samples])
        record_golden(a, stream, tmp_path / "g.npz", sequence=sequence, replace=True)
        return check_golden(b, tmp_path / "g.npz").passed

    return verdict


class BackwardsPal(circlet.ReferencePal):
    """Adds one term at a time, from the last."""

    def dot(self, x, weights, bound):
        return np.cumsum((x[..., None] * weights[:, None])[:, :, ::-1], axis=2)[:, :, -1]


@pytest.mark.parametrize("large", [1, 5, 9])
@pytest.mark.parametrize("size", [640, -1e9])
@pytest.mark.parametrize("score", [0.5, 1e-3, 1e-8])
def test_large_values_do_not_hide_one_percent_of_a_score(agree, large, size, score):
    is_large = np.arange(10) < large
    weights, bias = WEIGHTS * np.where(is_large, 1, score / 10)[:, None], np.where(is_large, size, score)
    gain = np.where(np.arange(10) == 9, 1.01, 1)
    assert not agree(*loaded(dense(weights, bias), dense(weights * gain[:, None], bias * gain)))


def test_one_percent_of_an_unlikely_class_fails(agree):
    bias = np.where(np.arange(10) == 3, -20, 0)
    assert not agree(
        *loaded(dense(WEIGHTS, bias, softmax=True), dense(WEIGHTS, bias + 0.01 * (bias < 0), softmax=True))
    )


@pytest.mark.parametrize("size", [1e-6, 1, 100])
def test_sums_that_cancel_pass_in_any_order(agree, size):
    model = dense(WEIGHTS * size, -size * WEIGHTS @ SAMPLES[7, 0])
    a, b = (Interpreter(model, pal) for pal in ("reference", BackwardsPal()))
    assert not np.allclose(a.run(SAMPLES[7])[0], b.run(SAMPLES[7])[0], rtol=0.1, atol=0)
    assert agree(a, b)
    assert agree(a, b, SAMPLES[7:8])


def test_rounding_is_followed_through_state(agree):
    """The last output is a total that has come back to zero, and the last input has no part in it."""
    builder = ModelBuilder()
    graph = builder.subgraph()
    x, total = graph.input("x", "float32", [1, 256]), graph.tensor("float32", [1, 10], variable=True)
    constants = [graph.constant(np.float32(array)) for array in (WEIGHTS, np.eye(10), np.zeros(10))]
    graph.operator("RNN", [x, *constants, total], [y := graph.tensor("float32", [1, 10], name="y")])
    graph.outputs(y)
    a, b = (Interpreter(builder.build(), pal) for pal in ("reference", BackwardsPal()))
    samples = np.stack([*SAMPLES[:3], -SAMPLES[:3].sum(axis=0), 0 * SAMPLES[0]])
    assert agree(a, b, samples, sequence=True)
    recordings = [Batch(5, (samples * np.float32(gain),), restarts=True) for gain in (1e-3, 1)]
    assert agree(a, b, Samples(lambda: iter(recordings), 10, True), sequence=True)


def test_a_faulty_pal_does_not_excuse_itself(agree):
    class OffsetPal(circlet.ReferencePal):
        def dot(self, x, weights, bound):
            return super().dot(x, weights, bound) + np.float32(3e-4)

    model = dense(WEIGHTS, -WEIGHTS @ SAMPLES[0, 0])
    assert not agree(Interpreter(model, "reference"), Interpreter(model, OffsetPal()), SAMPLES[:1])


def test_an_unstable_model_does_not_excuse_itself(agree):
    a, b = loaded(dense(np.float32([[1, 0, 0]]), [0]), dense(np.float32([[1.1, 1e9, -1e9]]), [0]))
    assert not agree(a, b, np.ones((1, 1, 3), np.float32))


@pytest.mark.parametrize(
    "name", ["tico/mobilenet", "tico/llama_layer_kv", "converter/squeeze_excite_float32"]
)
def test_real_models_pass_across_pals(agree, name):
    case = corpus.case(name)
    a, b = (Interpreter(case.model_path, pal) for pal in ("reference", "native"))
    inputs, _ = case.steps[0]
    assert agree(a, b, Samples(lambda: iter([Batch(1, tuple(x[None] for x in inputs))]), 1, True))


def test_the_jumps_of_a_hybrid_model_do_not_hide_one_percent_of_a_score(tmp_path):
    case, path = corpus.case("tinyml/kws_ref_model_float32"), tmp_path / "g.npz"
    (interpreter,), (inputs, _) = loaded(case.model_path), case.steps[4]  # jitter moves its score 7 by 2%
    record_golden(interpreter, read_samples(interpreter, inputs), path)
    edit(path, "0/output_0", lambda stored: np.where(np.arange(12) == 7, stored * 1.01, stored))
    assert not check_golden(interpreter, path)


def test_a_scalar_that_cancels_passes(agree):
    terms = SAMPLES[0, 0] - SAMPLES[0, 0].mean()
    model = OneOperator("SUM", [feed(terms), const([0], "int32")], [result("float32")]).model
    assert agree(*(Interpreter(model, pal) for pal in ("reference", "native")), terms[None])


def test_a_tensor_that_cancels_may_be_two_outputs(agree):
    builder, terms = ModelBuilder(), SAMPLES[0, 0] - SAMPLES[0, 0].mean()
    graph = builder.subgraph()
    x, total = graph.input("x", "float32", terms.shape), graph.tensor("float32", [])
    graph.operator("SUM", [x, graph.constant([0], type="int32")], [total])
    graph.outputs(total, total)
    assert agree(*(Interpreter(builder.build("tflite"), pal) for pal in ("reference", "native")), terms[None])


def cancelling_table():
    """A model and a sample whose 4,096 outputs cancel to nearly 0, but for a column that sums nothing."""
    rng = np.random.default_rng(1)
    x, weights = rng.normal(size=(64, 128)), rng.normal(size=(64, 128)) * (np.arange(64) > 0)[:, None]
    x, weights = np.float32(np.hstack([x, x])), np.float32(np.hstack([weights, -weights]))
    inputs = [feed(x), const(weights), const(np.float32(1e-7 * (np.arange(64) == 0)))]
    return OneOperator("FULLY_CONNECTED", inputs, [result("float32", [64, 64])]).model, x


def test_thousands_of_doubts_take_one_run(tmp_path):
    (model, x), path, calls = cancelling_table(), tmp_path / "g.npz", []
    record(model, path, x)
    assert check_golden(Interpreter(model, BackwardsPal()), path, progress=calls.append)
    assert calls == [0, 1]  # one jittered run, and then the sample is done


@pytest.mark.parametrize(("column", "error"), [(0, 1e-9), (5, 9e-4)], ids=["quiet", "noisy"])
def test_one_wrong_value_does_not_hide_among_thousands_of_doubts(tmp_path, column, error):
    (model, x), path = cancelling_table(), tmp_path / "g.npz"
    record(model, path, x)
    edit(
        path,
        "0/output_0",
        lambda stored: stored + np.float32(error * (np.arange(4096) == 640 + column)).reshape(64, 64),
    )
    (found,) = check_golden(Interpreter(model, BackwardsPal()), path).mismatches
    assert (found.values, found.index) == (1, (10, column))
