"""One thread's frame: starts an image's commands, and deals with whatever stops them early."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from circlet.errors import InputError, LimitError, Origin
from circlet.limits import LoopClock
from circlet.pal.image.abi import FUEL, WORD, Entry, Slot, Status
from circlet.pal.ir.constants import address_of, aligned_bytes
from circlet.pal.ir.views import Array
from circlet.pal.runtime.loader import LoadedImage
from circlet.pal.runtime.resources import Resources


class Frame:
    def __init__(self, loaded: LoadedImage, resources: Resources, thread: int = 0) -> None:
        self.loaded, self.resources, self._thread = loaded, resources, thread
        self.words = aligned_bytes(loaded.image.slots * WORD).view(np.int64)
        self.address = address_of(self.words)
        self.capacity = -1
        """The bytes of its working memory."""
        self.reserve()

    @property
    def iterations(self) -> int:
        return int(self.words[Slot.ITERATIONS])

    def reserve(self) -> None:
        """Get enough working memory for the image's present shapes."""
        if self.loaded.work_bytes > self.capacity:
            self._work = self.resources.work(self.loaded.work_bytes, self._thread)
            self.words[Slot.WORK], self.capacity = address_of(self._work), len(self._work)

    def bind(self, first: int, arrays: Sequence[Array]) -> None:
        """Point slots at arrays, counting from the first input. The caller keeps them alive."""
        self.words[Slot.ARRAYS + first : Slot.ARRAYS + first + len(arrays)] = [
            address_of(array) for array in arrays
        ]

    def start(self, samples: int) -> None:
        commands = self.loaded.words[Entry.COMMANDS]
        self.words[[Slot.RESUME, Slot.SAMPLES, Slot.ITERATIONS]] = commands, samples, 0
        self.words[Slot.STATUS] = Status.PAUSED

    def finish(self, is_cancelled: Callable[[], bool] = bool) -> None:
        """Carry on until the commands end. Python sees signals between the calls."""
        clocks = lru_cache(1)(lambda sample: LoopClock(self.resources.limits))
        run = self.loaded.function("run", 1)
        while self._settle() and not is_cancelled():
            if not self.words[Slot.ITERATIONS]:
                run(self.address)
                continue
            with clocks(int(self.words[Slot.SAMPLES])).running() as clock:
                stop = self.loaded.stop_at(int(self.words[Slot.RESUME]))
                clock.check(stop.origin if stop else None)
                run(self.address)

    def profile(self) -> dict[Origin, float]:
        """`finish`, an instruction at a time."""
        seconds: dict[Origin, float] = defaultdict(float)
        nothing = np.array([self.loaded.address_of("jump"), 0])
        overhead, origin = min(self._timed(address_of(nothing))[1] for _ in range(20)), None
        while self._settle():
            instruction = int(self.words[Slot.RESUME])
            self.words[Slot.FUEL] = FUEL
            while instruction:
                stop = self.loaded.stop_at(instruction)
                origin = stop.origin if stop else origin
                instruction, elapsed = self._timed(instruction)
                if origin is not None:
                    seconds[origin] += max(elapsed - overhead, 0.0)
        return dict(seconds)

    def _timed(self, instruction: int) -> tuple[int, float]:
        """Run one instruction. Gives the next, and the seconds that it took."""
        run_one, start = self.loaded.function("run_one", 2), time.perf_counter()
        return run_one(instruction, self.address), time.perf_counter() - start

    def _settle(self) -> bool:
        """Act on the status. False once the run is over."""
        status = int(self.words[Slot.STATUS])
        if status in (Status.DONE, Status.PAUSED):
            return status == Status.PAUSED
        image, position = self.loaded.image, self.loaded.position_of(int(self.words[Slot.RESUME]))
        origin, messages = image.stops[position]
        if status == Status.ENDLESS:
            raise LimitError(messages[0]).at(origin)
        if status >= Status.FAILED_CHECK:
            raise InputError(messages[status - Status.FAILED_CHECK]).at(origin)
        image.python_steps[position](self.words)
        self.words[Slot.RESUME] += WORD
        return True
