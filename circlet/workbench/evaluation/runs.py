"""Runs one or two models over the same data."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.comparing.shared_inputs import input_converter
from circlet.workbench.evaluation.truth import Truth, TruthRequest, read_truth
from circlet.workbench.evaluation.truth_tables import IsHeading
from circlet.workbench.inputs import Batch, Samples, read_samples
from circlet.workbench.inputs.binding import Sources
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.inputs.windows import Windows
from circlet.workbench.running import run_paired, state_notes
from circlet.workbench.tasks.task import PictureTask


@dataclass
class Run:
    """One model's pass over the data, and where the truth about that data is."""

    runner: Runner
    samples: Samples
    reader: Runner
    """The model that `samples` are read for."""
    request: TruthRequest
    sequence: bool
    advance: Callable[[int], None]
    counts: list[int] = field(default_factory=list)
    """The number of results in each sample so far, since an open batch axis takes many at once."""

    def rows(self, results: Callable[[Batch, Batch], Array]) -> Iterator[Array]:
        """Each batch's `results`, made from its inputs and outputs as [samples, rows, values], as a table."""
        for inputs, outputs in self._batches():
            stack = results(inputs, outputs)
            self.counts += [stack.shape[1]] * outputs.size
            yield stack.reshape(-1, stack.shape[2])

    def pictures(self, task: PictureTask) -> Iterator[tuple[Sequence[Array], Placement]]:
        """The real values of each sample's outputs, and where the input lay in its picture."""
        self.request.refuse_window_truth()
        for _, outputs in self._batches():
            yield from task.placed(outputs, self.samples, len(self.counts))
            self.counts += [1] * outputs.size

    def truth(self, is_heading: IsHeading = lambda column: True) -> Truth:
        truth, paths = (
            read_truth(self.request, self.runner, self.samples, is_heading),
            self.samples.file_paths,
        )
        first = quoted(", ".join(map(os.path.basename, paths[:3])))
        note = f"matched the truth to the files in their order, with 9 before 10: {first}..."
        return truth if truth.rows_are or len(paths) < 2 else truth._replace(notes=[*truth.notes, note])

    def truth_rows(self, truth: Truth) -> tuple[Array, bool]:
        """For each result of a finished pass, its row of the truth; and whether the rows are files."""
        samples, total, rows = self.samples, sum(self.counts), len(truth.values)
        has_files = len(samples.files) > 1 or samples.are_recordings or samples.is_sliding
        if truth.rows_are == "files" or (truth.rows_are is None and has_files and rows == len(samples.files)):
            is_one_each = len(self.counts) == rows
            sources = [n if is_one_each else samples.origin(n).source for n in range(len(self.counts))]
            if sources[-1] >= rows:
                raise InputError("the truth has an answer for each file, but the data has arrays too")
            self.request.refuse_window_truth()
            return np.repeat(sources, self.counts), True
        if rows == total:
            self.request.refuse_window_truth()
            return np.arange(total), False
        cuts = [*samples.windows]
        if (rows, total) != (sum(cut.rows for cut in cuts), sum(cut.count for cut in cuts)):
            raise InputError(f"the truth has {rows:,} answer(s), but the data has {total:,} sample(s)")
        return self._window_rows(truth.values.reshape(rows, -1), cuts), False

    def _window_rows(self, answers: Array, cuts: Sequence[Windows]) -> Array:
        """For each window over logs that have an answer for each row, a row that has the window's answer."""
        starts = accumulate((cut.rows for cut in cuts), initial=0)
        first = np.hstack([next(starts) + cut.hop * np.arange(cut.count) for cut in cuts])
        last: Array = first + np.hstack([np.full(cut.count, cut.length - 1) for cut in cuts])
        changes = np.cumsum([0, *(answers[1:] != answers[:-1]).any(axis=1)])
        mixed = np.flatnonzero(changes[first] != changes[last])
        if not len(mixed) or self.request.window_truth == "last":
            return last
        if self.request.window_truth != "majority":
            raise InputError(
                f"the truth changes within the rows of {quoted(self.samples.file_name(int(mixed[0])))}; "
                "say which counts, as in training, with --window-truth last or --window-truth majority"
            )
        _, examples, kinds = np.unique(answers, axis=0, return_index=True, return_inverse=True)
        for n in mixed:  # of a tie the lowest wins, as in scipy.stats.mode
            last[n] = examples[np.bincount(kinds[first[n] : last[n] + 1].ravel()).argmax()]
        return last

    def names(self) -> list[str]:
        """What to call each result of a finished pass."""
        samples, counts = self.samples, self.counts
        names = list(map(samples.title if samples.are_recordings else samples.name, range(len(counts))))
        if max(counts) == 1:
            return names
        pairs = zip(names, counts, strict=True)
        return [f"{name}[{row}]" if samples.is_stack else f"{row}" for name, n in pairs for row in range(n)]

    def notes(self) -> list[str]:
        shared = ["one model's inputs were read from the data, and the other got their real values"]
        states = state_notes(self.runner, self.samples, self.sequence)
        return [*(shared if self.reader is not self.runner else ()), *states, *self.samples.notes()]

    def _batches(self) -> Iterator[tuple[Batch, Batch]]:
        """Each batch of inputs, with its outputs."""
        batches = self.samples.batches()
        if self.reader is not self.runner:
            convert = input_converter(self.reader, self.runner)
            batches = (batch._replace(arrays=convert(batch.arrays)) for batch in batches)
        for inputs, outputs in run_paired(self.runner, batches, self.sequence or self.samples.is_sequence):
            yield inputs, outputs
            self.advance(outputs.size)


def plan_runs(
    runners: Sequence[Runner],
    data: Sources,
    request: TruthRequest,
    sequence: bool,
    progress: Callable[[int, int], None],
) -> list[Run]:
    """A run for each model.

    Each model reads the files for itself, as it would alone, unless they have a meaning for only one of
    the two: its codes, or pixels whose range only its scale shows.
    """
    if request.source is None:
        request.refuse_match()
    read: dict[Runner, Samples] = {}
    errors, truth = [], request.locate()
    for runner in runners:
        try:
            read[runner] = read_samples(runner, data, request.options, truth=truth)
        except InputError as error:
            errors.append(error)
    shapes = {tuple(info.shape for info in runner.inputs) for runner in runners}
    if not read or (errors and len(shapes) > 1):
        raise errors[0]
    files = next(iter(read.values())).files
    if len(set(files)) < len(files):
        raise InputError(f"{quoted(Counter(files).most_common(1)[0][0].path)} is in the data twice")
    source = next((runner for runner in read if errors or read[runner].are_codes), None)
    total = len(runners) * next(iter(read.values())).expected
    return [
        Run(each, read[source or each], source or each, request, sequence, lambda done: progress(done, total))
        for each in runners
    ]
