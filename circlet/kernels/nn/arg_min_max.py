"""ARG_MAX and ARG_MIN."""

from __future__ import annotations

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import INDEX, QUANTIZED, form
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.operands import need_axis
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.api.values import as_numbers
from circlet.kernels.movement.indices import coordinates
from circlet.pal.formula import Kind, equal, load, select, value_of
from circlet.pal.ir.recorder import Recorder

_FORM = form("T, int32|int64 -> int32|int64", T=f"float32 {INDEX} {QUANTIZED} bool")


@operator("ARG_MAX", _FORM, traits=Trait.ROW_WISE)
@operator("ARG_MIN", _FORM, traits=Trait.ROW_WISE)
def position_of_extremum(node: Node) -> Kernel:
    """The first such position. As on devices, the type is the output tensor's, whatever the option says."""
    x, axis = node.inputs[0], need_axis(*node.inputs)
    if axis is None:
        return Kernel([(None,) * (x.rank - 1)])
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    if x.shape[axis] == 0 and shapes.element_count(shape):
        raise ModelError(f"{x} of shape {shapes.show(x.shape)} has no element along axis {axis} to choose")

    def execute(pal: Recorder) -> None:
        out, rows = node.output.view, x.view.move_axis(axis, -1)
        count, terms = rows.shape[-1], as_numbers(rows)
        best = pal.temporary(np.uint8 if x.dtype == np.bool_ else x.dtype, out.shape)
        pal.reduce(best, "maximum" if node.name == "ARG_MAX" else "minimum", terms, [count])
        is_best = equal(terms, best.reshape(*out.shape, 1))
        positions = select(is_best, coordinates(pal, count), count - 1)
        # Nothing compares as better than a NaN, so one in first place stays there.
        first = load(rows.at(-1, 0))
        is_number = equal(first, first) if first.kind is Kind.FLOAT32 else value_of(np.True_)
        pal.reduce(out, "minimum", positions, [count], lambda found: select(is_number, found, 0))

    return Kernel([shape], execute)
