"""Finds text that no layer has claimed, but that may hold a layer's values.

This only ever keeps a dump from passing. It leaves a boot log alone, whose numbers are times, sizes and
addresses that stand between words.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import filterfalse, groupby
from typing import TypeAlias

from circlet.workbench.diff.dumps.numbers import NUMBER

Line: TypeAlias = tuple[int, str]
"""A line's number and text."""

_LONG_RUN, _MANY, _LONGEST_HASH = 5, 16, 64
"""More numbers than a shape has; more than a sentence has; and the hexadecimal digits of SHA-256."""
_NO_VALUES = re.compile(
    r"""(?x)(?<![\w.:]) [0-9a-fA-F]{2} (?::[0-9a-fA-F]{2}){5} (?![\w:])  # a MAC address
    | (?<![\w:]) \d+:\d\d:\d\d (?:[.,]\d{3,6})* (?![\d:]) | \b[A-Z][a-z]{2}\ +\d\d?,?\ 20\d\d\b  # time, date
    | (?<![\w.]) [\d.]+ \ ? (?:[mnuµ]?s|seconds|cycles|ticks|bytes|[kKM]i?B) \b  # a quantity
    | (?i:sha-?\d* | hash | md5) \ ? [:=] \ * [0-9a-fA-F]+
    | (?<![\w/]) \d+/\d+ (?:/\d+)? (?![\w/])  # a count such as 1/10, or a date
    | (?i:shape|dims) \W{1,4} \d+ (?:[, x]+\d+){0,4} \b"""
)
_UNPRINTED = re.compile(r"(?<![\w<?])(?:ovf|nan(?:\(\w+\))?|inf|Infinity|%[.\d]*f|\*float\*|\?)(?![\w?])")
"""What Arduino and small printfs write in place of a float."""
_WORD = re.compile(r"-?\.?\w(?:[\w.]*\w)?(?:[-+]\d+)*")
_MENTION = re.compile(r"(?ai)(?<![a-z])(?:node|tensor|layer)[-_ #\[]{0,2}[0-9]+")
_LIKE_AN_ELEMENT = re.compile(r"(?i)-.*|\d*\.\d.*|(?:0x)?[0-9a-f]{2}|[12]?\d?\d")
"""Negative, a fraction or a byte, unlike a size or an address."""
_ENCODED = re.compile(rf"[0-9A-Za-z+/]{{{_LONGEST_HASH + 1}}}")


def unread_values(lines: Iterable[Line], names: Collection[str], sizes: Collection[int]) -> Iterator[int]:
    """The numbers of the lines where values may start.

    `names` are those of the layers, and `sizes` the element counts of those that the dump lacks.
    """
    # A line's number less its position stays the same until a line is left out, as one with a layer is.
    placed = [(n - at, n, _UNPRINTED.sub("0.0", _NO_VALUES.sub(" _ ", t))) for at, (n, t) in enumerate(lines)]
    above = ""
    for _, group in groupby((p for p in placed if p[2].strip()), lambda p: (p[0], _wording(p[2]))):
        _, numbers, texts = zip(*group, strict=True)
        named = texts if _wording(texts[0]) or 1 not in sizes else [f"{above} {texts[0]}", *texts]
        if _are_rows(texts, above, sizes) or any(_follow_a_name(text, names, sizes) for text in named):
            yield numbers[0]
        above = texts[-1]


def _wording(text: str) -> str:
    """The letters of the words that are no numbers."""
    return "".join(filter(str.isalpha, "".join(filterfalse(NUMBER.fullmatch, _WORD.findall(text)))))


def _are_rows(texts: Sequence[str], above: str, sizes: Collection[int]) -> bool:
    """Whether consecutive lines of one wording may hold values. `above` is the line before them."""
    runs = list(map(_longest_run, texts))
    values = [word for run in runs for word in run]
    hex_digits = sum(len(word) for word in values if len(word) > 8 and word.isalnum())
    if hex_digits > _LONGEST_HASH or (hex_digits and hex_digits // 2 in sizes):
        return True
    if any(_ENCODED.search(t) or sum(w[-1].isdigit() for w in _WORD.findall(t)) >= _MANY for t in texts):
        return True
    # A lone number behind words of its own is a reading, such as the free heap.
    is_list = max(map(len, runs)) > 1 or above.rstrip().endswith(":") or not _wording(texts[0])
    if len(values) >= _LONG_RUN:
        return is_list or len(values) in sizes
    if len(values) < 2 or not is_list or _WORD.findall(texts[-1])[-1:] != values[-1:]:
        return False
    if all(map(_LIKE_AN_ELEMENT.fullmatch, values)) and values[0] != "1":  # a shape starts with 1
        return len(values) > 2 or len(values) in sizes or any(word[0] == "-" for word in values)
    return len(values) in sizes and max(map(len, values)) < 8  # an address has 8 digits


def _follow_a_name(text: str, names: Collection[str], sizes: Collection[int]) -> bool:
    """Whether numbers follow a layer's name. Two garbled ones suffice, or one for a tensor of one value."""
    words = re.finditer(r"""[^\s"'\[=,(]+""", text)
    ends = (w.start() + len(name) for w in words for name in (w[0], w[0].rpartition(":")[0]) if name in names)
    rest = text[name.end() if (name := _MENTION.search(text)) else next(ends, len(text)) :]
    is_lone = 1 in sizes and re.search(r"(?:^\W+|[:=>]\s*-?)\d[\w.+-]*\W*$", rest)
    return bool(is_lone or re.search(r"^[^\w:=]*[:=]\W*\w*\d|\d[^\w.]+\d", rest))


def _longest_run(text: str) -> list[str]:
    """The most numbers that only punctuation separates; the last such, since a prefix has some too."""
    # Letters alone count only as whole bytes, unlike a log's level "E" or its tag "adc".
    groups = groupby(
        _WORD.findall(text), lambda w: bool(NUMBER.fullmatch(w)) and not (w.isalpha() and len(w) % 2)
    )
    return max(reversed([list(run) for are_numbers, run in groups if are_numbers]), key=len, default=[])
