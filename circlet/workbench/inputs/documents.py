"""Reads JSON: nested lists, an object with one for each input, or a list of such objects. JSON Lines too."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from circlet.errors import InputError, quoted
from circlet.workbench.inputs.binding import File
from circlet.workbench.inputs.blocks import Block, Target, in_memory


def read_json(file: File, target: Target) -> Iterator[Block]:
    with open(file.path, "rb") as stream:
        document = _parse(stream.read(), "it")
    if isinstance(document, list) and document and isinstance(document[0], dict):
        yield from _records(iter(document), len(document), file, target)
    else:
        yield in_memory(_array(document, file, target), "untyped")


def read_jsonl(file: File, target: Target) -> Iterator[Block]:
    with open(file.path, "rb") as stream:
        count = sum(1 for line in stream if line.strip())
        stream.seek(0)
        records = (_parse(line, f"line {number}") for number, line in enumerate(stream, 1) if line.strip())
        yield from _records(records, count, file, target)


def _records(records: Iterator[Any], count: int, file: File, target: Target) -> Iterator[Block]:
    for record in records:
        yield in_memory(_array(record, file, target), "untyped", is_sample=True)._replace(siblings=count)


def _parse(data: bytes, place: str) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        hint = "; for one sample on each line, pass --format jsonl" if "Extra data" in str(error) else ""
        raise InputError(f"{place} is not valid JSON: {error}{hint if place == 'it' else ''}") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _array(document: Any, file: File, target: Target) -> np.ndarray[Any, Any]:
    if isinstance(document, dict):
        document = document[target.choose(list(document), file.key)]
    elif not target.is_sole or file.key is not None:
        raise InputError(
            "it has no named arrays; use an object with a key for each input, or a file for each"
        )
    try:
        array = np.array(document)
    except ValueError:
        raise InputError("its lists are not all of one length") from None
    if array.dtype.kind in "biuf":
        return array
    # Strict JSON has no other way to spell these, and it is how circlet writes them.
    for value in np.array(document, object).reshape(-1):
        if value not in ("NaN", "Infinity", "-Infinity") and not (
            isinstance(value, int | float) and abs(value) < 1e308
        ):
            raise InputError(f"{quoted(json.dumps(value))} is not a number")
    return np.array(document, object).astype(np.float64)
