"""Scores detectors against COCO's JSON: boxes by mAP, and FOMO's centres by F1."""

from __future__ import annotations

from collections import Counter

import numpy as np

from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.coco import Annotations, Record, require_pycocotools
from circlet.workbench.evaluation.metrics import ratio
from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.tasks.objects import ObjectDetector, Objects, overlaps

_WEAKEST = 0.001
"""mAP ranks every object, however weak, and those below this no longer move it."""
_LEAST_OVERLAP = 0.5
_FARTHEST_CENTRE = 0.2
"""As a fraction of the input's sides, as in Edge Impulse's own scoring."""


def score_detector(task: ObjectDetector, run: Run) -> Report:
    has_boxes, truth = task.name != "fomo", Annotations(run)
    if has_boxes:
        require_pycocotools()
    categories = truth.category_ids(task.labels, range(task.first_class, task.classes))
    records: list[Record] = []
    hits, false, missed = Counter[int](), Counter[int](), Counter[int]()
    mistakes, unlisted = [], 0
    for sample, (arrays, placement) in enumerate(run.pictures(task)):
        truth.check(sample, placement)
        found = task.find(arrays, placement, min(_WEAKEST, task.threshold) if has_boxes else task.threshold)
        is_listed = np.array([number in categories for number in found.classes.tolist()], bool)
        unlisted += int((found.scores[~is_listed] > task.threshold).sum())
        found = found.take(is_listed)
        found = found._replace(classes=np.array([categories[n] for n in found.classes.tolist()], np.int64))
        records += _records(found, sample) if has_boxes else ()
        strong = found.take(found.scores > task.threshold)
        outcome = _matched(strong, truth.of_picture[sample], placement, has_boxes)
        for counter, classes in zip((hits, false, missed), outcome, strict=True):
            counter.update(classes)
        mistakes.append(list(map(len, outcome)))
    metrics, precisions = truth.average_precisions(records, "bbox") if has_boxes else ({}, {})
    metrics |= _rates(hits.total(), false.total(), missed.total())
    metrics |= {
        "false_positives": false.total(),
        "false_negatives": missed.total() if hits or missed else None,
    }
    by_class = [
        {"label": name, "objects": hits[n] + missed[n]}
        | ({"ap": precisions.get(n)} if has_boxes else {})
        | _rates(hits[n], false[n], missed[n])
        for n, name in truth.categories.items()
        if hits[n] + missed[n] + false[n]
    ]
    counts = np.array(mistakes).T
    columns = {"found": counts[0], "false": counts[1], "missed": counts[2], "mistakes": counts[1] + counts[2]}
    notes = truth.notes
    notes += [f"left out {unlisted:,} object(s) of classes that the truth does not list"] * (unlisted > 0)
    names, badness = run.samples.file_paths, columns["mistakes"]
    return Report(task.name, metrics, names, columns, badness, by_class, task.threshold, notes=notes)


def _records(found: Objects, sample: int) -> list[Record]:
    boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).tolist()
    return [
        {"image_id": sample, "category_id": kind, "score": score, "bbox": box, "area": abs(box[2] * box[3])}
        for box, kind, score in zip(boxes, found.classes.tolist(), found.scores.tolist(), strict=True)
    ]


def _matched(
    found: Objects, annotations: list[Record], placement: Placement, by_overlap: bool
) -> tuple[list[int], list[int], list[int]]:
    """The categories of the hits, of the false objects and of the missed ones.

    The strongest object takes the closest true one that is still free. A crowd is never missed, and excuses
    any object whose centre lies in it.
    """
    boxes = np.array([each["bbox"] for each in annotations]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    classes = np.array([each["category_id"] for each in annotations], np.int64)
    is_crowd = np.array([each["iscrowd"] for each in annotations], bool)
    is_free, hits, false = ~is_crowd, [], []
    centres, sides = _centres(found.boxes), np.subtract(placement.box[2:], placement.box[:2])
    if by_overlap:  # 0 or more for a pair that matches, and the higher the better
        closeness = overlaps(found.boxes, boxes) - _LEAST_OVERLAP
    else:
        closeness = _FARTHEST_CENTRE - np.linalg.norm((centres[:, None] - _centres(boxes)) / sides, axis=2)
    for category, centre, figures in zip(found.classes.tolist(), centres, closeness, strict=True):
        figures = np.where(is_free & (classes == category), figures, -1)
        if len(figures) and figures.max() >= 0:
            is_free[figures.argmax()] = False
            hits.append(category)
        else:
            crowds = boxes[is_crowd & (classes == category)]
            if not ((crowds[:, :2] <= centre) & (centre <= crowds[:, 2:])).all(axis=1).any():
                false.append(category)
    return hits, false, classes[is_free].tolist()


def _centres(boxes: Array) -> Array:
    return np.asarray((boxes[:, :2] + boxes[:, 2:]) / 2)


def _rates(hits: int, false: int, missed: int) -> dict[str, float | None]:
    return {
        "f1": ratio(2 * hits, 2 * hits + false + missed),
        "precision": ratio(hits, hits + false),
        "recall": ratio(hits, hits + missed),
    }
