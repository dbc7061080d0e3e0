"""Proves that a model's first axis is a batch axis: that no row of its inputs affects another row's outputs.

Converters give most models a first dimension of -1, so a whole dataset fits their input as one sample. With
this proof it can be streamed a few rows at a time instead, to the same result.

Row-wise operators mix elements along an axis only by changing its length. So it is enough that, with
one row and with several, every tensor made from the inputs has that many rows and otherwise one shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from circlet.errors import CircletError
from circlet.interpreter.graph import Facts
from circlet.interpreter.runner import Runner
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Fact
from circlet.kernels.api.registry import Trait

_SEVERAL = 3


def rows_are_independent(runner: Runner, row_shapes: Sequence[tuple[int, ...]]) -> bool:
    """Whether rows of these shapes provably keep apart. False may only mean that it could not be shown."""
    rows, sizes = set(runner.subgraph.inputs), set[int]()
    for bound in runner.graph.operators:
        operator, definition = bound.operator, bound.definition
        # What is computed from a shape holds the number of rows, so it may only state another shape.
        sized = {place for place, index in enumerate(operator.inputs) if index in sizes}
        if definition is None or definition.is_custom or not operator.outputs:
            return False
        if definition.has(Trait.MEASURES) or (sized and rows.isdisjoint(operator.inputs)):
            sizes.update(operator.outputs)
        elif not rows.isdisjoint(operator.inputs):
            if not definition.has(Trait.ROW_WISE) or not sized <= {definition.shape_input}:
                return False
            rows.update(operator.outputs)
    if runner.runtime.state or not rows.issuperset(info.index for info in runner.outputs):
        return False
    try:
        one, several = (_infer(runner, count, row_shapes) for count in (1, _SEVERAL))
    except CircletError:
        return False
    for index in rows:
        shape = one[index].shape
        if shape is None or len(shape) < 2 or not shapes.is_known(shape):
            return False
        if shape[0] != 1 or several[index].shape != (_SEVERAL, *shape[1:]):
            return False
    return True


def _infer(runner: Runner, count: int, row_shapes: Sequence[tuple[int, ...]]) -> Facts:
    runner.runtime.context.budget.begin_pass()
    return runner.graph.analyse([Fact((count, *shape)) for shape in row_shapes])[0]
