"""What a diff is told, and what it finds."""

from __future__ import annotations

from dataclasses import dataclass

from circlet.errors import InputError

DEFAULT_MIN_SQNR = 15.0


@dataclass(frozen=True)
class Tolerance:
    """When a layer counts as diverging."""

    steps: int = 0
    """How far codes of the same scale and zero point may differ. Plain integers must be equal."""
    rtol: float = 2e-3
    atol: float = 1e-6
    """Floats may differ by `atol + rtol * m`, where m is the largest magnitude in A's tensor. Summing in
    another order moves the inner layers of real models by up to 1e-3 of that."""
    min_sqnr: float | None = None
    """If given, the only test for real values, in dB. Otherwise 15 dB is asked of the layers that the two
    sides quantize differently, and of those that follow them."""

    def __post_init__(self) -> None:
        if not (self.steps >= 0 and self.rtol >= 0 and self.atol >= 0):
            raise InputError("tolerances cannot be negative")


@dataclass(frozen=True)
class Layer:
    """A tensor that a node computes, or an input, for which `node` is None."""

    tensor: int
    name: str
    type: str
    node: int | None
    operator: str

    @property
    def label(self) -> str:
        return f"input tensor {self.tensor}" if self.node is None else f"node {self.node} ({self.operator})"


@dataclass(frozen=True)
class Difference:
    """An element that is out of tolerance: as codes if both sides have the same, else as real values."""

    sample: int
    index: tuple[int, ...] | None
    """None if the two sides have different numbers of elements; `a` and `b` are then those numbers."""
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
    sqnr_loss: float
    """How far `sqnr` is below that of the node's noisiest input: the harm done by this very layer."""
    cosine: float | None
    """None if one side is all zeros."""
    saturated: float | None
    """The share of codes at either end of their type, but for an end that means 0."""
    first_difference: Difference | None
    """None for a layer that is judged by its SQNR."""


@dataclass(frozen=True)
class Diff:
    samples: int
    first_divergence: LayerDiff | None
    """None if the two sides agree within the tolerance."""
    most_hurt: LayerDiff | None
    """The layer that loses most SQNR, if any does."""
    layers: tuple[LayerDiff, ...]
    """In the order in which B computes them."""
    only_in_a: tuple[Layer, ...]
    only_in_b: tuple[Layer, ...]
    notes: tuple[str, ...] = ()
