"""The figures of an evaluation, against their definitions."""

import pickle

import numpy as np
import pytest

from circlet import InputError, Interpreter
from circlet.workbench.evaluation import Evaluation, evaluate
from circlet.workbench.evaluation.metrics import PassMark
from tests.support import peers
from tests.support.commands import identity


def scored(scores, truth, **settings):
    scores = np.float32(scores).reshape(len(truth), -1)
    model = Interpreter(identity(shape=(1, scores.shape[1])), pal="reference")
    return evaluate(model, [scores], truth, **settings)


def test_counts_by_class_and_the_order_of_mistakes():
    scores = [[0.8, 0.2, 0], [0.4, 0.6, 0], [0.1, 0.9, 0], [0.5, 0.5, 0], [0.05, 0.95, 0]]
    found = scored(scores, [0, 0, 1, 1, 2], labels=["ant", "bee", "cat"], top=2)
    assert (found.accuracy, found.top_accuracy, found.roc_auc) == (0.4, 0.8, None)
    assert found.confusion.tolist() == [[1, 1, 0], [1, 1, 0], [0, 1, 0]]
    assert [(c.samples, c.precision, c.recall) for c in found.classes] == [
        (2, 0.5, 0.5),
        (2, 1 / 3, 0.5),
        (1, None, 0),
    ]
    assert [(m.name, m.truth, m.predicted) for m in found.mistakes()] == [
        ("4", "cat", "bee"),
        ("1", "ant", "bee"),
        ("3", "bee", "ant"),
    ]


def test_roc_auc_is_the_share_of_pairs_in_order():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 300)
    scores = (rng.integers(0, 6, 300) + 2 * truth) / 8  # with many ties
    pairs = scores[truth == 1][:, None] - scores[truth == 0]
    expected = pytest.approx((pairs > 0).mean() + (pairs == 0).mean() / 2)
    assert scored(scores, truth).roc_auc == expected
    assert scored(np.stack([1 - scores, scores], 1), truth).roc_auc == expected
    assert scored(scores, np.ones(300)).roc_auc is None


def test_a_single_score_is_judged_at_a_threshold():
    scores, truth = [0.125, 0.5, 0.625, 0.75, 0.25], [0, 0, 0, 1, 1]
    assert scored(scores, truth).confusion.tolist() == [[2, 1], [1, 1]]
    assert scored(scores, truth, threshold=0.2).confusion.tolist() == [[1, 2], [0, 2]]
    with pytest.raises(InputError, match="pass --threshold"):
        scored([-3, 4], [0, 1])


def test_parts_join_into_the_whole():
    rng = np.random.default_rng(0)
    scores, truth = rng.random((50, 7)), rng.integers(0, 7, 50)
    parts = [pickle.loads(pickle.dumps(scored(scores[p], truth[p]))) for p in (slice(20), slice(20, 50))]
    whole = Evaluation.joined(parts)
    assert whole.accuracy == (scores.argmax(1) == truth).mean()
    assert whole.top_accuracy == (np.argsort(-scores)[:, :5] == truth[:, None]).any(1).mean()
    with pytest.raises(InputError, match="same labels"):
        Evaluation.joined([whole, scored(scores, truth, top=2)])


def test_nan_predicts_nothing():
    with pytest.raises(InputError, match="NaN"):
        scored([[np.nan, np.nan]], [0])


def test_results_are_short_and_have_tables():
    found = scored([[0.8, 0.2], [0.9, 0.1]], [0, 1], labels=["ant", "<bee>"])
    assert repr(found) == "<Evaluation: accuracy 50.00% (1 of 2)>"
    assert found._repr_html_().count("&lt;bee&gt;") == 2
    report = pickle.loads(pickle.dumps(scored([1, 2, 4], [1, 2, 3], task="regression")))
    assert repr(report) == "<Report: regression, mae 0.3333, rmse 0.5774, r2 0.5 on 3 sample(s)>"
    assert report._repr_html_().count("<table>") == 2


def test_a_threshold_leaves_the_scores_as_they_are():
    peers.require("sklearn")
    from sklearn.metrics import roc_auc_score

    scores, truth = np.float32([1e-30, 1e-25, 1e-20, 0.8, 0.9]), [0, 0, 1, 0, 1]
    found = scored(scores, truth, threshold=0.8)
    assert found.predictions.classes.tolist() == (scores > np.float32(0.8)).tolist()
    assert found.roc_auc == pytest.approx(roc_auc_score(truth, scores))


@pytest.mark.parametrize("task", ["classes", "reconstruction"])
def test_no_mark_for_false_positives_is_met_without_a_negative(task):
    metrics = scored([0.2, 0.9], [1, 1], task=task, threshold=0.1).metrics
    assert PassMark("false_negatives", 2).failure(metrics) is None
    with pytest.raises(InputError, match="no false_positives"):
        PassMark("false_positives", 0).failure(metrics)


def test_models_may_be_given_as_files(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(identity())
    found = evaluate(path, [np.eye(3, dtype=np.float32)], [0, 1, 1], against=str(path))
    assert found.accuracy == found.against.accuracy == 2 / 3
