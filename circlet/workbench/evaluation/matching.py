"""Works out which row of a truth table belongs to which file.

If the table names files, each file must have one row and each row one file. Position decides only where no
column could be naming anything. The answers themselves never help to choose.
"""

from __future__ import annotations

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.truth_tables import TruthTable, is_file_name

Parts = tuple[str, ...]


def naming_columns(
    table: TruthTable, columns: Sequence[int], paths: Sequence[str], may_be_answers: bool
) -> list[int]:
    """Those of `columns` that may name the files: with their extensions, or else by telling rows apart."""
    texts = {n: _texts(c) for n in columns if (c := table.columns[n]).ndim == 1 or c.dtype.kind == "U"}
    own = with_extension(table, columns, paths)
    named = [n for n, cells in texts.items() if n in own or any(map(is_file_name, cells))]
    if named or len(paths) == 1 or len(table.columns[0]) == 1:
        return named
    if may_be_answers:  # bare names then stand first, and one-hot rows have none
        is_one_hot = all(set(cells) <= {"0", "1"} for cells in texts.values())
        texts = {} if is_one_hot else {n: cells for n, cells in texts.items() if n == 0}
    has_numbered_files = any(_stem(os.path.basename(path)).isdecimal() for path in paths)
    distinct = [n for n, cells in texts.items() if 2 * len(set(cells)) >= len(cells)]
    return [n for n in distinct if has_numbered_files or not counts_rows(table.columns[n])]


def with_extension(table: TruthTable, columns: Sequence[int], paths: Sequence[str]) -> list[int]:
    """Those of `columns` in which some cell has the extension of one of the files."""
    extensions = tuple({os.path.splitext(path)[1].lower() for path in paths} - {""})
    texts = (n for n in columns if table.columns[n].dtype.kind == "U")
    return [n for n in texts if any(cell.lower().endswith(extensions) for cell in _texts(table.columns[n]))]


def counts_rows(column: Array) -> bool:
    """Whether the column is 0, 1, 2... or 1, 2, 3..."""
    cells = _texts(column)
    return any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))


def sample_order(column: Array) -> Array | None:
    """The rows in the order of the column, if it numbers them all from 0 or 1."""
    if column.ndim != 1 or not all(cell.isdecimal() and len(cell) < 10 for cell in _texts(column)):
        return None
    order = np.argsort(list(map(int, _texts(column))))
    return order if counts_rows(column[order]) else None


def agreed_rows(table: TruthTable, columns: Sequence[int], paths: Sequence[str], partial: bool) -> Array:
    """The row of each file, by whichever of `columns` name them all. Those must agree."""
    found, faults = {}, []
    for column in columns:
        try:
            found[column] = rows_of_files(_texts(table.columns[column]), paths, table.place, partial)
        except InputError as error:
            faults.append(
                (counts_rows(table.columns[column]), f"by column {quoted(table.title(column))}, {error}")
            )
    remedy = "--match COLUMN says which column names the files, and --match order goes by position"
    # A count of the rows matches numbered files whatever the rows are about.
    if faults and all(counts_rows(table.columns[column]) for column in found):
        raise InputError(f"{min(faults)[1]}. {remedy}")
    first, *others = found
    if other := [column for column in others if (found[column] != found[first]).any()]:
        titles = " and ".join(quoted(table.title(column)) for column in (first, other[0]))
        raise InputError(f"the columns {titles} match the files in different ways. {remedy}")
    return found[first]


def rows_of_files(
    names: Sequence[str], paths: Sequence[str], place: Callable[[int], str], partial: bool
) -> Array:
    """For each path, the position of its name, which may lack the extension and any of the folders.

    Names are indexed by every tail of their parts, so that the time is linear even if all files share a name.
    `partial` allows names that have no file.
    """
    named = list(map(_parts, names))
    by_tail: dict[Parts, list[int]] = defaultdict(list)
    for row, parts in enumerate(named):
        for start in range(len(parts)):
            by_tail[parts[start:]].append(row)
    files = [_parts(os.path.abspath(path)) for path in paths]
    levels = zip(*{parts[:-1] for parts in files}, strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    owners: dict[int, str] = {}
    orphans = []
    for path, parts in zip(paths, files, strict=True):
        forms = dict.fromkeys([parts, (*parts[:-1], _plain_number(_stem(parts[-1])))])
        for start in range(len(parts)):  # the longest tail first
            if rows := [row for form in forms for row in by_tail.get(form[start:], ())[:2]]:
                break
        # The data may have moved, but the folders that tell its files apart must be as named.
        rows = [row for row in rows if start <= shared or len(named[row]) == len(parts) - start]
        if len(rows) > 1:
            raise InputError(f"{place(rows[0])} and {place(rows[1])} both name {quoted(path)}")
        if not rows:
            orphans.append(path)
        elif rows[0] in owners:
            raise InputError(f"{place(rows[0])} names both {quoted(owners[rows[0]])} and {quoted(path)}")
        else:
            owners[rows[0]] = path
    unused = [row for row in range(len(names)) if row not in owners]
    faults = [f"{len(orphans):,} file(s) have no row, such as {quoted(orphans[0])}"] if orphans else []
    if unused and (orphans or not partial):
        faults.append(
            f"{len(unused):,} row(s) have no file, such as {quoted(names[unused[0]])} in {place(unused[0])}"
        )
    if faults:
        raise InputError(", and ".join(faults) + ("" if orphans else "; --partial scores the rest"))
    return np.array(list(owners), np.int64)


def _texts(column: Array) -> list[str]:
    """Each row's cell as text; of a list, as in {"images": ["a.png"]}, its first."""
    cells = column if column.ndim == 1 else column.reshape(len(column), -1)[:, 0]
    return [cell.removesuffix(".0") for cell in map(str, cells.tolist())]


def _parts(path: str) -> Parts:
    # macOS spells the accents of file names apart from their letters.
    *folders, name = re.split(r"[/\\]+", unicodedata.normalize("NFC", path))
    return (*(folder for folder in folders if folder not in ("", ".", "..")), _plain_number(name))


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _plain_number(name: str) -> str:
    """The name, less any leading zeros if it is a number, since spreadsheets drop them."""
    return name.lstrip("0") or "0" if name.isdecimal() else name
