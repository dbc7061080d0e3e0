"""Scores one or two models on a task other than classifying."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from circlet.errors import InputError
from circlet.workbench.evaluation import masks, objects, poses, values
from circlet.workbench.evaluation.report import Job, Report
from circlet.workbench.tasks import Task
from circlet.workbench.tasks.keypoints import Keypoints

_SCORERS: dict[str, Callable[[Any, Job], Report]] = {
    "regression": values.score_regression,
    "reconstruction": values.score_reconstruction,
    "ssd": objects.score_detector,
    "yolo": objects.score_detector,
    "fomo": objects.score_detector,
    "mask": masks.score_masks,
    "keypoints": poses.score_poses,
}


def score(tasks: list[Task], jobs: list[Job]) -> Report:
    """The report on the first task, against any second."""
    first = tasks[0]
    if first.labels and tasks[-1].labels and first.labels != tasks[-1].labels:
        raise InputError(
            "the two models' metadata label their classes differently; if they agree, pass --labels"
        )
    if first.name == "keypoints" and jobs[0].request.source is None and len(tasks) > 1:
        reports = [poses.compare_poses(cast("list[Keypoints]", tasks), jobs)]
    else:
        tasks[-1].labels = first.labels = first.labels or tasks[-1].labels
        reports = list(map(_SCORERS[first.name], tasks, jobs))
    found, *others = reports
    if others and others[0].samples != found.samples:
        raise InputError("the two models cut the data into different numbers of samples")
    notes = [*(note for job in jobs for note in job.run.notes()), *first.notes, *found.notes]
    return replace(
        found,
        against=next(iter(others), None),
        notes=[*dict.fromkeys(notes)],
        paths=jobs[0].run.samples.paths,
    )
