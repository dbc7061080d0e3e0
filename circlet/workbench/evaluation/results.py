"""What a model predicted for each sample, and the figures that follow from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.metrics import false_counts, ratio, roc_auc
from circlet.workbench.results import Result, Table


@dataclass(frozen=True, eq=False)
class Predictions:
    """Arrays with a row for each sample."""

    ranked: Array
    """The best few classes. The first is the prediction."""
    scores: Array
    """The score of the prediction, or the model's single score. NaN if it gives only a class index."""
    margins: Array
    """Of two classes, how far the scores favour class 1: above 0 it is predicted. Of more, the best score."""

    @property
    def classes(self) -> Array:
        return self.ranked[:, 0]

    def take(self, rows: Array) -> Predictions:
        return Predictions(self.ranked[rows], self.scores[rows], self.margins[rows])

    @staticmethod
    def joined(parts: Iterable[Predictions]) -> Predictions:
        return Predictions(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class ClassScore:
    label: str
    samples: int
    precision: float | None
    """None if it is never predicted."""
    recall: float | None
    """None if it has no samples."""


@dataclass(frozen=True)
class Mistake:
    name: str
    truth: str
    predicted: str
    score: float | None


@dataclass(frozen=True)
class Flip:
    """A sample for which the other model predicts another class."""

    name: str
    truth: str
    predicted: str
    other: str


@dataclass(frozen=True, eq=False)
class Evaluation(Result):
    """Plain data, which can be pickled and `joined`. Shares are fractions from 0 to 1."""

    labels: Sequence[str]
    """For each class, its name or its number."""
    names: Sequence[str]
    """For each sample, its file or its number."""
    truth: Array
    predictions: Predictions
    threshold: float | None
    """If there is one, class 1 is predicted where its score is above this."""
    against: Evaluation | None = None
    """Another model on the same samples."""
    notes: Sequence[str] = ()
    paths: Sequence[str] = ()
    """The files of the data."""

    @staticmethod
    def joined(parts: Iterable[Evaluation]) -> Evaluation:
        """The evaluation of a whole set, from those of its parts."""
        parts = list(parts)
        settings = {(*part.labels, part.top, part.threshold, part.against is None) for part in parts}
        if len(settings) != 1:
            raise InputError("joining needs one or more evaluations, all with the same labels and settings")
        others = [part.against for part in parts if part.against is not None]
        return replace(
            parts[0],
            names=[name for part in parts for name in part.names],
            truth=np.concatenate([part.truth for part in parts]),
            predictions=Predictions.joined(part.predictions for part in parts),
            against=Evaluation.joined(others) if others else None,
            paths=[path for part in parts for path in part.paths],
            notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        )

    @property
    def samples(self) -> int:
        return len(self.truth)

    @property
    def correct(self) -> int:
        return int(np.count_nonzero(self.predictions.classes == self.truth))

    @property
    def accuracy(self) -> float:
        return self.correct / self.samples

    @property
    def has_scores(self) -> bool:
        return not np.isnan(self.predictions.scores).any()

    @property
    def top(self) -> int:
        """The k of `top_accuracy`."""
        return int(self.predictions.ranked.shape[1])

    @property
    def top_accuracy(self) -> float:
        """The share of samples whose true class is among their `top` best."""
        return float((self.predictions.ranked == self.truth[:, None]).any(axis=1).mean())

    @cached_property
    def seen(self) -> Array:
        """The classes of `confusion` and `classes`: all, or of over 100 only those that occur."""
        count = len(self.labels)
        return np.arange(count) if count <= 100 else np.union1d(self.truth, self.predictions.classes)

    @cached_property
    def confusion(self) -> Array:
        """Counts of samples, with a row for each true class and a column for each predicted one."""
        rows, columns = (np.searchsorted(self.seen, side) for side in (self.truth, self.predictions.classes))
        size = len(self.seen)
        return np.bincount(rows * size + columns, minlength=size * size).reshape(size, size)

    @property
    def classes(self) -> list[ClassScore]:
        matrix = self.confusion
        counts = np.stack([self.seen, matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)], axis=1)
        return [
            ClassScore(self.labels[n], true, ratio(right, predicted), ratio(right, true))
            for n, right, true, predicted in counts.tolist()
        ]

    @property
    def roc_auc(self) -> float | None:
        """The chance that a sample of class 1 outscores one of class 0, with ties as half.

        None unless there are two classes with scores, and samples of both.
        """
        scores = self.predictions.margins if self.threshold is None else self.predictions.scores
        return roc_auc(scores, self.truth == 1) if len(self.labels) == 2 and self.has_scores else None

    @property
    def metrics(self) -> dict[str, float | None]:
        """The figures that a `PassMark` can name. False positives and negatives need two classes."""
        figures = {"accuracy": self.accuracy, "top_accuracy": self.top_accuracy, "roc_auc": self.roc_auc}
        counts = false_counts(self.predictions.classes == 1, self.truth == 1)
        return figures | (counts if len(self.labels) == 2 else dict.fromkeys(counts))

    def mistakes(self, count: int | None = None) -> list[Mistake]:
        """The wrong predictions, the most confident first."""
        made = self.predictions
        wrong = np.flatnonzero(made.classes != self.truth)
        confidence = np.abs(made.margins[wrong]) if len(self.labels) == 2 else made.margins[wrong]
        scores = made.scores.tolist() if self.has_scores else [None] * self.samples
        return [
            Mistake(self.names[n], self.labels[self.truth[n]], self.labels[made.classes[n]], scores[n])
            for n in wrong[np.argsort(-confidence, kind="stable")[:count]]
        ]

    def flips(self) -> list[Flip]:
        """The samples for which the model that it was evaluated `against` predicts another class."""
        ours, theirs = self.predictions.classes, (self.against or self).predictions.classes
        return [
            Flip(self.names[n], *(self.labels[side[n]] for side in (self.truth, ours, theirs)))
            for n in np.flatnonzero(ours != theirs).tolist()
        ]

    def _headline(self) -> str:
        other = "" if self.against is None else f", against {self.against.accuracy:.2%}"
        return f"accuracy {self.accuracy:.2%} ({self.correct:,} of {self.samples:,}){other}"

    def _tables(self) -> Iterator[Table]:
        yield Table(["class", "samples", "precision", "recall"], map(astuple, self.classes))
        yield Table(["sample", "true", "predicted", "score"], map(astuple, self.mistakes(10)))
        yield Table(["sample", "true", "this model", "other model"], map(astuple, self.flips()))
