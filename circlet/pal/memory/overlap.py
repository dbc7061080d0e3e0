"""Lays out a device's arena: inputs, outputs and temporaries, with outputs that follow their inputs.

Where a buffer is read from front to back for the last time while another is written from front to back,
the second need not lie wholly before the first. It only needs a lead: enough that whatever it has touched
so far is below whatever the first has yet to touch. Leads follow from the order of the steps and from the
spans of their views alone, so no step's own loops matter.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from circlet.pal.ir.program import Compute, Program, Repeat, Step, all_steps, views_of
from circlet.pal.ir.views import Buffer
from circlet.pal.memory import planner
from circlet.pal.memory.layout import Layout, Lifetimes

ALIGNMENT = 8
"""That of the widest element."""
BLOCK_ALIGNMENT = 16
"""That of the whole arena, and of the state."""
_MOST_TURNS = 64
"""A longer loop counts as one step."""


class _Touch(NamedTuple):
    time: int
    low: int
    high: int
    """The byte after the last."""


def lay_out_arena(program: Program) -> Layout:
    lifetimes = Lifetimes(program.steps, program.inputs, program.outputs)
    home, blocks = lifetimes.blocks(in_place=True)
    numbers = {buffer: number for number, buffer in enumerate(blocks)}
    touches: dict[int, list[_Touch]] = defaultdict(list)
    for time, spans in enumerate(_moments(program)):
        for buffer, low, high in spans:
            if buffer in home:
                touches[numbers[home[buffer]]].append(_Touch(time, low, high))

    def lead(new: int, old: int) -> int:
        return _lead(touches[new], touches[old])

    plan = planner.plan_with_leads([*blocks.values()], lead, ALIGNMENT)
    assert not planner.find_overlaps([*blocks.values()], plan.offsets, lead), "the arena's plan is unsound"
    return Layout({buffer: plan.offsets[numbers[owner]] for buffer, owner in home.items()}, plan.size)


def _lead(new: list[_Touch], old: list[_Touch]) -> int:
    """How many bytes before `old` the buffer `new` may start."""
    lows = list(accumulate((touch.low for touch in reversed(old)), min))[::-1]
    times = [touch.time for touch in old]
    return max((t.high - lows[bisect_left(times, t.time)] for t in new if t.time <= times[-1]), default=0)


def _moments(program: Program) -> Iterator[list[tuple[Buffer, int, int]]]:
    """The bytes that each step touches, in the order in which they run."""
    yield [(view.buffer, 0, view.buffer.nbytes) for view in program.inputs]
    for step in program.steps:
        if isinstance(step, Repeat) and _is_simple(step):
            for turn in range(step.counter.count):
                yield from (list(_spans([each], turn)) for each in step.body)
        else:
            yield list(_spans([step], None))
    yield [(view.buffer, 0, view.buffer.nbytes) for view in program.outputs]


def _is_simple(loop: Repeat) -> bool:
    return loop.counter.count <= _MOST_TURNS and all(isinstance(step, Compute) for step in loop.body)


def _spans(steps: Sequence[Step], turn: int | None) -> Iterator[tuple[Buffer, int, int]]:
    """In one `turn` of the only loop around them, or in all turns."""
    for step in all_steps(steps):
        for view in views_of(step):
            shift = 0 if turn is None else turn * sum(stride for _, stride in view.moves)
            low, high = (view if turn is None else view._replace(moves=())).span()
            yield view.buffer, (low + shift) * view.dtype.itemsize, (high + shift + 1) * view.dtype.itemsize
        if isinstance(step, Compute):
            yield from ((view.buffer, 0, view.buffer.nbytes) for view in step.moved_by_data)
