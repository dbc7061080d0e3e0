"""Batches of samples, in which every command passes a model's inputs and outputs around."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from circlet.interpreter.runner import Runner
from circlet.pal.interface import Arrays

# Large enough to hide Python's cost per batch, small enough for the cache and a moving progress bar.
_BATCH_ELEMENTS = 2**19
_BATCH_SAMPLES = 4096


class Batch(NamedTuple):
    """Consecutive samples of the same shapes."""

    size: int
    arrays: Arrays
    """One for each input or output, with a leading axis of `size`: what `run_batch` takes and gives."""
    restarts: bool = False
    """Its first sample starts another recording, so that a sequence goes back to fresh state."""

    def samples(self) -> Iterator[Arrays]:
        return (tuple([array[row, ...] for array in self.arrays]) for row in range(self.size))

    def rows(self, start: int, stop: int) -> Batch:
        return Batch(
            stop - start, tuple(array[start:stop] for array in self.arrays), self.restarts and not start
        )


def side_by_side(streams: Sequence[Iterator[Batch]]) -> Iterator[list[Batch]]:
    """The next samples of every stream, in batches of one size, until any of them ends."""
    heads = [next(stream, None) for stream in streams]
    while len(parts := [head for head in heads if head is not None]) == len(streams):
        size = min(part.size for part in parts)
        yield [part.rows(0, size) for part in parts]
        heads = [
            part.rows(size, part.size) if size < part.size else next(stream, None)
            for part, stream in zip(parts, streams, strict=True)
        ]


def batch_size(runner: Runner, sample_elements: int = 0) -> int:
    """How many samples to hold at once. `sample_elements` counts if it exceeds the model's own sizes."""
    stored = sum(math.prod(info.shape) for info in (*runner.inputs, *runner.outputs))
    fitting = _BATCH_ELEMENTS // max(stored, sample_elements, 1)
    return max(min(fitting, _BATCH_SAMPLES), min(runner.runtime.threads, os.cpu_count() or 1))
