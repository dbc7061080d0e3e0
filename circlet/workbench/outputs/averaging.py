"""Smooths a stream of scores, as wake-word firmware does before it compares them with a threshold."""

from __future__ import annotations

import itertools

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.inputs import Samples


class MovingAverage:
    """The mean of each score and the `length - 1` before it. Before the start of a file, scores count as 0.

    Pictures are the frames of one film, so the mean runs on through their files.
    """

    def __init__(self, length: int, samples: Samples) -> None:
        self._length, self._samples = length, samples
        self._are_pictures = all(file.format == "image" for file in samples.files)
        self._count = self._longest = 0
        self._source, self._earlier = -1, np.empty(0)

    def __call__(self, scores: Array) -> Array:
        """Takes the next samples' scores, as [samples, rows, classes]."""
        if self._length == 1:
            return scores
        if scores.shape[1] > 1:
            raise InputError("--average needs one row of scores for each sample; --stack may give that")
        numbers = range(self._count, self._count + len(scores))
        sources = (0 if self._are_pictures else self._samples.origin(n).source for n in numbers)
        means, start = np.empty(scores.shape), 0
        for source, group in itertools.groupby(sources):
            stop = start + len(list(group))
            if source != self._source:
                self._earlier, self._source = scores[:0], source
            series = np.concatenate([self._earlier, scores[start:stop]], dtype=np.float64)
            sums, self._longest = series.copy(), max(self._longest, len(series))
            for lag in range(1, min(self._length, len(series))):  # a running sum would spread a NaN for good
                sums[lag:] += series[:-lag]
            means[start:stop] = sums[len(self._earlier) :] / self._length
            self._earlier, start = series[1 - self._length :], stop
        self._count += len(scores)
        return means

    def notes(self) -> list[str]:
        if not 0 < self._longest < self._length:
            return []
        return [f"no file has the {self._length} samples of --average, so zeros lower every mean"]
