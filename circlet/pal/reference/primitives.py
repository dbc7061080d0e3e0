"""The four computing primitives on NumPy arrays."""

from __future__ import annotations

from functools import partial

import numpy as np

from circlet.limits import Limits
from circlet.pal.interface import Compiler, Pal
from circlet.pal.program import Reduction
from circlet.pal.reference.walker import Walker
from circlet.pal.views import Array

_REDUCERS = {"sum": np.add, "product": np.multiply, "minimum": np.fmin, "maximum": np.fmax}


class ReferencePal(Pal):
    """Runs each step with NumPy. Subclass it and override a primitive to supply your own.

    A primitive returns accumulators: int64 for integers, or floats of the arguments' type.
    """

    def compiler(self, threads: int, limits: Limits) -> Compiler:
        return partial(Walker, primitives=self, limits=limits)

    def map(self, out: Array, values: Array) -> None:
        """Store a formula's `values`, which broadcast to `out`. Integers keep their low bits."""
        np.copyto(out, values, casting="unsafe")

    def reduce(self, how: Reduction, terms: Array, depth_rank: int, initial: float) -> Array:
        """Combine the last `depth_rank` axes of `terms`, starting from `initial`."""
        axes = tuple(range(-depth_rank, 0))
        if how == "sum" and terms.dtype == np.float32:
            # NumPy adds along a strided axis one term at a time, which drifts on long ones.
            return np.asarray(terms.sum(axes, np.float64), np.float32)
        return np.asarray(_REDUCERS[how].reduce(terms, axes, initial=initial))

    def dot(self, x: Array, weights: Array, bound: int) -> Array:
        """[batch, rows, depth] times [batch, depth, columns]. No integer sum exceeds `bound` in size."""
        if x.dtype.kind == "f":
            return np.asarray(x @ weights)
        exact = _exact_type(bound)
        return np.asarray(x.astype(exact) @ weights.astype(exact)).astype(np.int64)

    def depthwise(self, x: Array, weights: Array, bound: int) -> Array:
        """The sum over the taps of `x[..., *taps, channel] * weights[*taps, channel]`."""
        kind = x.dtype if x.dtype.kind == "f" else np.int32 if bound < 2**31 else np.int64
        total = np.zeros((*x.shape[: -weights.ndim], x.shape[-1]), kind)
        for tap in np.ndindex(weights.shape[:-1]):
            total += x[(..., *tap, slice(None))] * weights[tap].astype(kind)
        return total if x.dtype.kind == "f" else total.astype(np.int64)


def _exact_type(bound: int) -> type[np.generic]:
    """The quickest type whose sums are exact up to `bound`: floats go through BLAS."""
    return np.float32 if bound <= 2**24 else np.float64 if bound <= 2**53 else np.int64
