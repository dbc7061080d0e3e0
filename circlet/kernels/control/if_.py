"""IF and STABLEHLO_CASE: a branch in the program, or in Python where the branches' shapes differ."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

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
from circlet.pal.formula import equal, load, minimum, select
from circlet.pal.ir.program import Branch, Step
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, Role, View


@operator("IF", form("bool, any?... -> any?..."), traits=Trait.EFFECTS)
def if_(node: Node) -> Kernel:
    def join(pal: Recorder, blocks: Sequence[list[Step]]) -> None:
        pal.steps.append(Branch(node.inputs[0].view, *blocks))

    indices = {role: node.options[f"{role}_subgraph_index"] for role in ("then", "else")}
    return _one_of(node, indices, lambda flag: 0 if flag else 1, join)


@operator("STABLEHLO_CASE", form("int32, any?... -> any?..."), traits=Trait.EFFECTS)
def case(node: Node) -> Kernel:
    """A number that no branch has takes the last."""
    indices = {
        f"branch {number}": index for number, index in enumerate(node.options["branch_subgraph_indices"])
    }
    last = len(indices) - 1
    if last < 0:
        raise ModelError("it has no branch")

    def join(pal: Recorder, blocks: Sequence[list[Step]]) -> None:
        stated = load(node.inputs[0].view.reshape())
        taken = select(stated < 0, last, minimum(stated, last))
        for number, steps in enumerate(blocks):
            is_taken = pal.computed(np.bool_, (), equal(taken, number))
            pal.steps.append(Branch(is_taken, steps, []))

    return _one_of(node, indices, lambda number: number if 0 <= number < last else last, join)


def _one_of(
    node: Node,
    indices: Mapping[str, int],
    choose: Callable[[int], int],
    join: Callable[[Recorder, Sequence[list[Step]]], None],
) -> Kernel:
    """Calls one of the subgraphs `indices`, by the first input. `choose` says which in Python, and `join`
    records the same choice among their steps."""
    condition, *operands = node.inputs
    types = types_of(operands), types_of(node.outputs)
    branches = [checked_callee(node, index, role, *types) for role, index in indices.items()]
    require_one_condition(condition.fact.shape)
    arguments = [port.fact for port in operands]
    possible = branches if condition.value is None else [branches[choose(condition.value.item())]]

    def execute(pal: Recorder) -> None:
        if len(set(possible)) == 1:
            share_results(pal, node.outputs, possible[0].inline(pal, arguments))
            return
        blocks, merged = [], list[View]()
        for branch in branches:
            with pal.block() as steps:
                try:
                    results = [view_of(fact) for fact in branch.inline(pal, arguments)]
                except ModelError as error:
                    raise NeedsPython from error  # this branch may never be taken with these shapes
                merged = merged or [pal.temporary(view.dtype, view.shape, Role.MUTABLE) for view in results]
                if [view.shape for view in merged] != [view.shape for view in results]:
                    raise NeedsPython
                for target, result in zip(merged, results, strict=True):
                    pal.map(target, result)
            blocks.append(steps)
        join(pal, blocks)
        share_results(pal, node.outputs, [Fact.of(view) for view in merged])

    def compute(selector: Array, *arrays: Array) -> Sequence[Array]:
        return branches[choose(selector.item())].run(arrays)

    return Kernel(_infer_branches(possible, arguments), execute, compute, arguments=arguments)


def _infer_branches(branches: Sequence[Callee], arguments: Sequence[Fact]) -> list[Shape | None]:
    """The output shapes that the branches agree on. One that refuses the inputs may never be taken."""
    possible, errors = [], []
    for branch in dict.fromkeys(branches):
        try:
            possible.append(branch.infer(arguments))
        except ModelError as error:
            errors.append(error)
    if not possible:
        raise errors[0]
    return [reduce(shapes.either, (fact.shape for fact in facts)) for facts in zip(*possible, strict=True)]
