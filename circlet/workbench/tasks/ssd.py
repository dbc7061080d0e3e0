"""Single-shot detectors: those that end in TFLite's post-processing, and MediaPipe's own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.outputs.structure import DETECTION_OPERATOR, source_of
from circlet.workbench.tasks.objects import ObjectDetector, Objects, best_classes, cell_corners, sigmoid
from circlet.workbench.tasks.task import TaskOptions

_MEDIAPIPE_GRIDS = ({8: 2, 16: 6}, {16: 2, 32: 6}, {8: 2, 16: 2, 32: 6}, {4: 1})
"""For each design, the stride of each grid, and how many anchors sit at the centre of each of its cells."""


class Ssd(ObjectDetector):
    name, obeys = "ssd", "labels threshold top iou"

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        sources = [source_of(runner, info) for info in runner.outputs]
        ends = {
            slot: n
            for n, (operator, slot) in enumerate(sources)
            if operator and operator.name == DETECTION_OPERATOR
        }
        self._anchors = None
        if len(ends) == 4 and (operator := sources[ends[0]][0]):
            if options.iou is not None:
                raise InputError("--iou would have no effect, since the model suppresses overlaps itself")
            self._positions = [ends[slot] for slot in range(4)]  # converters reorder the outputs
            self.classes = int(operator.options["num_classes"])
        else:
            self._positions = sorted(range(len(sources)), key=lambda n: -np.prod(runner.outputs[n].shape))
            self._anchors, self.classes, self.usual_iou = self._mediapipe_anchors(), 1, 0.3
        labels = self.find_labels(runner.outputs[self._positions[1]], [self.classes, self.classes + 1])
        if labels and len(labels) > self.classes:
            self.notes.append("left out the first label as the background, which the model does not number")
        self.labels = labels and labels[-self.classes :]

    def candidates(self, arrays: Sequence[Array], least: float) -> Objects:
        if self._anchors is not None:
            offsets, logits = (arrays[position][0] for position in self._positions)
            return best_classes(offsets[:, :4] / (self.size * 2) + self._anchors, sigmoid(logits), least)
        boxes, classes, scores, count = (arrays[position][0] for position in self._positions)
        # With several classes for each detection, the count is not that of the rows. Unused rows score 0.
        found = Objects(boxes[:, [1, 0, 3, 2]], np.rint(classes).astype(np.int64), scores)
        return found.take((scores > least) & (count > 0))

    def _mediapipe_anchors(self) -> Array:
        """A centre and a size of 0 for each box, to add to the model's offsets."""
        shapes = [self.runner.outputs[position].shape for position in self._positions]
        for grids in _MEDIAPIPE_GRIDS:
            centres = []
            for stride, repeats in grids.items():
                cells = [-(-side // stride) for side in self.size]
                centres.append(((cell_corners(*cells) + 0.5) / cells).repeat(repeats, axis=0))
            anchors = np.pad(np.vstack(centres), [(0, 0), (0, 2)])
            # Beyond its box, each row has the points of a pose, a face or a palm.
            if shapes[1:] == [(1, len(anchors), 1)] and shapes[0] in [
                (1, len(anchors), n) for n in (12, 16, 18)
            ]:
                self.notes.append("decoded the boxes with the anchors of MediaPipe's detectors")
                return anchors
        raise self.misfit(f"the four outputs of {DETECTION_OPERATOR}, or those of MediaPipe's detectors")
