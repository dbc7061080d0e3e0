"""Recording loses nothing, and refuses a golden that would pin nothing."""

import os

import numpy as np
import pytest

from circlet import InputError, Interpreter
from circlet.workbench.golden import record_golden
from circlet.workbench.inputs import random_samples
from tests.support.commands import affine, call, identity
from tests.support.comparisons import ROWS, check, record
from tests.support.input_files import public


def test_a_golden_is_replaced_only_on_request_and_only_by_a_whole_one(path):
    record(identity("uint8"), path, [1, 2, 3])
    before, interpreter = path.read_bytes(), Interpreter(identity("uint8"))
    with pytest.raises(InputError, match="--force"):
        record_golden(interpreter, random_samples(interpreter, 1), path)
    with pytest.raises(InputError, match="cannot hold"):
        record(identity("uint8"), path, np.zeros((5000, 3)), [1, 2, 300])
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_one_output_for_different_inputs_is_refused_unless_allowed(path):
    with pytest.raises(InputError, match=r"all 2 samples give the same output.*--allow-constant"):
        record(affine(factor=0), path, ROWS)
    assert not os.listdir(path.parent)
    record(affine(factor=0), path, ROWS, allow_constant=True)
    report = check(affine(factor=0), path)
    assert (report.passed, "'y' is the same for every input" in str(report)) == (True, True)


def test_outputs_that_vary_less_than_the_tolerance_are_one_output(path):
    with pytest.raises(InputError, match="same output"):
        record(affine(factor=1e-3, offset=1013), path, ROWS)
    with pytest.raises(InputError, match="same output"):
        record(affine(factor=np.nan), path, ROWS)


def test_a_repeated_input_and_a_late_change_are_recorded(path):
    rows = np.ones((5000, 3), np.float32)
    assert record(affine(), path, rows).samples == 5000
    rows[-1] = 2
    assert record(affine(), path, rows).samples == 5000


def test_a_wake_word_that_noise_never_wakes_is_advised_to_keep_its_state(capsys, path):
    model = public("okay_nabu/model.tflite")
    words = ["golden", "record", model, "--random", 50, "-o", path]
    refused = call(capsys, *words)
    assert (refused.status, "--sequence" in refused.err, path.exists()) == (2, True, False)
    assert "same for every input" in call(capsys, *words, "--allow-constant").err


@pytest.mark.parametrize("flags", [["-o", "golden0.npz"], ["--output-prefix", "golden"]], ids=["o", "prefix"])
def test_run_never_overwrites_a_golden(capsys, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tflite").write_bytes(affine())
    words = ["run", "model.tflite", "--random", 2, *flags]
    assert [call(capsys, *words).status for _ in range(2)] == [0, 0]
    (path,) = tmp_path.glob("golden0*")
    record(affine(), path, ROWS)
    before, refused = path.read_bytes(), call(capsys, *words)
    assert (refused.status, "is a golden" in refused.err, path.read_bytes()) == (2, True, before)
