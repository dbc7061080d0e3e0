"""BUCKETIZE, WHERE and UNIQUE."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api.forms import ANY, form
from circlet.kernels.api.node import Kernel, Node, Shape
from circlet.kernels.api.registry import operator
from circlet.kernels.movement.transfer import Transfer
from circlet.pal.formula import Kind, select, to_float
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array


@operator("BUCKETIZE", form("T -> int32", T="float32 float64 int32 int64"))
def bucketize(node: Node) -> Kernel:
    """How many of the boundaries each element is not below."""
    (x,) = node.inputs
    boundaries = node.once("boundaries", lambda: np.array(node.options["boundaries"] or (), np.float32))
    if not (boundaries[:-1] <= boundaries[1:]).all():
        raise ModelError("its boundaries are not in ascending order")
    kind = Kind.FLOAT64 if x.dtype == np.float64 else Kind.FLOAT32

    def execute(pal: Recorder) -> None:
        is_below = to_float(x.view.reshape(*x.view.shape, 1), kind) < to_float(boundaries, kind)
        pal.reduce(node.output.view, "sum", select(is_below, 0, 1), boundaries.shape)

    return Kernel([x.shape], execute)


def _sized_by_data(node: Node, bounds: list[Shape], compute: Callable[[Array], list[Array]]) -> Kernel:
    """A NumPy step; or, for a constant input, its results."""
    known = node.inputs[0].value
    if known is None:
        return Kernel(bounds, compute=compute)
    results = compute(known)
    return Kernel([result.shape for result in results], compute=compute, values=results)


@operator("WHERE", form("T -> int64", T=ANY))
def where(node: Node) -> Kernel:
    """The coordinates of the nonzero elements, one row each."""

    limits = node.environment.limits

    def compute(condition: Array) -> list[Array]:
        if 8 * condition.ndim * condition.size > limits.tensor_bytes:
            nbytes = 8 * condition.ndim * int(np.count_nonzero(condition))
            limits.check("tensor_bytes", nbytes, f"the byte size of {node.output}")
        if condition.ndim == 1:  # the usual case, in a sixth of the time
            return [condition.nonzero()[0][:, None]]
        return [np.ascontiguousarray(np.argwhere(condition))]

    return _sized_by_data(node, [(None, node.inputs[0].rank)], compute)


@operator("UNIQUE", form("T -> T, int32|int64", T=ANY))
def unique(node: Node) -> Kernel:
    """The distinct elements in order of first appearance, and each element's place among them."""
    (x,), (values, indices) = node.inputs, node.outputs
    x.require_rank(1)
    if (declared := node.options["idx_out_type"]) is not indices.type:
        raise ModelError(f"its idx_out_type is {declared}, but {indices} is {indices.type}")
    if not Transfer(node, x, values).is_copy:
        raise UnsupportedError(f"{x} and {values} differ in scale, and this operator does not rescale")

    def compute(elements: Array) -> list[Array]:
        _, first, inverse = np.unique(elements, return_index=True, return_inverse=True, equal_nan=False)
        order = np.argsort(first)
        return [elements[first[order]], np.argsort(order)[inverse].astype(indices.dtype)]

    return _sized_by_data(node, [(None,), x.shape], compute)
