"""Semantic segmentation: a class for each position of the picture."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.outputs.labels import MOST_CLASSES
from circlet.workbench.outputs.structure import last_operator
from circlet.workbench.tasks.task import Outcome, PictureTask, TaskOptions

UNSEEN = -1
"""The class of a pixel that was cropped away."""
_SHOWN_CLASSES = 5


class Mask(PictureTask):
    """Segmentation, from a map of class numbers, of each class's score, or of one foreground score."""

    name, obeys = "mask", "labels scores threshold top"

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        self._position, info = self.only_output()
        shape = info.shape if len(info.shape) == 4 else (*info.shape, 1)
        if len(shape) != 4 or sorted(shape[1:])[1] < 2:
            raise self.misfit("a map of classes or of their scores")
        # A map has the proportions of the input, give or take the rounding of its sides.
        width, height = self.size
        last, first = (abs(h * width - w * height) / max(h, w) for h, w in (shape[1:3], shape[2:]))
        takes_planes = runner.inputs[0].shape[-1] > 4
        self._is_planar = len(info.shape) == 4 and (first < last or (first == last and takes_planes))
        channels = shape[1 if self._is_planar else 3]
        is_whole = info.dtype.kind != "f" and not info.quantization
        self._is_index = channels == 1 and (is_whole or last_operator(runner, info) == "ARG_MAX")
        if options.threshold is not None and (channels > 1 or self._is_index):
            raise InputError("--threshold is for a mask of a single score")
        counts = None if self._is_index else [1, 2] if channels == 1 else [channels]
        labels = self.find_labels(info, counts)
        self.labels = ["background", *labels] if labels and len(labels) == 1 else labels
        self.classes = max(counts) if counts else len(self.labels or ())
        """0 if the model gives class numbers, and nothing labels them."""

    def classify(self, arrays: Sequence[Array]) -> Array:
        """The class at each position of one sample's map."""
        scores = np.atleast_3d(arrays[self._position][0])
        scores = np.moveaxis(scores, 0, -1) if self._is_planar else scores
        if scores.shape[2] > 1:
            return np.asarray(scores.argmax(axis=2))
        least, most = scores.min(), scores.max()
        if self._is_index:
            if not 0 <= least <= most < (self.classes or MOST_CLASSES):
                raise InputError(
                    f"the mask has classes from {least} to {most}, which the labels do not cover"
                )
            return np.asarray(np.rint(scores[..., 0]), np.int64)
        if self.options.threshold is None and not 0 <= least <= most <= 1:
            raise InputError(f"the mask's score runs from {least:.4g} to {most:.4g}; pass --threshold")
        threshold = 0.5 if self.options.threshold is None else self.options.threshold
        return (scores[..., 0] > threshold).astype(np.int64)

    def result(self, arrays: Sequence[Array], placement: Placement) -> Outcome:
        mask = self.classify(arrays)
        rows, columns = (slice(each[each >= 0][0], each.max() + 1) for each in _sources(mask, placement))
        counts = np.bincount(mask[rows, columns].ravel())  # without a letterbox's bars
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)][: self.options.top].tolist()
        shares = [
            {"class": n, "label": self.label(n), "share": float(counts[n] / counts.sum())} for n in order
        ]
        summary = ", ".join(f"{self.title(n)} {counts[n] / counts.sum():.1%}" for n in order[:_SHOWN_CLASSES])
        return Outcome({"shares": shares}, summary, mask)


def over_picture(mask: Array, placement: Placement) -> Array:
    """The mask at the size of the picture, with the class of the nearest position for each pixel."""
    rows, columns = _sources(mask, placement)
    return np.pad(mask, (0, 1), constant_values=UNSEEN).take(rows, axis=0).take(columns, axis=1)


def _sources(mask: Array, placement: Placement) -> list[Array]:
    """The mask's row for each row of the picture, and likewise its columns. -1 is beyond the mask."""
    left, top, right, bottom = placement.box
    found = []
    for start, end, pixels, length in zip(
        (top, left), (bottom, right), placement.size[::-1], mask.shape, strict=True
    ):
        places = np.floor((np.arange(pixels) + 0.5 - start) * length / (end - start)).astype(np.int64)
        found.append(np.where((places >= 0) & (places < length), places, -1))
    return found
