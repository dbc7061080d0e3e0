"""What `circlet run` makes of the outputs, if it is asked for more than their values."""

from __future__ import annotations

import argparse
from contextlib import suppress
from typing import Any

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.workbench.files.strict_json import dumps
from circlet.workbench.inputs import Batch, Samples
from circlet.workbench.outputs.averaging import MovingAverage
from circlet.workbench.outputs.classifier import Classifier, Ranking
from circlet.workbench.outputs.detections import Detector
from circlet.workbench.outputs.writers import json_records
from circlet.workbench.tasks import Outcome, Task, TaskOptions, choose_task

_DEFAULT_TOP = 5
_SHOWN_ROWS = 100
_MEANING_FLAGS = ("task", "draw", "average", *TaskOptions._fields)


def is_asked_for(args: argparse.Namespace) -> bool:
    return any(getattr(args, flag) is not None for flag in _MEANING_FLAGS)


def choose_presenter(args: argparse.Namespace, runner: Runner, samples: Samples) -> Presenter | None:
    """The presenter that the flags and the model call for. None shows the outputs as they are."""
    wants_values = args.output is not None or args.output_prefix is not None or args.dequantize
    if args.task == "none":
        if flags := [flag for flag in _MEANING_FLAGS[1:] if getattr(args, flag) is not None]:
            raise InputError(f"--{flags[0]} would have no effect on --task none")
        return None
    options = TaskOptions(*(getattr(args, flag) for flag in TaskOptions._fields))
    if (is_asked_for(args) or not wants_values) and (task := choose_task(runner, args.task, options)):
        if args.average is not None:
            raise InputError(f"--average would have no effect on --task {task.name}")
        return TaskPresenter(task, samples)
    # The scores of a recording are a series in time, which a summary would hide.
    is_series = samples.is_sliding and samples.is_stack and args.output is None and args.output_prefix is None
    is_series = is_series and not args.json and len(runner.outputs) == 1
    if is_asked_for(args):
        return ClassPresenter(args, runner, samples)
    if is_series and np.prod(runner.outputs[0].shape) <= _DEFAULT_TOP:
        with suppress(InputError):  # it is no classifier, and nobody said that it was
            return ClassPresenter(args, runner, samples)
    return None


class Presenter:
    """Shows what the outputs mean. It takes each batch in turn, and then gives it as text or JSON."""

    detector: Detector | None = None

    def take(self, start: int, inputs: Batch, outputs: Batch) -> None:
        """Move on to the batch that begins with sample `start`."""
        raise NotImplementedError

    def lines(self, names: list[str]) -> list[str]:
        """Text for the samples of these names."""
        raise NotImplementedError

    def table(self) -> list[dict[str, Any]]:
        """The rows of a table for a lone sample. Empty if `lines` says it all."""
        raise NotImplementedError

    def members(self) -> list[str]:
        """For each sample, members of a JSON object. Empty if the samples have nothing of their own."""
        raise NotImplementedError

    def results(self) -> list[Outcome]:
        """Each sample's outcome, for --draw."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        raise NotImplementedError


class TaskPresenter(Presenter):
    def __init__(self, task: Task, samples: Samples) -> None:
        self._task, self._samples = task, samples

    def take(self, start: int, inputs: Batch, outputs: Batch) -> None:
        self._results = self._task.results(inputs, outputs, self._samples, start)

    def lines(self, names: list[str]) -> list[str]:
        if not self._samples.is_stack:
            return [self._results[0].summary]
        return [f"{name}: {result.summary}" for name, result in zip(names, self._results, strict=True)]

    def table(self) -> list[dict[str, Any]]:
        corners, rows = ("left", "top", "right", "bottom"), self._results[0].rows
        return [
            {key: cell for key, cell in row.items() if cell is not None and key != "box"}
            | dict(zip(corners, map(round, row.get("box", ())), strict=False))
            for row in rows
        ]

    def members(self) -> list[str]:
        return [dumps(result.fields)[1:-1] for result in self._results]

    def results(self) -> list[Outcome]:
        return self._results

    def notes(self) -> list[str]:
        return self._task.notes


class ClassPresenter(Presenter):
    """The best classes, or the detections above a threshold, or both."""

    def __init__(self, args: argparse.Namespace, runner: Runner, samples: Samples) -> None:
        self._classifier, self._samples = Classifier(runner, args.labels, args.scores), samples
        self._top = args.top or (_DEFAULT_TOP if args.threshold is None or args.draw else None)
        self._average = args.average and MovingAverage(args.average, samples)
        if args.average and self._classifier.is_index:
            raise InputError("--average needs scores, but the model gives a class index")
        if args.threshold is not None:
            self.detector = Detector(self._classifier, samples, args.threshold)
        self._shows_all = args.all
        self._ranking: Ranking | None = None
        self._is_bare = self._classifier.classes == 1 and self._classifier.labels is None

    def take(self, start: int, inputs: Batch, outputs: Batch) -> None:
        classifier, stack = self._classifier, outputs.arrays[self._classifier.position]
        smoothed = self._average(classifier.scores(outputs.arrays)) if self._average else None
        if self._top:
            self._ranking = classifier.rank(outputs.arrays, self._top, smoothed)
            # The rows of a batch axis are samples to the user. Those of a map are not.
            self._is_map = stack.ndim > 3 and self._ranking.classes.shape[1] > stack.shape[1]
        if self.detector is not None:
            self.detector.add(classifier.scores(outputs.arrays) if smoothed is None else smoothed)

    def lines(self, names: list[str]) -> list[str]:
        if self._ranking is None:
            return []
        rows = self._ranking.classes.shape[1]
        if rows == 1:
            return list(map("{}: {}".format, names, self._summaries(1)))
        shown = min(rows, _SHOWN_ROWS) if self._is_map and not self._shows_all else rows
        summaries, lines = iter(self._summaries(shown)), []
        for name in names:
            place = f"{name.replace('%', '%%')}[%d]" if self._samples.is_stack else "%d"
            lines += [f"{place % row}: {next(summaries)}" for row in range(shown)]
            lines += [f"... and {rows - shown:,} more rows, which --all shows"] * (shown < rows)
        return lines

    def table(self) -> list[dict[str, Any]]:
        if self._ranking is None or self._ranking.classes.shape[1] > 1:
            return []
        classes, scores = (array[0, 0] for array in self._ranking)
        columns = {"class": classes.tolist()} if not self._is_bare else {}
        columns["score"] = scores.astype(float).tolist()
        if self._classifier.labels is not None:
            columns["label"] = self._classifier.names(classes).tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def members(self) -> list[str]:
        if self._ranking is None:
            return []
        arrays = self._ranking._asdict()
        if self._classifier.labels is not None:
            arrays["labels"] = self._classifier.names(self._ranking.classes)
        stacks = tuple(array[:, 0] if array.shape[1] == 1 else array for array in arrays.values())
        return [f'"top": {record}' for record in json_records(list(arrays), Batch(len(stacks[0]), stacks))]

    def results(self) -> list[Outcome]:
        return [Outcome({}, summary) for summary in self._summaries(1, most=1)]

    def notes(self) -> list[str]:
        return [*self._classifier.notes, *(self._average.notes() if self._average else ())]

    def _summaries(self, rows: int, most: int | None = None) -> list[str]:
        """The best classes in the first `rows` of each sample."""
        assert self._ranking is not None
        classes, scores = (array[:, :rows, :most] for array in self._ranking)
        cells = np.empty((len(classes) * rows, 2 * (k := classes.shape[2])), object)
        cells[:, ::2], cells[:, 1::2] = self._classifier.names(classes).reshape(-1, k), scores.reshape(-1, k)
        line = ", ".join(["%.0s%.4g" if self._is_bare else "%s %.4g"] * k)
        return ("\n".join([line] * len(cells)) % tuple(cells.flat)).split("\n")
