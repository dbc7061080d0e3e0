"""Binary arithmetic with broadcasting."""

from __future__ import annotations

from circlet.kernels import shapes
from circlet.kernels.forms import QUANTIZED, form
from circlet.kernels.node import Kernel, Node
from circlet.kernels.quantization import activation_range, bound, centred, requantized, require_symmetric
from circlet.kernels.registry import operator
from circlet.pal.fixedpoint import Multiplier, rescale
from circlet.pal.formula import Value, load, wrap
from circlet.pal.recorder import Recorder
from circlet.schema.model import TensorType

_FORM = form("T, T -> T", T=f"float32 int32 int64 {QUANTIZED}")


@operator("ADD", _FORM)
@operator("SUB", _FORM)
def add(node: Node) -> Kernel:
    (a, b), out = node.inputs, node.output
    limits = activation_range(node)
    shape = shapes.broadcast(a.shape, b.shape)

    def combine(x: Value, y: Value) -> Value:
        return x + y if node.name == "ADD" else x - y

    if out.type.value not in QUANTIZED.split():
        return Kernel(
            [shape],
            lambda pal: pal.map(
                out.view, bound(wrap(combine(load(a.view), load(b.view)), out.dtype), limits)
            ),
            in_place=True,
        )

    if out.type is TensorType.INT16:
        require_symmetric(a, b, out)
    # Both inputs move to a common scale, with headroom so that little is lost in rounding.
    headroom = 15 if out.type is TensorType.INT16 else 20
    common = 2 * max(a.scale, b.scale)
    to_common = [Multiplier.of(port.scale / common) for port in (a, b)]
    to_output = Multiplier.of(common / (2**headroom * out.scale))

    def execute(pal: Recorder) -> None:
        x, y = (rescale(centred(port) << headroom, by) for port, by in zip((a, b), to_common, strict=True))
        pal.map(out.view, requantized(combine(x, y), to_output, out, limits))

    return Kernel([shape], execute, in_place=True)
