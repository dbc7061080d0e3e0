"""CAST, between any two types."""

from __future__ import annotations

import numpy as np

from circlet.kernels.api.forms import ANY, form
from circlet.kernels.api.node import Kernel, Node, Port
from circlet.kernels.api.values import read, write
from circlet.kernels.elementwise.builders import elementwise, elementwise_operator
from circlet.pal.formula import Kind, Value, equal, load, select, to_float, to_int
from circlet.pal.ir import intervals
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import complex_parts


@elementwise_operator("CAST", form("A -> B", A=f"{ANY} int4 uint4 complex64", B=f"{ANY} complex64"))
def cast(node: Node) -> Kernel:
    """As in C, with scales disregarded. A float that no integer of the type holds saturates.

    A complex number gives its real part, and a real number gets an imaginary part of 0.
    """
    source, out = node.inputs[0], node.output

    def formula(x: Value) -> Value:
        if out.dtype.kind == "b":
            return x if x.kind is Kind.BOOL else ~equal(x, 0)
        if out.dtype.kind in "fc":
            return _nearest_float(x, source, Kind.FLOAT64 if out.dtype == np.float64 else Kind.FLOAT32)
        if x.kind is Kind.BOOL:
            return select(x, 1, 0)
        return x if x.kind is Kind.INT else _truncated(select(equal(x, x), x, node.profile.nan_casts_as), out)

    def with_parts(pal: Recorder) -> None:
        if source.dtype == out.dtype:
            out.share(pal, source.view)
        elif out.dtype.kind == "c":
            pal.map(complex_parts(out.view).at(-1, 0), formula(read(source.view)))
            pal.map(complex_parts(out.view).at(-1, 1), 0.0)
        else:
            write(pal, out.view, formula(load(complex_parts(source.view).at(-1, 0))))

    is_complex = "c" in (source.dtype.kind, out.dtype.kind)
    return Kernel([source.shape], with_parts) if is_complex else elementwise(node, formula)


def _nearest_float(x: Value, source: Port, kind: Kind) -> Value:
    if source.dtype != np.uint64:
        return to_float(x, kind)
    # The top half of uint64 reads as negative. Halve it, keeping the last bit to decide ties.
    halved = ((x >> 1) & (2**63 - 1)) | (x & 1)
    return select(x < 0, to_float(halved, kind) * 2, to_float(x, kind))


def _truncated(x: Value, out: Port) -> Value:
    if out.dtype != np.uint64:
        return to_int(x, *out.code_range)
    top_bit, largest = intervals.ANY
    return select(x < 2.0**63, to_int(x, 0, largest), to_int(x - 2.0**63, 0, largest) | top_bit)
