"""What detectors have in common: scored boxes, and the suppression of those that overlap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.tasks.task import Outcome, PictureTask, TaskOptions

_SHOWN_OBJECTS = 5
_BLOCK = 64
"""The boxes whose overlaps are worked out together. The best few blocks usually suffice."""
_MOST_WEAK = 100
"""Objects below the threshold fill a picture's list up to this many, which is all that COCO's mAP takes."""


class Objects(NamedTuple):
    """Arrays with a row for each object."""

    boxes: Array
    """Left, top, right and bottom."""
    classes: Array
    scores: Array

    def take(self, rows: Array | slice) -> Objects:
        return Objects(self.boxes[rows], self.classes[rows], self.scores[rows])


class ObjectDetector(PictureTask):
    usual_threshold: ClassVar[float] = 0.5
    first_class: ClassVar[int] = 0
    """1 if class 0 is the background."""
    classes: int
    usual_iou: float | None = None
    """None if the model's boxes need no suppression."""

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        self.threshold = self.usual_threshold if options.threshold is None else options.threshold
        if not 0 <= self.threshold <= 1 or not 0 <= (options.iou or 0) <= 1:
            raise InputError("--threshold and --iou take numbers from 0 to 1 for a detector")

    def candidates(self, arrays: Sequence[Array], least: float) -> Objects:
        """The objects that score above `least`, in any order, with boxes in fractions of the input."""
        raise NotImplementedError

    def find(self, arrays: Sequence[Array], placement: Placement, least: float) -> Objects:
        """The objects that score above `least`, the strongest first, with boxes in the picture's pixels."""
        with np.errstate(over="ignore", invalid="ignore"):
            found = self.candidates(arrays, least)
            found = found.take(np.argsort(-found.scores, kind="stable"))
            if (iou := self.usual_iou if self.options.iou is None else self.options.iou) is not None:
                found = _suppressed(found, iou, self.threshold)
        return found._replace(boxes=placement.to_picture(found.boxes).clip(0, placement.size * 2))

    def result(self, arrays: Sequence[Array], placement: Placement) -> Outcome:
        found = self.find(arrays, placement, self.threshold).take(slice(self.options.top))
        columns = found.classes.tolist(), found.scores.tolist(), found.boxes.round(2).tolist()
        rows = [
            {"class": number, "label": self.label(number), "score": score, "box": box}
            for number, score, box in zip(*columns, strict=True)
        ]
        shown = [
            "{} {:.2f} at [{:.0f} {:.0f} {:.0f} {:.0f}]".format(
                self.title(row["class"]), row["score"], *row["box"]
            )
            for row in rows[:_SHOWN_OBJECTS]
        ]
        shown += [f"and {len(rows) - len(shown):,} more"] * (len(rows) > len(shown))
        return Outcome({"objects": rows}, ", ".join(shown) or f"no object above {self.threshold:g}")


def best_classes(boxes: Array, scores: Array, least: float) -> Objects:
    """The objects whose best class scores above `least`. `boxes` has rows of centre and size."""
    best = scores.max(axis=1)
    (rows,) = np.nonzero(best > least)
    centres, sizes = np.hsplit(boxes[rows].astype(np.float64), 2)
    return Objects(
        np.hstack([centres - sizes / 2, centres + sizes / 2]), scores[rows].argmax(axis=1), best[rows]
    )


def cell_corners(width: int, height: int) -> Array:
    """The column and row of each cell of a grid, in row-major order."""
    return np.indices((height, width)).reshape(2, -1).T[:, ::-1]


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))


def overlaps(boxes: Array, others: Array) -> Array:
    """Intersection over union, with a row for each of `boxes` and a column for each of `others`."""
    a, b = boxes.T[:, :, None], others.T.copy()[:, None]
    width, height = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    shared = width * height
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return np.asarray(shared / np.maximum(union, np.finfo(float).tiny))


def _suppressed(found: Objects, most_overlap: float, threshold: float) -> Objects:
    """Non-maximum suppression within each class, for objects that are sorted by score."""
    kept = np.empty(0, np.int64)
    for start in range(0, len(found.scores), _BLOCK):
        if len(kept) >= _MOST_WEAK and found.scores[start] <= threshold:
            break
        block = np.arange(start, min(start + _BLOCK, len(found.scores)))
        rivals = np.concatenate([kept, block])
        spares = overlaps(found.boxes[rivals], found.boxes[block]) <= most_overlap
        spares |= found.classes[rivals, None] != found.classes[block]
        is_alive = np.asarray(spares[: len(kept)].all(axis=0))
        for n, row in enumerate(spares[len(kept) :]):
            if is_alive[n]:
                is_alive[n + 1 :] &= row[n + 1 :]
        kept = np.concatenate([kept, block[is_alive]])
    return found.take(kept[: max(_MOST_WEAK, np.count_nonzero(found.scores[kept] > threshold))])
