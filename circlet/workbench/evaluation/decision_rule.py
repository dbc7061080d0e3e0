"""How a model's scores become predictions: the best class, a threshold, or the class that it names."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.results import Predictions
from circlet.workbench.outputs.classifier import Classifier

_USUAL_TOP = 5
_USUAL_THRESHOLD = 0.5


class DecisionRule(NamedTuple):
    top: int
    threshold: float | None
    needs_probabilities: bool = False
    """The threshold is the usual one, which means nothing to other scores."""

    def predict(self, scores: Array) -> Predictions:
        if np.isnan(scores).any():
            raise InputError(
                "the model gives a score of NaN, which predicts no class; `circlet run` shows where"
            )
        if self.threshold is not None:
            if self.needs_probabilities and not 0 <= scores.min() <= scores.max() <= 1:
                raise InputError(
                    f"the score runs from {scores.min():.4g} to {scores.max():.4g}; pass --threshold"
                )
            margins = scores[:, -1].astype(np.float64) - self.threshold
            return Predictions((margins > 0).astype(np.int64)[:, None], scores[:, -1], margins)
        scores = scores.astype(np.float64)
        # As in `Classifier.rank`, the first of equal scores wins.
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, : self.top].copy()
        best = scores.max(axis=1)
        return Predictions(ranked, best, scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else best)


def decision_rule(
    classifier: Classifier, top: int | None, threshold: float | None, average: int
) -> DecisionRule:
    classes = classifier.classes
    if classifier.is_index:
        if top not in (None, 1) or threshold is not None or average > 1:
            raise InputError(
                "--top, --threshold and --average need scores, but the model gives a class index"
            )
        return DecisionRule(1, None)
    if average < 1:
        raise InputError(f"--average takes a whole number from 1 up, not {average}")
    if top not in (None, 1) and threshold is not None:
        raise InputError("--top would have no effect with --threshold")
    if top is not None and not 1 <= top <= classes:
        raise InputError(f"--top takes a number from 1 to {classes} for this model, not {top}")
    if threshold is not None and classes > 2:
        raise InputError(f"--threshold is for a single score or two classes, but the model scores {classes}")
    if classes == 1 and threshold is None:
        return DecisionRule(1, _USUAL_THRESHOLD, needs_probabilities=True)
    return DecisionRule(top or (_USUAL_TOP if classes > _USUAL_TOP else 1), threshold)
