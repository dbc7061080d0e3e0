"""Scores one or two models against the truth about a data set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.workbench.evaluation import classifying
from circlet.workbench.evaluation.decision_rule import decision_rule
from circlet.workbench.evaluation.report import Job, Report
from circlet.workbench.evaluation.results import Evaluation
from circlet.workbench.evaluation.runs import plan_runs
from circlet.workbench.evaluation.true_classes import ClassNames, Meaning
from circlet.workbench.evaluation.truth import TruthRequest, TruthSource
from circlet.workbench.inputs import ReadOptions
from circlet.workbench.inputs.binding import Sources
from circlet.workbench.outputs.labels import Labels
from circlet.workbench.tasks import TaskOptions, choose_task


def evaluate(
    runner: Runner,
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
    against: Runner | None = None,
    sequence: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation | Report:
    """How well `runner` (an Interpreter or one of its signatures) does on `data`.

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
        against: another model, to compare predictions with.
        sequence: carry state from each sample to the next. A front end implies it, for a model with state.
        progress: called with each number of samples done, and with how many are expected in all.
    """
    options, request = options or ReadOptions(), TruthRequest(truth, match, partial)
    runners = [runner] if against is None else [runner, against]
    settings = TaskOptions(labels, scores, threshold, top, iou, anchors)
    if chosen := choose_task(runner, task, settings):
        from circlet.workbench.evaluation.scoring import score  # a classifier needs none of the tasks

        if top is not None or average != 1 or truth_as is not None:
            raise InputError(f"--top, --average and --truth-as would have no effect on --task {chosen.name}")
        # Converters rename outputs, so a name need not hold for the other model's only one.
        theirs = settings._replace(scores=None) if len(runners[-1].outputs) == 1 else settings
        tasks = [chosen] if against is None else [chosen, type(chosen)(against, theirs)]
        runs = plan_runs(runners, data, options, request.locate(), sequence, progress)
        return score(tasks, [Job(run, request, options) for run in runs])
    classifiers = classifying.classifiers_of(runners, labels, scores)
    rules = [decision_rule(each, top, threshold, average) for each in classifiers]
    runs = plan_runs(runners, data, options, request.locate(), sequence, progress)
    names = ClassNames(classifying.class_count(classifiers), classifiers[0].labels, truth_as)
    answers, known = names.read(request, runs[0], options)
    results = [
        classifying.classify(*each, average, answers, known)
        for each in zip(runs, classifiers, rules, strict=True)
    ]
    if results[-1].samples != results[0].samples:
        raise InputError("the two models cut the data into different numbers of samples")
    found, *others = classifying.with_all_classes(results, known)
    notes = [*(note for run in runs for note in run.notes()), *answers.notes, *classifiers[0].notes]
    notes += [*(classifying.order_notes(found) if known.is_alphabetical else ()), *found.notes]
    return replace(found, against=next(iter(others), None), notes=[*dict.fromkeys(notes)])
