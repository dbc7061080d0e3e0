"""Many samples through one program, a block at a time, on one thread or several."""

from __future__ import annotations

import threading
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from circlet.errors import InputError, LimitError
from circlet.pal.collector import collector_paused
from circlet.pal.compiler.cpu.batching import cycles_saved, most_samples
from circlet.pal.compiler.cpu.costs import cycles
from circlet.pal.compiler.cpu.parallelize import WORTH_A_THREAD_CYCLES
from circlet.pal.compiler.cpu.pipeline import compile_program, preview_for_batching
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.image import Image
from circlet.pal.interface import Arrays, Shortcut
from circlet.pal.ir.program import Program
from circlet.pal.native.command_buffer import CommandBuffer
from circlet.pal.native.entry import EntryPoint
from circlet.pal.native.frame import Frame
from circlet.pal.native.resources import Resources
from circlet.pal.native.threads import Helpers

_SMALLEST_BLOCK = 16
_BLOCKS = (256, 128, 64, _SMALLEST_BLOCK)
"""The numbers of samples in a block. Each is compiled when it is first used, so they are few."""
_LEAST_SAVING = 1 / 16
"""The share of a sample's time that blocks must save."""
_MOST_REPEATED = 1 / 8
"""The last block ends with the last sample, so it may repeat some: at most this share of the batch."""
_MOST_STATE_BYTES = 1 << 20
"""A block holds a copy for each sample."""
_KEPT_ENTRIES = 64


class Batches:
    """`run_batch` for one program. `image` runs one sample of it, and has no symbols."""

    def __init__(
        self, program: Program, image: Image, resources: Resources, may_compile: bool = True
    ) -> None:
        self._may_compile = may_compile and not program.symbols and not resources.options.opaque
        self._program, self._image, self._resources = program, image, resources
        self._cycles = cycles(image.commands)
        self._frames: dict[int, list[Frame]] = {}
        self._entries: dict[int, Shortcut | None] = {}

    def run(self, inputs: Arrays, count: int) -> Arrays:
        if (shortcut := self.shortcut(count)) and (outputs := shortcut(inputs)) is not None:
            return outputs
        outputs = tuple(np.empty((count, *view.shape), view.dtype) for view in self._image.outputs)
        threads = self._threads(count)
        block = self._block(count // threads)
        try:
            self._run(inputs + outputs, count, block, threads)
        except InputError:
            if block == 1:
                raise
            # A block stops at its first bad step, which need not be that of its first bad sample.
            self._run(inputs + outputs, count, 1, threads)
        return outputs

    def shortcut(self, count: int) -> Shortcut | None:
        """An entry point for exactly `count` samples, if they need no help from Python."""
        if count not in self._entries:
            if len(self._entries) >= _KEPT_ENTRIES:
                self._entries.clear()
            self._entries[count] = self._entry(count)
        return self._entries[count]

    def _entry(self, count: int) -> Shortcut | None:
        if not count or self._threads(count) > 1:
            return None
        frame, can_fail = self._team(self._block(count), 1)[0], self._program.can_fail
        if can_fail and frame.commands.samples == 1:
            return None
        enter = (
            _from_fresh_state(frame, count) if frame.commands.image.state else EntryPoint(frame, count).enter
        )
        return partial(_unless_it_fails, enter) if can_fail else enter

    def _run(self, stacks: Arrays, count: int, block: int, threads: int) -> None:
        _Batch(stacks, count, block).run(self._team(block, threads), self._resources.helpers)

    def _threads(self, count: int) -> int:
        worthwhile = 1 + count * self._cycles // WORTH_A_THREAD_CYCLES
        return max(min(self._resources.helpers.count + 1, count, worthwhile), 1)

    def _block(self, count: int) -> int:
        if count < _SMALLEST_BLOCK or self._largest_block == 1:
            return 1
        fitting = (size for size in _BLOCKS if size <= min(count, self._largest_block))
        return next((size for size in fitting if -count % size <= count * _MOST_REPEATED), _SMALLEST_BLOCK)

    @cached_property
    def _largest_block(self) -> int:
        options = self._resources.options
        if not self._may_compile or sum(buffer.nbytes for buffer in self._program.state) > _MOST_STATE_BYTES:
            return 1
        with collector_paused():
            steps = preview_for_batching(self._program, options).steps
        is_worthwhile = cycles_saved(steps) > self._cycles * _LEAST_SAVING
        return max(most_samples(steps), _SMALLEST_BLOCK) if is_worthwhile else 1

    def _team(self, block: int, threads: int) -> list[Frame]:
        """A frame for each thread."""
        frames = self._frames.get(block)
        if frames is None:
            frames = self._frames[block] = [Frame(self._commands(block), self._resources, 0)]
        while len(frames) < threads:
            frames.append(Frame(frames[0].commands, self._resources, len(frames)))
        return frames[:threads]

    def _commands(self, block: int) -> CommandBuffer:
        if block == 1:
            return CommandBuffer(self._image, self._resources.options)
        options = replace(self._resources.options, threads=1, samples=block)
        try:
            with collector_paused():
                image = compile_program(self._program, options)
                return CommandBuffer(specialize(image, options.target), options)
        except LimitError:
            return self._commands(1)  # a block takes more memory than the limits allow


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
            state = [initial.copy() for initial in frame.commands.image.state]
            frame.bind(0, [*(stack[samples.start :] for stack in self._stacks), *state])
            frame.start(len(samples))
            try:
                frame.finish(lambda: self._is_cancelled)
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                self._errors[samples.start] = error


def _from_fresh_state(frame: Frame, count: int) -> Shortcut:
    """The commands reset state between samples, but not before the first."""
    image, enter = frame.commands.image, EntryPoint(frame, count).enter

    def reset_and_enter(inputs: Arrays) -> Arrays | None:
        state = [initial.copy() for initial in image.state]
        frame.bind(len(image.inputs) + len(image.outputs), state)
        return enter(inputs)

    return reset_and_enter


def _unless_it_fails(enter: Shortcut, inputs: Arrays) -> Arrays | None:
    """The long way finds the sample to blame."""
    with suppress(InputError):
        return enter(inputs)
    return None


def _wait(locks: list[threading.Lock]) -> None:
    for lock in locks:
        with lock:
            pass
