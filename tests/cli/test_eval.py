"""`circlet eval`."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from circlet import Interpreter, ModelBuilder
from circlet.schema import TensorType
from tests.support.commands import MODELS, call, identity
from tests.support.input_files import public


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


INT8, FLOAT, WRONG = (MODELS / f"digits_{name}.circle" for name in ("int8", "float32", "miscalibrated"))
DATA = [MODELS / "digits_samples.npy", "--truth", MODELS / "digits_answers.txt"]
IMAGES, ANSWERS = np.load(DATA[0]), np.loadtxt(DATA[2], int)


def predictions(path):
    model = Interpreter(path, pal="reference")
    return np.array([model.run(model.inputs[0].quantize(x.reshape(1, 8, 8, 1)))[0].argmax() for x in IMAGES])


def test_a_wrong_model_fails_and_its_flips_are_listed(capsys):
    right, wrong = predictions(FLOAT), predictions(WRONG)
    bar = (right == ANSWERS).mean()
    assert call(capsys, "eval", FLOAT, *DATA, "--min-accuracy", bar).status == 0
    result = call(capsys, "eval", WRONG, *DATA, "--min-accuracy", bar, "--against", FLOAT, "--json")
    assert (result.status, result.json["passed"]) == (1, False)
    assert (result.json["accuracy"], result.json["against"]["accuracy"]) == ((wrong == ANSWERS).mean(), bar)
    assert [
        (int(f["name"]), int(f["predicted"]), int(f["other"])) for f in result.json["against"]["flips"]
    ] == [(n, wrong[n], right[n]) for n in np.flatnonzero(wrong != right)]


@pytest.mark.parametrize("models", [(INT8, FLOAT), (FLOAT, INT8)], ids=["int8", "float32"])
def test_codes_and_bare_pixels_reach_both_models_with_one_meaning(models, capsys):
    codes = Interpreter(INT8).inputs[0].quantize(IMAGES)
    np.save("codes.npy", codes)
    for number, (image, answer) in enumerate(zip(codes, ANSWERS, strict=True)):
        os.makedirs(f"d/{answer}", exist_ok=True)
        Image.fromarray(image.reshape(8, 8).view(np.uint8) ^ 0x80).save(f"d/{answer}/{number}.png")
    for data in (["codes.npy", *DATA[1:]], ["d"]):
        found = call(capsys, "eval", models[0], *data, "--against", models[1], "--json").json
        assert [found["accuracy"], found["against"]["accuracy"]] == [
            (predictions(m) == ANSWERS).mean() for m in models
        ]


def test_one_score_gets_its_false_alarms_and_misses(capsys):
    Path("m.tflite").write_bytes(identity(shape=(1, 1)))
    Path("d.csv").write_text("score,y\n0.1,0\n0.2,0\n0.7,0\n0.3,1\n0.4,1\n0.8,1\n0.9,1\n")
    result = call(capsys, "eval", "m.tflite", "d.csv", "--truth", "y", "--labels", "wake", "--plot", "c.svg")
    assert "ROC AUC    0.8333" in result.out  # 10 of the 12 pairs are in order
    assert "means wake: 1 false positive(s) of 3, 2 false negative(s) of 4" in result.out
    assert "not wake" in Path("c.svg").read_text()


def test_many_classes_are_summarized_and_drawn(capsys):
    Path("m.circle").write_bytes(identity(shape=(1, 500)))
    np.savez("d.npz", x=np.eye(500)[:40], y=[39, *range(1, 40)])
    result = call(capsys, "eval", "m.circle", "d.npz", "--truth", "y", "--plot", "c.png")
    assert "97.50% (39 of 40)" in result.out
    assert "39 2 100.0% 50.0% 0 (1)" in " ".join(result.out.split())
    assert len(result.out.splitlines()) < 25
    with Image.open("c.png") as picture:
        assert picture.width > 500


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--min-accuracy", "90"], "fraction from 0 to 1"),
        (["--threshold", "0.5"], "single score or two classes"),
        (["--top", "11"], "from 1 to 10"),
        (["--bgr"], "no effect"),
        (["--against", "missing.tflite"], "--against: "),
        (["--against", MODELS / "add_int8.circle"], "10 classes, and the other 3"),
    ],
)
def test_mistakes_exit_with_2(words, message, capsys):
    result = call(capsys, "eval", INT8, *DATA, *words)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def arg_max():
    builder = ModelBuilder()
    graph = builder.subgraph()
    best = graph.tensor("int64", [1], name="best")
    inputs = [graph.input("x", "float32", [1, 3]), graph.constant(np.int32(1))]
    graph.operator("ARG_MAX", inputs, [best], output_type=TensorType.INT64)
    graph.outputs(best)
    return builder.build()


@pytest.mark.parametrize(
    ("truth", "labels", "mistake"),
    [([0, 1, 1, 0], [], ["1", "2"]), (list("cbbc"), ["--labels", "c,b,a"], ["b", "a"])],
)
def test_a_model_may_give_the_class_itself(capsys, truth, labels, mistake):
    Path("index.tflite").write_bytes(arg_max())
    Path("scores.circle").write_bytes(identity())
    np.savez("d.npz", x=np.eye(3)[[0, 1, 2, 0]], y=truth)
    words = ["eval", "index.tflite", "d.npz", "--truth", "y", *labels]
    found = call(capsys, *words, "--json").json
    assert (found["accuracy"], found["confusion"]) == (0.75, [[2, 0, 0], [0, 1, 1], [0, 0, 0]])
    assert [list(each.values()) for each in found["mistakes"]] == [["2", *mistake, None]]
    result = call(capsys, *words, "--against", "scores.circle", "--min-accuracy", 0.8)
    assert (result.status, "No prediction flips" in result.out) == (1, True)
    assert "need scores" in call(capsys, *words, "--threshold", 0.5).err


def test_indices_are_not_taken_for_scores_unnoticed(capsys):
    Path("m.circle").write_bytes(identity("int64"))
    np.savez("d.npz", x=np.eye(3, dtype=int), y=[0, 1, 2])
    assert "may hold indices" in call(capsys, "eval", "m.circle", "d.npz", "--truth", "y").err


def test_a_class_index_needs_a_label(capsys):
    Path("index.tflite").write_bytes(arg_max())
    np.savez("d.npz", x=np.eye(3), y=list("abb"))
    assert "pass --labels" in call(capsys, "eval", "index.tflite", "d.npz", "--truth", "y").err
    assert "class 2" in call(capsys, "run", "index.tflite", "d.npz:x", "--labels", "a,b").err
    assert "2: c 1" in call(capsys, "run", "index.tflite", "d.npz:x", "--labels", "a,b,c").out


@pytest.mark.parametrize("text", ["[0, 2, 2]", "[0 2\n 2]\n", "{0, 2, 2,};", "['no way', 'yes', 'yes']"])
def test_the_truth_may_be_a_printed_list(capsys, text):
    Path("m.circle").write_bytes(identity())
    Path("y.txt").write_text(text)
    np.save("x.npy", np.eye(3))
    words = ["m.circle", "x.npy", "--truth", "y.txt", "--labels", "no way,maybe,yes", "--json"]
    assert call(capsys, "eval", *words).json["confusion"] == [[1, 0, 0], [0, 0, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    ("data", "truth", "status"),
    [
        ("numbered", "numbered.csv:label", 0),
        ("named", "metadata.jsonl:label", 0),
        ("named", "upper_case.csv:label", 2),
        ("named", "other_extension.csv:label", 2),
        ("x.npy", "trailing_commas.txt", 0),
        ("x.npy", "excel_sep.csv:label", 0),
        ("x.npy", "titled.csv:label", 0),
    ],
)
def test_truth_as_people_save_it(capsys, data, truth, status):
    folder = public("../failing/truth")
    result = call(capsys, "eval", INT8, folder / data, "--truth", folder / truth, "--min-accuracy", 1)
    assert result.status == status
    assert "in line 2" in result.err if status else "100.00% (30 of 30)" in result.out
