"""Scores one or two models on a task other than classifying."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from circlet.errors import InputError
from circlet.workbench.evaluation import masks, objects, poses, values
from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.tasks import Task
from circlet.workbench.tasks.keypoints import Keypoints

_SCORERS: dict[str, Callable[[Any, Run], Report]] = {
    "regression": values.score_regression,
    "reconstruction": values.score_reconstruction,
    "ssd": objects.score_detector,
    "yolo": objects.score_detector,
    "fomo": objects.score_detector,
    "mask": masks.score_masks,
    "keypoints": poses.score_poses,
}


def score(tasks: list[Task], runs: list[Run]) -> list[Report]:
    """A report on each model, or a single one if the second model stands for the truth."""
    first = tasks[0]
    if first.name == "keypoints" and first.options.threshold is not None:
        raise InputError("--threshold would have no effect, since every point is scored")
    if first.name == "keypoints" and runs[0].request.source is None and len(tasks) > 1:
        return [poses.compare_poses(cast("list[Keypoints]", tasks), runs)]
    tasks[-1].labels = first.labels = first.labels or tasks[-1].labels
    return list(map(_SCORERS[first.name], tasks, runs))
