"""Figures that several tasks share, and the marks that a model can be required to pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array

MERITS = (
    "accuracy",
    "top_accuracy",
    "roc_auc",
    "r2",
    "map",
    "map_50",
    "map_75",
    "f1",
    "precision",
    "recall",
    "mean_iou",
    "pixel_accuracy",
)
"""The metrics that are better when they are higher."""
ERRORS = ("mae", "rmse", "max_error", "distance", "false_positives", "false_negatives")
"""The metrics that are better when they are lower."""


class PassMark(NamedTuple):
    """The worst value of a metric that passes."""

    metric: str
    limit: float

    def failure(self, metrics: Mapping[str, float | None]) -> str | None:
        """In words, how the metric misses the mark. One that is undefined is an error, and never a pass."""
        if (value := metrics.get(self.metric)) is None:
            defined = ", ".join(name for name, figure in metrics.items() if figure is not None)
            raise InputError(f"this evaluation gives no {self.metric} to hold to a mark; it has {defined}")
        side, passes = (
            ("above", value <= self.limit) if self.metric in ERRORS else ("below", value >= self.limit)
        )
        return None if passes else f"the {self.metric} of {value:.6g} is {side} {self.limit:g}"


def roc_auc(scores: Array, is_positive: Array) -> float | None:
    """The chance that a positive outscores a negative, with ties as half. None unless there are both."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    if not len(negatives) or not len(positives):
        return None
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.sum() / (2 * len(negatives) * len(positives)))


def false_counts(is_predicted: Array, is_positive: Array) -> dict[str, float | None]:
    """The false positives and negatives. Either is None if no sample could have been one."""
    sides = {"false_positives": is_predicted[~is_positive], "false_negatives": ~is_predicted[is_positive]}
    return {name: int(wrong.sum()) if len(wrong) else None for name, wrong in sides.items()}


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
