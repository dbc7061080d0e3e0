"""Points out text that no layer has claimed, but that may hold a layer's values.

This only ever keeps a dump from passing. It leaves a boot log alone: its runs of numbers are short.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby

from circlet.workbench.diff.dumps.log import Line
from circlet.workbench.diff.dumps.numbers import NUMBER, count_numbers, spaced

_LONG_RUN = 5
"""More numbers than a shape has."""
_TIME = re.compile(r"(?<![\w:])(?:\d{4}-\d\d-\d\dT?|\d+:\d\d:\d\d(?:[.,]\d{3,6})*(?![\d:]))")
_NO_VALUES = re.compile(
    r"""(?x)(?<![\w.:]) [0-9a-fA-F]{2} (?::[0-9a-fA-F]{2}){5} (?![\w:])  # a MAC address
    | (?<![\w.]) [\d.]+ \ ? (?:[mnuµ]?s|cycles|ticks|bytes|[kKM]i?B) \b  # a quantity
    | (?i:sha-?\d* | hash | md5) \ ? [:=] \ * [0-9a-fA-F]+
    | (?i:shape|dims) \W{1,4} \d+ (?:[, x]+\d+){0,4} \b"""
)
_MENTION = re.compile(r"(?ai)(?<![a-z])(?:node|tensor|layer)[-_ #\[]{0,2}[0-9]+")
_WORD = re.compile(r"[\w.]+")
_HEX_RUN = re.compile(r"[0-9a-fA-F]{10,}")
_MANY = 16
"""More numbers than a line of text has between its words."""


def unread_values(lines: Iterable[Line], names: Collection[str], sizes: Collection[int]) -> Iterator[int]:
    """The numbers of the lines where values may start.

    `names` are those of the layers, and `sizes` the element counts of those that the dump lacks.
    """
    cleaned = [Line(number, _NO_VALUES.sub(" _ ", _TIME.sub(" ", text))) for number, text in lines]
    yield from (number for number, text in cleaned if _has_values(text, sizes))
    yield from _in_rows(cleaned, names, sizes)
    # A line for each element, in whatever words.
    for _, group in groupby(cleaned, lambda line: "".join(filter(str.isalpha, line.text))):
        alike = [number for number, text in group if any(map(str.isdigit, text))]
        if len(alike) >= _LONG_RUN and len(alike) in sizes:
            yield alike[0]


def _has_values(text: str, sizes: Collection[int]) -> bool:
    return (
        _longest_run(text, NUMBER.fullmatch) >= _LONG_RUN
        or sum(word[0].isdigit() for word in _WORD.findall(text)) >= _MANY
        or any(len(run) // 2 in sizes or len(run) > 4 * _MANY for run in _HEX_RUN.findall(text))
    )


def _in_rows(lines: Iterable[Line], names: Collection[str], sizes: Collection[int]) -> Iterator[int]:
    """Lines that end in numbers: many in all, as many as a layer has, or after a layer's name."""
    first = total = 0  # of a run that goes on from line to line
    heading, is_below_name = "", False  # the letters of the line above that run, if it ends in a colon
    for number, text in lines:
        cut = max(map(text.rfind, ":=>")) + 1
        label, count = text[:cut].rstrip(":=> "), count_numbers(spaced(text[cut:]))
        letters, named = "".join(filter(str.isalpha, label)), _after_name(text, names)
        if count == 0 and not letters:
            continue
        # A lone number behind words of its own is a reading, such as the free heap, unless they are indexed.
        if count and (count > 1 or label.endswith("]") or heading.startswith(letters)):
            first, total = first if total else number, total + count
        else:
            first, total, heading = number, 0, letters if count == 0 else ""
        if (
            total >= _LONG_RUN
            or (count and (is_below_name or (count > 1 and letters and count in sizes)))
            or (named is not None and _may_be_values(named, count, sizes))
        ):
            yield first
        is_below_name = named is not None and count == 0


def _after_name(text: str, names: Collection[str]) -> str | None:
    """What follows a layer's name in the text, if it has one."""
    if mention := _MENTION.search(text):
        return text[mention.end() :]
    words = re.finditer(r"""[^\s"'\[=,(]+""", text)
    return next((text[word.end() :] for word in words if word[0].rstrip(":") in names), None)


def _may_be_values(named: str, count: int | None, sizes: Collection[int]) -> bool:
    """After a layer's name, even two garbled numbers may be; or one, as for a regressor."""
    run = _longest_run(named, re.compile(r".*\d").match)
    return run > 1 or bool(run and re.match(r"\W*[:=]\W*\w*\d", named)) or (count == 1 and 1 in sizes)


def _longest_run(text: str, is_number: Callable[[str], object]) -> int:
    runs = groupby(_WORD.findall(text), lambda word: is_number(word) is not None)
    return max((len(list(run)) for are_numbers, run in runs if are_numbers), default=0)
