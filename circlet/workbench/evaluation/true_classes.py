"""Turns the truth's names, numbers or one-hot rows into the class numbers that a model's scores use."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.evaluation.truth import Truth
from circlet.workbench.inputs.formats.cells import number_in
from circlet.workbench.outputs.labels import HEADING, MOST_CLASSES, folded

Meaning = Literal["labels", "indices"]
"""What the truth's numbers are: the names of classes, or their positions among the scores."""


class TrueClasses(NamedTuple):
    truth: Truth
    """Its values are class numbers."""
    labels: list[str]
    is_alphabetical: bool
    """Nothing gave the order of the named classes, so it is that of Keras and torchvision."""


class ClassNames:
    """Reads true classes for a model. Its `count` of them is two for a single score, and None if unknown."""

    def __init__(
        self, count: int | None, labels: Sequence[str] | None, meaning: Meaning | None = None
    ) -> None:
        self._count, self._labels, self._meaning = count, list(labels or ()), meaning
        self._known = [folded(label) for label in self._labels]

    def read(self, run: Run) -> TrueClasses:
        are_paths = run.request.source is None
        truth = self.of_paths(run) if are_paths else run.truth(self._is_heading)
        return self._numbered(truth, run.samples.expected, are_paths)

    def _is_heading(self, column: Sequence[str]) -> bool:
        """Whether the first of these words cannot be a class."""
        if column[0] in column[1:] or folded(column[0]) in self._known:
            return False
        is_one_too_many = len(set(column)) > (self._count or len(column))
        return len(self._known) > 1 or is_one_too_many or HEADING.fullmatch(column[0]) is not None

    def of_paths(self, run: Run) -> Truth:
        """The class that each file's folder names or, with one file for each class, its own name."""
        paths, unread = run.samples.file_paths, [] if run.request.partial else run.samples.unread
        parents = list(map(os.path.dirname, paths))
        folders = {parent: os.path.abspath(parent) for parent in set(parents)}
        root = os.path.commonpath(list(folders.values())) if paths else ""
        if len(set(folders.values())) <= 1:
            names = self._in_one_folder(paths, os.path.basename(root))
            _refuse_unread([] if len(set(names)) > 1 else unread)
            return Truth(np.array(names), "files")
        outer = {key: os.path.relpath(folder, root).split(os.sep)[0] for key, folder in folders.items()}
        names = [outer[parent] for parent in parents]
        if os.curdir in names:
            raise InputError(
                f"{quoted(paths[names.index(os.curdir)])} is in no class's folder; move it, or pass --truth"
            )
        inner = set(map(os.path.basename, folders.values()))
        if not self._known and inner != set(names) and len(inner) == self._count:
            raise InputError(
                f"the classes could be the folders {_listed(set(names))} or {_listed(inner)}; "
                "give the folder that holds the classes, or name them with --labels"
            )
        # Beside the classes' folders there may be a licence, but inside them every file is a sample.
        _refuse_unread([path for path in unread if os.path.dirname(os.path.abspath(path)) != root])
        return Truth(np.array(names), "files")

    def _numbered(self, truth: Truth, expected: int, are_paths: bool) -> TrueClasses:
        """`expected` counts the samples, and `are_paths` says that files or folders name the classes."""
        found, places = np.unique(self._one_for_each(truth, expected), return_inverse=True)
        names, labels = [str(name) for name in found.tolist()], self._labels
        numbers = list(map(number_in, names))
        count = self._count or _evident_count(names, numbers)
        by_label, by_index = self._by_label(names, numbers), None
        if all(n is not None and float(n).is_integer() and 0 <= n < count for n in numbers):
            by_index = [int(n or 0) for n in numbers]
        if self._meaning == "labels" or (are_paths and by_label and self._meaning is None):
            by_index = None
        elif self._meaning == "indices":
            by_label = None
        elif are_paths and by_index:
            _refuse_text_order(names, count)
        if by_label and by_index and by_label != by_index:
            name, one, other = next(
                row for row in zip(names, by_label, by_index, strict=True) if row[1] != row[2]
            )
            raise InputError(
                f"the truth's {name} could be the label of class {one}, or class {other}; "
                "pass --truth-as labels or --truth-as indices"
            )
        classes, is_alphabetical = by_label or by_index, False
        if classes is None:
            self._refuse_unless_alphabetical(names, numbers, count)
            classes, labels, is_alphabetical = list(range(count)), names, True
        if len(labels) == 1:
            labels = [f"not {labels[0]}", labels[0]]
        truth = truth._replace(values=np.array(classes)[places])
        return TrueClasses(truth, labels or list(map(str, range(count))), is_alphabetical)

    def _in_one_folder(self, paths: Sequence[str], folder: str) -> list[str]:
        stems = [os.path.splitext(os.path.basename(path))[0] for path in paths]
        by_folder = folded(folder) in self._known or (folder.isdecimal() and len(paths) > 1)
        by_name = len(self._known) > 1 and all(folded(stem) in self._known for stem in stems)
        by_name |= len(self._known) == 1 and len(stems) == 2 and self._known[0] in map(folded, stems)
        if by_name and by_folder and {*map(folded, stems)} != {folded(folder)}:
            raise InputError(
                f"both the folder {quoted(folder)} and its files are named like classes; pass --truth"
            )
        if not paths or not (by_name or by_folder):
            raise InputError(
                "the true classes are missing; give a folder for each class, or a file for each that is "
                "named as in --labels, or --truth"
            )
        return stems if by_name else [folder] * len(paths)

    def _one_for_each(self, truth: Truth, expected: int) -> Array:
        values = truth.values
        if not values.size:
            raise InputError("the truth is empty")
        rows = values.reshape(len(values), -1)
        if (
            rows.size == 1 < expected
            and truth.rows_are is None
            and not self._by_label([str(rows.item())], [None])
        ):
            return np.array(str(rows.item()).split())
        if rows.shape[1] == 1 or (len(rows) == 1 and (expected > 1 or rows.size != self._count)):
            return rows.reshape(-1)
        hot = as_numbers(rows)
        is_one_hot = np.isin(hot, (0, 1)).all(axis=1) & (hot.sum(axis=1) == 1)
        if not is_one_hot.all() or rows.shape[1] != (self._count or rows.shape[1]):
            raise InputError(
                f"the truth has {rows.shape[1]} columns, and row {is_one_hot.argmin() + 1} is not "
                f"one-hot for {self._count or 'that many'} classes; pick a column with --truth FILE:COLUMN"
            )
        # A header of labels says which column is which class. Any other must not belie their order.
        headings, endings = truth.headings if self._known[1:] else (), tuple(f" {k}" for k in self._known)
        columns = self._by_label(headings, [None] * len(headings))
        for heading, own in zip(() if columns else headings, endings, strict=False):
            if (name := f" {folded(heading)}").endswith(endings) and not name.endswith(own):
                raise InputError(
                    f"the truth's column {quoted(heading)} is in the place of the class {quoted(own[1:])}; "
                    "list the columns in the model's order, as in --truth FILE:COLUMN,COLUMN"
                )
        return np.asarray(np.take(columns or range(rows.shape[1]), hot.argmax(axis=1)))

    def _by_label(self, names: Sequence[str], numbers: Sequence[float | None]) -> list[int] | None:
        """The class of each name, if they are all labels. A number matches however it is spelt."""
        if len(self._known) == 1:  # the label of a single score; any other name is its opposite
            hits = [int(folded(name) == self._known[0]) for name in names]
            return hits if any(hits) else None
        keys = [label if (number := number_in(label)) is None else number for label in self._known]
        wanted = [folded(name) if n is None else n for name, n in zip(names, numbers, strict=True)]
        if not set(wanted) <= set(keys):
            return None
        if twice := [name for name, key in zip(names, wanted, strict=True) if keys.count(key) > 1]:
            raise InputError(f"several labels are {quoted(twice[0])}; give the classes as numbers")
        return list(map(keys.index, wanted))

    def _refuse_unless_alphabetical(self, names: list[str], numbers: list[float | None], count: int) -> None:
        words = [name for name, number in zip(names, numbers, strict=True) if number is None]
        if self._meaning == "indices" or (not words and self._meaning is None):
            odd = next(name for name, n in zip(names, numbers, strict=True) if n not in range(count))
            raise InputError(
                f"the truth has the class {quoted(odd)}, but the model's are whole numbers from 0 to "
                f"{count - 1}; if the numbers are names, list them in the model's order with --labels, "
                "and if they are values, pass --task regression"
            )
        if self._labels:
            odd = next((name for name in (*words, *names) if folded(name) not in self._known), names[0])
            raise InputError(
                f"the class {quoted(odd)} is none of the labels, {quoted(', '.join(self._labels))}"
            )
        if len({*map(folded, names)}) != count or len(names) != count or len(words) < count:
            raise InputError(
                f"the truth names {len(names):,} class(es), {_listed(names)}, and the model has {count:,}; "
                "name the model's classes with --labels, or give others with --truth"
            )


def as_numbers(values: Array) -> Array:
    """The values as float64, with NaN for a string that is no number."""
    if values.dtype.kind != "U":
        return values.astype(np.float64)
    found, places = np.unique(values, return_inverse=True)
    return np.array(list(map(number_in, found.tolist())), np.float64)[places].reshape(values.shape)


def _evident_count(names: Sequence[str], numbers: Sequence[float | None]) -> int:
    if None in numbers:
        return len(names)
    return 1 + max((int(n) for n in numbers if n and 1 <= n < MOST_CLASSES), default=1)


def _refuse_text_order(names: Sequence[str], count: int) -> None:
    """Keras and torchvision sort folders as text, which puts 10 before 2."""
    width = min(map(len, names))
    as_text = sorted(
        str(number).zfill(width if any(n[0] == "0" != n for n in names) else 1) for number in range(count)
    )
    if any(not name.isdecimal() or int(as_text[int(name)]) != int(name) for name in names):
        raise InputError(
            "the folders are numbers, which training may have sorted as numbers, or as text "
            f"({','.join(as_text[:5])},...) as Keras and torchvision do; list them in the model's order "
            "with --labels, or pass --truth-as indices"
        )


def _refuse_unread(paths: Sequence[str]) -> None:
    if paths:
        raise InputError(
            f"{len(paths):,} file(s) among the samples are in no format that can be read, such as "
            f"{quoted(paths[0])}; convert or remove them, or pass --partial to score the rest"
        )


def _listed(names: set[str] | Sequence[str]) -> str:
    return quoted(", ".join(sorted(names)))
