"""Counts what one pass over a model, and one call, have spent of the limits."""

from __future__ import annotations

from circlet.limits import Limits, LoopClock

_FREE_FOLD_OPERATIONS = 2**14
"""A fold of up to so many operations is not counted, so shape arithmetic is always folded."""
_WORK_TO_CONFIGURE = 20_000
"""A loop that meets new shapes configures its nodes again, each in the time of so many elements."""


class Budget:
    def __init__(self, limits: Limits, file_bytes: int) -> None:
        self._limits = limits
        # Enough to decode all of a file's weights several times over.
        self._fold_allowance = 2**25 + 8 * file_bytes
        self.begin_pass()
        self.begin_call()

    def begin_pass(self) -> None:
        """Start counting a pass over the model that is part of no call, such as inferring shapes."""
        self.begin_segment()
        self.loop_clock = LoopClock(self._limits)

    def begin_segment(self) -> None:
        """Start counting a pass that records part of a call."""
        self._nodes = self._folded = self._converted_bytes = 0

    def count_converted(self, nbytes: int) -> None:
        """Count converted weights. Many nodes can share one constant in the file, and each convert it."""
        self._converted_bytes += nbytes
        self._limits.check("weight_bytes", self._converted_bytes, "the byte size of the converted weights")

    def count_node(self) -> None:
        self._nodes += 1
        self._spent["loop_work"] += _WORK_TO_CONFIGURE * self._is_looping
        self._limits.check("nodes", self._nodes, "the number of nodes, with subgraphs expanded,")

    def allows_fold(self, operations: int) -> bool:
        """Whether to compute a node's constant result now. If not, it is computed in each call."""
        if operations > _FREE_FOLD_OPERATIONS:
            if self._folded + operations > self._fold_allowance:
                return False
            self._folded += operations
        return True

    def begin_call(self) -> None:
        self._spent = dict.fromkeys(("loop_iterations", "loop_work", "loop_shapes"), 0)
        self._has_new_shapes = self._is_looping = False
        self.loop_clock = LoopClock(self._limits)

    def note_new_shapes(self) -> None:
        self._has_new_shapes = True

    def note_run(self, work: int, iterations: int) -> None:
        """A program has run, with so many `iterations` of its own loops."""
        self._spent["loop_work"] += work * self._is_looping
        self._spent["loop_iterations"] += iterations

    def count_iteration(self) -> None:
        """One iteration of a loop that runs from Python."""
        self._spent["loop_iterations"] += 1
        self._spent["loop_shapes"] += self._has_new_shapes
        self._has_new_shapes, self._is_looping = False, True
        for limit, spent in self._spent.items():
            if spent > getattr(self._limits, limit):
                raise self._limits.exceeded(limit, "the loop is still running")
