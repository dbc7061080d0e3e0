"""Tells whether a golden still describes the test that recorded it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator

import numpy as np

from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.batches import Batch
from circlet.workbench.files import Path
from circlet.workbench.golden.format import open_golden
from circlet.workbench.inputs import Samples


def outdated(
    path: Path, runner: Runner, samples: Samples, sequence: bool, layers: bool, signature: str | None
) -> str | None:
    """Why the golden is not a recording of these samples with these settings, if it is not."""
    if not os.path.exists(path):
        return "does not exist"
    with open_golden(path) as golden:
        header = golden.header
        if (header.sequence, header.signature) != (sequence, signature) or (layers and not header.layers):
            return "was recorded with other settings"
        pairs = itertools.zip_longest(_each(golden.batches(["input"], runner)), _each(samples.batches()))
        for number, (stored, given) in enumerate(pairs):
            if stored is None or given is None or not _same(stored, given, sequence and number > 0):
                return f"was recorded with other inputs, from sample {number} on"
    return None


def _each(batches: Iterable[Batch]) -> Iterator[Batch]:
    return (batch.rows(row, row + 1) for batch in batches for row in range(batch.size))


def _same(stored: Batch, given: Batch, carries_state: bool) -> bool:
    return (
        (stored.restarts == given.restarts or not carries_state)
        and len(stored.arrays) == len(given.arrays)
        and all(map(_equal, stored.arrays, given.arrays))
    )


def _equal(stored: Array, given: Array) -> bool:
    if stored.shape != given.shape or stored.dtype != given.dtype:
        return False
    # A test may compute its floats with functions that round differently on another machine.
    return stored.tobytes() == given.tobytes() or (
        stored.dtype.kind == "f" and np.allclose(stored, given, rtol=1e-6, atol=0, equal_nan=True)
    )
