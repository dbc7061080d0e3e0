"""A reviewer learns what moved between two versions of a golden, and which predictions flipped."""

import numpy as np
import pytest

from circlet.workbench.golden.format import read_header
from circlet.workbench.golden.revision import compare_goldens
from circlet.workbench.preflight import preflight
from tests.support.commands import affine, call, identity
from tests.support.comparisons import DIGITS, FLOAT, HURT, INT8, ROWS, check, dense, record


@pytest.fixture
def old(tmp_path):
    return tmp_path / "old.npz"


def predictions(path):
    with np.load(path) as golden:
        return golden["0/output_0"][:, 0].argmax(axis=1)


@pytest.mark.parametrize("before", [INT8, FLOAT], ids=["same encoding", "another"])
def test_every_flipped_prediction_is_listed(old, path, before):
    record(before, old, DIGITS)
    record(HURT, path, DIGITS)
    then, now = predictions(old), predictions(path)
    expected = [(n, then[n], now[n]) for n in np.flatnonzero(then != now)]
    revision = compare_goldens(old, path)
    assert [(flip.sample, flip.stored, flip.actual) for flip in revision.mismatches[0].flips] == expected
    assert f"{len(expected)} prediction(s) flipped: sample {expected[0][0]} from" in str(revision)
    if before is INT8:
        assert check(HURT, old).mismatches == revision.mismatches


def test_samples_are_paired_by_their_inputs(old, path):
    record(affine(), old, ROWS)
    record(affine(), path, np.float32([[9, 9, 9], *ROWS[::-1]]))
    assert compare_goldens(old, path).details() == [
        "2 sample(s) are in both versions, of 2 before and 3 now",
        "no output moved",
    ]


def test_a_lone_score_flips_at_a_half(path):
    record(dense(np.float32([[0.1, 0, 0]]), [0]), path, ROWS)
    (flip,) = check(dense(np.float32([[0.2, 0, 0]]), [0]), path).mismatches[0].flips
    assert (flip.sample, flip.stored, flip.actual) == (1, 0, 1)
    assert check(dense(np.float32([[2, 0, 0]]), [0]), path).mismatches[0].flips is None


def test_an_output_like_the_input_has_no_predictions(path):
    record(affine(), path, ROWS)
    assert "prediction" not in str(check(affine(factor=-2), path))


def test_other_outputs_are_not_said_to_be_unmoved(old, path):
    record(identity(names="xy"), old, ROWS, ROWS)
    record(identity(), path, ROWS)
    shown = str(compare_goldens(old, path))
    assert ("there are 1 output(s), but the golden had 2" in shown, "no output moved" in shown) == (
        True,
        False,
    )


def test_the_commands_sum_a_change_up(capsys, old, path):
    path.write_text("no golden")
    for target in (old, path):
        assert call(capsys, "golden", "record", INT8, DIGITS, "-o", target, "--force").out.count("\n") == 1
    replaced = call(capsys, "golden", "record", HURT, DIGITS, "-o", path, "--force").out
    shown = call(capsys, "golden", "show", path, "--against", old).out
    assert ("prediction(s) flipped" in shown, replaced.endswith(shown)) == (True, True)
    assert call(capsys, "golden", "show", path, "--against", old, "--json").json["mismatches"][0]["flips"]


def test_results_are_short_and_have_tables(old, path):
    record(INT8, old, DIGITS, layers=True)
    record(HURT, path, DIGITS)
    for result in (check(HURT, old), compare_goldens(old, path), read_header(old), preflight(INT8)):
        assert (len(repr(result)) < 150, "<table>" in result._repr_html_()) == (True, True)


def test_other_inputs_in_another_encoding_are_not_compared(old, path):
    record(identity("int8", scale=0.5), old, np.float32([[1, 2, 300], [4, 5, 6]]))
    record(identity(), path, np.float32([[1.1, 2, 300], [4, 5, 9]]))
    assert compare_goldens(old, path).compared == 1
