"""Sums up how one tensor differs from its stored values, and which predictions that flips."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from circlet.errors import quoted
from circlet.pal.ir.views import Array
from circlet.schema.model import Quantization
from circlet.schema.shapes import lined_up
from circlet.workbench.golden.tolerance import distance
from circlet.workbench.results import Table

_NAMED_FLIPS = 5


@dataclass(frozen=True)
class Flip:
    """A changed prediction: the index of its highest score, or whether a lone one reaches 0.5."""

    sample: int
    stored: int
    actual: int


@dataclass
class Mismatch:
    """How one tensor differs from the stored one."""

    name: str
    sample: int
    """The first sample that differs."""
    form: str | None = None
    """How its shape or type differs. If so, the rest says nothing."""
    index: tuple[int, ...] = ()
    """The first element of that sample that differs, and its values."""
    stored: float = 0
    actual: float = 0
    values: int = 0
    """How many values are out of tolerance, in how many samples, of how many values in all."""
    samples: int = 0
    compared: int = 0
    largest: float = 0
    """The largest of those differences, as a real value and, where there are any, in quantization steps."""
    largest_steps: float | None = None
    flips: list[Flip] | None = field(default=None, repr=False)
    """None unless the tensor is an output that could hold scores."""

    def __str__(self) -> str:
        if self.form is not None:
            return f"in sample {self.sample}, {self.form}"
        size = f"{self.largest:.6g}"
        if self.largest_steps is not None:
            size = f"{self.largest_steps:.0f} step(s) ({size})"
        return (
            f"{self.values:,} of {self.compared:,} values differ in {self.samples:,} sample(s), "
            f"by up to {size}; the first is {list(self.index)} of sample {self.sample}: "
            f"{_number(self.actual)} instead of {_number(self.stored)}"
        )


@dataclass
class Tally:
    """Builds a `Mismatch` from stacks of samples."""

    name: str
    codes: Quantization | None
    """Any quantization behind the values."""
    input_shapes: Sequence[tuple[int, ...]] | None
    """Given for an output: if it is a row of numbers unlike any input, it is taken for scores. That adds to
    the report, and decides nothing."""
    compared: int = 0
    flips: list[Flip] = field(default_factory=list)
    mismatch: Mismatch | None = None

    def is_comparable(self, sample: int, stored: Array, actual: Array) -> bool:
        """Whether the stacks agree in type and shape. If not, that is the mismatch."""
        if stored.shape == actual.shape and stored.dtype == actual.dtype:
            return True
        now, then = (f"{stack.dtype} {list(stack.shape[1:])}" for stack in (actual, stored))
        self.mismatch = self.mismatch or Mismatch(self.name, sample, f"it is {now} instead of {then}")
        return False

    def add(self, samples: Sequence[int], stored: Array, actual: Array, wrong: Array | None) -> None:
        """`samples` number the rows. `wrong` marks what is out of tolerance, or is None if all is equal."""
        self.compared += stored.size
        if wrong is not None:
            if wrong.any():
                self._count(samples, stored, actual, wrong)
            then, now = self._predictions(stored), self._predictions(actual)
            if then is not None and now is not None:
                self.flips += [
                    Flip(samples[n], int(then[n]), int(now[n])) for n in np.flatnonzero(then != now).tolist()
                ]
                if self.mismatch is not None:
                    self.mismatch.flips = self.flips
        if self.mismatch is not None:
            self.mismatch.compared = self.compared

    def _predictions(self, stack: Array) -> Array | None:
        shape, rows = stack.shape[1:], stack.reshape(len(stack), -1)
        is_row = rows.size and math.prod(shape) == max(shape, default=1)
        if self.input_shapes is None or shape in self.input_shapes or not is_row:
            return None
        if stack.dtype.kind != "f":
            if self.codes is None or len(self.codes.scale) > 1:
                return None
            rows = (rows - self.codes.zero_point[0].astype(float)) * self.codes.scale[0]
        if rows.shape[1] > 1:
            return np.asarray(rows.argmax(axis=1))
        return rows[:, 0] >= 0.5 if ((rows >= 0) & (rows <= 1)).all() else None

    def _count(self, samples: Sequence[int], stored: Array, actual: Array, wrong: Array) -> None:
        if self.mismatch is None:
            first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            values = stored[first].item(), actual[first].item()
            self.mismatch = Mismatch(self.name, samples[first[0]], None, first[1:], *values)
        found, gaps = self.mismatch, np.where(wrong, distance(stored, actual), 0)
        found.values += int(np.count_nonzero(wrong))
        found.samples += int(np.count_nonzero(wrong.reshape(len(wrong), -1).any(axis=1)))
        if self.codes is not None:
            scale = lined_up(self.codes, stored.shape, leading=1)[0]
            with np.errstate(all="ignore"):
                steps, gaps = (
                    (np.rint(gaps / scale), gaps) if stored.dtype.kind == "f" else (gaps, gaps * scale)
                )
            found.largest_steps = float(steps.max(initial=found.largest_steps or 0))
        found.largest = float(gaps.max(initial=found.largest))


def output_lines(mismatches: Sequence[Mismatch]) -> list[str]:
    lines = []
    for found in mismatches:
        lines.append(f"output {quoted(found.name)}: {found}")
        if found.flips:
            named = [f"sample {f.sample} from {f.stored} to {f.actual}" for f in found.flips[:_NAMED_FLIPS]]
            rest = ", ..." * (len(found.flips) > _NAMED_FLIPS)
            lines.append(f"  {len(found.flips):,} prediction(s) flipped: {', '.join(named)}{rest}")
        elif found.flips is not None:
            lines.append("  no prediction flipped")
    return lines


def output_tables(mismatches: Sequence[Mismatch]) -> list[Table]:
    moves = [(m.name, m.form or m.values, m.samples, m.largest, m.largest_steps) for m in mismatches]
    flips = [(m.name, flip.sample, flip.stored, flip.actual) for m in mismatches for flip in m.flips or ()]
    return [
        Table(["output", "values that differ", "in samples", "largest difference", "in steps"], moves),
        Table(["output", "sample", "prediction before", "now"], flips),
    ]


def _number(value: float) -> str:
    return f"{value:.9g}" if isinstance(value, float) else str(value)
