"""Scores a pose model against COCO's keypoints, or against another model's."""

from __future__ import annotations

from itertools import chain

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.coco import Annotations, Record, require_pycocotools
from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.outputs.labels import folded
from circlet.workbench.tasks.keypoints import BODY, Keypoints


def score_poses(task: Keypoints, run: Run) -> Report:
    truth = Annotations(run)
    require_pycocotools()
    people = [[person for person in picture if person["num_keypoints"]] for picture in truth.of_picture]
    kinds = {(person["category_id"], len(person["keypoints"])) for person in chain(*people)}
    if task.count != len(BODY) or [length for _, length in kinds] != [len(BODY)]:
        raise InputError(f"the model and one category of the truth must have COCO's {len(BODY)} keypoints")
    ((category, _),) = kinds
    # A labelling tool lists the points in the order in which its user drew the skeleton.
    listed, wanted = [folded(str(name)) for name in truth.point_names[category]], list(map(folded, BODY))
    order = list(map(listed.index, wanted)) if sorted(listed) == sorted(wanted) else range(len(BODY))
    for each in chain(*truth.of_picture):  # pycocotools reads the points even of a person who has none
        each["keypoints"] = each["keypoints"][order].ravel() if each["num_keypoints"] else [0] * 3 * len(BODY)
    records, distances = list[Record](), []
    for sample, (arrays, placement) in enumerate(run.pictures(task)):
        truth.check(sample, placement)
        points = task.points(arrays, placement)
        found = {"image_id": sample, "category_id": category, "keypoints": points.ravel()}
        records.append(found | {"score": points[:, 2].mean(), "area": np.ptp(points[:, :2], axis=0).prod()})
        true = (np.reshape(each["keypoints"], (-1, 3)) for each in people[sample])
        distances.append(
            min((_distance(points[each[:, 2] > 0], each[each[:, 2] > 0]) for each in true), default=0)
        )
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
