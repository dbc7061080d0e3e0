"""Scores one or two models against the truth about a data set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from circlet.errors import InputError
from circlet.interpreter.interpreter import ModelSource
from circlet.interpreter.runner import Runner
from circlet.workbench.evaluation.classifying import classifiers_of, classify
from circlet.workbench.evaluation.decision_rule import DecisionRule
from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.results import Evaluation
from circlet.workbench.evaluation.runs import Run, plan_runs
from circlet.workbench.evaluation.true_classes import Meaning
from circlet.workbench.evaluation.truth import TruthRequest, TruthSource, WindowTruth
from circlet.workbench.inputs import ReadOptions
from circlet.workbench.inputs.binding import Sources
from circlet.workbench.outputs.labels import Labels
from circlet.workbench.running import as_runner
from circlet.workbench.tasks import TaskOptions, choose_task

_Found = TypeVar("_Found", Evaluation, Report)


def evaluate(
    runner: Runner | ModelSource,
    data: Sources,
    truth: TruthSource = None,
    *,
    task: str | None = None,
    labels: Labels | None = None,
    scores: str | None = None,
    options: ReadOptions | None = None,
    top: int | None = None,
    threshold: float | None = None,
    average: int = 1,
    iou: float | None = None,
    anchors: Sequence[float] | None = None,
    match: str | None = None,
    partial: bool = False,
    truth_as: Meaning | None = None,
    window_truth: WindowTruth | None = None,
    against: Runner | ModelSource | None = None,
    sequence: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation | Report:
    """How well `runner` (a model, an Interpreter or one of its signatures) does on `data`.

    A classifier gets an `Evaluation`, and any other task a `Report`.

    Args:
        data, options: as `read_samples` takes them.
        truth: the classes as numbers, names or one-hot rows; a file of them, or FILE:KEY; or a column or key
            of the data's own files. Without it, each file's folder or name is its class.
        task: what the outputs mean; one of `tasks.TASKS`. The default is what the model shows, or "classes".
        labels: the names of the model's classes, or a file of them. The default is the model's metadata.
        scores: the output that has the scores, if there are several.
        top: the k of top-k accuracy. The default is 5 for more than 5 classes.
        threshold: for a single score or two classes, class 1 is predicted above this. For another task, the
            score that an object, a pixel or an anomaly must exceed.
        average: how many consecutive scores are averaged first.
        iou, anchors: for detectors; see `TaskOptions`.
        match: the column of the truth that names the files, or "order" to go by position.
        partial: accept rows of the truth that have no file, and files of no known format among the classes.
        truth_as: whether the truth's numbers are labels or indices, where they could be either.
        window_truth: the answer for a sample of several rows, where theirs differ: "last" or "majority".
        against: another model, to compare predictions with.
        sequence: carry state from each sample to the next. A front end implies it, for a model with state.
        progress: called with each number of samples done, and with how many are expected in all.
    """
    request = TruthRequest(truth, match, partial, window_truth, options or ReadOptions())
    runners = [as_runner(model) for model in (runner, against) if model is not None]
    settings = TaskOptions(labels, scores, threshold, top, iou, anchors)
    if chosen := choose_task(runners[0], task, settings):
        from circlet.workbench.evaluation.scoring import score  # a classifier needs none of the tasks

        if top is not None or average != 1 or truth_as is not None:
            raise InputError(f"--top, --average and --truth-as would have no effect on --task {chosen.name}")
        # Converters rename outputs, so a name need not hold for the other model's only one.
        theirs = settings._replace(scores=None) if len(runners[-1].outputs) == 1 else settings
        tasks = [chosen, *(type(chosen)(other, theirs) for other in runners[1:])]
        _require_same_labels(tasks[0].labels, tasks[-1].labels)
        runs = plan_runs(runners, data, request, sequence, progress)
        return _compared(score(tasks, runs), runs, chosen.notes)
    classifiers = classifiers_of(runners, labels, scores)
    _require_same_labels(classifiers[0].labels, classifiers[-1].labels)
    rules = [DecisionRule(each, top, threshold, average) for each in classifiers]
    runs = plan_runs(runners, data, request, sequence, progress)
    return _compared(classify(rules, runs, truth_as), runs)


def _require_same_labels(ours: list[str] | None, theirs: list[str] | None) -> None:
    if ours and theirs and ours != theirs:
        raise InputError(
            "the two models' metadata label their classes differently; if they agree, pass --labels"
        )


def _compared(results: list[_Found], runs: list[Run], notes: Sequence[str] = ()) -> _Found:
    """The first model's result, against any second, with everything that was assumed on the way."""
    found: _Found = results[0]
    if results[-1].samples != found.samples:
        raise InputError("the two models cut the data into different numbers of samples")
    notes = [*dict.fromkeys([*(note for run in runs for note in run.notes()), *notes, *found.notes])]
    against = results[1] if len(results) > 1 else None
    return replace(found, against=against, notes=notes, paths=runs[0].samples.paths)
