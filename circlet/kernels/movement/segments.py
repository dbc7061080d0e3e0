"""The segment operators, which combine the rows that have one id."""

from __future__ import annotations

from collections.abc import Callable
from operator import add, mul
from typing import Any

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Dim, Kernel, Node
from circlet.kernels.api.operands import need_integer
from circlet.kernels.api.registry import operator
from circlet.kernels.api.values import ValueFunction
from circlet.kernels.movement.transfer import overwritable
from circlet.pal.formula import check, clamp, load, maximum, minimum, select
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array

_SEGMENT_TYPES = "float32 int32"
_SEGMENT_RULES: dict[str, tuple[ValueFunction, Callable[[Any], float]]] = {
    "SUM": (add, lambda limits: 0),
    "PROD": (mul, lambda limits: 1),
    "MAX": (maximum, lambda limits: limits.min),
    "MIN": (minimum, lambda limits: limits.max),
}
"""How rows combine, and what an empty segment holds given the type's limits."""


def _segmented(node: Node, rule: str, count: Dim) -> Kernel:
    """Rows with the same id combine into that row of the output; those with a negative id are dropped."""
    (data, ids, *_), out = node.inputs, node.output
    combine, start = _SEGMENT_RULES[rule]
    shapes.require_shape(ids, *data.shape[: ids.rank])
    if ids.value is not None and count is not None and ids.value.max(initial=-1) >= count:
        raise ModelError(f"{ids} holds the id {ids.value.max()}, but there are {count} segments")

    def execute(pal: Recorder) -> None:
        whole = overwritable(pal, out)
        pal.map(whole, start(np.finfo(out.dtype) if out.dtype.kind == "f" else np.iinfo(out.dtype)))
        if not data.view.size:
            return
        first, segments = whole.at(0, 0), whole.shape[0]
        with pal.repeat(ids.view.size) as turn:
            segment = load(ids.view.reshape(ids.view.size).at(0, turn))
            row = check(segment, segment < segments, f"{ids} holds an id above {segments - 1}")
            offset = clamp(row, 0, segments - 1) * first.size
            old, new = load(first, offset), load(data.view.reshape(ids.view.size, *first.shape).at(0, turn))
            pal.map(first, select(segment < 0, old, combine(old, new)), offset)

    return Kernel([(count, *data.shape[ids.rank :])], execute)


@operator("UNSORTED_SEGMENT_SUM", form("T, int32, int32 -> T", T=_SEGMENT_TYPES))
@operator("UNSORTED_SEGMENT_PROD", form("T, int32, int32 -> T", T=_SEGMENT_TYPES))
@operator("UNSORTED_SEGMENT_MAX", form("T, int32, int32 -> T", T=_SEGMENT_TYPES))
@operator("UNSORTED_SEGMENT_MIN", form("T, int32, int32 -> T", T=_SEGMENT_TYPES))
def unsorted_segment(node: Node) -> Kernel:
    return _segmented(node, node.name.rpartition("_")[2], need_integer(node.inputs[2]))


@operator("SEGMENT_SUM", form("T, int32 -> T", T=_SEGMENT_TYPES))
def segment_sum(node: Node) -> Kernel:
    """The last id sets the output's size, so with ids from data this is a NumPy step."""
    data, ids = node.inputs
    ids.require_rank(1)
    shapes.require_shape(ids, *data.shape[:1])

    def count_segments(values: Array) -> int:
        steps = np.diff(values.astype(np.int64), prepend=-1)
        if (values[:1] != 0).any() or ((steps < 0) | (steps > 1)).any():
            raise ModelError(f"{ids} must start at 0 and rise in steps of at most 1")
        return int(steps.sum())

    def compute(rows: Array, values: Array) -> list[Array]:
        sums = np.zeros((count_segments(values), *rows.shape[1:]), rows.dtype)
        with np.errstate(all="ignore"):
            np.add.at(sums, values, rows)
        return [sums]

    if ids.value is not None:
        return _segmented(node, "SUM", count_segments(ids.value))
    return Kernel([(None, *data.shape[1:])], compute=compute)
