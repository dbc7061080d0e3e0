"""Tells float rounding from a real difference, one element at a time.

PALs, CPUs and devices add the terms of a sum in different orders. The error that this leaves is relative to
the terms, not to the result, so a value that cancellation has brought near zero can be off by many times
its own size. Neither that value nor its neighbours show by how much. The model does: we run it again with
every float sum jittered by somewhat more than any order could move it, and see how far each element moves.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.interpreter import Interpreter
from circlet.interpreter.runner import Runner
from circlet.pal.interface import Arrays
from circlet.pal.ir.program import Reduction
from circlet.pal.ir.views import Array
from circlet.pal.reference import ReferencePal
from circlet.workbench.inputs import Batch

_JITTER_ULPS = 4
"""How far a sum is moved, in units in the last place of the sum of its terms' magnitudes."""
_TRIALS = 8
"""Jitters can cancel by chance, so an element that has not moved enough gets this many runs."""
_CEILING = 1e-3
"""The share of a tensor's largest value, or of 1, above which nothing is rounding, however unstable the
model. It can only narrow what is allowed."""
_SHAKEN = 1e-3
"""An element that the jitter moves by this share of itself would show any change in rounding."""


class FloatNoise:
    """How far rounding moves the `wanted` tensors of a runner. Nothing runs until a value is in doubt."""

    def __init__(self, runner: Runner, wanted: Collection[int], sequence: bool) -> None:
        self._runner = runner
        self._wanted = [index for index in wanted if runner.subgraph.tensor(index).type.dtype.kind == "f"]
        self._is_sequence = sequence
        self._history: list[Arrays] = []
        self._inputs = Batch(0, ())
        self._trials: list[_Trial] = []
        self._results: dict[tuple[int, int], Mapping[int, Array]] = {}

    def begin_batch(self, inputs: Batch) -> None:
        """Move on to the next samples."""
        self._inputs, self._results = inputs, {}
        if inputs.restarts:
            self._history.clear()
            for trial in self._trials:
                trial.restart()
        # To reach the state of a later sample, a jittered run must go through all before it.
        if self._is_sequence and self._wanted and self._runner.runtime.state:
            self._history += inputs.samples()

    def unexplained(self, index: int, expected: Array, errors: Array, excess: Array) -> Array:
        """Where a tensor's stack is off by more than rounding. `excess` is the errors less their tolerance.

        Measuring is slow, so it ends at the first sample that is wrong. Later ones get no allowance.
        """
        # Some CPUs flush what is below the smallest normal number to zero.
        beyond = np.asarray(~(excess <= np.finfo(np.float32).tiny))
        if not beyond.any():
            return beyond
        ceiling = _ceiling(expected)
        for row in np.flatnonzero(beyond.reshape(len(beyond), -1).any(axis=1)).tolist():
            is_in_doubt = beyond[row] & (excess[row] <= ceiling)
            spread = self._spread(index, row, np.where(is_in_doubt, excess[row], 0))
            if not _is_isolated(expected[row], errors[row], spread):
                beyond[row] &= ~(is_in_doubt & (excess[row] <= spread))
            if beyond[row].any():
                break
        return beyond

    def allowance(self, index: int, expected: Array) -> Array:
        """The most that `unexplained` could put down to rounding, for a check that must run elsewhere."""
        ceiling = np.full(expected.shape[1:], _ceiling(expected))
        spreads = [np.minimum(self._spread(index, row, ceiling), ceiling) for row in range(len(expected))]
        return np.asarray(np.maximum(spreads, np.finfo(np.float32).tiny))

    def _spread(self, index: int, row: int, enough: Array) -> Array:
        """Jittered runs are compared only with each other, so a faulty PAL cannot excuse itself."""
        spread, runs = np.zeros(enough.shape), []
        for trial in range(_TRIALS):
            if (enough <= spread).all():
                break
            values = self._result(trial, row).get(index)
            if values is not None and values.size >= enough.size:  # a dump may hold only the first few
                runs.append(values.ravel()[: enough.size].reshape(enough.shape).astype(np.float64))
                with np.errstate(all="ignore"):
                    spread = np.nan_to_num(np.ptp(runs, axis=0), posinf=0)
        return spread

    def _result(self, number: int, row: int) -> Mapping[int, Array]:
        if number == len(self._trials):
            self._trials.append(_Trial(self._runner, self._wanted, number))
        trial = self._trials[number]
        while (number, row) not in self._results:
            if not self._history:
                self._results[number, row] = trial.restart().run(
                    next(self._inputs.rows(row, row + 1).samples())
                )
                continue
            reached = trial.samples - (len(self._history) - self._inputs.size)
            tensors = trial.run(self._history[trial.samples])
            if reached >= 0:
                self._results[number, reached] = tensors
        return self._results[number, row]


def _ceiling(expected: Array) -> float:
    return _CEILING * float(np.abs(expected).max(initial=1, where=np.isfinite(expected)))


def _is_isolated(expected: Array, errors: Array, spread: Array) -> bool:
    """Whether one element alone has moved, while others that rounding shakes hard have kept every bit.

    A hybrid layer turns rounding into a jump of one code, which is large but reaches all that follows it.
    """
    is_shaken = spread > _SHAKEN * np.abs(expected)
    return bool(np.count_nonzero(errors) == 1 and np.count_nonzero(is_shaken & (errors == 0)) >= 2)


class _Trial:
    """A jittered copy of a runner, with its own state."""

    def __init__(self, runner: Runner, wanted: Sequence[int], number: int) -> None:
        context, self._wanted, self._pal = runner.runtime.context, wanted, _JitteredPal(number)
        operators = list(context.own_operators.values())
        self._interpreter = Interpreter(
            context.model, self._pal, runner.runtime.numerics, limits=context.limits, operators=operators
        )
        keys = [s.key for s in context.model.signatures if s.subgraph == runner.subgraph_index != 0]
        self._runner = self._interpreter.signature(keys[0]) if keys else self._interpreter
        self.samples = 0

    def restart(self) -> _Trial:
        self._interpreter.reset()
        self._pal.restart()
        self.samples = 0
        return self

    def run(self, inputs: Arrays) -> dict[int, Array]:
        self.samples += 1
        try:
            trace = self._runner.trace(*inputs)
        except InputError:  # such as an index that the jitter has pushed out of range
            return {}
        return {index: trace[index] for index in self._wanted if index in trace}


class _JitteredPal(ReferencePal):
    """Moves each float sum up or down at random. An odd trial mirrors the one before it."""

    def __init__(self, trial: int) -> None:
        self._seed, self._ulps = trial // 2, _JITTER_ULPS * (-1) ** trial
        self.restart()

    def restart(self) -> None:
        self._random = np.random.default_rng(self._seed)

    def dot(self, x: Array, weights: Array, bound: int) -> Array:
        total = super().dot(x, weights, bound)
        if total.dtype.kind != "f":
            return total
        return self._jittered(total, super().dot(abs(x), abs(weights), bound))

    def depthwise(self, x: Array, weights: Array, bound: int) -> Array:
        total = super().depthwise(x, weights, bound)
        if total.dtype.kind != "f":
            return total
        return self._jittered(total, super().depthwise(abs(x), abs(weights), bound))

    def reduce(self, how: Reduction, terms: Array, depth_rank: int, initial: float) -> Array:
        total = super().reduce(how, terms, depth_rank, initial)
        if total.dtype.kind != "f" or how not in ("sum", "product"):
            return total
        return self._jittered(total, super().reduce(how, abs(terms), depth_rank, initial))

    def _jittered(self, total: Array, magnitude: Array) -> Array:
        size = self._ulps * np.finfo(total.dtype).eps
        moves = np.where(self._random.integers(2, size=total.shape, dtype=bool), size, -size) * magnitude
        return np.asarray(total + np.where(np.isfinite(moves), moves, 0), total.dtype)
