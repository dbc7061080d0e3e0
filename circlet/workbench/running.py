"""Runs a model over a stream of samples."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.interpreter.runner import Runner
from circlet.pal.interface import Arrays, reset, restoring
from circlet.workbench.batches import Batch, batch_size

if TYPE_CHECKING:  # a golden check reads no input files
    from circlet.workbench.inputs import Samples


def as_runner(model: Runner | ModelSource) -> Runner:
    return model if isinstance(model, Runner) else Interpreter(model)


def entry_point(interpreter: Interpreter, signature: str | None) -> Runner:
    return interpreter if signature is None else interpreter.signature(signature)


def state_notes(runner: Runner, samples: Samples, sequence: bool) -> list[str]:
    """What becomes of the model's state between samples, unless the user asked for just that."""
    if samples.is_sequence:
        return ["the model has state, which was carried on through each recording"]
    has_state = bool(runner.runtime.state)
    if sequence and not has_state:
        return ["--sequence changes nothing, since the model has no state"]
    if has_state and samples.expected > 1 and not sequence:
        return ["the model has state, which was reset for each sample; --sequence carries it on"]
    return []


def signature_notes(runner: Runner) -> list[str]:
    """A note on the entry points that a check leaves out, unless the user has chosen one."""
    others = [quoted(s.key) for s in runner.runtime.model.signatures if s.subgraph != runner.subgraph_index]
    note = f"this says nothing of the model's signature(s) {', '.join(others)}; --signature picks one"
    return [note] if others and isinstance(runner, Interpreter) else []


def run_samples(runner: Runner, batches: Iterable[Batch], sequence: bool = False) -> Iterator[Batch]:
    """The outputs of every sample, in order. The interpreter's own state is left as it is.

    Each sample starts from fresh state or, in a `sequence`, from the state that the one before it left,
    unless it starts another recording.
    """
    return (outputs for _, outputs in run_paired(runner, batches, sequence))


def run_paired(
    runner: Runner, batches: Iterable[Batch], sequence: bool = False
) -> Iterator[tuple[Batch, Batch]]:
    """`run_samples`, with each batch of outputs beside its inputs."""
    start = 0
    with restoring(runner.runtime.state_buffers, always=True):
        for batch in batches:
            for inputs, outputs in run_in_parts(runner, batch, start, sequence):
                yield inputs, outputs
                start += inputs.size


def run_in_parts(runner: Runner, batch: Batch, start: int, sequence: bool) -> Iterator[tuple[Batch, Batch]]:
    """A batch that begins with sample `start`, in parts whose outputs stack and fit in memory."""
    if batch.restarts or not start:
        reset(runner.runtime.state_buffers())
    stored = sum(math.prod(info.shape) for info in runner.inputs)
    growth = sum(stack.size for stack in batch.arrays) // max(stored * batch.size, 1)
    step = batch_size(runner, growth * sum(math.prod(info.shape) for info in runner.outputs))
    for first in range(0, batch.size, step):
        part = batch.rows(first, min(first + step, batch.size))
        outputs = None if sequence else _run_at_once(runner, part)
        if outputs is None:
            yield from _stacked(part, _run_each(runner, part, start + first, sequence))
        else:
            yield part, outputs


def _run_at_once(runner: Runner, batch: Batch) -> Batch | None:
    try:
        return Batch(batch.size, runner.run_batch(*batch.arrays))
    except InputError:
        return None  # one at a time, either the outputs need not stack or the error can name its sample


def _run_each(runner: Runner, batch: Batch, start: int, sequence: bool) -> list[Arrays]:
    results: list[Arrays] = []
    try:
        for sample in batch.samples():
            if not sequence:
                reset(runner.runtime.state_buffers())
            results.append(runner.run(*sample))
    except InputError as error:
        raise InputError(f"sample {start + len(results)}: {error}") from None
    return results


def _stacked(inputs: Batch, results: list[Arrays]) -> Iterator[tuple[Batch, Batch]]:
    start = 0
    for _, alike in itertools.groupby(results, lambda arrays: [array.shape for array in arrays]):
        rows = list(alike)
        stacks = tuple(np.array(column) for column in zip(*rows, strict=True))
        yield inputs.rows(start, start + len(rows)), Batch(len(rows), stacks)
        start += len(rows)
