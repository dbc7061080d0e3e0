"""The result of evaluating a model on a task other than classifying."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from circlet.pal.ir.views import Array
from circlet.workbench.results import Result, Table, table_of


@dataclass(frozen=True, eq=False)
class Report(Result):
    """Plain data, which can be pickled. Shares are fractions from 0 to 1."""

    task: str
    metrics: Mapping[str, float | None]
    """By name, the most telling first. None where the data leaves one undefined."""
    names: Sequence[str]
    """For each sample, its file or its number."""
    columns: Mapping[str, Array]
    """Figures with a row for each sample. The last is its error, which two models are compared by."""
    badness: Array
    """Above 0 for a sample that is wrong, and the higher the worse."""
    classes: Sequence[Mapping[str, Any]] = ()
    """Figures for each class that occurs, after its `label`."""
    threshold: float | None = None
    against: Report | None = None
    """Another model on the same samples."""
    notes: Sequence[str] = ()
    paths: Sequence[str] = ()
    """The files of the data."""

    @property
    def samples(self) -> int:
        return len(self.names)

    @property
    def headline(self) -> str:
        """The three most telling metrics, in words."""
        figures = (f"{name} {value:.4g}" for name, value in [*self.metrics.items()][:3] if value is not None)
        return f"{', '.join(figures) or 'no metric'} on {self.samples:,} sample(s)"

    def comparison(self) -> list[dict[str, Any]]:
        """A row for each metric, with its value in this model and in any other."""
        other = self.against
        sides = {"value": self} if other is None else {"this model": self, "other model": other}
        return [
            {"metric": name} | {k: side.metrics[name] for k, side in sides.items()} for name in self.metrics
        ]

    def worst(self, count: int | None = None) -> list[dict[str, Any]]:
        """The `name` and `columns` of the samples that are wrong, the worst first."""
        return self._rows(self.badness, self.columns, count)

    def changes(self, count: int | None = None) -> list[dict[str, Any]]:
        """The samples whose error differs in the model that it was evaluated `against`, by most first."""
        name = list(self.columns)[-1]
        ours, theirs = self.columns[name], (self.against or self).columns[name]
        return self._rows(np.abs(ours - theirs), {name: ours, f"other_{name}": theirs}, count)

    def _headline(self) -> str:
        return f"{self.task}, {self.headline}"

    def _tables(self) -> Iterator[Table]:
        return map(table_of, (self.comparison(), self.classes, self.worst(10), self.changes(10)))

    def _rows(self, keys: Array, columns: Mapping[str, Array], count: int | None) -> list[dict[str, Any]]:
        order = np.argsort(-keys, kind="stable")[: np.count_nonzero(keys > 0)][:count]
        cells = zip(order.tolist(), *(column[order].tolist() for column in columns.values()), strict=True)
        return [{"name": self.names[n], **dict(zip(columns, row, strict=True))} for n, *row in cells]
