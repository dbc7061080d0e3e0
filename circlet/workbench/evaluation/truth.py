"""Finds the true answer of each sample or file: in an array, a file of its own, or the data."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.schema.source import split_key
from circlet.workbench.evaluation import matching
from circlet.workbench.evaluation.truth_tables import IsHeading, TruthTable, as_text, read_table, stored_array
from circlet.workbench.files import Path, blaming
from circlet.workbench.inputs import ReadOptions, Samples
from circlet.workbench.inputs.blocks import File
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.formats import FORMATS, format_of
from circlet.workbench.inputs.formats.text import read_columns
from circlet.workbench.outputs.labels import folded

TruthSource: TypeAlias = Path | ArrayLike | None
"""A file, FILE:KEY, a column or key of the data, or the answers. None if the data's paths name them."""
WindowTruth: TypeAlias = Literal["last", "majority"]
"""Which answer a sample of several rows has, where theirs differ."""


class Truth(NamedTuple):
    values: Array
    """Numbers or strings, with the rows along the first axis."""
    rows_are: Literal["files", "samples"] | None = None
    """What each row is the answer for. None if only the number of rows can show that."""
    headings: Sequence[str] = ()
    """The names of the columns that the values come from, if there are several."""
    notes: Sequence[str] = ()


class TruthRequest(NamedTuple):
    """What the user said of the truth. `evaluate` describes the fields."""

    source: TruthSource
    match: str | None
    partial: bool
    window_truth: WindowTruth | None
    options: ReadOptions
    """How the data is read, whose files may hold the truth too."""

    def locate(self) -> tuple[str | None, str | None]:
        """The file and the key that the source names. A key alone is in the data's own files."""
        if not isinstance(self.source, str | os.PathLike):
            return None, None
        path, key = split_key(os.fspath(self.source))
        if os.path.isfile(path):
            return path, key
        if format_of(path.partition(":")[0] or "?") not in (None, "raw") or not isinstance(self.source, str):
            raise InputError(f"cannot read {quoted(path)}: there is no such file")
        return None, path

    def refuse_match(self) -> None:
        if self.match is not None:
            raise InputError("--match would have no effect without a table of its own for the truth")

    def refuse_window_truth(self) -> None:
        if self.window_truth is not None:
            raise InputError(
                "--window-truth needs an answer for each of the rows that --hop or --stack joins"
            )


def read_truth(request: TruthRequest, runner: Runner, samples: Samples, is_heading: IsHeading) -> Truth:
    """The answers as the source spells them."""
    files, (path, key) = samples.files, request.locate()
    if path is not None and not any(os.path.samefile(path, file.path) for file in files[:1]):
        destination = Destination(runner, 0, ReadOptions(), is_sole=True, takes_names=True)
        with blaming(f"the truth in {quoted(path)}"):
            table = read_table(File(path, format_of(path) or "text", key), destination, is_heading)
            return _from_table(table, key, request, samples)
    request.refuse_match()
    if path is None and key is None:
        return Truth(as_text(np.atleast_1d(np.asarray(request.source))))
    own = files if path is None else files[:1]
    if key is None or not own or not FORMATS[own[0].format].has_names:
        raise InputError(
            f"--truth {quoted(key or path or '')} is no other file, nor a column or key of the data"
        )
    destination = Destination(runner, 0, request.options, is_sole=True, takes_names=True)
    headings, parts = zip(*(_from_data(file._replace(key=key), destination) for file in own), strict=True)
    if len({part.shape[1:] for part in parts}) > 1 or len({*headings} - {()}) > 1:
        raise InputError(f"the truth {quoted(key)} has another shape or header in some of the files")
    is_by_file = all(len(part) == 1 for part in parts) and len(parts) == len(files) > 1
    return Truth(as_text(np.concatenate(parts)), "files" if is_by_file else "samples", max(headings))


def _from_data(file: File, destination: Destination) -> tuple[tuple[str, ...], Array]:
    """The headings, if there are several columns, and the answers."""
    with blaming(f"the truth in {quoted(file.path)}"):
        if file.format != "text":
            return (), np.atleast_1d(stored_array(file, destination))
        names, rows = read_columns(file, destination)
        return tuple(map(folded, names)) if len(names) > 1 else (), np.array(rows)


def _from_table(table: TruthTable, key: str | None, request: TruthRequest, samples: Samples) -> Truth:
    paths = samples.file_paths
    has_files = len(paths) > 1 or any(file.format in ("image", "audio") for file in samples.files)
    answers = () if key is None else table.select(key, "--truth")
    others = [n for n in range(len(table.columns)) if n not in answers] if len(table.columns) > 1 else []
    rows, naming = None, []
    if request.match not in (None, "order"):
        naming = list(table.select(request.match or "", "--match")[:1])
    # The rows for a lone array or table are its samples', unless they name files of its kind.
    has_files = has_files or bool(matching.with_extension(table, naming or others, paths))
    if request.match is None and has_files:
        naming = matching.naming_columns(table, others, paths, may_be_answers=key is None)
    if naming and has_files:
        rows = matching.agreed_rows(table, naming, paths, request.partial)
    elif naming and (rows := matching.sample_order(table.columns[naming[0]])) is None:
        raise InputError(f"column {quoted(table.title(naming[0]))} does not number the samples from 0 or 1")
    elif request.match is None and key is not None:
        _refuse_shuffled(table, others)
    answers = answers or tuple(n for n in range(len(table.columns)) if n not in naming)
    first = table.columns[answers[0]] if key is None and len(answers) > 1 else np.empty(0)
    if len(first) > 2 and matching.counts_rows(first):
        raise InputError("its first column numbers the rows; --truth FILE:COLUMN,COLUMN picks columns")
    values = _answers(table, answers, np.arange(len(table.columns[0])) if rows is None else rows)
    notes = []
    if table.skipped:
        notes.append(f"skipped line {', '.join(map(str, table.skipped))} of the truth as a heading")
    if rows is not None and (unused := len(table.columns[0]) - len(rows)):
        notes.append(f"left out {unused:,} row(s) of the truth, which have no file")
    headings = [table.names[n] for n in answers] if table.names and len(answers) > 1 else []
    return Truth(values, None if rows is None else "files" if has_files else "samples", headings, notes)


def _refuse_shuffled(table: TruthTable, columns: Sequence[int]) -> None:
    for column in columns:
        cells = table.columns[column]
        if matching.sample_order(cells) is not None and not matching.counts_rows(cells):
            title = quoted(table.title(column))
            raise InputError(
                f"column {title} numbers the rows out of order; pass --match {title} if those are the "
                "samples' numbers, or --match order if the rows are in the samples' order"
            )


def _answers(table: TruthTable, columns: Sequence[int], rows: Array) -> Array:
    picked = [table.columns[column][rows] for column in columns]
    for column, cells in zip(columns, picked, strict=True):
        if cells.dtype.kind == "U" and len(empty := np.argwhere(cells == "")):
            raise InputError(
                f"{table.place(rows[empty[0, 0]])} has nothing in column {quoted(table.title(column))}"
            )
    if len(picked) != 1 and {cells.ndim for cells in picked} != {1}:
        raise InputError("pick the column of the answers with --truth FILE:COLUMN")
    return picked[0] if len(picked) == 1 else np.stack(picked, axis=1)
