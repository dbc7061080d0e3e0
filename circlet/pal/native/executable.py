"""A program's general code, and code for the exact shapes that prove worth it.

A program starts on general code: generic routines, or if it has symbols, routines that take just those as
arguments. Whenever that code has run for a while it hands one call back to Python, which charges the time
to the call's shape, as a sampling profiler would. A shape that has cost a fair part of what compiling would
gets routines of its own. All of them give the same bytes.
"""

from __future__ import annotations

from functools import cached_property
from typing import TypeVar

import numpy as np

from circlet.errors import LimitError, Origin
from circlet.pal.collector import collector_paused
from circlet.pal.compiler.cpu.costs import code_size, cycles
from circlet.pal.compiler.cpu.generic_routines import make_generic
from circlet.pal.compiler.cpu.pipeline import QUICK_REWRITES, compile_program
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.image import Image
from circlet.pal.interface import Arrays, Executable, Shortcut
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.program import Compute, Program, all_steps
from circlet.pal.ir.views import Extents
from circlet.pal.native import jit
from circlet.pal.native.abi import FUEL
from circlet.pal.native.batch import Batches
from circlet.pal.native.command_buffer import CommandBuffer
from circlet.pal.native.entry import ENDLESS_CREDIT, EntryPoint
from circlet.pal.native.frame import Frame
from circlet.pal.native.resources import Resources

T = TypeVar("T")

_SAMPLE_CYCLES = 20_000_000
"""A sample costs some tens of microseconds, so this makes sampling a fraction of a percent."""
_COMPILE_CYCLES = 100_000
"""For each instruction of `code_size`."""
_EARNED_SHARE = 1 / 5
"""Of the time to compile. Waiting for all of it would keep a benchmark slow for too long."""
_GENERIC_SLOWDOWN = 5
_LEAST_CALLS = 3
"""However long a call is, a shape that comes once or twice may never come again."""
_KEPT_SHAPES, _COUNTED_SHAPES = 8, 64


class NativeExecutable(Executable):
    def __init__(self, program: Program, resources: Resources) -> None:
        super().__init__(program)
        self._resources = resources
        self._open_axes = [
            (number, axis)
            for number, view in enumerate(program.inputs)
            for axis, extent in enumerate(view.shape)
            if is_symbolic(extent)
        ]
        self._exact: dict[Extents, EntryPoint] = {}
        self._batches: dict[Extents, Batches] = {}
        self._samples: dict[Extents, tuple[int, int]] = {}
        """For each shape, the calls that were sampled and the cycles that they stand for."""

        options = resources.options
        is_draft = not self._open_axes and not jit.recalls(self._outline, options.target)
        image = compile_program(program, options, QUICK_REWRITES) if is_draft else self._image
        self._may_pause = bool(program.state) and cycles(image.commands) > FUEL // 8
        special = specialize(image, options.target)
        size = sum(map(code_size, special.routines))
        options.limits.check("code_size", size, "the estimated number of instructions to generate")
        self._price, self._period = size * _COMPILE_CYCLES * _EARNED_SHARE, _SAMPLE_CYCLES
        if self._open_axes:
            self._general = self._load(special, self._period)
        elif is_draft and cycles(image.commands) <= self._price:
            self._price /= _GENERIC_SLOWDOWN
            self._period = min(self._period, int(self._price) // _LEAST_CALLS + 1)
            self._general = self._load(make_generic(image, options.target), self._period)
        else:
            self._general = self._exact[()] = self._load(self._exact_image(()) if is_draft else special)
        self._last = self._general

    @cached_property
    def _image(self) -> Image:
        try:
            return compile_program(self.program, self._resources.options)
        except LimitError:  # some passes buy speed with memory, which must not end a loop that was running
            return compile_program(self.program, self._resources.options, QUICK_REWRITES)

    @property
    def _outline(self) -> object:
        """Enough to know the program again. A mistake would only have it compiled sooner."""
        steps = (step for step in all_steps(self.program.steps) if isinstance(step, Compute))
        return [(step.origin.label, step.out.dtype.char, step.out.shape, step.depth) for step in steps]

    @property
    def iterations(self) -> int:
        return self._last.frame.iterations

    @property
    def may_stop_early(self) -> bool:
        return self._may_pause or super().may_stop_early  # Ctrl-C may come during a pause

    @property
    def shortcuts(self) -> list[Shortcut]:
        entries = [self._exact[()]] if () in self._exact else [*reversed(self._exact.values()), self._general]
        return [entry.enter for entry in entries]

    def batch_shortcut(self, inputs: Arrays, count: int) -> Shortcut | None:
        batches = self._batches.get(self._sizes(inputs, first_axis=1))
        return batches.shortcut(count) if batches else None

    def accepts(self, inputs: Arrays) -> bool:
        return self._general.resize(self._sizes(inputs))

    def run(self, inputs: Arrays) -> Arrays:
        general = self._general
        self._last = self._exact.get(self._sizes(inputs), general) if self._exact else general
        if (outputs := self._last.enter(inputs)) is not None:
            return outputs
        if (sizes := self._sizes(inputs)) not in self._exact:
            is_valid = general.resize(sizes)
            assert is_valid, "the runtime asks `accepts` first"
            if general.credit < general.cycles:
                if self._has_earned_code(sizes, calls=1):
                    self._compile_exact(sizes)
                general.credit = self._period + general.cycles
        self._last = self._exact.get(sizes, general)
        return self._last.run(inputs)

    def run_batch(self, inputs: Arrays, count: int) -> Arrays:
        sizes, resources = self._sizes(inputs, first_axis=1), self._resources
        if sizes not in self._batches:
            self._general.resize(sizes)
            if sizes not in self._exact and not self._has_earned_code(sizes, count):
                image = self._general.commands.image.at(sizes)
                return Batches(self.program, image, resources, may_compile=False).run(inputs, count)
            _keep(self._batches, sizes, Batches(self.program, self._exact_image(sizes), resources))
        return self._batches[sizes].run(inputs, count)

    def profile(self, inputs: Arrays) -> dict[Origin, float]:
        """Of the exact code, which later calls then run too."""
        if (sizes := self._sizes(inputs)) not in self._exact:
            self._compile_exact(sizes)
        frame = self._exact[sizes].frame
        outputs = tuple(np.empty(array.shape, array.dtype) for array in frame.commands.image.outputs)
        frame.bind(0, inputs + outputs)
        frame.start(1)
        return frame.profile()

    def _sizes(self, inputs: Arrays, first_axis: int = 0) -> Extents:
        return tuple([inputs[number].shape[first_axis + axis] for number, axis in self._open_axes])

    def _has_earned_code(self, sizes: Extents, calls: int) -> bool:
        """Take a sample, of so many calls."""
        if len(self._samples) > _COUNTED_SHAPES:
            self._samples.clear()
        count, spent = self._samples.get(sizes, (0, 0))
        spent += max(calls * self._general.cycles, self._period)
        self._samples[sizes] = count + calls, spent
        return spent >= self._price and count + calls >= _LEAST_CALLS

    def _exact_image(self, sizes: Extents) -> Image:
        target = self._resources.options.target
        if not self._open_axes:
            jit.remember(self._outline, target)  # so that the next process starts on the cached code
        with collector_paused():
            return specialize(self._image.at(sizes), target)

    def _compile_exact(self, sizes: Extents) -> None:
        with collector_paused():
            _keep(self._exact, sizes, self._load(self._exact_image(sizes)))
        self._samples.pop(sizes, None)
        self._general.credit = 0  # so that a shortcut from before now comes back for the new one

    def _load(self, image: Image, credit: int = ENDLESS_CREDIT) -> EntryPoint:
        frame = Frame(CommandBuffer(image, self._resources.options), self._resources, 0)
        state = [buffer.data for buffer in self.program.state if buffer.data is not None]
        frame.bind(len(image.inputs) + len(image.outputs), state)
        entry = EntryPoint(frame)
        entry.credit = credit
        return entry


def _keep(by_sizes: dict[Extents, T], sizes: Extents, code: T) -> None:
    if len(by_sizes) == _KEPT_SHAPES:
        del by_sizes[next(iter(by_sizes))]
    by_sizes[sizes] = code
