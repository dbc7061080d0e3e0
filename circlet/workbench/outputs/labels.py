"""Reads the names of a model's classes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TypeAlias

from circlet.errors import InputError, quoted
from circlet.schema.source import split_key
from circlet.workbench.files import Path, blaming
from circlet.workbench.inputs.blocks import File

MOST_CLASSES = 2**20
HEADING = re.compile(r"(?i)(class|label|category|display)?[ _]?(class(es)?|labels?|category|names?)")
"""What people call a column of classes."""

Labels: TypeAlias = Path | Sequence[str]
"""The names of the classes: a text or JSON file, FILE:COLUMN, a list, or one string with commas."""


def folded(label: str) -> str:
    """The form in which two spellings of one label are equal."""
    return label.casefold().replace("_", " ").strip()


def read_labels(source: Labels, counts: Sequence[int] | None = None) -> list[str]:
    """The label of each class. `counts` has the numbers of classes that the model allows, if known."""
    if not isinstance(source, str | os.PathLike):
        name, readings = "the list", [[str(label) for label in source]]
    else:
        path, key = split_key(os.fspath(source))
        name = quoted(path)
        if isinstance(source, str) and not os.path.exists(path) and re.search(r",|^[^./\\]+$", source):
            readings = [[label.strip() for label in source.split(",")]]
        else:
            with blaming(f"the labels in {name}"):
                is_json = path.lower().endswith(".json")
                readings = [_from_json(path, key)] if is_json else _from_text(path, key, counts is None)
    readings = [*map(_by_number, readings), *readings]
    for labels in readings:
        if labels and (counts is None or len(labels) in counts):
            return labels
    found = len(readings[0])
    raise InputError(
        f"{name} has {found:,} label(s)"
        + (f", but the model scores {' or '.join(map(str, counts))} classes" if counts else "")
        + (
            "; one side may count a background class or a title"
            if {found - 1, found + 1} & {*(counts or ())}
            else ""
        )
    )


def _from_json(path: str, key: str | None) -> list[str]:
    from circlet.workbench.inputs.formats.json_documents import load_json

    document = load_json(File(path, "json"))
    if key is not None:
        document = document.get(key) if isinstance(document, dict) else None
    if isinstance(document, dict):  # from number to name, or from name to number
        pairs = [(v, k) if isinstance(v, int) else (k, v) for k, v in document.items()]
        if all(str(number).isdecimal() and isinstance(label, str) for number, label in pairs):
            return [f"{number} {label}" for number, label in pairs]
    if not isinstance(document, list) or not all(isinstance(label, str | int) for label in document):
        raise InputError("it is neither a list of names nor a map of their numbers; FILE:KEY picks a member")
    return list(map(str, document))


def _from_text(path: str, key: str | None, keeps_blanks: bool) -> list[list[str]]:
    """The file as a table, and as plain lines, since a label may also be a comma, a `#` or nothing at all."""
    from circlet.workbench.inputs.formats.columns import selected_columns
    from circlet.workbench.inputs.formats.tables import open_text, read_cells

    with open_text(path) as file:
        lines = [line.strip() for line in file.read().strip().split("\n")]
    if '"' in lines:  # a character set, and no open quote
        return [lines]
    rows = [row.cells for row in read_cells(path) if row.cells]
    titles = next((n for n, cells in enumerate(rows[:5]) if _is_header(cells, key)), None)
    header, rows = ([], rows) if titles is None else (rows[titles], rows[titles + 1 :])
    # Above numbered labels, any line without a number is a title.
    first = next((n for n, cells in enumerate(rows[:5]) if re.fullmatch(r"0([\s:].*)?", cells[0])), 0)
    if (
        first
        and not rows[0][0][:1].isdecimal()
        and all(re.fullmatch(r"\d+[\s:]+\D.*", " ".join(cells)) for cells in rows[first:])
    ):
        rows = rows[first:]
    width = min(map(len, rows), default=0)
    if key is not None or (header and width > 1):
        named = [str(n + 1) for n, name in enumerate(header) if HEADING.fullmatch(name)]
        numbered = [n for n in range(width) if all(cells[n].isdecimal() for cells in rows)]
        named = [n for n in named if int(n) - 1 not in numbered]
        if key is None and len(named) != 1:
            raise InputError("it has several columns; pick the labels with --labels FILE:COLUMN")
        column = selected_columns(key or named[0], header, width, "--labels")[0]
        prefix = [n for n in numbered if n != column and any(cells[n] == "0" for cells in rows)][:1]
        return [[" ".join(cells[n] for n in (*prefix, column)) for cells in rows]]
    if len(rows) == 1 and len(lines) == 1:
        return [rows[0]]
    table = [
        " ".join(cells) if cells[-1].isdecimal() or cells[0].isdecimal() else ", ".join(cells)
        for cells in rows
    ]
    if titles == 0:
        return [table]
    # Further down, a heading may be a class like any other.
    return [lines] if keeps_blanks and ("" in lines or header) else [table, lines]


def _is_header(cells: list[str], key: str | None) -> bool:
    return any(HEADING.fullmatch(cell) or (cell == key and not key.isdecimal()) for cell in cells)


def _by_number(labels: list[str]) -> list[str]:
    """Labels that each start with their class number, as in "3 cat", put in that order. Gaps keep numbers."""
    numbered = [re.fullmatch(r"(\d{1,6})[\s:,]+(.+)", label) for label in labels]
    by_class = {int(match[1]): match[2] for match in numbered if match}
    if not labels or len(by_class) < len(labels):
        return labels
    return [by_class.get(number, str(number)) for number in range(max(by_class) + 1)]
