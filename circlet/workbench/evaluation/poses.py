"""Scores a pose model against COCO's keypoints, or against another model's."""

from __future__ import annotations

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.coco import Annotations, Record, require_pycocotools
from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.tasks.keypoints import BODY, Keypoints


def score_poses(task: Keypoints, run: Run) -> Report:
    truth = Annotations(run)
    require_pycocotools()
    people: list[list[Record]] = [
        [person for person in picture if person["num_keypoints"]] for picture in truth.of_picture
    ]
    kinds = {(person["category_id"], len(person["keypoints"])) for picture in people for person in picture}
    if task.count != len(BODY) or [length for _, length in kinds] != [3 * len(BODY)]:
        raise InputError(f"the model and one category of the truth must have COCO's {len(BODY)} keypoints")
    ((category, _),) = kinds
    records, distances = list[Record](), []
    for sample, (arrays, placement) in enumerate(run.pictures(task)):
        truth.check(sample, placement)
        points = task.points(arrays, placement)
        found = {
            "keypoints": points.ravel().tolist(),
            "score": points[:, 2].mean(),
            "area": np.ptp(points[:, :2], axis=0).prod(),
        }
        records.append({"image_id": sample, "category_id": category} | found)
        true = (np.reshape(each["keypoints"], (-1, 3)) for each in people[sample])
        distances.append(
            min((_distance(points[each[:, 2] > 0], each[each[:, 2] > 0]) for each in true), default=0)
        )
    for picture in truth.of_picture:  # pycocotools reads the points even of a person who has none
        for each in picture:
            each["keypoints"] = each["keypoints"] or [0] * 3 * len(BODY)
    metrics, errors = truth.average_precisions(records, "keypoints")[0], np.array(distances, np.float64)
    metrics["distance"] = float(errors[list(map(bool, people))].mean())
    names = run.samples.file_paths
    return Report(task.name, metrics, names, {"distance": errors}, errors, notes=truth.notes)


def compare_poses(tasks: list[Keypoints], runs: list[Run]) -> Report:
    """Scores the first model's points, with the second's for the truth."""
    ours, theirs = (
        np.array([task.points(*sample) for sample in run.pictures(task)])
        for task, run in zip(tasks, runs, strict=True)
    )
    if ours.shape != theirs.shape:
        raise InputError("the two models give different numbers of points")
    errors = np.array(list(map(_distance, ours, theirs)))
    metrics, notes = {"distance": float(errors.mean())}, ["took the other model's points for the truth"]
    return Report(tasks[0].name, metrics, runs[0].names(), {"distance": errors}, errors, notes=notes)


def _distance(points: Array, others: Array) -> float:
    """The mean distance between two sets of points, in the picture's pixels."""
    return float(np.linalg.norm(points[:, :2] - others[:, :2], axis=1).mean())
