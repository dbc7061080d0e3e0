"""What `circlet run` prints."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import identity


def test_a_few_samples_are_each_shown(run):
    assert "  0:\n    [0.1 2 3]\n  1:\n    [4 5 6]\n" in run(identity(), "x.npy").out


@pytest.mark.parametrize("type", ["int8", "uint8"])
@pytest.mark.parametrize("shape", [(), (128,), (2, 4, 8), (16, 1)])
def test_json_holds_every_code(run, type, shape):
    codes = np.arange(256).astype(type).reshape(-1, *shape)
    np.save("x.npy", codes)
    samples = run(identity(type, shape), "x.npy", "--json").json["samples"]
    assert [sample["values"]["x"] for sample in samples] == codes.tolist()


def test_json_is_strict(run):
    np.save("x.npy", [np.nan, -np.inf, 1])
    document = run(identity(), "x.npy", "--json").json
    assert document["samples"][0]["values"] == {"x": [["NaN", "-Infinity", 1]]}
    assert (document["outputs"][0]["max"], document["outputs"][0]["not_finite"]) == (1, 2)
    assert "samples" not in run(identity(), "x.npy", "--json", "-o", "y.npy").json


def test_top_classes_with_labels(run):
    np.save("x.npy", [[0.25, 0.5, 0.25], [1, 2, 3]])
    Path("labels.txt").write_text("\ufeff2 100% dog\r\n0 ant\r\n1 cat\r\n\r\n", encoding="utf-8")
    words = [identity(), "x.npy", "--top", "2", "--labels", "labels.txt"]
    assert run(*words).out == "0: cat 0.5, ant 0.25\n1: 100% dog 3, cat 2\n"
    top = run(*words, "--json").json["samples"][1]["top"]
    assert top == {"classes": [2, 1], "scores": [3, 2], "labels": ["100% dog", "cat"]}


def test_top_works_for_a_single_score(run):
    model = identity(shape=(1, 1))
    np.save("x.npy", [0.25, 0.875])
    assert run(model, "x.npy", "--top", "1").out == "0: 0.25\n1: 0.875\n"
    assert run(model, "x.npy", "--top", "1", "--labels", "cat,dog").out == "0: cat 0.75\n1: dog 0.875\n"
    assert run(model, "x.npy", "--threshold", "0.5", "--labels", "dog").out.startswith(
        "x.npy[1]: dog 0.875\n1 detection"
    )


def test_another_output_can_be_ranked(run):
    np.save("y.npy", -np.load("x.npy"))
    words = [identity(names="ab"), "x.npy", "y.npy", "--top", "1"]
    assert "outputs 'a', 'b'; pick one with --scores" in run(*words).err
    assert run(*words, "--scores", "b").out == "0: 0 -0.1\n1: 0 -4\n"


def test_a_window_slides_for_a_model_that_is_no_classifier(run):
    np.save("x.npy", np.float32([[1, 2], [3, 4], [5, 6]]))
    assert "2 samples" in run(identity(shape=(1, 2, 2)), "x.npy", "--hop", "1").out
