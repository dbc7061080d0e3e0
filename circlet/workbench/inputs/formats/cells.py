"""Splits a table's lines into cells, and parses their numbers.

NumPy's parser gets many lines at a time. Only lines that it refuses are parsed cell by cell, which also gives
errors their line and column.
"""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array

Line = tuple[int, str]
"""A line's number and text."""

_BRACKETS = str.maketrans("[]{}\N{MINUS SIGN}", "    -")
_COMMENT = re.compile(r'(?<=[\d.,;\]}]) +#(?![A-Z/0]+[!?]|N/A)[^"]*$')
_GROUPED_DIGITS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_WORDS = {"true": 1, "false": 0}
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")


def number_in(cell: str) -> float | None:
    """The number that a cell spells, in decimal, in hexadecimal, as C's 1.5f or as a boolean."""
    text = cell.lower().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?(\d{1,19}|0x[\da-f]{1,16})", text):
        whole = int(text, 16 if "x" in text else 10)
        return whole if -(2**63) <= whole < 2**63 else float(whole)
    try:
        return _WORDS[text] if text in _WORDS else float(re.sub(r"(?<=[\d.])f$", "", text.replace("_", "?")))
    except ValueError:
        return None


@dataclass
class TableParser:
    """Splits and parses the lines of one table, by its delimiter, decimal mark and chosen columns."""

    delimiter: str | None
    """None for any run of spaces."""
    dtype: type[np.generic]
    has_decimal_comma: bool = False
    has_words: bool = False
    """Brackets are then part of a name, and not of a printed array."""
    width: int = 0
    columns: tuple[int, ...] = ()

    def cells(self, line: Line, padded: bool = False) -> list[str]:
        """A line's cells, without the empty ones at the end unless `padded`."""
        text = _COMMENT.sub("", line[1]) if "#" in line[1] else line[1]
        text = (text if self.has_words else text.translate(_BRACKETS)).strip(" \n")
        if self.delimiter != ";":
            text = text.removesuffix(";")
        try:
            split = csv.reader([text], delimiter=self.delimiter or " ", skipinitialspace=True)
            cells = [cell.strip() for cell in next(split)]
        except csv.Error as error:
            raise InputError(f"line {line[0]} is no row of a table: {error}") from None
        while cells and not cells[-1] and not padded:
            cells.pop()
        return cells

    def cell(self, line: Line, column: int) -> str:
        cells = self.cells(line)
        if column >= len(cells) or not cells[column]:
            raise InputError(f"line {line[0]}, column {column + 1}: the cell is empty")
        return self.with_point(cells[column])

    def with_point(self, cell: str) -> str:
        """The cell with a point for any decimal comma."""
        return cell.replace(",", ".") if self.has_decimal_comma and _DECIMAL_COMMA.fullmatch(cell) else cell

    def parse(self, lines: list[Line]) -> Array:
        texts = [text for _, text in lines]
        if self.has_decimal_comma:  # a point would group thousands, so make NumPy refuse it
            texts = [text.replace(".", "?").replace(",", ".") for text in texts]
        unread: Any = dict.fromkeys(set(range(self.width)) - set(self.columns), lambda cell: 0) or None
        try:
            values: Array = np.loadtxt(
                texts, self.dtype, None, self.delimiter, unread, quotechar='"', ndmin=2
            )
            if values.shape == (len(lines), self.width):
                return values if self.columns == tuple(range(self.width)) else values[:, self.columns]
        except (ValueError, OverflowError):
            pass
        return np.array([self._row(line) for line in lines])

    def numbers(self, line: Line, cells: list[str], columns: tuple[int, ...] | None = None) -> list[float]:
        values = []
        for column in columns or range(len(cells)):
            cell = cells[column]
            value = number_in(cell.replace(".", "?").replace(",", ".") if self.has_decimal_comma else cell)
            if value is None:
                raise InputError(f"line {line[0]}, column {column + 1}: {self._fault(cell)}")
            values.append(value)
        return values

    def _row(self, line: Line) -> list[float]:
        cells = self.cells(line)
        if not cells:
            raise InputError(f"line {line[0]} is an empty row; fill it or delete it")
        if not max(self.columns) < len(cells) <= self.width:
            raise InputError(
                f"line {line[0]} has {len(cells)} value(s), but the table has {self.width} column(s)"
            )
        return self.numbers(line, cells, self.columns)

    def _fault(self, cell: str) -> str:
        if not cell:
            return "the cell is empty; fill it, or leave the column out with --columns"
        if re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", cell) and ("," in cell or self.has_decimal_comma):
            return (
                f"{quoted(cell)} may have a decimal comma or group its digits; pass --decimal comma or "
                "--decimal point, and write numbers without grouping"
            )
        return f"{quoted(cell)} is not a number; --columns leaves out columns, and --skip-rows N a header"


def find_delimiter(lines: list[Line], has_decimal_comma: bool) -> str | None:
    """The delimiter of the last few lines, since the first may be titles. None for spaces."""
    texts = [text for _, text in lines]
    numeric = [text for text in texts if re.search(r"\d", text)][-3:] or texts
    bare = [re.sub(r'"[^"]*"', "0", _COMMENT.sub("", text)).strip().rstrip(";") for text in numeric]
    for delimiter in ";|\t,":
        if 2 * sum(delimiter in text for text in bare) >= len(bare):
            if delimiter == "\t" and any(",\t" in text for text in bare):
                continue
            return None if delimiter == "," and has_decimal_comma and '"' not in numeric[-1] else delimiter
    return "," if any("," in text for text in bare) else None


def shows_decimal_comma(lines: list[Line], table: TableParser) -> bool:
    """Whether some cell has a comma that cannot be grouping thousands."""
    suspects = [line for line in lines if "," in line[1] and (table.delimiter != "," or '"' in line[1])]
    cells = (cell for line in suspects for n, cell in enumerate(table.cells(line)) if n in table.columns)
    return any(_DECIMAL_COMMA.fullmatch(c) and not _GROUPED_DIGITS.fullmatch(c) for c in cells)
