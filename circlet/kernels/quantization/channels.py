"""Lines scales and zero points up with the axis that they run along."""

from __future__ import annotations

from circlet.errors import ModelError
from circlet.kernels.api.node import Port, Shape
from circlet.pal.ir.views import Array
from circlet.schema.shapes import lined_up


def channel_quantization(port: Port, shape: Shape | None = None) -> tuple[Array, Array]:
    """`lined_up` for a port. An output has no shape yet, so give it one."""
    if port.quantization is None:
        raise ModelError(f"{port} is {port.type} but has no scale")
    return lined_up(port.quantization, port.shape if shape is None else shape, name=str(port))
