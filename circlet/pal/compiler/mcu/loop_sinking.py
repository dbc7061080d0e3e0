"""Moves a step into the loop that reads its output a row at a time.

A recurrent layer projects all of its inputs before its loop, which is quicker but takes several times their
memory. Inside the loop, each iteration projects its own.
"""

from __future__ import annotations

from collections import defaultdict

from circlet.pal.compiler.mcu.rows import row_axis, with_rows
from circlet.pal.compiler.options import Options
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Program, Repeat, Step, all_steps, views_of
from circlet.pal.ir.rewriting import covers, with_views
from circlet.pal.ir.views import Buffer, Role, View, allocate


def sink_into_loops(program: Program, options: Options) -> Program:
    users: dict[Buffer, set[int]] = defaultdict(set)
    for position, step in enumerate(program.steps):
        for view in (view for each in all_steps([step]) for view in views_of(each)):
            users[view.buffer].add(position)
    steps: dict[int, Step] = dict(enumerate(program.steps))
    for position, step in enumerate(program.steps):
        if isinstance(step, Compute) and len(others := users[step.out.buffer] - {position}) == 1:
            loop = steps.get(max(others))
            if isinstance(loop, Repeat) and (merged := _sunk(step, loop)) is not None:
                steps[max(others)] = merged
                del steps[position]
    return program.with_steps(list(steps.values()))


def _sunk(step: Compute, loop: Repeat) -> Repeat | None:
    out, axis, count = step.out, row_axis(step), loop.counter.count
    body = [each for each in loop.body if isinstance(each, Compute)]
    if axis is None or out.shape[axis] != count or len(body) < len(loop.body) or not covers(out):
        return None
    sources = {view.buffer for view in step.reads if view.buffer.role is not Role.CONSTANT}
    is_stable = all(buffer.role in (Role.TEMPORARY, Role.INPUT) for buffer in sources)
    if (
        out.buffer.role is not Role.TEMPORARY
        or not is_stable
        or sum(b.nbytes for b in sources) >= out.buffer.nbytes
    ):
        return None
    width, wanted = out.strides[axis], [v for each in body for v in each.reads if v.buffer is out.buffer]
    direction = -1 if any(stride < 0 for view in wanted for _, stride in view.moves) else 1
    first = (count - 1) * (direction < 0)

    def is_in_row(view: View) -> bool:
        low, high = view._replace(moves=()).span()
        follows = view.moves == ((loop.counter, direction * width),) and view.dtype == out.dtype
        return follows and first * width <= low and high < (first + 1) * width

    gathered = [node.detail for each in body for node in each.nodes if node.op is Op.LOAD and node.args]
    if not all(map(is_in_row, wanted)) or any(view.buffer is out.buffer for view in gathered):
        return None
    row = allocate(out.dtype, [width]).buffer
    row.intervals = out.buffer.intervals

    def in_row(view: View) -> View:
        return (
            view._replace(buffer=row, offset=view.offset - first * width, moves=())
            if view.buffer is out.buffer
            else view
        )

    def cut(view: View) -> View:
        moves = ((loop.counter, direction * view.strides[axis]),) * bool(view.strides[axis])
        return in_row(view.slice(axis, first, 1)._replace(moves=moves))

    return Repeat(loop.counter, [with_rows(step, cut), *(with_views(each, in_row) for each in body)])
