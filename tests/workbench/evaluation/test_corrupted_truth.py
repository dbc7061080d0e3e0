"""A perfect model passes with every form of truth, and with no corruption of any."""

import json
import random

import numpy as np
import pytest

from circlet import InputError, Interpreter
from circlet.workbench.evaluation import evaluate
from tests.support.commands import identity
from tests.support.input_files import write

LABELS = ["dog", "tiger shark", "ant"]
MODEL = Interpreter(identity(), pal="reference")


def text(name, row, head=""):
    """A row's template has its file, stem, class, label, one-hot cells, and count from 1."""

    def save(rows):
        lines = [
            row.format(
                file=f"{s}.npy",
                stem=s,
                c=c,
                label=LABELS[c],
                hot=",".join(f"{n == c:d}" for n in range(3)),
                no=no,
            )
            for no, (s, c) in enumerate(rows, 1)
        ]
        write(name.partition(":")[0], head + "\n".join(lines))
        return name

    return save


def document(name, build):
    return lambda rows: write(name.partition(":")[0], json.dumps(build(rows))) and name


def arrays(name, build):
    def save(rows):
        files, classes = [f"{stem}.npy" for stem, _ in rows], [c for _, c in rows]
        built = build(files, classes)
        np.savez("y.npz", **built) if isinstance(built, dict) else np.save("y.npy", built)
        return name

    return save


BY_POSITION = {
    "numbers": text("y.txt", "{c}"),
    "names": text("y.txt", "{label}"),
    "trailing commas": text("y.txt", "{c},"),
    "title": text("y.csv", "{label}", "Test set\nlabel\n"),
    "one-hot": text("y.csv", "{hot}"),
    "counted": text("y.csv:label", "{no};{c}", "sep=;\nno;label\n"),
    "printed": lambda rows: write("y.txt", str([LABELS[c] for _, c in rows])),
    "json": document("y.json", lambda rows: [c for _, c in rows]),
    "records": text("y.jsonl:y", '{{"y": "{label}"}}'),
    "npy": arrays("y.npy", lambda files, classes: classes),
    "npy one-hot": arrays("y.npy", lambda files, classes: np.eye(3)[classes]),
    "npz": arrays("y.npz:y", lambda files, classes: {"y": classes}),
}
BY_NAME = {
    "bare": text("y.csv", "{file},{c}"),
    "spaces": text("y.txt", "{file} {c}"),
    "class first": text("y.tsv", "{label}\td\\{file}"),
    "stems": text("y.csv", "{stem},{label}", "id,label\n"),
    "row numbers": text("y.csv:label", "{no},{file},{c}", "no,file,label\n"),
    "titled": text("y.csv:label", '"/old/d/{file}";{label};', "Test set 2026;;\nfile;label;\n"),
    "one-hot": text("y.csv", "{file},{hot}", "file,dog,tiger shark,ant\n"),
    "jsonl": text("y.jsonl:label", '{{"file_name": "{file}", "label": {c}}}'),
    "listed": text("y.jsonl:label", '{{"images": ["{file}"], "label": {c}}}'),
    "map": document("y.json", lambda rows: {f"{stem}.npy": LABELS[c] for stem, c in rows}),
    "pairs": document("y.json", lambda rows: [[f"{stem}.npy", c] for stem, c in rows]),
    "columns": document("y.json:y", lambda rows: {"x": [s for s, _ in rows], "y": [c for _, c in rows]}),
    "pandas": document("y.json:y", lambda rows: {"y": {f"{stem}.npy": c for stem, c in rows}}),
    "npz": arrays("y.npz:y", lambda files, classes: {"files": files, "y": classes}),
}


def data_set(stem, rng):
    rows = [(stem.format(n + 1), c) for n, c in enumerate(rng.sample([0, 1, 2] * 4, 12))]
    for name, c in rows:
        np.save(write(f"d/{name}.npy", ""), np.eye(3)[c])
    return rows


def passes(truth):
    try:
        return evaluate(MODEL, "d", truth, labels=LABELS).accuracy == 1
    except InputError:
        return False


def corruptions(rows, rng):
    for n in (0, rng.randrange(1, len(rows) - 1), len(rows) - 1):
        stem, c = rows[n]
        for replacement in ([(stem, (c + 1) % 3)], [], [rows[n], (stem, (c + 1) % 3)], [("99", c), rows[n]]):
            yield [*rows[:n], *replacement, *rows[n + 1 :]]


@pytest.mark.parametrize("form", BY_POSITION)
def test_truth_by_position(form):
    rng, save = random.Random(form), BY_POSITION[form]
    rows = data_set("img{}", rng)
    assert evaluate(MODEL, "d", save(rows), labels=LABELS).accuracy == 1
    for wrong in (*corruptions(rows, rng), rng.sample(rows, len(rows))):
        assert not passes(save(wrong)), wrong


@pytest.mark.parametrize("stem", ["{}", "img{}"])
@pytest.mark.parametrize("form", BY_NAME)
def test_truth_by_name(form, stem):
    rng, save = random.Random(form), BY_NAME[form]
    rows = data_set(stem, rng)
    shuffled = rng.sample(rows, len(rows))
    for right in (rows, shuffled):
        assert evaluate(MODEL, "d", save(right), labels=LABELS).accuracy == 1
    # The classes are in the files' order, so going by position would pass these.
    misnamed = [(name, c) for (name, _), (_, c) in zip(shuffled, rows, strict=True)]
    respelt = [[(spell(name), c) for name, c in rows] for spell in ("X{}".format, "{}.jpg".format)]
    twice = [rows[0], (rows[0][0], rows[1][1]), *rows[2:]]
    for wrong in (*corruptions(rows, rng), misnamed, *respelt, twice):
        assert not passes(save(wrong)), wrong
