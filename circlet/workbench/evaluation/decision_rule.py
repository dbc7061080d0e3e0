"""How a model's scores become predictions: the best class, a threshold, or the class that it names."""

from __future__ import annotations

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.results import Predictions
from circlet.workbench.outputs.classifier import Classifier

_USUAL_TOP = 5
_USUAL_THRESHOLD = 0.5


class DecisionRule:
    """Making one checks that --top, --threshold and --average suit the classifier."""

    def __init__(
        self, classifier: Classifier, top: int | None, threshold: float | None, average: int
    ) -> None:
        classes = classifier.classes
        if classifier.is_index and (top not in (None, 1) or threshold is not None or average > 1):
            raise InputError(
                "--top, --threshold and --average need scores, but the model gives a class index"
            )
        if average < 1:
            raise InputError(f"--average takes a whole number from 1 up, not {average}")
        if top not in (None, 1) and threshold is not None:
            raise InputError("--top would have no effect with --threshold")
        if top is not None and not 1 <= top <= classes:
            raise InputError(f"--top takes a number from 1 to {classes} for this model, not {top}")
        if threshold is not None and classes > 2:
            raise InputError(
                f"--threshold is for a single score or two classes, but the model scores {classes}"
            )
        self.classifier, self.average = classifier, average
        self.top = top or (_USUAL_TOP if classes > _USUAL_TOP else 1)
        self.needs_probabilities = classes == 1 and threshold is None and not classifier.is_index
        """The threshold is the usual one, which means nothing to other scores."""
        self.threshold = _USUAL_THRESHOLD if self.needs_probabilities else threshold

    def predict(self, scores: Array) -> Predictions:
        """From a row for each sample: of scores, or of the class index that the model gives."""
        if self.classifier.is_index:
            unknown = np.full(len(scores), np.nan)
            return Predictions(scores, unknown, unknown)
        if np.isnan(scores).any():
            raise InputError(
                "the model gives a score of NaN, which predicts no class; `circlet run` shows where"
            )
        if self.threshold is not None:
            if self.needs_probabilities and not 0 <= scores.min() <= scores.max() <= 1:
                raise InputError(
                    f"the score runs from {scores.min():.4g} to {scores.max():.4g}; pass --threshold"
                )
            own = scores[:, -1]  # compared in its own type, in which a score of 0.8 is not above 0.8
            margins = own - float(self.threshold)
            return Predictions((margins > 0).astype(np.int64)[:, None], own.astype(np.float64), margins)
        scores = scores.astype(np.float64)
        # As in `Classifier.rank`, the first of equal scores wins.
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, : self.top].copy()
        best = scores.max(axis=1)
        return Predictions(ranked, best, scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else best)
