"""Many samples through one image, a block at a time, on one thread or several."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial

from circlet.errors import InputError
from circlet.pal.image.abi import BLOCKS, WORTH_A_THREAD_CYCLES
from circlet.pal.interface import Arrays, Shortcut
from circlet.pal.runtime.entry import enter_with_stacks
from circlet.pal.runtime.frame import Frame
from circlet.pal.runtime.loader import LoadedImage
from circlet.pal.runtime.resources import Resources
from circlet.pal.runtime.threads import Helpers

_MOST_REPEATED = 1 / 8
"""The last block ends with the last sample, so it may repeat some: at most this share of the batch."""
_KEPT_SHORTCUTS = 64


def block_size(count: int, largest: int) -> int:
    """How many samples to compute together, when one thread has `count`."""
    fitting = [size for size in BLOCKS if size <= min(count, largest)] or [1]
    return next((size for size in fitting if -count % size <= count * _MOST_REPEATED), fitting[-1])


class Batches:
    """`run_batch` on one image."""

    def __init__(self, loaded: LoadedImage, resources: Resources) -> None:
        self.loaded, self._resources = loaded, resources
        self._frames: list[Frame] = []
        self._shortcuts: dict[int, Shortcut | None] = {}

    def threads(self, count: int) -> int:
        """How many are worth waking for `count` samples."""
        worthwhile = 1 + count * self.loaded.cycles // WORTH_A_THREAD_CYCLES
        return max(min(self._resources.helpers.count + 1, count, worthwhile), 1)

    def run(self, stacks: Arrays, count: int, threads: int) -> None:
        """`stacks` are those of the inputs, then those of the outputs. Each thread gets at least a block."""
        _Batch(stacks, count, self.loaded.image.samples).run(self._team(threads), self._resources.helpers)

    def shortcut(self, count: int) -> Shortcut | None:
        """One for exactly `count` samples on this thread, if they need no help from Python."""
        if count not in self._shortcuts:
            if len(self._shortcuts) >= _KEPT_SHORTCUTS:
                self._shortcuts.clear()
            self._shortcuts[count] = self._shortcut(count)
        return self._shortcuts[count]

    def _shortcut(self, count: int) -> Shortcut | None:
        (frame,), image = self._team(1), self.loaded.image
        if not count or (image.can_fail and image.samples == 1):
            return None
        enter = enter_with_stacks(frame, count)
        if image.state:
            enter = partial(_from_fresh_state, frame, enter)
        return partial(_unless_it_fails, enter) if image.can_fail else enter

    def _team(self, threads: int) -> list[Frame]:
        """A frame for each thread."""
        while len(self._frames) < threads:
            self._frames.append(Frame(self.loaded, self._resources, len(self._frames)))
        for frame in self._frames[:threads]:
            frame.reserve()
        return self._frames[:threads]


class _Batch:
    """Threads take chunks of samples in turn. The error reported is that of the first bad chunk."""

    def __init__(self, stacks: Arrays, count: int, block: int) -> None:
        self._stacks, self._count, self._block = stacks, count, block
        self._taken = 0
        self._taking = threading.Lock()
        self._errors: dict[int, BaseException] = {}
        self._is_cancelled = False

    def run(self, frames: list[Frame], helpers: Helpers) -> None:
        busy = [threading.Lock() for _ in frames[1:]]
        try:
            for helper, lock in enumerate(busy):
                helpers.post(helper, partial(self._help, frames[helper + 1], len(frames), lock))
            self._work(frames[0], len(frames))
            _wait(busy)
        finally:
            self._is_cancelled = True
            _wait(busy)
        if self._errors:
            try:
                raise self._errors[min(self._errors)]
            finally:
                self._errors.clear()  # their tracebacks lead back here

    def _help(self, frame: Frame, threads: int, busy: threading.Lock) -> None:
        with busy:
            self._work(frame, threads)

    def _take(self, threads: int) -> range:
        """Chunks shrink toward the end, so that the threads finish together. Each holds a whole block."""
        with self._taking:
            left = 0 if self._errors or self._is_cancelled else self._count - self._taken
            size = left if threads == 1 else max(left // (2 * threads), self._count // 256, 1)
            size += -size % self._block
            start, self._taken = self._taken, self._taken + (size if left - size >= self._block else left)
            return range(start, self._taken)

    def _work(self, frame: Frame, threads: int) -> None:
        while samples := self._take(threads):
            state = [initial.copy() for initial in frame.loaded.image.state]
            frame.bind(0, [*(stack[samples.start :] for stack in self._stacks), *state])
            frame.start(len(samples))
            try:
                frame.finish(lambda: self._is_cancelled)
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                self._errors[samples.start] = error


def _from_fresh_state(frame: Frame, enter: Shortcut, inputs: Arrays) -> Arrays | None:
    """The commands reset state between samples, but not before the first."""
    state = [initial.copy() for initial in frame.loaded.image.state]
    frame.bind(len(frame.loaded.image.types), state)
    return enter(inputs)


def _unless_it_fails(enter: Shortcut, inputs: Arrays) -> Arrays | None:
    """The long way finds the sample to blame."""
    with suppress(InputError):
        return enter(inputs)
    return None


def _wait(locks: list[threading.Lock]) -> None:
    for lock in locks:
        with lock:
            pass
