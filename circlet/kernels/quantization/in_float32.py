"""Runs a float32 kernel on tensors of any type, by converting before and after it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlet.kernels.api.node import Kernel, Node, Port
from circlet.kernels.api.values import from_reals, read, to_reals, write
from circlet.pal.formula import load
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View


def in_float32(node: Node, record: Callable[..., None]) -> Kernel:
    """A kernel of the first input's shape from `record(pal, out, *inputs)`, which sees only float32 views."""
    out, decoders = node.output, {port: to_reals(port) for port in node.inputs if port}
    encode = from_reals(out)

    def widened(pal: Recorder, port: Port) -> View:
        if port.dtype == np.float32:
            return port.view
        return pal.computed(np.float32, port.view.shape, decoders[port](read(port.view)))

    def execute(pal: Recorder) -> None:
        result = out.view if out.dtype == np.float32 else pal.temporary(np.float32, out.view.shape)
        record(pal, result, *(widened(pal, port) for port in decoders))
        if result is not out.view:
            write(pal, out.view, encode(load(result)))

    return Kernel([node.inputs[0].shape], execute)
