"""Reads CSV and other tables of numbers.

A first pass finds where the data starts and counts its rows. The second parses them, many at a time.
Only a title and a header may come before the data, and every later row is data or an error.
"""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from circlet.errors import InputError, quoted
from circlet.workbench.inputs.blocks import Block, File, flat_reader, in_memory
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.formats.cells import Line, TableParser, find_delimiter, shows_decimal_comma
from circlet.workbench.inputs.formats.columns import pick_columns, selected_columns
from circlet.workbench.inputs.formats.tables import (
    HEAD_LINES,
    open_text,
    rows_from,
    stated_delimiter_and_rows,
)
from circlet.workbench.inputs.sample_shapes import squeezed

_CELLS_AT_ONCE = 2**16
_VALUE = re.compile(
    r"[\s\"'(=$]*[-+]?([.,]?\d|(?i:nan|inf|infinity|true|false)\W*$)|(NA|<NA>|(?i:#?n/a|null|none)|\?|-|#.+[!?])$"
)
"""A cell that starts like a number, or marks a missing one."""
_C_DEFINITION = re.compile(r"^[^#\n,]*\][^=\n,]*=\s*\{", re.MULTILINE)
_HEAD_CHARACTERS = 2048


def read_text(file: File, destination: Destination) -> Iterator[Block]:
    with open_text(file.path) as stream:
        if _C_DEFINITION.search(stream.read(_HEAD_CHARACTERS)):
            from circlet.workbench.inputs.formats.c_source import read_c

            yield from read_c(file, destination)
            return
        stream.seek(0)
        table, body, header = _find_table(stream, destination, needs_names=bool(file.key))
        _choose_columns(table, body, table.cells(header) if header else [], file.key, destination)
        start = body[0][0]
        rows = sum(1 for _ in rows_from(stream, start))
        yield _block(table, rows_from(stream, start), rows, destination, header is not None)


def read_columns(file: File, destination: Destination) -> tuple[list[str], list[list[str]]]:
    """The headings of the columns that `file.key` picks, and their cells in each row of `read_text`."""
    with open_text(file.path) as stream:
        table, body, header = _find_table(stream, destination, needs_names=True)
        names = table.cells(header) if header else []
        width = max(len(names), len(table.cells(body[0])))
        table.columns = selected_columns(file.key or "", names, width, "--truth")
        table.has_decimal_comma = destination.options.decimal == "comma" or shows_decimal_comma(body, table)
        rows = [[table.cell(line, n) for n in table.columns] for line in rows_from(stream, body[0][0])]
        return [names[n] for n in table.columns if n < len(names)], rows


def _find_table(
    stream: IO[str], destination: Destination, needs_names: bool
) -> tuple[TableParser, list[Line], Line | None]:
    """The table, its first rows of data, and its header."""
    options = destination.options
    skip = options.skip_rows
    stated, rows = stated_delimiter_and_rows(stream, skip or 0)
    head = list(itertools.islice(rows, HEAD_LINES))
    if not head:
        raise InputError("it holds no numbers")
    has_comma = options.decimal == "comma"
    is_wide = destination.info.dtype in (np.int64, np.uint64)  # more digits than a float has
    table = TableParser(stated or find_delimiter(head, has_comma), np.int64 if is_wide else np.float64)

    title, header = _title_and_header(head, table) if skip is None else ([], None)
    start = 1 + max((line[0] for line in (*title, header) if line), default=head[0][0] - 1)
    body = [line for line in head if line[0] >= start]
    if not body:
        raise InputError(f"it holds no table of numbers: line {head[0][0]} is {quoted(head[0][1].strip())}")
    first = table.cells(body[0])
    if not first:
        raise InputError(f"line {body[0][0]} is an empty row; fill it, or leave it out with --skip-rows")
    if skip is None and header is None and len(body) > 1:
        _refuse_numbered_header(body[0][0], first)
    for kind, lines in (("a title", title), ("a header", [header] if header else [])):
        if lines:
            numbers = ", ".join(str(number) for number, _ in lines)
            destination.note(kind, f"skipped line {numbers} as {kind}: {quoted(lines[0][1].strip())}")

    if skip and (needs_names or destination.truth_key or options.columns or not destination.is_sole):
        header = next(
            (line for line in itertools.islice(rows_from(stream, skip), 1) if line[0] == skip), None
        )
    return table, body, header


def _choose_columns(
    table: TableParser, body: list[Line], names: list[str], key: str | None, destination: Destination
) -> None:
    options, first = destination.options, table.cells(body[0])
    width = max(len(first), len(table.cells(body[-1])))
    picked = pick_columns(names, width, key, destination)
    if picked is None:
        table.width = len(first)
    elif options.columns and options.columns.endswith("-"):
        table.width = max(width, len(names))
    else:  # columns that are not read may be empty here, and filled further down
        table.width = max(len(table.cells(body[0], padded=True)), len(names), 1 + max(picked, default=0))
    table.columns = picked or tuple(range(table.width))
    own = [names[n].casefold() for n in table.columns if n < len(names)]
    if (earlier := destination.headings.setdefault(frozenset(own), own)) != own:
        raise InputError(
            f"an earlier table has the columns {quoted(','.join(earlier))}; pass those as --columns"
        )
    has_comma, has_point = (options.decimal == mark for mark in ("comma", "point"))
    table.has_decimal_comma = has_comma or (not has_point and shows_decimal_comma(body, table))


def _title_and_header(head: list[Line], table: TableParser) -> tuple[list[Line], Line | None]:
    """A header has no values, and a cell for each column. A title starts with a word, and is narrower."""
    above: list[tuple[Line, list[str]]] = []
    width = 0
    for line in head:
        if cells := table.cells(line):
            if _VALUE.match(cells[0]) or (above and not _is_words(cells)):
                width = len(cells)
                break
            above.append((line, cells))
    if not above:
        return [], None
    *title, (header, names) = above
    # Spaces split a title into any number of cells.
    differs = operator.ne if table.delimiter is None else operator.lt
    if _is_words(names) and len(names) >= width and all(differs(len(c), len(names)) for _, c in title):
        return [line for line, _ in title], header
    line, cells = above[0]
    if _is_words(cells) and len(cells) >= width:
        return [], line
    lacks_its_numbers = 1 < len(cells) < len(table.cells(line, padded=True))
    return [line] if _is_words(cells) and not lacks_its_numbers else [], None


def _is_words(cells: list[str]) -> bool:
    return not any(map(_VALUE.match, cells))


def _refuse_numbered_header(number: int, cells: list[str]) -> None:
    """pandas names columns 0, 1, 2... by default, which could also be data."""
    names = [cell for cell in cells if _VALUE.match(cell)]
    if len(names) > 2 and names == [str(column) for column in range(len(names))]:
        raise InputError(
            f"line {number} counts from 0, as a header of column numbers does; pass --skip-rows {number} if "
            f"it is one, or --skip-rows {number - 1} if it is data"
        )


def _block(
    table: TableParser, lines: Iterator[Line], rows: int, destination: Destination, has_header: bool
) -> Block:
    info, options = destination.info, destination.options
    width, wanted, size = len(table.columns), squeezed(info.shape), math.prod(info.shape)
    advice = f"it has {rows:,} row(s) of {width} value(s), and --columns or --skip-rows would leave some out"
    if size == 1 and width > 1 and not options.stack:
        raise InputError(
            f"its rows have {width} values, but {destination.label} takes one; pick it with --columns, "
            "or pass --stack if each value is a sample, or --decimal comma"
        )
    is_wrapped = 1 < width < size and (rows - 1) * width < size <= rows * width and width not in wanted
    if is_wrapped and not has_header and options.columns is None and rows not in wanted[-1:]:
        values = [value for line in lines for value in table.numbers(line, table.cells(line) or [""])]
        destination.note("wrapped", f"read {rows} lines as one sample, in row-major order")
        return in_memory(np.array(values), "numerals", advice)
    step = max(_CELLS_AT_ONCE // table.width, 1)
    chunks = (table.parse(list(itertools.islice(lines, step))) for _ in range(0, rows, step))
    is_flat = 1 in (rows, width) and info.shape_signature == info.shape
    shape = ((rows * width,) if rows * width > 1 else ()) if is_flat else (rows, width)
    return Block(shape, "numerals", flat_reader(chunks), advice=advice)
