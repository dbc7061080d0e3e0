"""WHILE: a loop in the program if an iteration keeps every shape; else unrolled, or run from Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Callee, Fact, Kernel, NeedsPython, Node, Shape
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.control.calls import (
    checked_callee,
    require_one_condition,
    share_results,
    types_of,
    view_of,
)
from circlet.limits import LoopClock
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Map, Step, While, all_steps, views_of, work_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, Role, View
from circlet.schema.model import TensorType

_LONGEST_UNROLLED_LOOP = 256
_MOST_UNROLLED_STEPS = 4096


@operator("WHILE", form("any?... -> any?..."), traits=Trait.EFFECTS)
def while_(node: Node) -> Kernel:
    types = types_of(node.inputs)
    if types_of(node.outputs) != types:
        raise ModelError("its outputs do not have the types of its inputs")
    test = checked_callee(node, node.options["cond_subgraph_index"], "condition", types, [TensorType.BOOL])
    body = checked_callee(node, node.options["body_subgraph_index"], "body", types, types)
    initial = [port.fact for port in node.inputs]

    def execute(pal: Recorder) -> None:
        origin = pal.origin
        with _timed(node):
            try:
                with pal.block() as steps:
                    results = _record_loop(pal, test, body, initial)
            except (NeedsPython, ModelError):  # a body that cannot take these shapes may never run
                pal.origin = origin
                with pal.block() as steps:
                    results = _unroll_loop(pal, test, body, initial)
        pal.steps += steps
        share_results(pal, node.outputs, results)

    def compute(*arrays: Array) -> Sequence[Array]:
        carried: Sequence[Array] = arrays
        with _timed(node) as clock:
            while True:
                (flag,) = test.run(carried)
                require_one_condition(flag.shape)
                if not flag.item():
                    return carried
                node.environment.budget.count_iteration()
                clock.check()
                carried = body.run(carried)

    # Of a value that the loop changes, only the shape holds.
    arguments = [fact if body.passes_through(i) else Fact(fact.shape) for i, fact in enumerate(initial)]
    try:
        with _timed(node):
            results = _infer_loop(test, body, arguments)
    except ModelError:
        # A body cannot index an empty sequence, but then it never runs.
        if not any(0 in (fact.shape or ()) for fact in initial):
            raise
        results = [fact.shape for fact in initial]
    return Kernel(results, execute, compute, arguments=arguments)


@contextmanager
def _timed(node: Node) -> Iterator[LoopClock]:
    """Run the loops' clock. Inferring and recording count too, since nested loops repeat them."""
    with node.environment.budget.loop_clock.running() as clock:
        clock.check()
        yield clock


def _infer_loop(test: Callee, body: Callee, facts: Sequence[Fact]) -> list[Shape | None]:
    """The loop's output shapes: each dimension that an iteration changes becomes unknown, until none does."""
    while True:
        require_one_condition(test.infer(facts)[0].shape)
        widened = [
            shapes.either(old.shape, new.shape) for old, new in zip(facts, body.infer(facts), strict=True)
        ]
        if widened == [fact.shape for fact in facts]:
            return widened
        facts = [fact._replace(shape=shape) for fact, shape in zip(facts, widened, strict=True)]


def _record_loop(pal: Recorder, test: Callee, body: Callee, initial: Sequence[Fact]) -> list[Fact]:
    """A loop at run time, if an iteration keeps every shape."""
    origin, facts, carried = pal.origin, list(initial), {}
    for position, fact in enumerate(initial):
        if not body.passes_through(position):
            view = view_of(fact)
            carried[position] = pal.temporary(view.dtype, view.shape, Role.MUTABLE)
            facts[position] = Fact.of(carried[position])
            pal.map(carried[position], view)
    with pal.block() as test_steps:
        flag = view_of(test.inline(pal, facts)[0])
        require_one_condition(flag.shape)
    with pal.block() as body_steps:
        results = [view_of(fact) for fact in body.inline(pal, facts)]
        for position, target in carried.items():
            result = results[position]
            if result.shape != target.shape:
                raise NeedsPython
            if any(result.buffer is other.buffer for other in carried.values()):  # about to be overwritten
                results[position] = pal.computed(result.dtype, result.shape, result)
        for position, target in carried.items():
            is_only_use = sum(other.buffer is results[position].buffer for other in results) == 1
            if not (is_only_use and _update_in_place(body_steps, results[position], target)):
                pal.map(target, results[position])
    pal.steps.append(While(origin, test_steps, flag, body_steps, work_of([*test_steps, *body_steps])))
    return facts


def _update_in_place(steps: list[Step], result: View, carried: View) -> bool:
    """If `result` is a copy of `carried` with parts overwritten, overwrite `carried` itself instead.

    A loop that fills in one row on each turn then takes linear time, not quadratic.
    """
    if result.buffer.role is not Role.MUTABLE:
        return False
    uses = [at for at, step in enumerate(steps) if _touches(step, result)]
    writes = [step for at in uses if isinstance(step := steps[at], Map)]
    if not uses or len(writes) < len(uses):
        return False
    copy = writes[0]
    if (
        copy.out != result
        or (copy.value.op, copy.value.detail, copy.value.args, copy.offset) != (Op.LOAD, carried, (), None)
        or any(view.buffer is result.buffer for write in writes for view in write.reads)
        or any(_touches(step, carried) for step in steps[uses[0] + 1 :])
    ):
        return False
    for at, write in zip(uses, writes, strict=True):
        steps[at] = replace(write, out=write.out._replace(buffer=carried.buffer))
    del steps[uses[0]]
    return True


def _touches(step: Step, view: View) -> bool:
    return any(other.buffer is view.buffer for inner in all_steps([step]) for other in views_of(inner))


def _unroll_loop(pal: Recorder, test: Callee, body: Callee, initial: Sequence[Fact]) -> list[Fact]:
    """One copy of the body for each iteration, if the condition does not depend on data."""
    facts = list(initial)
    for _ in range(min(_LONGEST_UNROLLED_LOOP, pal.limits.loop_iterations) + 1):
        flag = test.inline(pal, facts)[0].value
        if flag is None or len(pal.steps) > _MOST_UNROLLED_STEPS:
            break
        require_one_condition(flag.shape)
        if not flag.item():
            return facts
        facts = body.inline(pal, facts)
    raise NeedsPython
