"""Runs a graph on arrays, as a chain of compiled segments.

Nearly every model is one segment, and so one call into the PAL. A segment ends where Python must
step in: at a NumPy operator, or at a node whose shapes depend on a value that has yet to be computed.
A segment is recorded for the shapes of the tensors that are live where it starts, and for the values of
those that a kernel needed. With symbols for its open axes, it serves every shape that passes its guards.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from circlet.errors import ModelError
from circlet.interpreter import last_outputs
from circlet.interpreter.chain import Chain
from circlet.interpreter.graph import Graph, blaming
from circlet.interpreter.images import MOST_VARIANTS, closed_extents
from circlet.interpreter.segments import Live, NeedsLiveValues, Segment, Segments, open_sizes
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Fact, Kernel, Node
from circlet.kernels.api.registry import Trait
from circlet.pal.collector import collector_paused
from circlet.pal.interface import Arrays, Executable, Shortcut
from circlet.pal.ir.views import Array, constant

T = TypeVar("T")
_Call = Callable[[Executable, Arrays], Arrays]

_KEPT_STAGES = 256


@dataclass
class _Stage:
    """A compiled segment, as it applies to one set of shapes and needed values."""

    segment: Segment
    executable: Executable | None
    work: int
    python_step: tuple[Node, Kernel] | None = None
    """The node that runs in Python after the segment, configured when it is first reached."""


class Executor:
    """Computes the tensors `wanted` from a graph's inputs."""

    def __init__(self, graph: Graph, wanted: Iterable[int]) -> None:
        self.graph, self.wanted = graph, tuple(wanted)
        self._stages: OrderedDict[Hashable, _Stage] = OrderedDict()
        self._variants: OrderedDict[Hashable, list[tuple[Segment, Executable]]] = OrderedDict()
        self._needed: dict[int, set[int]] = {}
        self._last_use = {
            index: bound.origin.node for bound in graph.operators for index in bound.operator.inputs
        }
        self._last_use.update(dict.fromkeys(self.wanted, len(graph.operators)))
        self.segments = Segments(graph, self.wanted, self._last_use)
        self._chain = None
        if not (
            graph.callees or graph.context.own_operators or any(b.has(Trait.EFFECTS) for b in graph.operators)
        ):
            self._chain = Chain(graph.subgraph.inputs, len(graph.operators))

    def whole(self, arguments: Arrays) -> Executable | None:
        """The one executable that does everything for arguments of these shapes, if there is one."""
        stage = self._stage(0, dict(zip(self.graph.subgraph.inputs, arguments, strict=True)))
        segment = stage.segment
        is_whole = segment.stop == len(self.graph.operators) and len(segment.inputs) == len(arguments)
        return stage.executable if is_whole else None

    @property
    def executables(self) -> list[Executable]:
        """Those of the segments that it keeps, and of the subgraphs that they have run from Python."""
        own = [stage.executable for stage in self._stages.values() if stage.executable]
        callees = self.graph.callees.values() if self._stages else ()
        return [*dict.fromkeys(own + [each for callee in callees for each in callee.executables()])]

    @property
    def shortcut(self) -> Shortcut | None:
        """A quicker `run`, for calls that pass through the same segments as earlier ones."""
        return self._chain.run if self._chain and not self.graph.context.state else None

    def run(self, arguments: Arrays, call: _Call | None = None, done: Live | None = None) -> Arrays:
        """The wanted tensors. `call` stands in for `Executable.run`; `done` is what `shortcut` got to."""
        live, start = dict(zip(self.graph.subgraph.inputs, arguments, strict=True)), 0
        may_end_early = False
        while True:
            stage = self._stage(start, live)
            segment, executable = stage.segment, stage.executable
            results: Arrays = ()
            is_last = segment.stop == len(self.graph.operators)
            if done and not is_last and segment.outputs and done.keys() >= {*segment.outputs}:
                results = tuple([done[index] for index in segment.outputs])
            elif executable is not None:
                inputs = tuple([live[index] for index in segment.inputs])
                results = call(executable, inputs) if call else executable.run(inputs)
                self.graph.context.budget.note_run(stage.work, executable.iterations)
            live.update(zip(segment.outputs, results, strict=True))
            if segment.has_python_step:
                stage.python_step = stage.python_step or self._configure(segment, live)
            if self._chain:
                needed = sorted(self._needed[start])
                self._chain.learn(start, live, needed, segment, executable, stage.python_step)
            start = segment.stop
            if is_last:
                if may_end_early:
                    last_outputs.remember(self.graph, self.wanted, results)
                return results
            if stage.python_step:
                self._compute(start, *stage.python_step, live)
                if (ends_call := stage.python_step[1].ends_call) is not None:
                    if ends_call():
                        return last_outputs.recall(self.graph, self.wanted, arguments, live)
                    may_end_early = True
                start += 1
            live = {index: array for index, array in live.items() if self._last_use.get(index, -1) >= start}
            live_bytes = sum(array.nbytes for array in live.values())
            self.graph.context.limits.check("arena_bytes", live_bytes, "the byte size of the live tensors")

    def _stage(self, start: int, live: Live) -> _Stage:
        needed = self._needed.setdefault(start, set())
        while True:
            values = tuple([(index, array.tobytes()) for index, array in live.items() if index in needed])
            key = (start, values, *[(index, array.shape) for index, array in live.items()])
            if (stage := self._stages.get(key)) is not None:
                self._stages.move_to_end(key)
                return stage
            try:
                with collector_paused():
                    segment, executable = self._compiled(start, live, values)
            except NeedsLiveValues as signal:
                needed.update(signal.tensors)
                continue
            self.graph.context.budget.note_new_shapes()
            symbols, work = segment.symbols, segment.work
            if symbols is not None:
                work = symbols.at(open_sizes(self.graph, live, needed))(work)
            return _keep(self._stages, key, _Stage(segment, executable, work))

    def _compiled(self, start: int, live: Live, values: Hashable) -> tuple[Segment, Executable | None]:
        """The segment from `start`: an earlier recording whose guards pass, or else a new one."""
        graph, needed = self.graph, self._needed[start]
        family = (
            start,
            values,
            *[
                (i, a.shape if i in needed else closed_extents(graph.tensors[i], a.shape))
                for i, a in live.items()
            ],
        )
        variants = self._variants.get(family, [])
        for segment, variant in variants:
            if variant.accepts(tuple([live[index] for index in segment.inputs])):
                return segment, variant
        segment, executable = self.segments.compile(start, live, needed)
        if executable is not None and segment.symbols is not None:
            _keep(self._variants, family, [(segment, executable), *variants][:MOST_VARIANTS])
        return segment, executable

    def _configure(self, segment: Segment, live: Live) -> tuple[Node, Kernel]:
        facts = {
            i: Fact.of(constant(a.copy())) if i in segment.known else Fact(a.shape) for i, a in live.items()
        }
        bound = self.graph.operators[segment.stop]
        self.graph.context.budget.begin_segment()
        with blaming(bound.origin):
            return self.graph.configure(bound, facts)

    def _compute(self, position: int, node: Node, kernel: Kernel, live: Live) -> None:
        assert kernel.compute is not None
        arguments: list[Array | None] = []
        for port in node.inputs:
            array = (live[port.index].view() if port.index in live else port.view.array) if port else None
            if array is not None and not port.tensor.is_variable:
                array.flags.writeable = False
            arguments.append(array)
        with blaming(self.graph.operators[position].origin):
            results = kernel.compute(*arguments)
            if len(results) != len(node.outputs):
                raise ModelError(f"its kernel gave {len(results)} outputs, not {len(node.outputs)}")
            for out, result in zip(node.outputs, results, strict=True):
                array = np.array(result, order="C")  # a copy: the kernel may keep, or be given, its own
                if array.dtype != out.dtype or not shapes.allows(out.fact.shape, array.shape):
                    raise ModelError(
                        f"its kernel gave {array.dtype} {shapes.show(array.shape)} for {out}, "
                        f"which is {out.type} {shapes.show(out.fact.shape)}"
                    )
                self.graph.context.limits.check("tensor_bytes", array.nbytes, f"the byte size of {out}")
                live[out.index] = array
                self.graph.context.budget.note_run(array.size, 0)


def _keep(recent: OrderedDict[Hashable, T], key: Hashable, item: T) -> T:
    recent[key] = item
    if len(recent) > _KEPT_STAGES:
        recent.popitem(last=False)
    return item
