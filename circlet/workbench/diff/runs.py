"""Runs both sides on the same samples, a batch at a time, and keeps every layer."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.pal.interface import Arrays
from circlet.pal.ir.views import Array
from circlet.workbench.batches import Batch, batch_size, side_by_side
from circlet.workbench.comparing.shared_inputs import input_converter
from circlet.workbench.diff.matching import layers_of
from circlet.workbench.inputs import Samples
from circlet.workbench.running import run_in_parts

Stacks: TypeAlias = Mapping[int, Array]
"""Tensors by index, each with a leading axis of samples."""


class RunPair(NamedTuple):
    """Both sides' layers for some consecutive samples."""

    inputs: Batch
    """The samples, as A takes them."""
    a: Stacks
    b: Stacks


def traced_runs(
    runners: Sequence[Runner], source: Runner, samples: Iterable[Sequence[ArrayLike]], sequence: bool
) -> Iterator[tuple[Batch, list[Stacks]]]:
    """For each batch of `source`'s samples: the first runner's inputs, and every runner's layers."""
    layers = [list(layers_of(runner)) for runner in runners]
    tracers = list(map(Runner.with_outputs, runners, layers))
    converters = [input_converter(source, runner) for runner in runners]
    start = 0
    for batch in samples.batches() if isinstance(samples, Samples) else _batched(samples, source):
        inputs = [batch._replace(arrays=convert(batch.arrays)) for convert in converters]
        outputs = [
            (part for _, part in run_in_parts(tracer, given, start, sequence))
            for tracer, given in zip(tracers, inputs, strict=True)
        ]
        for given, *parts in side_by_side([iter(inputs[:1]), *outputs]):
            yield (
                given,
                [dict(zip(keys, part.arrays, strict=True)) for keys, part in zip(layers, parts, strict=True)],
            )
        start += batch.size
    if not start:
        raise InputError("there are no samples to compare on")


def _batched(samples: Iterable[Sequence[ArrayLike]], source: Runner) -> Iterator[Batch]:
    """Consecutive samples of the same shapes and types. They are copied, since a generator may reuse them."""
    copies: Iterator[Arrays] = (
        tuple(map(np.array, [given] if isinstance(given, np.ndarray) else given)) for given in samples
    )
    for form, alike in groupby(copies, lambda arrays: [(array.shape, array.dtype) for array in arrays]):
        size = batch_size(source, sum(math.prod(shape) for shape, _ in form))
        while rows := list(islice(alike, size)):
            yield Batch(len(rows), tuple(map(np.stack, zip(*rows, strict=True))))
