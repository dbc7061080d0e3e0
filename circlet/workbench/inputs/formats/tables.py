"""Finds the rows of a text table, whether it holds inputs, true answers or labels."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from circlet.errors import InputError
from circlet.workbench.files import Path
from circlet.workbench.inputs.formats.cells import Line, TableParser, find_delimiter, shows_decimal_comma

HEAD_LINES = 200
"""How many lines are looked at for the delimiter and the decimal mark, or for a closing quote."""
_NO_ROW = re.compile(
    r"""\ *$ | \s*\x1a                                  # blank, or the end-of-file mark of DOS
    | (?=.*[\[\]{}]) [\s\]},;]* [\s\[{]* $              # brackets that close or open rows
    | \s* \# (?! [A-Z/0]+[!?] | N/A | \#+[,;\t] )       # a comment, unlike a spreadsheet's #DIV/0! or ####
    """,
    re.VERBOSE,
)
_EMPTY_ROW = re.compile(r'[\s,;|"]*$')
_OPEN_QUOTE = re.compile(r'(^|[,;|\t]) *"([^"]|"")*\Z')
_STATED_DELIMITER = re.compile(r"sep=([,;|\t])\n")  # a first line that Excel obeys
_PRINTED_LIST = re.compile(r"\s*[\[{]([^\[\]{}]*)[\]}];?\s*")
_NUMBERS = re.compile(r"[-+\d\s.,;|\[\]{}eE]*\d[\s.,;|\]}]*")
_FILE_AND_VALUE = re.compile(r"\S+\.\w+ +\S.*|\S+ +[-+\d. ]+")


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the empty ones at the end."""


def open_text(path: Path) -> IO[str]:
    return open(path, encoding="utf-8-sig", errors="replace")


def stated_delimiter_and_rows(stream: IO[str], skip: int = 0) -> tuple[str | None, Iterator[Line]]:
    """The delimiter of a `sep=` line, if there is one, and the rows after that or after `skip` lines."""
    if "\0" in stream.read(2**12):
        raise InputError("it is UTF-16 or binary, not UTF-8 text; save it as UTF-8, or pass --format")
    stream.seek(0)
    stated = _STATED_DELIMITER.fullmatch(stream.readline())
    return stated[1] if stated else None, rows_from(stream, 1 + (skip or bool(stated)))


def rows_from(stream: IO[str], start: int) -> Iterator[Line]:
    """The rows from line `start` on, without comments, blank lines and the empty rows that end the file."""
    stream.seek(0)
    lines = itertools.islice(enumerate(stream, 1), start - 1, None)
    empty: list[Line] = []
    for number, text in lines:
        if not text[0].isalnum() and text[0] not in "+-.":
            if _NO_ROW.match(text):
                continue
            if _EMPTY_ROW.match(text):
                empty.append((number, text))
                continue
        while '"' in text and text.count('"') % 2 and _OPEN_QUOTE.search(text):  # a cell with line breaks
            if (following := next(lines, None)) is None or following[0] - number > HEAD_LINES:
                raise InputError(f"line {number} opens a quote that is never closed")
            text = f"{text[:-1]} {following[1]}"
        if empty:
            yield from empty
            empty = []
        yield number, text


def read_cells(path: Path) -> list[Row]:
    """Every row of a table that may hold words, with any title and header. Decimal commas become points."""
    with open_text(path) as stream:
        stated, rows = stated_delimiter_and_rows(stream)
        lines = list(rows)
        stream.seek(0)
        if printed := _PRINTED_LIST.fullmatch(stream.read()):  # by Python or NumPy, or as C spells it
            items = re.findall(r"""'[^']*'|"[^"]*"|[^,\s]+""", printed[1])
            return [Row(lines[0][0], [item.strip("'\"")]) for item in items]
    if all(_NUMBERS.fullmatch(text) for _, text in lines[-3:]):
        table = TableParser(stated or find_delimiter(lines, has_decimal_comma=False), np.float64)
    else:
        table = TableParser(stated or _delimiter_of_words(lines), np.float64, has_words=True)
    table.columns = tuple(range(max((len(table.cells(line)) for line in lines[-1:]), default=0)))
    table.has_decimal_comma = shows_decimal_comma(lines[:HEAD_LINES], table)
    return [Row(line[0], list(map(table.with_point, table.cells(line)))) for line in lines]


def _delimiter_of_words(lines: list[Line]) -> str | None:
    """A name may hold any mark, so only one that nearly every line below the title has separates cells."""
    texts = [re.sub(r'"[^"]*"', "_", text).strip(" \n") for _, text in lines]
    for mark in "\t;|,":
        body = list(itertools.dropwhile(lambda text: mark not in text, texts))  # noqa: B023
        if 2 * len(body) >= len(texts) and sum(mark in text for text in body) >= 0.9 * len(body):
            return mark
    is_spaced = all(map(_FILE_AND_VALUE.fullmatch, texts[len(texts) // 2 :]))
    return None if is_spaced else "\x1f"  # a mark that no text holds
