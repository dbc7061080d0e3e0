"""MoveNet's pose of one person: COCO's 17 points, each as y, x and a score."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.tasks.task import Outcome, PictureTask, TaskOptions

_PAIRS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
BODY = ["nose", *(f"{side}_{part}" for part in _PAIRS for side in ("left", "right"))]
_CHAINS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))
BONES = [(BODY[a], BODY[b]) for chain in _CHAINS for a, b in pairwise(chain)]


class Keypoints(PictureTask):
    name, obeys = "keypoints", "labels scores threshold"

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        self._position, info = self.only_output()
        if len(info.shape) != 4 or info.shape[:2] != (1, 1) or info.shape[3] != 3:
            raise self.misfit("MoveNet's output of [1, 1, points, 3]")
        self.count = info.shape[2]
        self.labels = self.find_labels(info, [self.count]) or (BODY if self.count == len(BODY) else None)

    def points(self, arrays: Sequence[Array], placement: Placement) -> Array:
        """Rows of x and y in the picture's pixels, and the score."""
        rows = arrays[self._position].reshape(-1, 3)
        return np.hstack([placement.to_picture(rows[:, 1::-1]), rows[:, 2:]])

    def result(self, arrays: Sequence[Array], placement: Placement) -> Outcome:
        threshold, points = self.options.threshold, self.points(arrays, placement)
        rows = [
            {"index": n, "label": self.label(n), "score": score, "x": round(x, 2), "y": round(y, 2)}
            for n, (x, y, score) in enumerate(points.tolist())
            if threshold is None or score > threshold
        ]
        count = f"{self.count} points"
        if threshold is not None:
            count = f"{len(rows)} of {count} above {threshold:g}"
        return Outcome({"keypoints": rows}, f"{count}, mean score {points[:, 2].mean():.2f}")
