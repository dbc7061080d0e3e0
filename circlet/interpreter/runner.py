"""One entry point of a model: arrays in, arrays out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import CircletError, InputError, ModelError, Origin, quoted
from circlet.interpreter.images import Recipe, closed_extents
from circlet.interpreter.runtime import Runtime
from circlet.interpreter.state import layout_of
from circlet.interpreter.tensor_info import TensorInfo
from circlet.interpreter.trace import Trace
from circlet.limits import out_of_memory
from circlet.pal.interface import Arrays, Executable, LeftOff, Shortcut, restoring, run_each
from circlet.pal.runtime.executable import WORTH_WAITING_CYCLES
from circlet.schema.model import Signature

if TYPE_CHECKING:
    from circlet.interpreter.arena import Arena
    from circlet.interpreter.executor import Executor
    from circlet.interpreter.graph import Graph
    from circlet.interpreter.segments import Live

_RECENT_PROGRAMS = 16


class Runner:
    """Runs subgraph 0, or a signature. Calls from several threads take turns."""

    def __init__(self, runtime: Runtime, signature: Signature | None = None) -> None:
        self.runtime, self._lock, self._signature = runtime, runtime.lock, signature
        self.subgraph_index = signature.subgraph if signature else 0
        self.subgraph = subgraph = runtime.model.subgraphs[self.subgraph_index]
        self._wanted = tuple(signature.outputs.values()) if signature else subgraph.outputs
        self._executors: dict[bool, Executor] = {}
        self._stored: list[Executable] = []
        """Those that started from the cache, before there was an executor."""
        self._recent: list[Executable] = []
        self._shortcuts: list[Shortcut] = []
        self._likeliest: Shortcut = lambda _: None
        self._batch_shortcut: Shortcut = self._likeliest
        self._outputs: tuple[TensorInfo, ...] | None = None
        self._arena: Arena | None = None
        names = {index: name for name, index in signature.inputs.items()} if signature else {}
        self.inputs: tuple[TensorInfo, ...] = tuple(
            TensorInfo(names.get(index, tensor.name), index, tensor.shape, tensor.shape_signature, tensor)
            for index in subgraph.inputs
            for tensor in [subgraph.tensor(index)]
        )

    @cached_property
    def _has_packed_input(self) -> bool:
        return any(info.tensor.type.is_packed for info in self.inputs)

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        if self._outputs is None:
            found = self.runtime.remembered(self._output_shapes, "outputs", self.subgraph_index, self._wanted)
            tensors = [self.subgraph.tensor(index) for index in self._wanted]
            names = self._signature.outputs if self._signature else [tensor.name for tensor in tensors]
            self._outputs = tuple(
                TensorInfo(name, index, tuple(shape), None if signature is None else tuple(signature), tensor)
                for name, index, (shape, signature), tensor in zip(
                    names, self._wanted, found, tensors, strict=True
                )
            )
        return self._outputs

    @property
    def graph(self) -> Graph:
        """The subgraph that it runs, bound to its kernels."""
        return self.runtime.graphs[self.subgraph_index]

    @property
    def arena(self) -> Arena:
        """The activation memory that a device needs, at the input shapes that the file stores."""
        from circlet.interpreter.arena import plan_arena
        from circlet.interpreter.call_tree import infer_call_tree

        with self._lock:
            self._arena = self._arena or plan_arena(infer_call_tree(self.graph))
            return self._arena

    def run(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Arrays:
        """The outputs for inputs given in order or by name, as new arrays."""
        with self._lock:
            try:
                outputs: Arrays | None = None if named else self._likeliest(inputs)
                return self._run(inputs, named) if outputs is None else outputs
            except LeftOff as signal:
                (done,) = signal.args
            except MemoryError as error:
                raise out_of_memory("run the model") from error
            return self._execute(self._accept(inputs, named), done)

    def run_batch(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Arrays:
        """`run` for samples stacked along one more leading axis.

        Each sample starts from fresh state, and the interpreter's own state is left as it is.
        """
        with self._lock:
            try:
                outputs: Arrays | None = None if named else self._batch_shortcut(inputs)
            except MemoryError as error:
                raise out_of_memory("run the model") from error
        return self._run_batch(inputs, named) if outputs is None else outputs

    def trace(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Trace:
        """`run`, keeping every node's outputs. State advances as it does in `run`."""
        arrays = self._accept(inputs, named)
        with self._call(arrays):
            tracer = self._executor(is_tracing=True)
            results = tracer.run(arrays)
        split = len(self._wanted)
        traced = dict(zip(tracer.wanted[split:], results[split:], strict=True))
        return Trace(self.subgraph.tensors, traced, results[:split])

    def profile(self, /, *inputs: ArrayLike, **named: ArrayLike) -> dict[Origin, float]:
        """Run once, and give the seconds that the PAL spent on each node. State is left as it is.

        Nodes that were fused count under one of them, and Python steps do not count.
        """
        arrays = self._accept(inputs, named)
        seconds: Counter[Origin] = Counter()

        def timed(executable: Executable, arguments: Arrays) -> Arrays:
            with restoring(self.runtime.state_buffers, always=True):
                seconds.update(executable.profile(arguments))
            return executable.run(arguments)

        with self._call(arrays), restoring(self.runtime.state_buffers, always=True):
            if executable := self._whole(arrays):
                timed(executable, arrays)
            else:
                self._executor().run(arrays, timed)
        return dict(seconds)

    def wait_for_exact_code(self) -> None:
        """Return once the shapes and the batch size of the latest calls run at full speed.

        Before any call, that is the shapes that the file stores. A loop gets there by itself, in the
        background; this is for loops that must keep time from the start, and for benchmarks.
        """
        zeros = tuple(np.broadcast_to(np.zeros((), info.dtype), info.shape) for info in self.inputs)
        with self._call(zeros), self.expecting(WORTH_WAITING_CYCLES):
            if not (self._stored or False in self._executors or self._whole(zeros)) and self.runtime.images:
                # Only a run finds the later segments. Zeros need not suit the model.
                with restoring(self.runtime.state_buffers, always=True), suppress(CircletError):
                    self._executor().run(tuple(array.copy() for array in zeros))
            recorded = self._executors[False].executables if False in self._executors else []
            for executable in [*self._stored, *recorded]:
                executable.wait_for_exact_code()

    @contextmanager
    def expecting(self, samples: int) -> Iterator[None]:
        """Say how many samples are coming. If they repay it, the first call compiles exact code at once."""
        if self.runtime.images is None:
            yield
            return
        resources = self.runtime.images.resources
        before = resources.expected_samples
        resources.expected_samples = max(before, samples)
        try:
            yield
        finally:
            resources.expected_samples = before

    def with_outputs(self, tensors: Iterable[int]) -> Runner:
        """The same entry point, with these tensors as its outputs. Unlike `trace`, it can run a batch."""
        inputs = {info.name: info.index for info in self.inputs}
        outputs = {str(position): index for position, index in enumerate(tensors)}
        return Runner(self.runtime, Signature("", self.subgraph_index, inputs, outputs))

    def _by_shortcut(self, inputs: tuple[ArrayLike, ...]) -> Arrays | None:
        for shortcut in self._shortcuts:
            if (outputs := shortcut(inputs)) is not None:
                return outputs
        return None

    def _run(self, inputs: tuple[ArrayLike, ...], named: Mapping[str, ArrayLike]) -> Arrays:
        if not named and (outputs := self._by_shortcut(inputs)) is not None:
            return outputs
        arrays = self._accept(inputs, named)
        return self._execute(arrays) if (outputs := self._by_shortcut(arrays)) is None else outputs

    def _execute(self, arrays: Arrays, done: Live | None = None) -> Arrays:
        with self._call(arrays):
            executable = self._whole(arrays)
            outputs = executable.run(arrays) if executable else self._executor().run(arrays, done=done)
            if not self._has_packed_input:  # a shortcut checks no 4-bit range
                self._renew_shortcuts(executable)
            return outputs

    def _renew_shortcuts(self, latest: Executable | None) -> None:
        """`latest` is the executable that has just run the whole graph, if one has."""
        if latest:
            self._recent = [latest, *(each for each in self._recent if each is not latest)][:_RECENT_PROGRAMS]
        self._shortcuts = [_safe(each, enter) for each in self._recent for enter in each.shortcuts]
        if not latest and (chained := self._executor().shortcut):
            self._shortcuts.insert(0, chained)
        self._likeliest = next(iter(self._shortcuts), self._likeliest)

    def _run_batch(self, inputs: Sequence[ArrayLike], named: Mapping[str, ArrayLike]) -> Arrays:
        stacks = self._accept(inputs, named, batched=True)
        counts = {len(stack) for stack in stacks}
        if len(counts) != 1:
            raise InputError(
                f"a batch needs inputs with one number of samples, not {[len(s) for s in stacks]}"
            )
        count = counts.pop()
        first = tuple(stack[0, ...] if count else np.zeros(stack.shape[1:], stack.dtype) for stack in stacks)
        with self._call(first), self.expecting(count):
            if (executable := self._whole(first)) is not None:
                outputs = executable.run_batch(stacks, count)
                if not self._has_packed_input and (shortcut := executable.batch_shortcut(stacks, count)):
                    self._batch_shortcut = shortcut
                return outputs
            if not count:
                return tuple(np.empty((0, *info.shape), info.dtype) for info in self.outputs)
            results = run_each(self._run_sample, stacks, count, self.runtime.state_buffers)
        if any(len({array.shape for array in column}) > 1 for column in zip(*results, strict=True)):
            raise InputError("the samples' outputs differ in shape, so they do not stack; use run() on each")
        return tuple(np.stack(column) for column in zip(*results, strict=True))

    def _run_sample(self, arrays: Arrays) -> Arrays:
        executor, done = self._executor(), None
        try:
            if executor.shortcut and (outputs := executor.shortcut(arrays)) is not None:
                return outputs
        except LeftOff as signal:
            (done,) = signal.args
        self.runtime.context.budget.begin_call()
        return executor.run(arrays, done=done)

    @contextmanager
    def _call(self, arrays: Arrays) -> Iterator[None]:
        """Take the lock, undo a failed call, and blame the data for shapes that only it has."""
        try:
            with self._lock, restoring(self.runtime.state_buffers, always=False):
                if self.runtime.is_bound:
                    self.runtime.context.budget.begin_call()
                yield
        except ModelError as error:
            shown = ", ".join(str(list(array.shape)) for array in arrays)
            raise error.as_kind(InputError, f" (with inputs of shape {shown})") from None
        except MemoryError as error:
            raise out_of_memory("run the model") from error

    def _accept(
        self, inputs: Sequence[ArrayLike], named: Mapping[str, ArrayLike], batched: bool = False
    ) -> Arrays:
        if not named and len(inputs) == len(self.inputs):
            return tuple([info.accept(data, batched) for info, data in zip(self.inputs, inputs, strict=True)])
        given = dict(enumerate(inputs))
        for name, data in named.items():
            position = self.input_position(name)
            if position in given:
                raise InputError(f"input {quoted(name)} is given twice")
            given[position] = data
        if given.keys() != set(range(len(self.inputs))):
            raise InputError(
                f"the model takes {len(self.inputs)} inputs ({self._input_names()}), not {len(given)}"
            )
        return tuple([info.accept(given[position], batched) for position, info in enumerate(self.inputs)])

    def input_position(self, name: str) -> int:
        """The position of the input with this name, or with this argument name in a signature."""
        matches = [position for position, info in enumerate(self.inputs) if info.name == name]
        if not matches:
            signatures = [s for s in self.runtime.model.signatures if s.subgraph == self.subgraph_index]
            indices = {signature.inputs.get(name) for signature in signatures}
            matches = [position for position, info in enumerate(self.inputs) if info.index in indices]
        if len(matches) != 1:
            found = "several inputs are" if matches else "no input is"
            raise InputError(f"{found} named {quoted(name)}; the inputs are {self._input_names()}")
        return matches[0]

    def _input_names(self) -> str:
        return ", ".join(quoted(info.name) for info in self.inputs)

    def _output_shapes(self) -> list[tuple[tuple[int, ...], tuple[int, ...] | None]]:
        from circlet.interpreter.call_tree import output_shapes

        return output_shapes(self.graph, self._wanted)

    def _executor(self, is_tracing: bool = False) -> Executor:
        if is_tracing not in self._executors:
            traced = [index for node in self.subgraph.operators for index in node.outputs] * is_tracing
            self._executors[is_tracing] = self.runtime.executor(self.subgraph_index, [*self._wanted, *traced])
        return self._executors[is_tracing]

    def _whole(self, arrays: Arrays) -> Executable | None:
        """The one executable that does everything for arrays of these shapes, if there is one."""
        runtime = self.runtime
        for executable in self._stored:
            if executable.accepts(arrays):
                return executable
        if runtime.images is not None and False not in self._executors:
            recipe = Recipe(self.subgraph_index, self._wanted, self.subgraph.inputs, layout_of(runtime.state))
            family = [
                closed_extents(info.tensor, x.shape) for info, x in zip(self.inputs, arrays, strict=True)
            ]
            if stored := runtime.images.stored(recipe, family, arrays, runtime.compile_exact):
                self._stored = [stored, *self._stored[: _RECENT_PROGRAMS - 1]]
                return stored
        return self._executor().whole(arrays)


def _safe(executable: Executable, shortcut: Shortcut) -> Shortcut:
    """With a snapshot of state, if it needs one."""
    state = executable.state
    if not (state and executable.may_stop_early):
        return shortcut

    def with_snapshot(inputs: tuple[Any, ...]) -> Arrays | None:
        with restoring(lambda: state, always=False):
            return shortcut(inputs)

    return with_snapshot
