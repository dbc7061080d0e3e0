"""What a diff is told, and what it finds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from circlet.errors import InputError, node_label
from circlet.workbench.results import Result, Table

DEFAULT_MIN_SQNR, DEFAULT_RTOL = 15.0, 2e-3
VARYING_MARGIN = 9.0
"""In dB: how much less is asked of what varies between samples, since samples may be much alike."""
DUMP_ATOL = 1e-6
"""printf's %f has six decimals, and a device's own exp or erf is no more exact near zero."""


@dataclass(frozen=True)
class Tolerance:
    """When a layer counts as diverging."""

    steps: int | None = None
    """How far codes of the same scale and zero point may differ: by default, not at all. If it is given,
    a dump's real values are rounded to codes even where they lie between them."""
    rtol: float = DEFAULT_RTOL
    atol: float | None = None
    """A float may differ by `atol + rtol * abs(a)` and, unless `rtol` is 0, by as much as rounding moves
    that very element. By default `atol` is 0, or `DUMP_ATOL` against a dump."""
    min_sqnr: float | None = None
    """If given, the only test for real values, in dB. Otherwise 15 dB is asked of the layers that the two
    sides quantize differently, and of those that follow them."""

    def __post_init__(self) -> None:
        if not all(0 <= (amount or 0) < math.inf for amount in (self.steps, self.rtol, self.atol)):
            raise InputError("tolerances cannot be negative or infinite")
        if not math.isfinite(self.min_sqnr or 0):
            raise InputError(f"min_sqnr is a number of decibels, not {self.min_sqnr}")


@dataclass(frozen=True)
class Layer:
    """A tensor that a node computes, or an input or a constant output, for which `node` is None."""

    tensor: int
    name: str
    type: str
    node: int | None
    operator: str

    @property
    def label(self) -> str:
        return (
            f"{self.operator} tensor {self.tensor}"
            if self.node is None
            else node_label(self.node, self.operator)
        )


@dataclass(frozen=True)
class Difference:
    """An element that is out of tolerance: as codes if both sides have the same, else as real values."""

    sample: int
    index: tuple[int, ...] | None
    """None if the two sides' shapes do not match; `a` and `b` are then their numbers of elements."""
    a: float
    b: float


@dataclass(frozen=True)
class LayerDiff:
    """B's error against A in one pair of tensors, over all samples."""

    a: Layer
    b: Layer
    is_output: bool
    diverges: bool
    values: int
    differing: int
    """The values that are not exactly equal."""
    max_error: float
    """In real units."""
    max_steps: float | None
    rms_steps: float | None
    """In quantization steps: B's, or else A's. None if neither is quantized."""
    sqnr: float
    """A's power over that of the error, in dB; infinite if they are equal."""
    varying_sqnr: float | None
    """For an output that is judged by SQNR: the same, with only what varies between samples as A's power;
    or that of the worst of a regressor's few values. None if too little varies."""
    sqnr_loss: float
    """How far `sqnr` is below that of the node's noisiest input: the harm done by this very layer."""
    cosine: float | None
    """None if one side is all zeros."""
    saturated: float | None
    """The share of codes at either end of their type, but for an end that means 0."""
    first_difference: Difference | None
    """None for a layer that is judged by its SQNR alone."""


@dataclass(frozen=True)
class Diff(Result):
    """How B differs from A, layer by layer."""

    passed: bool
    samples: int
    first_divergence: LayerDiff | None
    """None if it passed: the two sides agree within the tolerance."""
    most_hurt: LayerDiff | None
    """The layer that loses most SQNR, if the two sides diverge."""
    layers: tuple[LayerDiff, ...]
    """In the order in which B computes them."""
    only_in_a: tuple[Layer, ...]
    only_in_b: tuple[Layer, ...]
    notes: tuple[str, ...] = ()
    known_causes: tuple[str, ...] = ()
    """Against a dump: what `circlet preflight` finds at the node that first diverges."""

    def _headline(self) -> str:
        first = self.first_divergence
        verdict = "no divergence" if first is None else f"first divergence at {first.b.label}"
        return f"{verdict}; {len(self.layers):,} layers on {self.samples:,} sample(s)"

    def _tables(self) -> Iterator[Table]:
        yield Table(["note"], ([note] for note in (*self.notes, *self.known_causes)))
        yield Table(
            ["layer", "diverges", "max error", "steps", "SQNR", "loss", "saturated", "name"],
            (
                (x.b.label, x.diverges, x.max_error, x.max_steps, x.sqnr, x.sqnr_loss, x.saturated, x.b.name)
                for x in self.layers
            ),
        )
