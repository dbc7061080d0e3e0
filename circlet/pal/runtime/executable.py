"""A program's images, and the choice of one for each call.

A program starts on *provisional* code, which is quick to compile, or which serves every shape that passes
its guards. Whenever that has run for a while it hands one call back to Python, which charges the time to the
call's shapes, as a sampling profiler would. Shapes that keep coming have *exact* code made in the background,
and a later call switches to it. All of a program's images share its state and give the same bytes.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from circlet.errors import InputError, Origin
from circlet.pal.image.abi import FUEL
from circlet.pal.image.format import Image
from circlet.pal.interface import Arrays, Executable, Shortcut
from circlet.pal.ir.views import Array, Buffer, Extents
from circlet.pal.runtime.background import Job
from circlet.pal.runtime.batch import Batches, block_size
from circlet.pal.runtime.entry import EntryPoint
from circlet.pal.runtime.frame import Frame
from circlet.pal.runtime.loader import LoadedImage
from circlet.pal.runtime.resources import Resources

Shapes: TypeAlias = tuple[Extents, ...]

WORTH_WAITING_CYCLES = 200_000_000
"""With this much work ahead, a first call ends sooner if it compiles exact code at once."""
_SAMPLE_CYCLES = 20_000_000
"""A sample costs some tens of microseconds, so this makes sampling a fraction of a percent."""
_EARNING_SAMPLES = 2
_FEWEST_CALLS, _PACED_SECONDS = 8, 0.25
"""Sampling starts every so many calls, and gets rarer for as long as samples come within so long."""
_BATCH_CYCLES = 50_000
"""What a batch costs in Python, while it has no shortcut."""
_ATTEMPTS = 3
"""So many child processes may fail before a program stops asking."""
_KEPT_VARIANTS, _COUNTED_VARIANTS = 12, 64


class Variant(NamedTuple):
    """What exact code is made for."""

    shapes: Shapes
    """Those of one sample's inputs."""
    block: int = 1
    """The samples that it computes together."""


class ImageSource(ABC):
    """Where a program's exact images come from."""

    has_background = False
    """Whether another process can compile them."""

    @abstractmethod
    def compile(self, variant: Variant) -> Image:
        """In this process, now."""

    def stored(self, variant: Variant) -> Image | None:
        return None

    def start_job(self, variant: Variant, loaded: Sequence[Array]) -> Job:
        """Have another process compile it. It may share constants that are `loaded` already."""
        raise NotImplementedError("a source that sets `has_background` says how")


class _Code:
    """A loaded image, with its ways in."""

    def __init__(self, image: Image, resources: Resources, state: Sequence[Buffer]) -> None:
        self.loaded = LoadedImage(image)
        self.batches = Batches(self.loaded, resources)
        if image.samples == 1:
            arrays = [buffer.data for buffer in state if buffer.data is not None]
            self.entry = EntryPoint(Frame(self.loaded, resources), arrays)


class NativeExecutable(Executable):
    def __init__(
        self, first: Image, state: Sequence[Buffer], source: ImageSource, resources: Resources
    ) -> None:
        self._state, self._source, self._resources = state, source, resources
        self._first = self._last = _Code(first, resources, state)
        self._exact: dict[Variant, _Code] = {}
        if first.is_exact:
            self._exact[Variant(self._shapes)] = self._first
        else:
            self._first.entry.credit = 0
        self._spent: dict[Variant, int] = {}
        """The cycles that each has had without exact code."""
        self._job: tuple[Variant, Job] | None = None
        self._failures = 0
        self._last_batch: tuple[Shapes, int] | None = None
        self._has_run = False
        self._credit, self._sampled_at = 0, time.monotonic()

    @property
    def state(self) -> Sequence[Buffer]:
        return self._state

    @property
    def iterations(self) -> int:
        return self._last.entry.frame.iterations

    @property
    def may_stop_early(self) -> bool:
        loaded = self._first.loaded
        return loaded.image.can_fail or loaded.cycles > FUEL // 8  # Ctrl-C may come during a pause

    @property
    def shortcuts(self) -> list[Shortcut]:
        singles = [code for variant, code in reversed(self._exact.items()) if variant.block == 1]
        return [code.entry.enter for code in dict.fromkeys([*singles, self._first])]

    def accepts(self, inputs: Arrays) -> bool:
        return self._first.loaded.resize([array.shape for array in inputs])

    def run(self, inputs: Arrays) -> Arrays:
        first, variant = self._first, Variant(tuple([array.shape for array in inputs]))
        if variant not in self._exact:
            is_valid = first.loaded.resize(variant.shapes)
            assert is_valid, "the runtime asks `accepts` first"
            if first.entry.credit < first.loaded.cycles:
                self._sample(variant)
        self._has_run, self._last = True, self._exact.get(variant, first)
        return self._last.entry.run(inputs)

    def run_batch(self, inputs: Arrays, count: int) -> Arrays:
        """Provisional code takes a part at a time, so that exact code can take over the rest."""
        shapes = tuple([stack.shape[1:] for stack in inputs])
        self._last_batch, start = (shapes, count), 0
        self._first.loaded.resize(shapes)
        cycles = self._first.loaded.cycles
        ahead = 0 if self._has_run else cycles * max(count, self._resources.expected_samples)
        outputs = tuple(np.empty((count, *each.shape), each.dtype) for each in self._first.loaded.outputs)
        while size := count - start:
            if missing := self._choose(shapes, size)[1]:
                part = min(size, max(_SAMPLE_CYCLES // cycles, 1) * (self._resources.helpers.count + 1))
                spent = min(part * cycles + _BATCH_CYCLES, _SAMPLE_CYCLES)
                if not self._source.has_background:  # batches are for throughput, so in the end they wait
                    ahead = max(ahead, self._spent.get(missing, 0))
                while missing and self._charge(missing, spent, ahead):
                    missing = self._choose(shapes, size)[1]
                size = part if missing else size
            self._run_part(shapes, tuple(stack[start:] for stack in inputs + outputs), size)
            self._has_run, start, ahead = True, start + size, 0
        return outputs

    def batch_shortcut(self, inputs: Arrays, count: int) -> Shortcut | None:
        code, missing = self._choose(tuple([stack.shape[1:] for stack in inputs]), count)
        return None if missing or self._first.batches.threads(count) > 1 else code.batches.shortcut(count)

    def profile(self, inputs: Arrays) -> dict[Origin, float]:
        """Of the exact code, which later calls then run too."""
        self._wait_for(variant := Variant(tuple([array.shape for array in inputs])))
        frame = self._exact[variant].entry.frame
        outputs = tuple(np.empty(each.shape, each.dtype) for each in frame.loaded.outputs)
        frame.bind(0, inputs + outputs)
        frame.start(1)
        return frame.profile()

    def wait_for_exact_code(self) -> None:
        if self._first.loaded.resize(shapes := self._shapes):
            self._wait_for(Variant(shapes))
        while self._last_batch and (missing := self._choose(*self._last_batch)[1]):
            self._wait_for(missing)

    @property
    def _shapes(self) -> Shapes:
        """Those of the inputs that its first image has taken on."""
        return tuple([argument.shape for argument in self._first.loaded.inputs])

    def _choose(self, shapes: Shapes, count: int) -> tuple[_Code, Variant | None]:
        """The best code that there is for a batch; and what would be better, if anything."""
        if (single := self._exact.get(Variant(shapes))) is None:
            return self._first, Variant(shapes)
        block = block_size(count // single.batches.threads(count), single.loaded.image.largest_block)
        best = Variant(shapes, block)
        if best in self._exact:
            return self._exact[best], None
        smaller = [variant for variant in self._exact if variant.shapes == shapes and variant.block < block]
        return self._exact[max(smaller)], best

    def _run_part(self, shapes: Shapes, stacks: Arrays, count: int) -> None:
        code, single = self._choose(shapes, count)[0], self._choose(shapes, 1)[0]
        threads = single.batches.threads(count)
        try:
            code.batches.run(stacks, count, threads)
        except InputError:
            if code is single:
                raise
            # A block stops at its first bad step, which need not be that of its first bad sample.
            single.batches.run(stacks, count, threads)

    def _sample(self, variant: Variant) -> None:
        """Charge `variant` with the credit that calls have used up, and give them more."""
        first, cycles, now = self._first, self._first.loaded.cycles, time.monotonic()
        spent, ahead = self._credit, 0
        if first.loaded.has_open_axes:  # its code is nearly exact, and its next call may have other shapes
            self._credit = _SAMPLE_CYCLES
        elif not self._has_run:
            self._credit = min(_FEWEST_CALLS * cycles, _SAMPLE_CYCLES)
            ahead = cycles * self._resources.expected_samples
        elif now - self._sampled_at > _PACED_SECONDS:
            spent = _SAMPLE_CYCLES  # a loop that waits for a sensor does little work, so it earns by time
        else:
            self._credit = min(max(2 * self._credit, _FEWEST_CALLS * cycles), _SAMPLE_CYCLES)
        self._sampled_at = now
        if not self._charge(variant, spent, ahead):
            first.entry.credit = self._credit + cycles

    def _charge(self, variant: Variant, cycles: int, ahead: int) -> bool:
        """Note work that `variant` does without exact code, and say whether that code is here now.

        `ahead` is the work that the caller would rather not do without it.
        """
        self._collect()
        is_new = variant not in self._spent
        if is_new and len(self._spent) > _COUNTED_VARIANTS:
            self._spent.clear()
        self._spent[variant] = self._spent.get(variant, 0) + cycles
        if variant in self._exact:
            return True
        if is_new and (image := self._source.stored(variant)):
            self._install(variant, image)
        elif ahead >= WORTH_WAITING_CYCLES:
            self._install(variant, self._source.compile(variant))
        elif self._spent[variant] >= _EARNING_SAMPLES * _SAMPLE_CYCLES:
            self._start_job(variant)
        return variant in self._exact

    def _start_job(self, variant: Variant) -> None:
        if self._source.has_background and self._job is None and self._failures < _ATTEMPTS:
            kept = [*self._exact.values(), *[self._first] * self._first.loaded.has_open_axes]
            loaded = [constant for code in kept for constant in code.loaded.image.constants]
            self._job = variant, self._source.start_job(variant, loaded)

    def _collect(self) -> None:
        """Take what the background has made, if it is done."""
        if self._job and self._job[1].is_done:
            (variant, job), self._job = self._job, None
            if job.image is not None:
                self._install(variant, job.image)
            else:
                self._failures += 1

    def _wait_for(self, variant: Variant) -> None:
        if self._job and self._job[0] == variant:
            self._job[1].wait()
            self._collect()
        if variant not in self._exact:
            self._install(variant, self._source.stored(variant) or self._source.compile(variant))

    def _install(self, variant: Variant, image: Image) -> None:
        code, first = _Code(image, self._resources, self._state), self._first
        if not first.loaded.image.is_exact:
            first.entry.credit = 0  # so that a shortcut from before now comes back for the new one
            if not first.loaded.has_open_axes:
                self._first = self._last = code
        if len(self._exact) == _KEPT_VARIANTS:
            del self._exact[next(iter(self._exact))]
        self._exact[variant] = code
        self._spent.pop(variant, None)
