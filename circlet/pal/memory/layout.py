"""Lays a program's temporary buffers out in one block of working memory.

A buffer lives from the first step that touches it to the last; if it is also touched outside a loop,
it lives for the whole of that loop. A map that reads a dying buffer element by element writes over it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from circlet.limits import Limits
from circlet.pal.ir.constants import ALIGNMENT
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Map, Program, Repeat, Step, While, all_steps, blocks_of, views_of
from circlet.pal.ir.views import Buffer, Role, View
from circlet.pal.memory import planner
from circlet.pal.memory.slots import plan_slots

_WORKING_ROLES = (Role.TEMPORARY, Role.MUTABLE)


class Layout(NamedTuple):
    """Each buffer's offset in the working memory, and the size of that, in bytes."""

    offsets: dict[Buffer, int]
    size: int


class Lifetimes:
    """When each temporary is first and last needed, as are any `inputs` and `outputs` in the same memory."""

    def __init__(
        self, steps: Sequence[Step], inputs: Sequence[View] = (), outputs: Sequence[View] = ()
    ) -> None:
        self.first = {view.buffer: 0 for view in inputs}
        self.last = dict(self.first)
        self._interface = {view.buffer for view in (*inputs, *outputs)}
        self.maps: list[tuple[int, Map]] = []
        self._time = 0
        self._loops: list[tuple[int, int, set[Buffer]]] = []
        self._carried: set[Buffer] = set()
        self._visit(steps)
        for view in outputs:
            self.last[view.buffer] = self._time + 1
            self.first.setdefault(view.buffer, self._time + 1)
        for start, end, inside in self._loops:
            for buffer in inside:
                first, last = self.first[buffer], self.last[buffer]
                if first <= start or last >= end or buffer in self._carried:
                    self.first[buffer], self.last[buffer] = min(first, start), max(last, end)

    def _visit(self, steps: Sequence[Step]) -> set[Buffer]:
        touched: set[Buffer] = set()
        for step in steps:
            self._time += 1
            start = self._time
            inside: set[Buffer] = set()
            for view in views_of(step):
                if view.buffer.role in _WORKING_ROLES or view.buffer in self._interface:
                    self.first.setdefault(view.buffer, start)
                    self.last[view.buffer] = start
                    inside.add(view.buffer)
                    if view.moves or view.buffer.role is Role.MUTABLE:
                        self._carried.add(view.buffer)
            for block in blocks_of(step):
                inside |= self._visit(block)
            if isinstance(step, Repeat | While):
                self._time += 1
                self._loops.append((start, self._time, inside))
            elif isinstance(step, Map):
                self.maps.append((start, step))
            touched |= inside
        return touched

    def blocks(self, in_place: bool) -> tuple[dict[Buffer, Buffer], dict[Buffer, planner.Block]]:
        """The buffer whose memory each one takes, and the block of each that has its own."""
        first, last = self.first, self.last
        home = {buffer: buffer for buffer in first}
        ends = dict(last)
        for time, step in self.maps if in_place else ():
            out = step.out
            if first.get(out.buffer) != time or out.moves or step.offset is not None:
                continue
            for view in step.reads:
                if last.get(view.buffer) == time and _can_overwrite(step, view.buffer):
                    home[out.buffer] = home[view.buffer]
                    ends[home[out.buffer]] = last[out.buffer]
                    break
        return home, {b: planner.Block(b.nbytes, first[b], ends[b]) for b in first if home[b] is b}


def lay_out(steps: Sequence[Step], limits: Limits, in_place: bool = True) -> Layout:
    home, blocks = Lifetimes(steps).blocks(in_place)
    make_plan = plan_slots if is_symbolic(*(b.nbytes for b in blocks)) else planner.plan
    plan = make_plan([*blocks.values()], ALIGNMENT)
    limits.check("arena_bytes", plan.size, "the byte size of the working memory")
    offsets = dict(zip(blocks, plan.offsets, strict=True))
    return Layout({buffer: offsets[owner] for buffer, owner in home.items()}, plan.size)


def tensor_bytes(program: Program) -> int:
    """The least memory of an interpreter that runs a recorded program node by node.

    That is the peak size of the buffers that pass between nodes. The outputs are only copies of those.
    """
    steps = [step for step in all_steps(program.steps) if isinstance(step, Compute)]
    times: dict[Buffer, list[int]] = defaultdict(list, {view.buffer: [-1] for view in program.inputs})
    for time, (_, node) in enumerate(groupby(steps, lambda step: step.origin)):
        for view in (view for step in node for view in views_of(step)):
            if view.buffer.role not in (Role.CONSTANT, Role.STATE, Role.OUTPUT):
                times[view.buffer].append(time)
    return planner.lower_bound(
        [planner.Block(b.nbytes, t[0], t[-1]) for b, t in times.items() if t[0] < t[-1]]
    )


def _can_overwrite(step: Map, source: Buffer) -> bool:
    out = step.out
    return source.nbytes >= out.buffer.nbytes and all(
        not node.args
        and node.detail.dtype.itemsize == out.dtype.itemsize
        and node.detail[2:] == out[2:]  # shape, strides, offset and moves
        for node in step.nodes
        if node.op is Op.LOAD and node.detail.buffer is source
    )
