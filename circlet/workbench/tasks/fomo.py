"""Edge Impulse's FOMO, which classifies each cell of a grid. Class 0 is the background."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.workbench.tasks.objects import ObjectDetector, Objects
from circlet.workbench.tasks.task import TaskOptions


class Fomo(ObjectDetector):
    """Cells of one class that touch, also at a corner, are one object with the score of the best."""

    name, obeys = "fomo", "labels scores threshold top"
    first_class = 1

    def __init__(self, runner: Runner, options: TaskOptions) -> None:
        super().__init__(runner, options)
        self._position, info = self.only_output()
        if len(info.shape) != 4 or min(info.shape[1:]) < 2:
            raise self.misfit("a grid of scores for the background and each class")
        self.classes = info.shape[3]
        labels = self.find_labels(info, [self.classes, self.classes - 1])
        self.labels = labels and ["background", *labels][-self.classes :]

    def candidates(self, arrays: Sequence[Array], least: float) -> Objects:
        grid = arrays[self._position][0]
        if not 0 <= grid.min() <= grid.max() <= 1:  # as before the softmax that Edge Impulse appends
            raise InputError(f"FOMO's scores run from 0 to 1, not from {grid.min():.4g} to {grid.max():.4g}")
        height, width, _ = grid.shape
        hot = {(y, x, c + 1) for y, x, c in np.argwhere(grid[..., 1:] > least).tolist()}
        found = []
        for seed in sorted(hot):
            if seed in hot:
                cells = _take_touching(hot, seed)
                ys, xs, _ = zip(*cells, strict=True)
                found.append(
                    (min(xs), min(ys), max(xs) + 1, max(ys) + 1, seed[2], max(grid[c] for c in cells))
                )
        table = np.array(found, np.float64).reshape(-1, 6)
        return Objects(
            table[:, :4] / (width, height, width, height), table[:, 4].astype(np.int64), table[:, 5]
        )


def _take_touching(hot: set[tuple[int, int, int]], seed: tuple[int, int, int]) -> list[tuple[int, int, int]]:
    """Removes the group of cells around `seed` from `hot`, and gives it."""
    hot.remove(seed)
    cells = [seed]
    for y, x, number in cells:  # which grows meanwhile
        near = hot.intersection(itertools.product((y - 1, y, y + 1), (x - 1, x, x + 1), [number]))
        hot -= near
        cells += near
    return cells
