"""Runs one or two models over the same data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.comparing.shared_inputs import input_converter
from circlet.workbench.inputs import Batch, ReadOptions, Samples, read_samples
from circlet.workbench.inputs.binding import Sources
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.running import run_paired, state_notes
from circlet.workbench.tasks.task import PictureTask, placements_of


class Run(NamedTuple):
    """One model's pass over the data."""

    runner: Runner
    samples: Samples
    reader: Runner
    """The model that `samples` are read for."""
    sequence: bool
    advance: Callable[[int], None]

    def batches(self) -> Iterator[tuple[Batch, Batch]]:
        """Each batch of inputs, with its outputs."""
        batches = self.samples.batches()
        if self.reader is not self.runner:
            convert = input_converter(self.reader, self.runner)
            batches = (batch._replace(arrays=convert(batch.arrays)) for batch in batches)
        for inputs, outputs in run_paired(self.runner, batches, self.sequence or self.samples.is_sequence):
            yield inputs, outputs
            self.advance(outputs.size)

    def pictures(self, task: PictureTask) -> Iterator[tuple[Sequence[Array], Placement]]:
        """The real values of each sample's outputs, and where the input lay in its picture."""
        count = 0
        for _, outputs in self.batches():
            yield from task.placed(outputs, placements_of(self.samples, count, outputs.size))
            count += outputs.size

    def names(self, counts: Sequence[int]) -> list[str]:
        """What to call each result of a finished pass, which had `counts` of them for each sample."""
        samples = self.samples
        names = list(map(samples.title if samples.are_recordings else samples.name, range(len(counts))))
        if max(counts) == 1:
            return names
        pairs = zip(names, counts, strict=True)
        return [f"{name}[{row}]" if samples.is_stack else f"{row}" for name, n in pairs for row in range(n)]

    def notes(self) -> list[str]:
        shared = ["one model's inputs were read from the data, and the other got their real values"]
        states = state_notes(self.runner, self.samples, self.sequence)
        return [*(shared if self.reader is not self.runner else ()), *states, *self.samples.notes()]


def plan_runs(
    runners: Sequence[Runner],
    data: Sources,
    options: ReadOptions,
    truth: tuple[str | None, str | None],
    sequence: bool,
    progress: Callable[[int, int], None],
) -> list[Run]:
    """Each model reads the files for itself, as it would alone, unless they have a meaning for only one of
    the two: its codes, or pixels whose range only its scale shows.
    """
    read: dict[Runner, Samples] = {}
    errors = []
    for runner in runners:
        try:
            read[runner] = read_samples(runner, data, options, truth=truth)
        except InputError as error:
            errors.append(error)
    shapes = {tuple(info.shape for info in runner.inputs) for runner in runners}
    if not read or (errors and len(shapes) > 1):
        raise errors[0]
    paths = [file.path for file in next(iter(read.values())).files if file.key is None]
    if len(set(paths)) < len(paths):
        raise InputError(f"{quoted(Counter(paths).most_common(1)[0][0])} is in the data twice")
    source = next((runner for runner in read if errors or read[runner].are_codes), None)
    total = len(runners) * next(iter(read.values())).expected
    return [
        Run(runner, read[source or runner], source or runner, sequence, lambda done: progress(done, total))
        for runner in runners
    ]
