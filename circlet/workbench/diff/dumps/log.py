"""Finds each layer's values in a serial log.

An entry starts at a label, such as "node3:". The rows of bare numbers below it add to it until its tensor is
whole. They may stand behind what stood before the label, with other digits: that covers the times and tags
of any terminal or logging library.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

from circlet.errors import quoted
from circlet.workbench.diff.dumps.names import DumpNames
from circlet.workbench.diff.dumps.numbers import count_numbers, spaced
from circlet.workbench.files import blaming

_AFTER_NAME = r"""["']? ?(?:[(\[][^:=]{0,80}[)\]] ?)?[:=]"""
_NUMBERED_LABEL = re.compile(rf"(?ai)\b((?:node|tensor)[-_ ]?[0-9]+(?:_[0-9]+)?){_AFTER_NAME}")
"""Such as "node3:", "node3 (ADD):" or "tensor12[32] ="."""
_NAMED_LABEL = re.compile(r"""(?<!\S)[{"']{0,2}(\S+?)["']?:(?!\S)""")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_HEX_DUMP = re.compile(r"(?i) *(?:(?:0x)?[0-9a-f]{8}:? +)?((?:[0-9a-f]{2} +)+)\|.{0,18}\s*")
"""Bytes beside their characters, perhaps after an address, as Zephyr and ESP-IDF print them."""
_BYTES = re.compile(r"(?i)(?: *(?:(?:0x)?[0-9a-f]{1,2}|[12][0-9]{2})\b)* *")
_TWO_NUMBERS = re.compile(r"[0-9a-f][ ,|]+-?[0-9a-f]")
_LONGEST_NUMBER = 30
"""In characters. A longer word is hexadecimal bytes run together."""


class Line(NamedTuple):
    number: int
    text: str


class Entry(NamedTuple):
    """A label, and the values that belong to it."""

    line: int
    label: str
    values: str


class Log(NamedTuple):
    entries: dict[int, list[Entry]]
    """By tensor."""
    surplus: list[int]
    """The lines that go on with a row of numbers where a tensor is already whole."""
    others: list[Line]
    """The text that is in no entry."""


class _Row(NamedTuple):
    line: Line
    values: str
    length: int
    is_sure: bool
    """Whether it surely continues the label's line: no lone number or other text has come since."""


def read_log(text: str, names: DumpNames, sizes: Mapping[int, int]) -> Log:
    """Sorts a log's lines into entries and other text. `sizes` are the layers' element counts."""
    log = Log(defaultdict(list), [], [])
    lines = _COLOUR.sub("", text).split("\n" if "\n" in text else "\r")
    for index, label, rows in _blocks(lines, names, log.others):
        used = _rows_used(rows, sizes[index], names.tensors[index].type.dtype.itemsize)
        log.entries[index].append(Entry(rows[0].line.number, label, " ".join(r.values for r in rows[:used])))
        log.surplus.extend(row.line.number for row in rows[used : used + 1] if row.is_sure)
        log.others.extend(row.line for row in rows[used:])
    log.others.sort()
    return log


def _rows_used(rows: Sequence[_Row], size: int, itemsize: int) -> int:
    """How many rows make the tensor whole, as bytes or as elements; failing that, how many `is_sure`."""
    totals = list(accumulate(row.length for row in rows))
    if itemsize > 1 and size * itemsize in totals:
        used = totals.index(size * itemsize) + 1
        if all(_BYTES.fullmatch(row.values) for row in rows[:used]):
            return used
    return totals.index(size) + 1 if size in totals else sum(row.is_sure for row in rows)


def _blocks(lines: Sequence[str], names: DumpNames, others: list[Line]) -> list[tuple[int, str, list[_Row]]]:
    """For each label: its tensor, itself, and the rows up to the next label. Other text goes to `others`."""
    blocks: list[tuple[int, str, list[_Row]]] = []
    layer_of = cache(names.layer)
    rows: list[_Row] | None = None
    prefix, is_sure = "", False
    for line in map(Line._make, enumerate(lines, 1)):
        labels = _labels(line.text, names)
        if not labels:
            values = _values(_without_prefix(line.text, prefix))
            length = count_numbers(values)
            if rows is None or not length:
                others.append(line)
                is_sure = is_sure and length == 0
            else:
                is_sure = is_sure and (length > 1 or len(values.strip()) > _LONGEST_NUMBER)
                rows.append(_Row(line, values, length, is_sure))
            continue
        prefix, is_sure = line.text[: labels[0].start()], True
        if _TWO_NUMBERS.search(prefix):  # a line break may have been lost
            others.append(Line(line.number, prefix))
        for label, end in zip(labels, [*(match.start() for match in labels[1:]), None], strict=True):
            with blaming(f"line {line.number}, {quoted(label[1])}"):
                index = layer_of(label[1])
            values, rows = _values(line.text[label.end() : end]), None
            if index is None or (length := count_numbers(values)) is None:
                others.append(Line(line.number, line.text[label.start() : end]))
            else:
                blocks.append((index, label[1], [_Row(line, values, length, True)]))
                rows = blocks[-1][2]
    return blocks


def _labels(line: str, names: DumpNames) -> list[re.Match[str]]:
    end = max(line.rfind(":"), line.rfind("=")) + 2  # spares the search most of a long line
    named = (match for match in _NAMED_LABEL.finditer(line, 0, end) if match[1] in names.by_name)
    return list(_NUMBERED_LABEL.finditer(line, 0, end)) or list(named)


def _values(text: str) -> str:
    dump = _HEX_DUMP.fullmatch(text) if "|" in text else None
    return dump[1] if dump else spaced(text)


def _without_prefix(line: str, prefix: str) -> str:
    """The line less its leading words that match the prefix's, whatever their digits."""
    start = 0
    for word in _prefix_patterns(prefix):
        if (match := word.match(line, start)) is None:
            break
        start = match.end()
    return line[start:]


@lru_cache(16)
def _prefix_patterns(prefix: str) -> list[re.Pattern[str]]:
    words = (r" *[0-9]+".join(map(re.escape, re.split("[0-9]+", word))) for word in prefix.split())
    return [re.compile(rf"\s*{word}") for word in words]
