"""Label files, as people save them."""

import pytest

from circlet import InputError
from circlet.workbench.outputs.labels import read_labels
from tests.support.input_files import write

LABELS = ["dog", "tiger shark", "ant"]


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "\ufeffdog\r\ntiger shark\r\n\r\nant\r\n\r\n"),
        ("l.txt", "dog,\ntiger shark,\nant,\n"),
        ("l.txt", "dog,tiger shark,ant"),
        ("l.txt", "['dog', 'tiger shark', 'ant']"),
        ("l.txt", "My animals\n0 dog\n2 ant\n1 tiger shark"),
        ("l.csv", 'My animals\nlabel\n"dog"\n"tiger shark"\n"ant"'),
        ("l.csv", "sep=;\nid;name\n1;tiger shark\n0;dog\n2;ant"),
        ("l.csv", "index,mid,display_name\n0,/m/a,dog\n1,/m/b,tiger shark\n2,/m/c,ant"),
        ("l.csv:english", "latin,english\ncanis,dog\ngaleocerdo,tiger shark\nformica,ant"),
        ("l.csv", "id,name\n3,ant\n1,dog\n2,tiger shark"),
        ("l.csv", "ant,2\ndog,0\ntiger shark,1"),
        ("l.json", '["dog", "tiger shark", "ant"]'),
        ("l.json", '{"ant": 2, "dog": 0, "tiger shark": 1}'),
        ("l.json:id2label", '{"id2label": {"0": "dog", "1": "tiger shark", "2": "ant"}}'),
    ],
)
def test_labels_in_many_spellings(name, text):
    write(name.partition(":")[0], text)
    assert read_labels(name, [3]) == LABELS


@pytest.mark.parametrize(
    "labels",
    [
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "ray"],
        ["a", "#", ",", '"', "[", "b"],
        ["cat", "name", "dog"],
        ["0", "1", "10", "2"],
        ["a", "", "b"],
    ],
)
def test_a_label_may_be_any_line(labels):
    assert read_labels(write("l.txt", "\n".join(labels)), [len(labels)]) == labels


def test_a_count_that_differs_is_never_mended():
    for text in ("background\ndog\ncat\nant", "label\ndog\ncat"):
        with pytest.raises(InputError, match="scores 3 classes"):
            read_labels(write("l.txt", text), [3])


def test_numbers_may_have_gaps_where_the_model_shows_no_count():
    assert read_labels(write("l.txt", "0  person\n2  car")) == ["person", "1", "car"]


def test_a_column_that_is_asked_for_is_never_ignored():
    write("l.csv", "canis,dog\n\nformica,ant")
    assert read_labels("l.csv:2") == ["dog", "ant"]
    write("l.csv", "dog,tiger shark,ant")
    with pytest.raises(InputError, match="does not pick"):
        read_labels("l.csv:english", [3])


def test_a_map_gives_the_order_and_a_set_has_none():
    assert read_labels({"ant": 2, "dog": 0, "tiger shark": 1}, [3]) == LABELS
    assert read_labels({2: "ant", 0: "dog", 1: "tiger shark"}, [3]) == LABELS
    with pytest.raises(InputError, match="neither a list"):
        read_labels(set(LABELS), [3])


def test_a_lone_label_may_also_be_its_folder(tmp_path):
    (tmp_path / "face").mkdir()
    assert read_labels("face", [1]) == ["face"]
