"""The true classes, in the forms that datasets have them."""

import json
import os

import numpy as np
import pytest

from circlet import InputError, Interpreter
from circlet.workbench.evaluation import evaluate
from circlet.workbench.inputs import ReadOptions
from tests.support.commands import accumulator, affine, identity
from tests.support.input_files import write, write_wav

SCORES = np.float32([[0.5, 0, 0], [0, 0.5, 0], [0, 0, 0.5], [0, 0, 0.5]])
TRUTH, LABELS = [0, 1, 2, 1], ["dog", "tiger shark", "ant"]
NAMES = [LABELS[n] for n in TRUTH]


def truth_of(data, truth=None, model=None, **settings):
    found = evaluate(Interpreter(model or identity(), pal="reference"), data, truth, **settings)
    assert found.predictions.classes.tolist() == [0, 1, 2, 2]
    return found.truth.tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("y.txt", "0\n1\n2\n1\n"),
        ("y.txt", "0 1 2 1"),
        ("y.txt", "0.0e+00\n1.0e+00\n2.0e+00\n1.0e+00\n"),
        ("y.txt", "\ufeffdog\r\nTiger_Shark\r\nant\r\ntiger shark\r\n\r\n"),
        ("y.csv", "label\n0\n1\n2\n1"),
        ("y.csv", "class\ndog\ntiger shark\nant\ntiger shark"),
        ("y.csv", "1,0,0\n0,1,0\n0,0,1\n0,1,0"),
        ("y.csv:kind", 'id;kind\n7;dog\n8;"tiger shark"\n9;ant\n10;tiger shark\n;\n'),
        ("y.csv:2", "7,0\n8,1\n9,2\n10,1"),
        ("y.csv:2", ",0\n31,0\n4,1\n15,2\n9,1\n"),  # pandas' Series.to_csv()
        ("y.json", json.dumps(NAMES)),
        ("y.json:y", json.dumps({"y": TRUTH, "z": []})),
        ("y.jsonl:y", "\n".join(json.dumps({"y": name}) for name in NAMES)),
    ],
)
def test_a_file_of_classes(name, text):
    write(name.partition(":")[0], text)
    assert truth_of([SCORES], name, labels=LABELS) == TRUTH


@pytest.mark.parametrize(
    "y", [TRUTH, np.uint8(TRUTH)[:, None], np.eye(3)[TRUTH], NAMES, np.bytes_(NAMES)], ids=range(5)
)
def test_an_array_beside_the_data(y):
    np.savez("d.npz", images=SCORES, y=y)
    for data, truth in (("d.npz:images", "d.npz:y"), ("d.npz", "d.npz:y"), ("d.npz", "y"), (SCORES, y)):
        assert truth_of([data], truth, labels=LABELS) == TRUTH


def test_a_column_of_the_data_is_not_given_to_the_model():
    rows = [f"{a},{n},{b},{c}" for (a, b, c), n in zip(SCORES, NAMES, strict=True)]
    write("d.csv", "\n".join(["Test set", "u,label,v,w", *rows[:2], "# more", *rows[2:]]))
    for truth in ("label", "2", "d.csv:label"):
        assert truth_of(["d.csv"], truth, labels=LABELS) == TRUTH
    assert truth_of([write("bare.csv", "\n".join(rows))], "2", labels=LABELS) == TRUTH
    with pytest.raises(InputError, match="must not get it"):
        truth_of(["d.csv"], "label", options=ReadOptions(columns="1-3"))


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n3.csv,1\n2.csv,2\n1.csv,1\n0.csv,0",
        "1,d\\3.csv\n2,d\\2.csv\n1,d\\1.csv\n0,d\\0.csv",
        "3.csv 1\n2.csv 2\n1.csv 1\n0.csv 0",
        "id,label\n3,1\n2,2\n1,1\n0,0",
    ],
)
def test_a_list_is_matched_by_file_name(text):
    for number, row in enumerate(SCORES):
        write(f"d/{number}.csv", ",".join(map(str, row)))
    assert truth_of(["d"], write("y.csv", text)) == TRUTH
    with pytest.raises(InputError, match=r"no row, such as .*1\.csv.*4\.csv' in line 4"):
        truth_of(["d"], write("y.csv", "0.csv,0\n2.csv,2\n3.csv,1\n4.csv,1"))


def test_folders_are_classes_by_label_number_or_alphabet():
    def folders(*names, **settings):
        paths = [write(f"{names[0]}-set/{name}/deep/{n}.csv", "1,2,3") for n, name in enumerate(names)]
        found = evaluate(
            Interpreter(identity(), pal="reference"), os.path.dirname(paths[0]).split("/")[0], **settings
        )
        return found.truth.tolist(), " ".join(found.notes)

    assert folders("ant", "dog", "tiger_shark", labels=LABELS) == ([2, 0, 1], "")
    assert folders("0", "2") == ([0, 2], "")
    truth, notes = folders("b", "a", "c")
    assert truth == [0, 1, 2]
    assert "alphabetically, 'a, b, c'" in notes
    with pytest.raises(InputError, match=r"names 2 class.*--labels"):
        folders("x", "y")
    with pytest.raises(InputError, match="'cow' is none of the labels"):
        folders("dog", "cow", labels=LABELS)
    write("b-set/stray.csv", "1,2,3")
    with pytest.raises(InputError, match=r"stray\.csv' is in no class"):
        folders("b")


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (None, "true classes are missing"),
        ([0, 1, 2], "3 answer.* 4 sample"),
        ([0, 1, 2, 1, 0], "5 answer.* 4 sample"),
        ([1, 2, 3, 2], "from 0 to 2"),
        ([0, 1, 2, 0.5], "whole numbers"),
        (np.ones((4, 3)), "one-hot"),
        ("missing.txt", "no such file"),
        ("label", "nor a column"),
    ],
    ids=str,
)
def test_truth_that_does_not_fit_is_refused(truth, message):
    with pytest.raises(InputError, match=message):
        truth_of([SCORES], truth)


def test_a_note_suggests_the_order_that_the_predictions_show():
    found = evaluate(Interpreter(identity(), pal="reference"), [SCORES[:3]], ["silence", "yes", "no"])
    assert found.accuracy == 0
    assert "--labels 'silence,yes,no'" in found.notes[-1]


def test_rows_of_an_open_batch_axis_are_samples():
    assert truth_of([SCORES], TRUTH, identity(signature=(-1, 3))) == TRUTH


def test_a_recording_counts_by_its_highest_score():
    for name, level in (("absent/a.wav", 1024), ("wake/b.wav", 8192), ("wake/c.wav", 2048)):
        write(name, "")
        write_wav(name, np.full(4, level))
    options = ReadOptions(front_end=identity(shape=(1,)), hop=1)
    found = evaluate(Interpreter(accumulator(), pal="reference"), ["absent", "wake"], options=options)
    assert found.predictions.scores.tolist() == [3 / 32, 3 / 4, 3 / 16]
    assert (found.confusion.tolist(), found.roc_auc) == ([[1, 0], [1, 1]], 1)


def files(*names):
    """The nth of them is predicted as class n."""
    return [write(f"d/{name}.csv", ",".join(map(str, row))) for name, row in zip(names, SCORES, strict=True)]


def test_the_keys_of_pandas_json_name_the_rows():
    columns = {
        "file": {n: f"{stem}.csv" for n, stem in enumerate("abcd", 5)},
        "y": {"8": 1, "7": 2, "6": 1, "5": 0},
    }
    write("y.json", json.dumps(columns))
    for truth in ("y.json", "y.json:y", "y.json:2"):
        assert truth_of(files(*"abcd"), truth) == TRUTH
    write("y.json", json.dumps({"y": dict(enumerate(TRUTH))}))
    assert truth_of([SCORES], "y.json") == TRUTH
    write("y.json", json.dumps({"y": {3: 1, 2: 2, 1: 1, 0: 0}}))
    with pytest.raises(InputError, match="numbers the rows out of order"):
        truth_of([SCORES], "y.json:y")
    assert truth_of([SCORES], "y.json:y", match="2") == TRUTH


def test_rows_without_a_file_need_a_flag():
    data, truth = files(*"abcd"), write("y.csv", "e,0\nd,1\nc,2\nb,1\na,0")
    with pytest.raises(InputError, match="'e' in line 1; --partial"):
        truth_of(data, truth)
    assert truth_of(data, truth, partial=True) == TRUTH


def test_columns_that_match_in_two_ways_need_a_flag():
    data = files(1, 2, 3, 4)
    write("y.csv", "no,id,label\n1,4,1\n2,3,2\n3,2,1\n4,1,0")
    with pytest.raises(InputError, match="'no' and 'id' match the files in different ways"):
        truth_of(data, "y.csv:label")
    with pytest.raises(InputError, match="'id' numbers the rows out of order"):
        truth_of([SCORES], "y.csv:label")
    for source in (data, [SCORES]):
        assert truth_of(source, "y.csv:label", match="id") == TRUTH
        assert truth_of(source, "y.csv:label", match="order") == TRUTH[::-1]


def test_files_that_share_a_name_are_told_apart_by_their_folders():
    data = files("a/x", "b/x", "c/x", "d/x")
    assert (
        truth_of(data, write("y.csv", "set/d/x.csv,1\nset/c/x.csv,2\nset/b/x.csv,1\nset/a/x.csv,0")) == TRUTH
    )
    for text in ("x.csv,0\n" * 4, "a/x.csv,0\nb/x.csv,1\nc/x.csv,2\ne/x.csv,1"):
        with pytest.raises(InputError, match=r"x\.csv"):
            truth_of(data, write("y.csv", text))


def test_numbered_folders_could_be_sorted_in_two_ways():
    order = sorted(map(str, range(12)))  # as Keras and torchvision do
    model = Interpreter(identity(shape=(1, 12)), pal="reference")
    for position, name in enumerate(order):
        np.save(write(f"d/{name}/x.npy", ""), np.eye(12)[position])
    with pytest.raises(InputError, match=r"0,1,10,11,2.*--labels"):
        evaluate(model, "d")
    assert evaluate(model, "d", labels=order).accuracy == 1
    assert evaluate(model, "d", truth_as="indices").correct == 2


@pytest.mark.parametrize("name", ["y.txt", "y.npy"])
def test_numbers_mean_the_same_in_every_format(name):
    np.savetxt(name, TRUTH) if name == "y.txt" else np.save(name, TRUTH)
    with pytest.raises(InputError, match="--truth-as"):
        truth_of([SCORES], name, labels="2,1,0")
    assert truth_of([SCORES], name, labels="2,1,0", truth_as="indices") == TRUTH
    assert truth_of([SCORES], name, labels="2,1,0", truth_as="labels") == [2, 1, 0, 1]


def test_a_header_of_labels_orders_one_hot_columns():
    text = "ant,dog,tiger shark\n0,1,0\n0,0,1\n1,0,0\n0,0,1"
    assert truth_of([SCORES], write("y.csv", text), labels=LABELS) == TRUTH


def test_a_file_for_each_class_names_it():
    for name, rows in (("a/dog", ".5,0,0"), ("a/tiger_shark", "0,.5,0\n0,0,.5")):
        write(f"{name}.csv", rows)
    model = Interpreter(identity(), pal="reference")
    assert evaluate(model, "a", labels=LABELS).confusion.tolist() == [[1, 0, 0], [0, 1, 1], [0, 0, 0]]
    with pytest.raises(InputError, match="named as in --labels"):
        evaluate(model, "a")


def test_splits_are_not_taken_for_classes():
    for folder in ("test/cat", "test/dog", "train/cat", "train/dog"):
        write(f"d/{folder}/x.csv", "0.5,0")
    with pytest.raises(InputError, match="'test, train' or 'cat, dog'"):
        evaluate(Interpreter(identity(shape=(1, 2)), pal="reference"), "d")


def test_an_unreadable_file_among_the_classes_needs_a_flag():
    files("0/a", "1/b", "2/c", "2/d")
    write("d/1/e.heic", "")
    with pytest.raises(InputError, match=r"e\.heic.*--partial"):
        truth_of("d")
    assert truth_of("d", partial=True) == [0, 1, 2, 2]


def test_no_file_counts_twice():
    with pytest.raises(InputError, match="in the data twice"):
        truth_of([*files("0/a", "1/b", "2/c", "2/d"), "d/2/d.csv"])
    np.savez("d.npz", x=SCORES)
    with pytest.raises(InputError, match="in the data twice"):
        truth_of(["d.npz:x", "d.npz:x"], TRUTH * 2)


def test_arrays_of_one_file_each_have_their_own_answer():
    np.savez("d.npz", a=SCORES[:1], b=SCORES[1:2], c=SCORES[2:])
    assert truth_of(["d.npz:a", "d.npz:b", "d.npz:c"], [2, 1, 0]) == [2, 1, 0, 0]
    with pytest.raises(InputError, match="arrays too"):
        truth_of([SCORES[:1], "d.npz:b", "d.npz:c"], [2, 1])


def write_log(name, classes):
    """A log whose every two rows are a sample for `identity(shape=(1, 2))`, which then predicts class 1."""
    return write(name, "v,label\n" + "".join(f"{n},{each}\n" for n, each in enumerate(classes)))


def windows_truth(data, truth, rule=None, rows=2, **options):
    model, options = (
        Interpreter(identity(shape=(1, rows)), pal="reference"),
        ReadOptions(columns="v", **options),
    )
    return evaluate(model, data, truth, window_truth=rule, options=options).truth.tolist()


def test_a_window_has_the_answer_that_its_rows_share():
    a, b = write_log("a.csv", [0, 0, 1, 1, 0, 0]), write_log("b.csv", [1, 1, 0, 0, 0, 1])
    assert windows_truth([a], "label", stack=True) == [0, 1, 0]
    assert windows_truth([b, write_log("c.csv", [1, 1, 1])], "label", hop=3) == [1, 0, 1]
    assert windows_truth([a], [1, 1, 0, 0, 1, 1], hop=2) == [1, 0, 1]
    with pytest.raises(InputError, match=r"changes within the rows of 'b.csv\[2\]'"):
        windows_truth([a, b], "label", hop=2)
    with pytest.raises(InputError, match="5 answer"):
        windows_truth([a], [0] * 5, hop=2)


@pytest.mark.parametrize(("rows", "hop"), [(4, 1), (5, 3), (6, 6)])
def test_a_flag_settles_a_window_whose_rows_differ(rows, hop):
    stats = pytest.importorskip("scipy.stats")
    classes = np.random.default_rng(rows).integers(0, 4, (2, 30))
    logs = [write_log(f"{n}.csv", each) for n, each in enumerate(classes)]
    windows = np.lib.stride_tricks.sliding_window_view(classes, rows, axis=1)[:, ::hop].reshape(-1, rows)
    assert windows_truth(logs, "label", "last", rows, hop=hop) == windows[:, -1].tolist()
    assert (
        windows_truth(logs, "label", "majority", rows, hop=hop) == stats.mode(windows, axis=1).mode.tolist()
    )


@pytest.mark.parametrize("truth", [[0, 1, 1], [1]], ids=["samples", "files"])
def test_that_flag_is_refused_unless_each_row_has_an_answer(truth):
    with pytest.raises(InputError, match="--window-truth needs"):
        windows_truth([write_log("a.csv", [0] * 6)], truth, "last", hop=2)


def test_other_tasks_take_that_flag_and_judge_each_window_apart():
    log = write_log("a.csv", ["normal", "normal", "normal", "jam", "jam", "jam"])
    model, options = Interpreter(affine(), pal="reference"), ReadOptions(columns="v", hop=1)
    found = evaluate(model, [log], "label", task="reconstruction", window_truth="majority", options=options)
    assert found.columns["truth"].tolist() == ["normal", "normal", "anomaly", "anomaly"]


def test_a_lone_log_is_matched_by_name_like_several():
    log = write_log("a.csv", [0] * 4)
    for text in ("1", "a.csv,1"):
        assert windows_truth([log], write("y.txt", text), hop=2) == [1, 1]
    for text in ("a.csv,0\nb.csv,1", "b.csv,0\nc.csv,1"):
        with pytest.raises(InputError, match="have no file"):
            windows_truth([log], write("y.txt", text) + ":2", hop=2)


def test_every_task_says_that_files_were_matched_by_position():
    for n in (9, 10):
        np.save(f"{n}.npy", SCORES[0])
    model = Interpreter(identity(), pal="reference")
    for task, truth in (("classes", [0, 1]), ("reconstruction", [0, 1]), ("regression", SCORES[:2])):
        assert any("9 before 10" in note for note in evaluate(model, ["*.npy"], truth, task=task).notes)


@pytest.mark.parametrize("key", ["4-6", "ant,dog,tiger shark", "dog,tiger shark,ant"])
def test_one_hot_columns_beside_the_inputs_go_by_their_headings(key):
    rows = np.hstack([SCORES, np.eye(3)[TRUTH][:, [2, 0, 1]]])
    np.savetxt("x.csv", rows, delimiter=",", header="a,b,c,ant,dog,tiger shark", comments="")
    assert truth_of(["x.csv"], key, labels=LABELS) == TRUTH


@pytest.mark.parametrize("header", ["is_ant,is_dog,is_tiger_shark", "ant,dog,shark"])
def test_one_hot_headings_that_belie_the_order_are_refused(header):
    write("y.csv", f"{header}\n0,1,0\n0,0,1\n1,0,0\n0,0,1")
    with pytest.raises(InputError, match="in the place of the class 'dog'"):
        truth_of([SCORES], "y.csv", labels=LABELS)
    assert truth_of([SCORES], "y.csv:2,3,1", labels=LABELS) == TRUTH


def test_an_index_is_no_true_value():
    model, values = Interpreter(identity(shape=(1, 2)), pal="reference"), np.float32([[0, 5], [1, 7], [2, 6]])
    write("y.csv", ",y\n0,5\n1,7\n2,6")
    with pytest.raises(InputError, match="numbers the rows"):
        evaluate(model, [values], "y.csv", task="regression")
    assert evaluate(model, [values], "y.csv:1,2", task="regression").metrics["mae"] == 0


def test_accents_match_however_they_are_composed():
    names = ["cafe\u0301" if name == "dog" else name for name in NAMES]
    assert truth_of([SCORES], names, labels=["caf\u00e9", *LABELS[1:]]) == TRUTH


@pytest.mark.parametrize("names", [NAMES, np.bytes_(NAMES)], ids=["any length", "fixed length"])
def test_names_in_hdf5(names):
    with pytest.importorskip("h5py").File("d.h5", "w") as file:
        file["x"], file["y"] = SCORES, names
    assert truth_of(["d.h5:x"], "d.h5:y", labels=LABELS) == TRUTH
    assert truth_of([SCORES], "d.h5:y", labels=LABELS) == TRUTH
