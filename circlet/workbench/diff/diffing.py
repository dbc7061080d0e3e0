"""Compares a model with another model, or with a device's dump."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeAlias

from numpy.typing import ArrayLike

from circlet.errors import InputError, quoted
from circlet.interpreter.interpreter import ModelSource
from circlet.interpreter.runner import Runner
from circlet.pal.interface import restoring
from circlet.schema import TensorType
from circlet.workbench.comparing.shared_inputs import choose_samples, pair_positions
from circlet.workbench.diff.comparison import Comparison, Progress
from circlet.workbench.diff.dumps.dump import Dump, DumpValues
from circlet.workbench.diff.dumps.streams import open_streams
from circlet.workbench.diff.known_causes import known_causes
from circlet.workbench.diff.matching import Match, closest_outputs, match_layers
from circlet.workbench.diff.report import Diff, Layer, Tolerance
from circlet.workbench.diff.runs import RunPair, traced_runs
from circlet.workbench.files import Path
from circlet.workbench.inputs import Samples, read_samples
from circlet.workbench.running import as_runner, signature_notes, state_notes
from circlet.workbench.tflite_micro.nodes import scale_count

SampleSource: TypeAlias = Path | Iterable[Sequence[ArrayLike]]


def diff(
    a: Runner | ModelSource,
    b: Runner | ModelSource,
    samples: SampleSource,
    *,
    source: Runner | None = None,
    tolerance: Tolerance = Tolerance(),  # noqa: B008 - immutable
    sequence: bool = False,
    progress: Progress = lambda count: None,
) -> Diff:
    """Compare `b` with the reference `a`: models, interpreters or signatures. State is left as it is.

    Args:
        samples: a file or folder; or samples that each have one array for each input of `source`: its
            codes, or real values as floats.
        source: `a` (the default) or `b`.
        sequence: carry state from each sample to the next, as samples from a front end always do.
        progress: called with each number of samples done.
    """
    a, b = as_runner(a), as_runner(b)
    if isinstance(samples, str | os.PathLike):
        path = samples
        samples, source = choose_samples(a, b, lambda runner: read_samples(runner, [path]))
    sequence = sequence or (isinstance(samples, Samples) and samples.is_sequence)
    if sequence and a.runtime is b.runtime:
        raise InputError("a sequence needs two interpreters, each with its own state")
    with (
        restoring(a.runtime.state_buffers, always=True),
        restoring(b.runtime.state_buffers, always=True),
    ):
        runs = traced_runs([a, b], source or a, samples, sequence)
        chunks = (RunPair(inputs, *sides) for inputs, sides in runs)
        first = next(chunks)
        matches = match_layers(a, b, first.a, first.b)
        # An output must be compared, so even a pair that merely resembles each other decides.
        outputs = {info.index for info in a.outputs}
        matches |= {index: Match(match.tensor) for index, match in matches.items() if match.tensor in outputs}
        # Only a model with another number of outputs may be a part of B, and end inside it.
        ends = [info.index for info in b.outputs] if len(a.outputs) == len(b.outputs) else matches
        for output in a.outputs:
            if Match(output.index) not in map(matches.get, ends):
                raise InputError(
                    f"B computes nothing like A's output {quoted(output.name)}; to compare a part of a "
                    "model with the whole, give the part as A"
                )
        comparison = Comparison(a, b, b.graph.tensors, matches, tolerance, sequence)
        found = comparison.over(chain([first], chunks), progress)
    notes = *_run_notes(a, samples, sequence), *found.notes, *_model_notes(a, b, first, found)
    return replace(found, notes=notes)


def diff_dump(
    model: Runner | ModelSource,
    dump: Path,
    samples: SampleSource,
    *,
    tolerance: Tolerance = Tolerance(),  # noqa: B008 - immutable
    sequence: bool = False,
    partial: bool = False,
    values: DumpValues | None = None,
    progress: Progress = lambda count: None,
) -> Diff:
    """`diff` against the tensors that a device dumped while it ran the same model on the same samples.

    Args:
        partial: let it pass although a tensor or its decimals are cut short, or numbers belong to no layer.
        values: what the numbers for a quantized tensor are, "codes" or "real", if they do not show it.

    Raises:
        InputError: nothing that was read differs, but the evidence is not complete.
    """
    runner = as_runner(model)
    if isinstance(samples, str | os.PathLike):
        samples = read_samples(runner, [samples])
    if isinstance(samples, Samples):
        count, files = sum(batch.size for batch in samples.batches()), samples.paths
        sequence = sequence or samples.is_sequence
    else:
        samples = list(samples)
        count, files = len(samples), ()
    with restoring(runner.runtime.state_buffers, always=True):
        runs = traced_runs([runner], runner, samples, sequence)
        first_run = next(runs)
        sizes = {index: stack[0].size for index, stack in first_run[1][0].items()}
        with open_streams(dump, runner, sizes, count, files) as (streams, unread):
            dumped = Dump(streams, unread, runner, count, partial, values, tolerance)
            chunks = (
                pair for inputs, (ours,) in chain([first_run], runs) for pair in dumped.beside(inputs, ours)
            )
            first = next(chunks)
            matches = {index: Match(index) for index in streams}
            comparison = Comparison(
                runner, runner, dumped.tensors, matches, tolerance, sequence, is_dump=True
            )
            found = comparison.over(chain([first], chunks), progress)
    notes = dumped.finish(found.passed)
    if found.first_divergence is not None:
        found = replace(found, known_causes=known_causes(runner, found.first_divergence.b.tensor, matches))
    return replace(found, only_in_b=(), notes=(*_run_notes(runner, samples, sequence), *notes, *found.notes))


def _run_notes(runner: Runner, samples: object, sequence: bool) -> Iterable[str]:
    notes = samples.notes() + state_notes(runner, samples, sequence) if isinstance(samples, Samples) else []
    return dict.fromkeys(notes + signature_notes(runner))


def _model_notes(a: Runner, b: Runner, first: RunPair, found: Diff) -> Iterator[str]:
    """How the two files differ in ways that the table does not show."""
    for side in ("inputs", "outputs"):
        if (order := pair_positions(a, b, side)) and order != sorted(order):
            yield f"B has its {side} in another order: by their names, they are A's {side} {order}"
    if len(a.outputs) != len(b.outputs):
        yield f"A has {len(a.outputs)} output(s) and B {len(b.outputs)}, so any layer of B may stand for one"
    if any(layer.is_output and layer.diverges for layer in found.layers):
        order = closest_outputs(a, b, first.a, first.b)
        if order and order != pair_positions(a, b, "outputs"):
            yield f"B seems to have its outputs in another order: by their values, they are A's {order}"
    at = found.first_divergence
    is_strict = (
        at and at.first_difference and at.first_difference.index is not None and at.a.type == at.b.type
    )
    if at and is_strict and _weight_types(a, at.a) != _weight_types(b, at.b):
        yield "the two sides store their weights in other ways; --min-sqnr 15 would allow for that"


def _weight_types(runner: Runner, layer: Layer) -> set[tuple[TensorType, bool]]:
    """The type of each tensor that a node reads, before any DEQUANTIZE, and whether it is per channel."""
    graph = runner.graph.subgraph
    read = set(graph.operators[layer.node].inputs if layer.node is not None else ())
    for bound in reversed(runner.graph.operators):
        if bound.is_folded and read.intersection(bound.operator.outputs):
            read.update(bound.operator.inputs)
    return {(graph.tensors[i].type, scale_count(graph.tensors[i]) > 1) for i in read if i >= 0}
