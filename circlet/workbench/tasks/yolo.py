"""YOLO detectors. The shapes of the outputs and the size of the input show which generation a model is of."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.tasks.objects import ObjectDetector, Objects, best_classes, cell_corners, sigmoid
from circlet.workbench.tasks.task import TaskOptions

_STRIDES = ((8, 16, 32), (16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
_SLACK = 0.1
"""How far quantizing may take a score or a size out of its range."""


class Yolo(ObjectDetector):
    name, obeys = "yolo", "labels scores threshold top iou anchors"
    usual_threshold = 0.25

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        self.usual_iou = 0.45
        if all(len(info.shape) == 4 for info in runner.outputs) and options.scores is None:
            self._decode = self._from_grids
            self._check_grids()
        else:
            self._decode = self._from_table
            self._check_table()
        self.labels = self.find_labels(runner.outputs[0], [self.classes] if self.classes else None)
        self.classes = self.classes or len(self.labels or ())

    def candidates(self, arrays: Sequence[Array], least: float) -> Objects:
        return self._decode(arrays, least)

    def _check_table(self) -> None:
        """YOLOv8 and later have a box for each cell; YOLOv5 and v7 have three, each with an objectness."""
        self._position, info = self.only_output()
        if self.options.anchors is not None:
            raise InputError("--anchors would have no effect, since the model decodes its boxes itself")
        cells = [sum(math.prod(-(-side // s) for side in self.size) for s in strides) for strides in _STRIDES]
        for axis in (2, 1) if len(info.shape) == 3 else ():
            boxes, self._is_transposed = info.shape[axis], axis == 2
            self._has_objectness = boxes not in cells
            self.classes = info.shape[3 - axis] - 4 - self._has_objectness
            if self.classes > 0 and (boxes in cells or boxes / 3 in cells):
                return
        if len(info.shape) != 3 or info.shape[2] != 6:
            raise self.misfit("a table with a box for each cell of its grids, or the grids themselves")
        if self.options.iou is not None:
            raise InputError("--iou would have no effect, since the model suppresses overlaps itself")
        self._decode, self.classes, self.usual_iou = self._from_list, 0, None

    def _from_table(self, arrays: Sequence[Array], least: float) -> Objects:
        table = arrays[self._position][0].T if self._is_transposed else arrays[self._position][0]
        are_scores = -_SLACK <= table[:, 4:].min() <= table[:, 4:].max() <= 1 + _SLACK
        if not are_scores or table[:, 2:].min() < -_SLACK * table.max():
            raise InputError(
                "the output has negative sizes, or scores beyond 0 to 1, so its boxes are not decoded"
            )
        scores = table[:, 5:] * table[:, 4:5] if self._has_objectness else table[:, 4:]
        return best_classes(self._as_fractions(table[:, :4], table[:, :2]), scores, least)

    def _from_list(self, arrays: Sequence[Array], least: float) -> Objects:
        """Rows of corners, score and class, from a model that suppresses overlaps itself."""
        table = arrays[self._position][0]
        classes = np.rint(table[:, 5]).astype(np.int64)
        if np.abs(classes.clip(0) - table[:, 5]).max() > _SLACK or table[:, 4].max() > 1 + _SLACK:
            raise self.misfit("rows of four corners, a score and a whole class number")
        boxes = self._as_fractions(table[:, :4], table[:, 2:4])
        return Objects(boxes, classes, table[:, 4]).take(table[:, 4] > least)

    def _as_fractions(self, boxes: Array, places: Array) -> Array:
        """Exports give fractions or pixels, as `places` show: centres all over the input, or far corners."""
        return boxes / (self.size * 2) if places.max() > 4 else boxes

    def _check_grids(self) -> None:
        shapes, numbers = [info.shape for info in self.runner.outputs], self.options.anchors
        if numbers is None:
            raise self.misfit(
                "--anchors W,H,W,H... in the input's pixels, finest grid first, to decode grids"
            )
        per_cell, odd = divmod(len(numbers), 2 * len(shapes))
        depth, *others = {shape[3] for shape in shapes}
        if odd or others or not per_cell or depth % per_cell or depth < 6 * per_cell:
            raise self.misfit(f"grids with 5 values and the classes for each of {len(numbers) / 2:g} anchors")
        self.classes = depth // per_cell - 5
        finest_first = sorted(range(len(shapes)), key=lambda n: -shapes[n][1])
        self._anchors = dict(
            zip(finest_first, np.reshape(numbers, (len(shapes), -1, 2)) / self.size, strict=True)
        )
        self.notes.append(f"decoded the boxes as Darknet's YOLOv{2 if len(shapes) == 1 else 3} does")

    def _from_grids(self, arrays: Sequence[Array], least: float) -> Objects:
        boxes, scores = [], []
        for position, anchors in self._anchors.items():
            _, height, width, _ = arrays[position].shape
            cells = arrays[position].reshape(height * width, len(anchors), -1)
            centres = (cell_corners(width, height)[:, None] + sigmoid(cells[..., :2])) / (width, height)
            boxes.append(np.dstack([centres, anchors * np.exp(cells[..., 2:4])]).reshape(-1, 4))
            if len(self._anchors) == 1:  # a softmax
                shares = np.exp(cells[..., 5:] - np.logaddexp.reduce(cells[..., 5:], axis=-1, keepdims=True))
            else:
                shares = sigmoid(cells[..., 5:])
            scores.append((sigmoid(cells[..., 4:5]) * shares).reshape(-1, self.classes))
        return best_classes(np.vstack(boxes), np.vstack(scores), least)
