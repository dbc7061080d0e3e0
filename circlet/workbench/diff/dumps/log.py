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
from circlet.workbench.diff.dumps.numbers import DOTS, count_numbers, spaced
from circlet.workbench.diff.dumps.unread import Line, unread_values
from circlet.workbench.files import blaming

_AFTER_NAME = r"""["']? ?(?:[(\[][^:=]{0,80}[)\]] ?)?[:=]"""
_NUMBERED_LABEL = re.compile(rf"(?ai)\b((?:node|tensor)[-_ ]?[0-9]+(?:_[0-9]+)?){_AFTER_NAME}")
"""Such as "node3:", "node3 (ADD):" or "tensor12[32] ="."""
_NAMED_LABEL = re.compile(r"""(?<!\S)[{"']{0,2}(\S+?)["']?:(?!\S)""")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_HEX_DUMP = re.compile(r"(?i) *(?:(?:0x)?[0-9a-f]{8}:? +)?((?:[0-9a-f]{2} +)+)\|.{0,18}\s*")
"""Bytes beside their characters, perhaps after an address, as Zephyr and ESP-IDF print them."""
_BYTES = re.compile(r"(?i)(?: *(?:(?:0x)?[0-9a-f]{1,2}|[12][0-9]{2})\b)* *")
_VALUES = re.compile(r"[0-9a-f][ ,|]+-?[0-9a-f]|: -?[0-9]")
_LONGEST_NUMBER = 30
"""In characters. A longer word is hexadecimal bytes run together."""


class _Row(NamedTuple):
    line: Line
    values: str
    length: int
    is_sure: bool
    """Whether it surely continues the label's line: no lone number, dots or other text has come since,
    and what was taken for its prefix cannot be values."""


def read_log(
    text: str, names: DumpNames, sizes: Mapping[int, int]
) -> tuple[dict[int, list[tuple[str, str]]], list[int]]:
    """Each tensor's entries, as their place and values; and the lines whose numbers no entry claims.

    `sizes` are the layers' element counts.
    """
    entries, surplus = defaultdict(list), set[int]()
    blocks, others = _blocks(_COLOUR.sub("", text).split("\n" if "\n" in text else "\r"), names)
    for index, place, rows in blocks:
        used = _rows_used(rows, sizes[index], names.tensors[index].type.dtype.itemsize)
        entries[index].append((place, " ".join(row.values for row in rows[:used])))
        # A row of numbers that goes on where its tensor is whole.
        surplus.update(row.line[0] for row in rows[used : used + 1] if row.is_sure)
        others += (row.line for row in rows[used:])
    missing = {size for index, size in sizes.items() if index not in entries}
    return entries, sorted({*surplus, *unread_values(sorted(others), names.by_name.keys() - {""}, missing)})


def _rows_used(rows: Sequence[_Row], size: int, itemsize: int) -> int:
    """How many rows make the tensor whole, as bytes or as elements; failing that, how many `is_sure`."""
    totals = list(accumulate(row.length for row in rows))
    if itemsize > 1 and size * itemsize in totals:
        used = totals.index(size * itemsize) + 1
        if all(_BYTES.fullmatch(row.values) for row in rows[:used]):
            return used
    return totals.index(size) + 1 if size in totals else sum(row.is_sure for row in rows)


def _blocks(lines: Sequence[str], names: DumpNames) -> tuple[list[tuple[int, str, list[_Row]]], list[Line]]:
    """For each label: its tensor, its place, and the rows up to the next label. Then all other text."""
    blocks, others = [], []
    layer_of = cache(names.layer)
    rows: list[_Row] | None = None
    prefix, is_sure = "", False
    for number, text in enumerate(lines, 1):
        labels = _labels(text, names)
        if not labels:
            start = _prefix_end(text, prefix)
            values = _values(text[start:])
            length = count_numbers(values)
            if rows is None or not length:
                others.append((number, text))
                is_sure = is_sure and length == 0
            else:
                is_long = length > 1 or len(values.strip()) > _LONGEST_NUMBER
                is_sure = is_sure and is_long and not re.fullmatch(r"[\d\s.,;]+", text[:start])
                rows.append(_Row((number, text), values, length, is_sure))
            is_sure = is_sure and not DOTS.search(text)
            continue
        prefix, is_sure = text[: labels[0].start()], not DOTS.search(text, labels[-1].end())
        if _VALUES.search(prefix):  # a line break may have been lost
            others.append((number, prefix))
        for label, end in zip(labels, [*(match.start() for match in labels[1:]), None], strict=True):
            name = quoted(label[1])
            with blaming(f"line {number}, {name}"):
                index = layer_of(label[1])
            values, rows = _values(text[label.end() : end]), None
            if index is None or (length := count_numbers(values)) is None:
                others.append((number, text[label.start() : end]))
            else:
                rows = [_Row((number, text), values, length, True)]
                blocks.append((index, f"{name} at line {number}", rows))
    return blocks, others


def _labels(line: str, names: DumpNames) -> list[re.Match[str]]:
    end = max(line.rfind(":"), line.rfind("=")) + 2  # spares the search most of a long line
    named = (match for match in _NAMED_LABEL.finditer(line, 0, end) if match[1] in names.by_name)
    return list(_NUMBERED_LABEL.finditer(line, 0, end)) or list(named)


def _values(text: str) -> str:
    dump = _HEX_DUMP.fullmatch(text) if "|" in text else None
    return dump[1] if dump else spaced(text)


def _prefix_end(line: str, prefix: str) -> int:
    """The length of the line's leading words that match the prefix's, whatever their digits."""
    start = 0
    for word in _prefix_patterns(prefix):
        if (match := word.match(line, start)) is None:
            break
        start = match.end()
    return start


@lru_cache(16)
def _prefix_patterns(prefix: str) -> list[re.Pattern[str]]:
    words = (r" *[0-9]+".join(map(re.escape, re.split("[0-9]+", word))) for word in prefix.split())
    return [re.compile(rf"\s*{word}(?!(?<=[-\w.])[\w.])") for word in words]  # never half of a number
