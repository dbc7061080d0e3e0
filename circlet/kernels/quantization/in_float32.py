"""Runs a float32 kernel on tensors of any type, by converting before and after it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlet.kernels.api.node import Kernel, Node, Port
from circlet.kernels.api.values import read, write
from circlet.kernels.quantization.checks import require_scales
from circlet.pal.formula import load
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View
from circlet.pal.math.quantization import dequantize, quantize


def in_float32(node: Node, record: Callable[..., None]) -> Kernel:
    """A kernel of the first input's shape from `record(pal, out, *inputs)`, which sees only float32 views."""
    out, inputs = node.output, [port for port in node.inputs if port]
    parameters = {port: port.per_channel() for port in inputs if port.dtype.kind != "f"}
    if out.dtype.kind != "f":
        require_scales(out)

    def widened(pal: Recorder, port: Port) -> View:
        if port.dtype == np.float32:
            return port.view
        elements = read(port.view)
        reals = dequantize(elements, *parameters[port]) if port in parameters else elements
        return pal.computed(np.float32, port.view.shape, reals)

    def execute(pal: Recorder) -> None:
        result = out.view if out.dtype == np.float32 else pal.temporary(np.float32, out.view.shape)
        record(pal, result, *(widened(pal, port) for port in inputs))
        if out.dtype.kind != "f":
            pal.map(out.view, quantize(load(result), out.scale, out.zero_point, *out.code_range))
        elif result is not out.view:
            write(pal, out.view, load(result))

    return Kernel([inputs[0].shape], execute)
