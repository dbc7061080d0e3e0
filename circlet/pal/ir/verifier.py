"""Checks the rules that every program obeys, as recorded and after each pass. Tests run it between passes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from circlet.pal.ir.extents import hint
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Map, Product, Program, Repeat, Step, blocks_of, views_of
from circlet.pal.ir.views import Buffer, Counter, Role, View

_UNSET_ROLES = (Role.TEMPORARY, Role.MUTABLE, Role.OUTPUT)
"""Buffers that hold nothing until a step writes them."""


class InvalidProgram(AssertionError):
    """A fault in the compiler, not in the model: a pass broke a rule, or a required one has not run."""

    def __init__(self, step: Step | None, reason: str) -> None:
        super().__init__(f"{step.origin.label}: {reason}" if isinstance(step, Compute) else reason)


def verify(program: Program) -> None:
    """Raises `InvalidProgram`. Symbolic extents are taken at their example values, so no guard is added."""
    written: set[Buffer] = set()
    _verify_block(program.steps, frozenset(), written)
    if any(view.buffer not in written and hint(view.size) for view in program.outputs):
        raise InvalidProgram(None, "an output is never written")


def _verify_block(steps: Sequence[Step], counters: frozenset[Counter], written: set[Buffer]) -> None:
    for step in steps:
        inner = counters | {step.counter} if isinstance(step, Repeat) else counters
        for block in blocks_of(step):
            _verify_block(block, inner, written)
        for reason in _faults(step, counters, written):
            raise InvalidProgram(step, reason)
        if isinstance(step, Compute):
            written.add(step.out.buffer)


def _faults(step: Step, counters: frozenset[Counter], written: set[Buffer]) -> Iterator[str]:
    for view in views_of(step):
        if not counters.issuperset(counter for counter, _ in view.moves):
            yield "a view moves with the counter of a loop that it is not in"
        # A view of packed weights gives their strides only, as if a panel could start at every column.
        may_be_packed = (
            isinstance(step, Product) and view is step.weights and view.buffer.role is Role.CONSTANT
        )
        if not may_be_packed and not is_in_bounds(view):
            yield "a view reaches outside its buffer"
    for view in step.reads if isinstance(step, Compute) else views_of(step):
        if view.buffer.role in _UNSET_ROLES and view.buffer not in written and hint(view.size):
            yield "a buffer is read before any step has written it"
    if not isinstance(step, Compute):
        return
    if step.out.buffer.role in (Role.CONSTANT, Role.INPUT):
        yield "a constant or an input is written"
    if isinstance(step, Map) and any(node.op is Op.ACCUMULATOR for node in step.nodes):
        yield "a map's formula has an accumulator"


def is_in_bounds(view: View, beyond: int = 0) -> bool:
    """Whether `view`, and `beyond` more elements after its last, lie in its buffer in every iteration."""
    low = high = hint(view.offset)
    moves = ((counter.count, stride) for counter, stride in view.moves)
    for extent, stride in (*zip(view.shape, view.strides, strict=True), *moves):
        if not hint(extent):
            return True
        reach = (hint(extent) - 1) * hint(stride)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low >= 0 and (high + hint(beyond) + 1) * view.dtype.itemsize <= hint(view.buffer.nbytes)
