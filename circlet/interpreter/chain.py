"""A shortcut through a graph of several segments, along the ways that earlier calls have taken.

The executor looks each segment up by its shapes, checks every result and keeps accounts, which takes longer
than a small graph computes. A chain only hands the arrays from one segment's shortcut to the next. Wherever
it meets something new it leaves off, and the executor goes through the call again, skipping the segments that
are done. So it serves only graphs whose nodes have no effects.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from circlet.errors import CircletError
from circlet.interpreter.segments import Live, Segment
from circlet.kernels.api.node import Kernel, Node
from circlet.pal.interface import Arrays, Executable, LeftOff, Shortcut
from circlet.pal.ir.views import Array

_MOST_ENTRIES = 256


class _PythonStep(NamedTuple):
    compute: Callable[..., Sequence[Array]]
    inputs: Sequence[tuple[int, Array | None]]
    """Each tensor's index, and its elements if it is a constant."""
    outputs: Sequence[int]


class _Link(NamedTuple):
    segment: Segment
    gather: Callable[[Live], Arrays]
    shortcuts: Sequence[Shortcut]
    read: Sequence[int]
    """The computed tensors that its Python step reads."""
    steps: dict[Hashable, _PythonStep]
    """That step, for each set of their shapes and types."""


class Chain:
    def __init__(self, inputs: Sequence[int], node_count: int) -> None:
        self._inputs, self._node_count = inputs, node_count
        self._needed: dict[int, Sequence[int]] = {}
        self._links: dict[Hashable, dict[Executable | None, _Link]] = {}
        """The segments that have run, by the node where they start and the values that they need."""
        self._entries = 0

    def learn(
        self,
        start: int,
        live: Live,
        needed: Sequence[int],
        segment: Segment,
        executable: Executable | None,
        python_step: tuple[Node, Kernel] | None,
    ) -> None:
        """Note a segment that has just run. `live` has its inputs and its outputs."""
        if self._entries > _MOST_ENTRIES:
            self._links, self._entries = {}, 0
        self._needed[start] = needed
        links = self._links.setdefault(_place(start, needed, live), {})
        ports = python_step[0].inputs if python_step else ()
        # Without an executable to check them, the step answers for all the tensors.
        read = [port.index for port in ports if port.index in live] if executable else list(live)
        self._entries += executable not in links
        steps = links[executable].steps if executable in links else {}
        links[executable] = _Link(
            segment,
            _gatherer(segment.inputs),
            executable.shortcuts if executable else [_nothing],
            read,
            steps,
        )
        # A step that was configured with values holds for those values alone.
        if python_step and not segment.known and (compute := python_step[1].compute):
            inputs = [(p.index, p.view.array if p and p.index not in live else None) for p in ports]
            self._entries += (key := _types(read, live)) not in steps
            steps[key] = _PythonStep(compute, inputs, [port.index for port in python_step[0].outputs])

    def run(self, arguments: tuple[Any, ...]) -> Arrays | None:
        if len(arguments) != len(self._inputs):
            return None
        for argument in arguments:
            if type(argument) is not np.ndarray:
                return None
        live, start = dict(zip(self._inputs, arguments)), 0  # noqa: B905 - `strict` takes time
        try:
            while True:
                needed = self._needed.get(start)
                links = self._links.get(_place(start, needed, live) if needed else start)
                if not links or not (found := _enter(links, live)):
                    break
                (segment, _, _, read, steps), results = found
                if (start := segment.stop) == self._node_count:
                    return results
                live.update(zip(segment.outputs, results))  # noqa: B905
                if segment.has_python_step:
                    if (step := steps.get(_types(read, live))) is None:
                        break
                    computed = step.compute(*[live.get(index, constant) for index, constant in step.inputs])
                    live.update(zip(step.outputs, computed))  # noqa: B905
                    start += 1
        except (CircletError, KeyError):  # the executor names the node, or finds a way with these tensors
            pass
        if len(live) > len(arguments):
            raise LeftOff(live)
        return None


def _gatherer(tensors: Sequence[int]) -> Callable[[Live], Arrays]:
    if len(tensors) == 1:
        return lambda live: (live[tensors[0]],)
    return itemgetter(*tensors) if tensors else lambda live: ()


def _enter(links: dict[Executable | None, _Link], live: Live) -> tuple[_Link, Arrays] | None:
    for link in links.values():
        inputs = link.gather(live)
        for shortcut in link.shortcuts:
            if (results := shortcut(inputs)) is not None:
                return link, results
    return None


def _place(start: int, needed: Sequence[int], live: Live) -> Hashable:
    return (start, _types(needed, live), *[live[index].tobytes() for index in needed]) if needed else start


def _types(tensors: Sequence[int], live: Live) -> Hashable:
    return tuple([(live[index].shape, live[index].dtype) for index in tensors])


def _nothing(inputs: tuple[Any, ...]) -> Arrays:
    """The shortcut of a segment that has nothing to compute."""
    return ()
