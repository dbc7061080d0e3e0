"""`circlet run`: entry points, state and recordings."""

import csv
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import accumulator, affine, call, identity
from tests.support.input_files import write_wav


def test_a_signature_gives_its_own_names(run):
    values = run(affine(), "argument=x.npy", "--signature", "serve", "--json").json["samples"][1]["values"]
    assert values == {"result": [[9, 11, 13]]}


def test_a_note_says_when_state_is_reset_between_samples(run):
    assert "--sequence" in run(accumulator(), "--random", "2").err
    assert not run(accumulator(), "--random", "2", "--sequence").err
    assert not run(affine(), "--random", "2").err


def test_samples_are_independent_unless_they_are_a_sequence(run):
    np.save("x.npy", np.ones(5000))
    run(accumulator(), "x.npy", "-o", "y.npy")
    assert not np.load("y.npy").any()
    run(accumulator(), "x.npy", "-o", "y.npy", "--sequence")
    np.testing.assert_array_equal(np.load("y.npy").ravel(), np.arange(5000))


@pytest.fixture
def recordings(run):
    """Two files of 0.25 at 10 Hz, and the words that feed them to a streaming model."""
    Path("front.bin").write_bytes(identity(shape=(1,)))
    return [write_wav(name, np.full(4, 8192), 10) for name in ("a.wav", "b.wav")]


@pytest.mark.parametrize("flags", ["--stack --sequence --names", "--front-end front.bin --hop 1"])
def test_state_runs_through_a_recording_but_not_into_the_next(run, recordings, flags):
    run(accumulator(), *recordings, *flags.split(), "-o", "y.csv")
    assert list(csv.reader(Path("y.csv").read_text().splitlines()))[1:] == [
        [name, time, total]
        for name in recordings
        for time, total in (("0.1", "0"), ("0.2", "0.25"), ("0.3", "0.5"), ("0.4", "0.75"))
    ]


def test_state_runs_through_a_recording_that_is_given_by_prefix(run, recordings):
    np.full(4, 8192, np.int16).tofile("in0")
    flags = "--input-prefix in --raw-type int16 --front-end front.bin --hop 1 -o y.npy"
    run(accumulator(), *flags.split())
    assert np.load("y.npy").ravel().tolist() == [0, 0.25, 0.5, 0.75]


def test_detections_are_runs_within_a_recording(run, recordings):
    words = [accumulator(), *recordings, "--front-end", "front.bin", "--hop", "1"]
    assert run(*words).out.startswith("a.wav at 0.100 s: 0\na.wav at 0.200 s: 0.25\n")
    for threshold, start in ((0.25, 0.3), (-1, 0.1)):
        assert run(*words, "--threshold", threshold, "--json").json["detections"] == [
            {"name": name, "label": None, "start": start, "end": 0.4, "score": 0.75} for name in recordings
        ]


def test_goldens_and_diffs_start_each_recording_afresh(run, recordings, capsys):
    Path("m.bin").write_bytes(accumulator())
    inputs, totals = [*recordings, "--front-end", "front.bin", "--hop", "1"], np.float32([0, 0.25, 0.5, 0.75])
    assert call(capsys, "golden", "record", "m.bin", *inputs, "-o", "g.npz").status == 0
    with np.load("g.npz") as golden:
        np.testing.assert_array_equal(golden["1/output_0"].ravel(), totals)
    assert call(capsys, "golden", "check", "m.bin", "g.npz").status == 0
    np.savez("dump.npz", before=np.tile(totals, 2))
    assert call(capsys, "diff", "m.bin", "dump.npz", *inputs).status == 0


@pytest.mark.parametrize(
    "flags", ["--sequence", "--dequantize", "--threads 2 --pal reference", "--threads 100000"]
)
def test_a_flag_that_changes_nothing_says_so(run, flags):
    plain, flagged = run(affine(), "x.npy"), run(affine(), "x.npy", *flags.split())
    assert (flagged.status, flagged.out, plain.err) == (0, plain.out, "")
    assert flagged.err.startswith(f"note: {flags.split()[0]} ")


def test_shape_sets_the_open_dimensions_of_random_samples(run):
    found = run(affine(signature=[-1, 3]), "--random", 2, "--shape", "5,3", "--json").json
    assert (found["count"], found["outputs"][0]["shape"]) == (2, [5, 3])
    assert "its own shape" in run(affine(signature=[-1, 3]), "x.npy", "--shape", "5,3").err


def test_scores_are_averaged_within_a_file_and_across_batches(run, capsys):
    scores = np.random.default_rng(0).random((2, 5000), np.float32)
    for name, series in zip("ab", scores, strict=True):
        np.save(f"{name}.npy", series)
    expected = np.concatenate([np.convolve(series, np.ones(5) / 5)[:5000] for series in scores])
    words = ["a.npy", "b.npy", "--average", 5, "--json"]
    found = run(identity(shape=(1, 1)), *words, "--top", 1, "--threshold", 0.8).json
    np.testing.assert_allclose(
        [sample["top"]["scores"][0] for sample in found["samples"]], expected, rtol=1e-12
    )
    assert len(found["detections"]) == (expected > 0.8).sum()
    np.save("y.npy", expected > 0.5)
    assert call(capsys, "eval", "model.bin", *words, "--truth", "y.npy").json["accuracy"] == 1


def test_an_average_starts_afresh_with_each_array_of_a_file(run):
    np.savez("d.npz", a=[1.0, 1.0], b=[0.5, 0.5])
    found = run(identity(shape=(1, 1)), "d.npz:a", "d.npz:b", "--average", 2, "--json").json
    assert [sample["top"]["scores"][0] for sample in found["samples"]] == [0.5, 1, 0.25, 0.5]
