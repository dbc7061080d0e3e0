"""Every accepted form of dump passes when it is right, and no corruption of it does."""

import itertools
import re
import zlib

import numpy as np
import pytest

from circlet import InputError
from circlet.workbench.diff import diff_dump
from tests.support.commands import identity
from tests.support.comparisons import loaded

SIZE, SCALE = 20, 0.125
NAMES = ("tensor0", "tensor1")
TYPES = {"int8": {"scale": SCALE}, "uint8": {"scale": SCALE}, "int16": {"scale": SCALE}, "float32": {}}
NOTATIONS = {
    "decimal": lambda row: list(map(str, row)),
    "C": lambda row: [f"{value}," for value in row],
    "unsigned": lambda row: list(map(str, row.view(f"u{row.itemsize}") if row.dtype.kind == "i" else row)),
    "signed": lambda row: [f"{value:+}" for value in row.view(row.dtype.str.replace("u", "i")).tolist()],
    "real": lambda row: [f"{value * SCALE if row.dtype.kind in 'iu' else value:f}" for value in row.tolist()],
    "hex bytes": lambda row: row.tobytes().hex(" ").split(),
    "hex words": lambda row: [f"{bits:#0{2 + 2 * row.itemsize}x}" for bits in row.view(f"u{row.itemsize}")],
}
PREFIXES = {
    "none": "",
    "Arduino": "12:01:33.{n:03} -> ",
    "ESP-IDF": "\x1b[0;32mI ({n}) app: ",
    "Arduino on ESP32": "[{n:6}][I][main.cpp:12] loop(): ",
    "Zephyr": "[00:00:01.{n:03},000] <inf> app: ",
    "RTT": "00> ",
    "minicom": "[2027-01-04 12:01:33] ",
}


def rows_of(words, width):
    return [" ".join(words[start : start + width]) for start in range(0, len(words), width)]


def continued(name, rows):
    return [f"{name}: {rows[0]}", *rows[1:]]


LAYOUTS = {
    "one line": lambda name, words: continued(name, [" ".join(words)]),
    "wrapped": lambda name, words: continued(name, rows_of(words, 8)),
    "heading": lambda name, words: [f"{name}:", *rows_of(words, 4)],
    "column": lambda name, words: [f"{name}:", *words],
    "each labelled": lambda name, words: [f"{name}: {row}" for row in rows_of(words, 8)],
    "blank between": lambda name, words: [t for row in continued(name, rows_of(words, 8)) for t in (row, "")],
    "interrupted": lambda name, words: [t for row in continued(name, rows_of(words, 8)) for t in (row, "up")],
}


def write_log(folder, tensors, notation, layout, prefix):
    lines = [
        line
        for sample in zip(*tensors, strict=True)
        for name, row in zip(NAMES, sample, strict=True)
        for line in LAYOUTS[layout](name, NOTATIONS[notation](row))
    ]
    text = "".join(f"{PREFIXES[prefix].format(n=95 + n)}{line}\n" for n, line in enumerate(lines))
    (folder / "serial.log").write_text(text)
    return folder / "serial.log"


def write_files(folder, tensors, form):
    if form == "npz":
        np.savez(folder / "dump.npz", **dict(zip(NAMES, tensors, strict=True)))
        return folder / "dump.npz"
    for name, stack in zip(NAMES, tensors, strict=True):
        if form == "bin":
            stack.tofile(folder / f"{name}.bin")
        elif form == "npy":
            np.save(folder / f"{name}.npy", stack)
        else:
            (folder / f"{name}.txt").write_text("\n".join(" ".join(NOTATIONS[form](row)) for row in stack))
    return folder


def wrong_tensors(tensors, rng):
    """With one value off by one step; with two values swapped; and with the samples swapped."""
    which, sample, at = rng.integers([2, len(tensors[0]), SIZE - 1])
    changed, swapped = tensors.copy(), tensors.copy()
    changed[which, sample, at : at + 1] += 1
    swapped[which, sample, [at, at + 1]] = tensors[which, sample, [at + 1, at]]
    return [changed, swapped, *([tensors[:, ::-1].copy()] if len(tensors[0]) > 1 else [])]


def damaged_logs(text, rng):
    """As a serial port delivers it. Only the first tensor is hit, so that no layer is simply absent."""
    lines = text.splitlines(keepends=True)
    end = next(n for n, line in enumerate(lines) if NAMES[1] in line)
    at = rng.choice([n for n in range(end) if re.search(r"[0-9a-f],?$", lines[n])])
    for line in (lines[at].rstrip() + " ?\n", lines[at].rstrip() + "x9\n", re.sub(r"\S+$", "", lines[at])):
        yield "".join([*lines[:at], line, *lines[at + 1 :]])
    yield text.replace(NAMES[0], "tnsor0")
    yield "".join(lines[:at]) + re.sub(r"\S+\n", "", lines[at])


class Case:
    def __init__(self, *form):
        self.rng = np.random.default_rng(zlib.crc32(repr(form).encode()))
        dtype, samples = self.rng.choice(list(TYPES)), self.rng.integers(1, 3)
        (self.model,) = loaded(identity(dtype, (SIZE,), names="ab", **TYPES[dtype]))
        values = self.rng.permutation(np.arange(-120, 120))[: 2 * samples * SIZE]
        self.tensors = values.reshape(2, samples, SIZE).astype(dtype)

    def passes(self, dump):
        try:
            return diff_dump(self.model, dump, list(zip(*self.tensors, strict=True))).passed
        except InputError:
            return False


@pytest.fixture(autouse=True)
def no_known_causes(monkeypatch):
    """They take longer than all the rest, and decide nothing."""
    monkeypatch.setattr("circlet.workbench.diff.diffing.known_causes", lambda *_: ())


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_corrupted_log_passes(tmp_path, layout, prefix):
    for notation in NOTATIONS:
        case, form = Case(notation, layout, prefix), (notation, layout, prefix)
        path = write_log(tmp_path, case.tensors, *form)
        assert case.passes(path), notation
        for text in damaged_logs(path.read_text(), case.rng):
            path.write_text(text)
            assert not case.passes(path), text
        for tensors in wrong_tensors(case.tensors, case.rng):
            assert not case.passes(write_log(tmp_path, tensors, *form)), notation


@pytest.mark.parametrize(
    ("form", "seed"), list(itertools.product(["npz", "npy", "bin", *NOTATIONS], range(4)))
)
def test_no_corrupted_file_passes(tmp_path, form, seed):
    case = Case(form, seed)
    assert case.passes(write_files(tmp_path, case.tensors, form))
    short, long = case.tensors[..., :-1].copy(), np.concatenate([case.tensors] * 2, axis=1)
    for tensors in (*wrong_tensors(case.tensors, case.rng), short, long):
        assert not case.passes(write_files(tmp_path, tensors, form))
