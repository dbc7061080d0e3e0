"""Tells float rounding from a real difference, one element at a time.

PALs, CPUs and devices add the terms of a sum in different orders. The error that this leaves is relative to
the terms, not to the result, so a value that cancellation has brought near zero can be off by many times
its own size. Neither that value nor its neighbours show by how much. The model does: we run it again with
every float sum jittered by somewhat more than any order could move it, and see how far each element moves.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.interpreter import Interpreter
from circlet.interpreter.runner import Runner
from circlet.pal.interface import Arrays, reset
from circlet.pal.ir.views import Array
from circlet.schema.model import Signature
from circlet.workbench.batches import Batch

_TRIALS = 8
"""Jitters can cancel by chance, so an element that has not moved enough gets this many runs."""
_CEILING = 1e-3
"""The share of a tensor's largest value, or of 1, above which nothing is rounding, however unstable the
model. It can only narrow what is allowed."""
_SHAKEN = 1e-3
"""An element that the jitter moves by this share of itself would show any change in rounding."""
_MANY = 100
"""With this many values in doubt, one survey can take the place of the trials."""
_SURVEY, _SURVEY_GAIN = -1, 256
"""The survey's number among the trials. Its jitter is enlarged, so that rounding does not blur its effect."""
_SHORTEST_LINE = 16
_SPREAD_OF_TRIALS = 4
"""The range that all the trials are expected to cover, in medians of one run's distance from the centre."""


class FloatNoise:
    """How far rounding moves the `wanted` tensors of a runner. Nothing runs until a value is in doubt."""

    def __init__(
        self,
        runner: Runner,
        wanted: Collection[int],
        sequence: bool,
        on_run: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_run` is called before each jittered run, to show progress."""
        self._runner, self._on_run = runner, on_run
        self._wanted = [i for i in dict.fromkeys(wanted) if runner.subgraph.tensor(i).type.dtype.kind == "f"]
        self._is_sequence = sequence
        self._history: list[Arrays] = []
        self._inputs = Batch(0, ())
        self._trials: dict[int, Iterator[tuple[int, Mapping[int, Array]]]] = {}
        """In a sequence, the trials that are under way. Each gives its next sample of `_history`."""
        self._results: dict[tuple[int, int], Mapping[int, Array]] = {}

    def begin_batch(self, inputs: Batch) -> None:
        """Move on to the next samples."""
        self._inputs, self._results = inputs, {}
        if inputs.restarts:
            self._history, self._trials = [], {}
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
            if np.count_nonzero(is_in_doubt) >= _MANY:
                if (beyond[row] & ~is_in_doubt).any():
                    break  # no run could save it
                if (surveyed := self._values(_SURVEY, row, index, is_in_doubt)) is not None:
                    is_explained = excess[row] <= _surveyed_spread(
                        expected[row], errors[row], excess[row], surveyed
                    )
                    beyond[row] &= ~is_explained
                    is_in_doubt = beyond[row].copy()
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
        """The range of each element over jittered runs alone, so that a faulty PAL cannot excuse itself."""
        spread, runs = np.zeros(enough.shape), []
        for trial in range(_TRIALS):
            if (enough <= spread).all():
                break
            if (values := self._values(trial, row, index, enough)) is not None:
                runs.append(values)
                with np.errstate(all="ignore"):
                    spread = np.nan_to_num(np.ptp(runs, axis=0), posinf=0)
        return spread

    def _values(self, trial: int, row: int, index: int, like: Array) -> Array | None:
        values = self._result(trial, row).get(index)
        if values is None or values.size < like.size:
            return None
        # A dump may hold only the first few.
        return values.ravel()[: like.size].reshape(like.shape).astype(np.float64)

    @cached_property
    def _model(self) -> _JitteredModel:
        return _JitteredModel(self._runner, self._wanted)

    def _result(self, trial: int, row: int) -> Mapping[int, Array]:
        """The wanted tensors in one trial, for one sample of the present batch."""
        while (trial, row) not in self._results:
            self._on_run()
            if not self._history:
                alone = self._inputs.rows(row, row + 1).samples()
                self._results[trial, row] = next(self._model.trial(trial, alone))
                continue
            if trial not in self._trials:
                self._trials[trial] = enumerate(self._model.trial(trial, self._history))
            sample, tensors = next(self._trials[trial])
            if (reached := sample - (len(self._history) - self._inputs.size)) >= 0:
                self._results[trial, reached] = tensors
        return self._results[trial, row]


def _ceiling(expected: Array) -> float:
    return _CEILING * float(np.abs(expected).max(initial=1, where=np.isfinite(expected)))


def _surveyed_spread(expected: Array, errors: Array, excess: Array, surveyed: Array) -> Array:
    """An estimate, from one run, of the spread that the trials would find in a large tensor.

    Among thousands of elements, jitters cancel in some by chance. Such an element is granted what is typical
    of the quietest line through it, but no more than chance can have taken from it: with n elements whose
    own moves explain them, about one has moved n times too little.
    """
    with np.errstate(all="ignore"):
        distance = np.abs(surveyed - expected)
        # The run may share the error that is being judged, which must not count as a move.
        moves = np.nan_to_num(np.minimum(distance, np.abs(distance - errors)), posinf=0) / _SURVEY_GAIN
    own = 2 * moves  # a mirrored run would move as far the other way
    axes = [axis for axis, extent in enumerate(moves.shape) if extent >= _SHORTEST_LINE]
    if not axes:
        return np.asarray(own)
    typical = reduce(np.minimum, (np.median(moves, axis, keepdims=True) for axis in axes))
    explained = np.count_nonzero((excess > 0) & (excess <= own))
    return np.asarray(np.maximum(own, np.minimum(explained * own, _SPREAD_OF_TRIALS * typical)))


def _is_isolated(expected: Array, errors: Array, spread: Array) -> bool:
    """Whether one element alone has moved, while others that rounding shakes hard have kept every bit.

    A hybrid layer turns rounding into a jump of one code, which is large but reaches all that follows it.
    """
    is_shaken = spread > _SHAKEN * np.abs(expected)
    return bool(np.count_nonzero(errors) == 1 and np.count_nonzero(is_shaken & (errors == 0)) >= 2)


class _JitteredModel:
    """A jittered copy of a runner, which is compiled once for all trials."""

    def __init__(self, runner: Runner, wanted: Sequence[int]) -> None:
        from circlet.workbench.comparing.jitter import JitteredPal

        runtime, self._wanted = runner.runtime, wanted
        self._pal = JitteredPal(like=runtime.pal)
        settings = runtime.model, self._pal, runtime.numerics, runtime.threads
        jittered = Interpreter(*settings, limits=runtime.limits, operators=runtime.operators)
        outputs = {str(index): index for index in wanted}
        self._runner = Runner(jittered.runtime, Signature("", runner.subgraph_index, {}, outputs))

    def trial(self, number: int, samples: Iterable[Arrays]) -> Iterator[dict[int, Array]]:
        """The wanted tensors for a sequence of samples. An odd trial mirrors the one before it.

        Each starts from fresh state and keeps its own, so that several can take turns.
        """
        random = np.random.default_rng(_TRIALS if number == _SURVEY else number // 2)
        gain = _SURVEY_GAIN if number == _SURVEY else -1 if number % 2 else 1
        state_buffers, state = self._runner.runtime.state_buffers, list[tuple[Array, Array]]()
        for inputs in samples:
            self._pal.draw_signs = lambda n: np.where(random.integers(2, size=n, dtype=bool), gain, -gain)
            reset(state_buffers())
            for data, saved in state:
                data[...] = saved
            try:
                tensors = dict(zip(self._wanted, self._runner.run(*inputs), strict=True))
                state = [(each.data, each.data.copy()) for each in state_buffers() if each.data is not None]
            except InputError:  # such as an index that the jitter has pushed out of range
                tensors = {}
            yield tensors
