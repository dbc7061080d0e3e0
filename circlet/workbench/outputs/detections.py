"""Finds where scores rise above a threshold, as a wake word's does in a long recording."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.inputs import Samples
from circlet.workbench.outputs.classifier import Classifier


@dataclass
class Detection:
    """A run of samples of one recording that score a class above the threshold, or one such other sample."""

    name: str
    label: str | int | None
    """The class, unless there is a single score without a label."""
    start: float | None
    end: float | None
    """The times of the first and the last sample."""
    score: float
    """The highest."""


class Detector:
    def __init__(self, classifier: Classifier, samples: Samples, threshold: float) -> None:
        if classifier.is_index and classifier.labels:
            raise InputError("--threshold needs scores, but the model gives a class index")
        self.detections: list[Detection] = []
        self._classifier, self._samples, self._threshold = classifier, samples, threshold
        self._latest: dict[int, tuple[tuple[int, int], Detection]] = {}
        """For each class, the source and number of the last sample above the threshold, and its detection."""
        self._count = 0

    def add(self, scores: Array) -> None:
        """Take the next samples' scores, as `Classifier.scores` gives them."""
        if np.isnan(scores).any():
            raise InputError("the model gives a score of NaN, which is neither above nor below --threshold")
        if scores.shape[1] > 1:
            raise InputError("--threshold needs one row of scores for each sample; --stack may give that")
        for row, _, column in np.argwhere(scores > self._threshold).tolist():
            sample, score = self._count + row, float(scores[row, 0, column])
            _, seconds, _, source = self._samples.origin(sample)
            previous, found = self._latest.get(column, (None, None))
            if found and previous == (source, sample - 1) and seconds is not None:
                found.end, found.score = seconds, max(found.score, score)
            else:
                name = self._samples.file_name(sample)
                found = Detection(name, self._label(column), seconds, seconds, score)
                self.detections.append(found)
            self._latest[column] = (source, sample), found
        self._count += len(scores)

    def _label(self, column: int) -> str | int | None:
        labels = self._classifier.labels
        if self._classifier.classes == 1:
            return labels[-1] if labels else None
        return labels[column] if labels else column
