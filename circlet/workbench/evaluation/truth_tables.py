"""Reads a file of true answers as named columns, whatever its format."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.files.npy import open_npz
from circlet.workbench.inputs.blocks import File
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.formats import format_of, read_blocks
from circlet.workbench.inputs.formats.cells import number_in
from circlet.workbench.inputs.formats.columns import selected_columns
from circlet.workbench.inputs.formats.json_documents import load_json
from circlet.workbench.inputs.formats.tables import read_cells

_MOST_TITLES = 10

IsHeading = Callable[[Sequence[str]], bool]
"""Whether the first of a column of words cannot be an answer."""


class TruthTable(NamedTuple):
    columns: list[Array]
    """Each has an element, or an array, for every row."""
    names: list[str]
    """The names of the columns, if they have any."""
    lines: Sequence[int] | None = None
    """Where each row stands in a text file."""
    skipped: Sequence[int] = ()
    """The lines of a title and a header."""

    def place(self, row: int) -> str:
        return f"item {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def title(self, column: int) -> str:
        return self.names[column] if self.names and self.names[column] else str(column + 1)

    def select(self, key: str, flag: str) -> tuple[int, ...]:
        if self.names.count(key) == 1 and (self.lines is None or not key.isdecimal()):
            return (self.names.index(key),)
        return selected_columns(key, self.names, len(self.columns), flag)


def read_table(file: File, destination: Destination, is_heading: IsHeading) -> TruthTable:
    if file.format == "text":
        return _text_table(file, is_heading)
    if file.format in ("json", "jsonl"):
        return _json_table(file)
    if file.format in ("raw", "image", "audio"):
        raise InputError("it cannot hold the truth; give a text, .npy, .npz, JSON or HDF5 file")
    if file.format == "npy" and file.key is not None:
        raise InputError(f"it has no named arrays to pick {quoted(file.key)} from")
    arrays = {file.key or "": np.atleast_1d(stored_array(file, destination))}
    if file.format == "npz" and file.key is not None:  # an array of strings beside it may name the files
        with open_npz(file.path) as archive:
            for name in archive.members:
                member = archive.open(name)
                if member.dtype.kind in "SU" and member.shape == arrays[file.key].shape[:1]:
                    arrays[name] = member.read(member.shape[0])
    return TruthTable(list(map(as_text, arrays.values())), list(arrays))


def stored_array(file: File, destination: Destination) -> Array:
    """The array in a file of any format but text, with its records stacked."""
    arrays = []
    for block in read_blocks(file, destination):
        destination.check_size(size := math.prod(block.shape))
        arrays.append(block.read(size).reshape(block.shape))
    if len({array.shape for array in arrays}) != 1:
        raise InputError("it holds no answers, or records of several shapes")
    return arrays[0] if len(arrays) == 1 else np.stack(arrays)


def as_text(values: Array) -> Array:
    """Bytes and Python objects as strings. Numbers stay as they are."""
    if values.dtype.kind == "S":
        return np.strings.decode(values, errors="replace")
    return values if values.dtype.kind in "biufU" else values.astype(str)


def is_file_name(cell: str) -> bool:
    return "." in cell and format_of(cell) is not None and number_in(cell) is None


def _text_table(file: File, is_heading: IsHeading) -> TruthTable:
    rows = read_cells(file.path)
    if not rows:
        raise InputError("it is empty")
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    start = _first_of_data([row.cells for row in rows], width, file.key, is_heading)
    names = rows[start - 1].cells if start else []
    names = names if len(names) == width or (file.key and len(names) > width) else []
    body, width = rows[start:], max(width, len(names))
    if wide := next((row for row in body if len(row.cells) > width), None):
        raise InputError(f"line {wide.line} has {len(wide.cells)} cells, but the table has {width} column(s)")
    cells = np.array([row.cells + [""] * (width - len(row.cells)) for row in body], str)
    return TruthTable(list(cells.T), names, [row.line for row in body], [row.line for row in rows[:start]])


def _first_of_data(rows: list[list[str]], width: int, key: str | None, is_heading: IsHeading) -> int:
    """How many rows are a title and a header. If one of data were among them, its sample would lack a row."""
    wanted = {name.strip().casefold() for name in (key or "").split(",") if name[:1].isalpha()}
    head = rows[: min(len(rows) - 1, _MOST_TITLES)]
    for number, cells in enumerate(head):
        if len(cells) >= width and wanted & set(map(str.casefold, cells)):
            return number + 1
    if head and rows[0] == ["", *map(str, range(width - 1))] and any(rows[1][:1]):
        return 1  # pandas' header for an index and columns without names
    for number, cells in enumerate(head):
        if len(cells) != width:
            is_data = any(map(_is_value, cells[:1]))
        else:
            columns = zip(*(row for row in rows[number:] if len(row) == width), strict=True)
            could_be_words = not any(map(_is_value, rows[-1])) and not all(map(is_heading, columns))
            is_data = could_be_words or any(map(_is_value, cells))
        if is_data:
            return number
    return len(head)


def _is_value(cell: str) -> bool:
    return number_in(cell) is not None or is_file_name(cell)


def _json_table(file: File) -> TruthTable:
    """A table from JSON: a list of answers, rows or records; an object of columns; or answers by file."""
    document = load_json(file)
    if isinstance(document, dict) and (
        file.key is not None or all(map(_is_column, document, document.values()))
    ):
        members = _json_columns(document, file.key)
    elif isinstance(document, dict):
        members = {"file": list(document), "answer": list(document.values())}
    elif not isinstance(document, list):
        members = {"": [document]}
    elif all(isinstance(record, dict) for record in document):
        names = dict.fromkeys(name for record in document for name in record)
        members = {name: [record.get(name) for record in document] for name in names}
    elif all(isinstance(row, list) and len(row) == 2 and isinstance(row[0], str) for row in document):
        members = {"file": [row[0] for row in document], "answer": [row[1] for row in document]}
    else:
        members = {"": document}
    if len(set(map(len, members.values()))) != 1:
        raise InputError("it holds no list of answers, or lists of several lengths; pick one with FILE:KEY")
    return TruthTable(list(map(_json_column, members.values())), list(members))


def _json_columns(document: dict[str, Any], key: str | None) -> dict[str, list[Any]]:
    """The columns as long as that of `key`. pandas writes each as an object whose keys name the rows."""
    columns = {name: cells for name, cells in document.items() if _is_column(name, cells)}
    if key is not None and (length := len(columns.get(key, ()))):
        columns = {name: cells for name, cells in columns.items() if len(cells) == length}
    picked: Any = columns.get(key or "") or next(iter(columns.values()), [])
    index = list(picked) if isinstance(picked, dict) else []
    for name, cells in columns.items():
        if isinstance(cells, dict):
            columns[name] = list(map(cells.get, index if len(cells) == len(index) else cells))
    names_files = any(is_file_name(str(cells[0])) for cells in columns.values() if cells)
    return columns if names_files or index == list(map(str, range(len(index)))) else columns | {"": index}


def _is_column(name: str, value: Any) -> bool:
    return isinstance(value, list | dict) and not is_file_name(name)


def _json_column(values: list[Any]) -> Array:
    try:
        return as_text(np.array(["" if value is None else value for value in values]))
    except ValueError:  # lists of several lengths, which are an error only if this column is used
        return np.array(list(map(str, values)))
