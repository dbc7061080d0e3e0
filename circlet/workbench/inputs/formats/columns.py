"""Picks the columns of a table that an input gets: by --columns, by FILE:KEY, or by the header's names."""

from __future__ import annotations

import math
import re

from circlet.errors import InputError, quoted
from circlet.workbench.inputs.destination import Destination

_NUMBERED = re.compile(r"(.+)[ _](\d{1,9})")
"""One element of an array: "x_3", or "x[3]" once its brackets have become spaces."""
_CLOCK = re.compile(r"(?i)(t|time|timestamp|date|datetime|ms|millis|micros|seconds)([\W_]+[a-z]+\W*)?")
"""The heading of a column of times, perhaps with a unit."""


def pick_columns(
    header: list[str], width: int, key: str | None, destination: Destination
) -> tuple[int, ...] | None:
    """The positions of an input's columns, or None if the table is to be read from left to right."""
    picked = _picked(header, width, key, destination)
    if destination.truth_key is None:
        return picked
    width = max(width, len(header))
    truth = selected_columns(destination.truth_key, header, width, "--truth")
    inputs = picked or tuple(column for column in range(width) if column not in truth)
    if both := set(truth) & set(inputs or truth):
        raise InputError(f"column {min(both) + 1} has the truth, so the model must not get it as an input")
    return inputs


def _picked(
    header: list[str], width: int, key: str | None, destination: Destination
) -> tuple[int, ...] | None:
    selection = destination.options.columns
    if selection is not None:
        if key is not None or not destination.is_sole:
            raise InputError(
                "--columns cannot be combined with FILE:KEY, or with one table for several inputs"
            )
        return selected_columns(selection, header, max(width, len(header)), "--columns")
    if key is None and destination.is_sole:
        if (own := _by_own_name(header, destination)) is None:
            _refuse_a_clock(header, destination)
        return own
    if not header and key is None:
        raise InputError(
            "it has no header that says which columns feed which input; add one with the inputs' names, "
            "or give a file for each input"
        )
    groups = _groups(header, key, destination)
    return _in_order(groups[destination.choose(list(groups), key)])


def _by_own_name(header: list[str], destination: Destination) -> tuple[int, ...] | None:
    groups = _groups(header, None, destination)
    owners = {name: destination.position_of(name) for name in groups}
    for name, owner in owners.items():
        # In "x,y,z" for an input named "x" of three values, the name is a coincidence.
        if owner == destination.position and len(groups[name]) == math.prod(destination.info.shape):
            return _in_order(groups[destination.choose(list(groups), None)])
    if owners and not {None, destination.position} & set(owners.values()):
        raise InputError(
            f"its header names {quoted(', '.join(groups))}, but it was given for {destination.label}; "
            "put the files in the inputs' order, or bind them as NAME=FILE"
        )
    return None


def _refuse_a_clock(header: list[str], destination: Destination) -> None:
    """A flat input does not show how many columns it takes: 714 values are 119 rows of 6, or 102 of 7."""
    options, shape = destination.options, destination.info.shape
    is_joined = (options.hop or options.stack) and math.prod(shape) == max(shape, default=1) > len(header)
    if is_joined and (clock := next(filter(_CLOCK.fullmatch, header), None)):
        raise InputError(f"its column {quoted(clock)} may be a clock; pick the model's with --columns")


def _groups(header: list[str], key: str | None, destination: Destination) -> dict[str, list[tuple[int, int]]]:
    """For each name in the header, the element number and position of its columns."""
    groups: dict[str, list[tuple[int, int]]] = {}
    spellings = {info.name.casefold(): info.name for info in destination.runner.inputs}
    for column, cell in enumerate(header):
        numbered = (
            None if cell == key or destination.position_of(cell) is not None else _NUMBERED.fullmatch(cell)
        )
        name, element = (numbered[1], int(numbered[2])) if numbered else (cell, 0)
        if name != key and destination.position_of(name) is None:
            name = spellings.get(name.casefold(), name)
        groups.setdefault(name, []).append((element, column))
    return groups


def _in_order(group: list[tuple[int, int]]) -> tuple[int, ...]:
    return tuple(column for _, column in sorted(group))


def selected_columns(selection: str, header: list[str], width: int, flag: str) -> tuple[int, ...]:
    """The positions of columns that a flag lists by name, by number from 1, or as a range such as 2-5."""
    columns: list[int] = []
    folded = [name.casefold() for name in header]
    for item in map(str.strip, selection.split(",")):
        span = re.fullmatch(r"(\d{1,9})(-(\d{0,9}))?", item)
        if (
            span
            and 1 <= int(span[1]) <= (last := int(span[3] or width) if span[2] else int(span[1])) <= width
        ):
            columns += range(int(span[1]) - 1, last)
        elif not span and header.count(item) == 1:
            columns.append(header.index(item))
        elif not span and folded.count(item.casefold()) == 1:
            columns.append(folded.index(item.casefold()))
        else:
            names = f", named {quoted(', '.join(header))}" if header else ""
            raise InputError(f"{flag} {quoted(item)} does not pick from its columns 1 to {width}{names}")
    return tuple(columns)
