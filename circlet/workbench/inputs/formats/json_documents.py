"""Reads JSON: nested lists, an object with one for each input, or a list of such objects. JSON Lines too."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.blocks import Block, File, in_memory, one_sample
from circlet.workbench.inputs.destination import Destination


def read_json(file: File, destination: Destination) -> Iterator[Block]:
    destination.check_size(os.path.getsize(file.path))
    document = load_json(file)
    if isinstance(document, list) and document and isinstance(document[0], dict):
        yield from _records(enumerate(document, 1), "item", len(document), file, destination)
    else:
        yield in_memory(_array(_member(document, file, destination), destination), "numerals")


def read_jsonl(file: File, destination: Destination) -> Iterator[Block]:
    with open(file.path, "rb") as stream:
        count = sum(1 for line in stream if line.strip())
        stream.seek(0)
        records = ((n, _parse(line, f"line {n}")) for n, line in enumerate(stream, 1) if line.strip())
        yield from _records(records, "line", count, file, destination)


def load_json(file: File) -> Any:
    """A whole document, or the list of a JSON Lines file's records."""
    with open(file.path, "rb") as stream:
        if file.format != "jsonl":
            return _parse(stream.read())
        return [_parse(line, f"line {n}") for n, line in enumerate(stream, 1) if line.strip()]


def _parse(data: bytes, place: str = "it") -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        is_lines = place == "it" and "Extra data" in str(error)
        hint = "; for one sample on each line, pass --format jsonl" if is_lines else ""
        raise InputError(f"{place} is not valid JSON: {error}{hint}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _records(
    records: Iterable[tuple[int, Any]], unit: str, count: int, file: File, destination: Destination
) -> Iterator[Block]:
    for number, record in records:
        try:
            sample = _array(_member(record, file, destination), destination)
        except InputError as error:
            raise InputError(f"{unit} {number}: {error}") from None
        yield one_sample(sample, "numerals", count)._replace(advice=f"see {unit} {number}")


def _member(document: Any, file: File, destination: Destination) -> Any:
    if isinstance(document, dict):
        return document[destination.choose(list(document), file.key)]
    if not destination.is_sole or file.key is not None:
        raise InputError(
            "it has no named arrays; use an object with a key for each input, or a file for each"
        )
    return document


def _array(document: Any, destination: Destination) -> Array:
    try:
        array = np.array(document)
    except ValueError:
        raise InputError("its lists are not all of one length") from None
    if array.dtype.kind in "biuf" or destination.takes_names:
        return array
    # Strict JSON has no other way to spell these, and it is how circlet writes them.
    for value in np.array(document, object).reshape(-1):
        if value not in ("NaN", "Infinity", "-Infinity") and not (
            isinstance(value, int | float) and abs(value) < 1e308
        ):
            raise InputError(f"{quoted(json.dumps(value))} is not a number")
    return np.array(document, object).astype(np.float64)
