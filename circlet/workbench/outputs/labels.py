"""Reads the names of a model's classes."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from circlet.errors import InputError, quoted
from circlet.schema.source import split_key
from circlet.workbench.files import Path, blaming
from circlet.workbench.inputs.blocks import File

MOST_CLASSES = 2**20
HEADING = re.compile(r"(?i)(class|label|category|display)?[ _]?(class(es)?|labels?|category|names?)")
"""What people call a column of classes."""
_NUMBERED = re.compile(r"(\d{1,6})[\s:,]+(.+)")
_MOST_TITLES = 5

Labels: TypeAlias = Path | Sequence[str] | Mapping[str, int] | Mapping[int, str]
"""The names of the classes: a text or JSON file, FILE:COLUMN, a list, a map, or one string with commas."""


def folded(label: str) -> str:
    """The form in which two spellings of one label are equal."""
    return unicodedata.normalize("NFC", label).casefold().replace("_", " ").strip()


def read_labels(source: Labels, counts: Sequence[int] | None = None) -> list[str]:
    """The label of each class. `counts` has the numbers of classes that the model allows, if known."""
    if not isinstance(source, str | os.PathLike):
        with blaming("the labels"):
            name, readings = "the list", [_in_order(source)]
    else:
        path, key = split_key(os.fspath(source))
        name = quoted(path)
        is_file = os.path.exists(path) and not os.path.isdir(path)  # a class's folder has the class's name
        if isinstance(source, str) and not is_file and re.search(r",|^[^./\\]+$", source):
            readings = [[label.strip() for label in source.split(",")]]
        else:
            with blaming(f"the labels in {name}"):
                is_json = path.lower().endswith(".json")
                readings = [_from_json(path, key)] if is_json else _from_text(path, key, counts is None)
    readings = [each for labels in readings for each in _by_number(labels)]
    for labels in readings:
        if labels and (counts is None or len(labels) in counts):
            return labels
    found = len(readings[0])
    message = f"{name} has {found:,} label(s)"
    if counts:
        message += f", but the model scores {' or '.join(map(str, counts))} classes"
        if found - 1 in counts or found + 1 in counts:
            message += "; one side may count a background class or a title"
    raise InputError(message)


def _from_json(path: str, key: str | None) -> list[str]:
    from circlet.workbench.inputs.formats.json_documents import load_json

    document = load_json(File(path, "json"))
    if key is not None:
        document = document.get(key) if isinstance(document, dict) else None
    return _in_order(document)


def _in_order(labels: object) -> list[str]:
    """A list's labels, or a map's behind their numbers. A set has no order."""
    if isinstance(labels, Mapping):  # from number to name, or from name to number
        pairs = [(k, v) if isinstance(v, str) else (v, k) for k, v in labels.items()]
        if all(str(number).isdecimal() and isinstance(label, str) for number, label in pairs):
            return [f"{number} {label}" for number, label in pairs]
    elif isinstance(labels, Iterable) and not isinstance(labels, str | set):
        names = list(labels)
        if not any(isinstance(name, list | dict | None) for name in names):
            return list(map(str, names))
    raise InputError("it is neither a list of names nor a map of their numbers; FILE:KEY picks from JSON")


def _from_text(path: str, key: str | None, keeps_blanks: bool) -> list[list[str]]:
    """The file as a table, and as plain lines, since a label may also be a comma, a `#` or nothing at all."""
    from circlet.workbench.inputs.formats.tables import open_text, read_cells

    with open_text(path) as file:
        lines = [line.strip() for line in file.read().strip().split("\n")]
    if key is None and '"' in lines:  # a character set, and no open quote
        return [lines]
    rows = [row.cells for row in read_cells(path) if row.cells]
    if key is None and len(rows) == len(lines) == 1:
        return [rows[0], lines]
    start = next((n + 1 for n, cells in enumerate(rows[:_MOST_TITLES]) if _is_header(cells, key)), 0)
    header, rows = rows[start - 1] if start else [], rows[start:]
    numbered = [_NUMBERED.fullmatch(" ".join(cells)) is not None for cells in rows]
    if (
        any(numbered[:_MOST_TITLES])
        and all(numbered[(first := numbered.index(True)) :])
        and len(rows) > 2 * first
    ):
        rows = rows[first:]  # above numbered labels, a line without a number is a title
    table = _label_column(rows, header, key)
    if key is not None or start == 1 or len(header) > 1:
        return [table]
    # Further down, a heading may be a class like any other.
    return [lines] if keeps_blanks and (header or "" in lines) else [table, lines]


def _is_header(cells: list[str], key: str | None) -> bool:
    is_named = any(HEADING.fullmatch(cell) or cell == key for cell in cells)
    return is_named and not any(map(str.isdecimal, cells))


def _label_column(rows: list[list[str]], header: list[str], key: str | None) -> list[str]:
    """Each row's label, after its number if a column has one."""
    from circlet.workbench.inputs.formats.columns import selected_columns

    width = min(map(len, rows), default=0)
    numbers = [n for n in range(width) if all(cells[n].isdecimal() for cells in rows)]
    words = [n for n in range(max(width, len(header))) if n not in numbers]
    if key is not None:
        words = [*selected_columns(key, header, width, "--labels")]
    elif len(words) > 1 and header:
        words = [n for n, name in enumerate(header) if n in words and HEADING.fullmatch(name)]
    elif len(words) != 1 or not numbers:  # one name may have commas in it
        return [", ".join(cells) for cells in rows]
    numbers = [n for n in numbers if n not in words]
    if len(words) != 1 or words[0] >= width or len({tuple(cells[n] for cells in rows) for n in numbers}) > 1:
        raise InputError("no single column has a label in every row and one number for it; try FILE:COLUMN")
    return [" ".join(cells[n] for n in (*numbers[:1], *words)) for cells in rows]


def _by_number(labels: list[str]) -> list[list[str]]:
    """The readings of labels that may each start with a number, as in "3 cat". Numbers name any gaps."""
    by_class = {int(match[1]): match[2] for match in map(_NUMBERED.fullmatch, labels) if match}
    if not labels or len(by_class) < len(labels):
        return [labels]
    from_zero = [by_class.get(number, str(number)) for number in range(max(by_class) + 1)]
    # Numbers that are neither may belong to the names, as in "10 km".
    return [from_zero, from_zero[1:] if set(by_class) == set(range(1, len(labels) + 1)) else labels]
