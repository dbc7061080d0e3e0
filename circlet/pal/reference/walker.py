"""Runs a program by walking its steps."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from circlet.limits import Limits
from circlet.pal.interface import Arrays, Executable
from circlet.pal.memory import lay_out
from circlet.pal.program import Branch, Compute, Origin, Program, Repeat, Step, While, endless_loop
from circlet.pal.reference.evaluate import Evaluator, Primitives
from circlet.pal.views import Array, Buffer, Counter


class Walker(Executable):
    def __init__(self, program: Program, primitives: Primitives, limits: Limits) -> None:
        super().__init__(program)
        self.primitives, self.limits = primitives, limits
        self.layout = lay_out(program.steps, limits)

    def run(self, inputs: Arrays) -> Arrays:
        return _Call(self, inputs).finish()

    def profile(self, inputs: Arrays) -> dict[Origin, float]:
        call = _Call(self, inputs)
        call.finish()
        return dict(call.seconds)


class _Call:
    """The memory and the loop positions of one run."""

    def __init__(self, walker: Walker, inputs: Arrays) -> None:
        program = walker.program
        self.seconds: dict[Origin, float] = defaultdict(float)
        self._walker = walker
        self._outputs = tuple(np.empty(view.shape, view.dtype) for view in program.outputs)
        self._arena = np.empty(walker.layout.size, np.uint8)
        self._arrays = {
            view.buffer: array.reshape(-1).view(np.uint8)
            for view, array in zip(program.inputs + program.outputs, inputs + self._outputs, strict=True)
        }
        self._counters: dict[Counter, int] = {}
        self._iterations = 0

    def finish(self) -> Arrays:
        self._run(
            self._walker.program.steps, Evaluator(self._walker.primitives, self._memory, self._counters)
        )
        return self._outputs

    def _memory(self, buffer: Buffer) -> Array:
        if buffer.data is not None:
            return buffer.data
        if buffer in self._arrays:
            return self._arrays[buffer]
        offset = self._walker.layout.offsets[buffer]
        return self._arena[offset : offset + buffer.nbytes]

    def _run(self, steps: Sequence[Step], evaluator: Evaluator) -> None:
        for step in steps:
            match step:
                case Compute():
                    start = time.perf_counter()
                    evaluator.run(step)
                    self.seconds[step.origin] += time.perf_counter() - start
                case Repeat():
                    for self._counters[step.counter] in range(step.counter.count):
                        self._run(step.body, evaluator)
                case Branch():
                    self._run(step.if_true if evaluator.array(step.flag).item() else step.if_false, evaluator)
                case While():
                    self._loop(step, evaluator)

    def _loop(self, step: While, evaluator: Evaluator) -> None:
        self._run(step.test, evaluator)
        while evaluator.array(step.flag).item():
            self._iterations += 1
            if self._iterations > self._walker.limits.loop_iterations:
                raise endless_loop(step.origin, self._walker.limits)
            self._run([*step.body, *step.test], evaluator)
