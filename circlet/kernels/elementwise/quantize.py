"""QUANTIZE, DEQUANTIZE and FAKE_QUANT."""

from __future__ import annotations

import numpy as np

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import FLOATS, form, unary
from circlet.kernels.api.node import Kernel, Node
from circlet.kernels.api.options import real_option, whole_option
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.api.values import to_reals
from circlet.kernels.elementwise.builders import elementwise, tabulated
from circlet.kernels.quantization.constants import is_coded_weights, real_constant
from circlet.pal.formula import Value, clamp
from circlet.pal.math.fixedmath import rescale_unbounded
from circlet.pal.math.fixedpoint import Multiplier, round_half_away
from circlet.pal.math.floatmath import floor, nudge_half_away
from circlet.pal.math.quantization import quantize

_CODES = "int4|uint4|int8|uint8|int16|uint16|int32"


@operator("QUANTIZE", form(f"float32|float16|{_CODES} -> {_CODES}"), traits=Trait.CONVERTS | Trait.ROW_WISE)
def quantize_tensor(node: Node) -> Kernel:
    x, out = node.inputs[0], node.output
    scale, zero_point = out.per_channel(x.shape)
    if not scale.all():
        raise ModelError(f"{out} has scale 0; it must be positive")
    if x.dtype.kind == "f":
        return elementwise(node, lambda real: quantize(real, scale, zero_point, *out.code_range))
    source_scale, source_zero_point = x.per_channel()
    ratio = source_scale / scale
    if (ratio == 1).all():
        return elementwise(
            node, lambda codes: clamp(codes + (zero_point - source_zero_point), *out.code_range)
        )

    def formula(codes: Value) -> Value:
        steps = rescale_unbounded(codes - source_zero_point, Multiplier.of(ratio))
        return clamp(steps + zero_point, *out.code_range)

    return elementwise(node, tabulated(node, formula) if ratio.size == 1 else formula)


@operator(
    "DEQUANTIZE",
    form(f"float16|{_CODES}|int64 -> T", T=FLOATS),
    traits=Trait.CONVERTS | Trait.ROW_WISE | Trait.READS_BLOCKS,
)
def dequantize_tensor(node: Node) -> Kernel:
    x = node.inputs[0]
    if node.output.tensor.is_variable:
        return _initial_state(node)
    if is_coded_weights(x) and node.output.dtype == np.float32:
        real = real_constant(node, x)
        return Kernel([x.shape], lambda pal: node.output.share(pal, real))
    return elementwise(node, to_reals(x))


def _initial_state(node: Node) -> Kernel:
    """Float16 export turns an LSTM's zeroed state into a constant and a DEQUANTIZE.

    LiteRT dequantizes a constant only once, so the state still carries over from call to call.
    """
    (x,), out = node.inputs, node.output
    variable = node.environment.state.get((node.key[0], out.index))
    if variable is None or x.dtype.kind != "f" or x.value is None or x.value.any():
        raise UnsupportedError(f"it sets the variable {out}, which is implemented for float16 zeros only")
    return Kernel([shapes.require_shape(x, *variable.shape)], lambda pal: out.share(pal, variable))


@operator("FAKE_QUANT", unary("float32"), traits=Trait.CONVERTS | Trait.ROW_WISE)
def fake_quantize(node: Node) -> Kernel:
    """Rounds to a grid over `min..max`, moved so that 0 lies on it."""
    low, high = real_option(node, "min"), real_option(node, "max")
    bits = whole_option(node, "num_bits", 2, 16)
    first, last = int(node.options["narrow_range"]), 2**bits - 1
    with np.errstate(all="ignore"):
        scale = (np.float32(high) - np.float32(low)) / (last - first)
        inverse = 1 / scale
        if not 0 < inverse < np.inf:
            raise ModelError(f"its options min and max, {low:g} and {high:g}, do not span a usable range")
        zero_point = int(round_half_away(np.clip(first - np.float32(low) / scale, first, last)))
        start, end = scale * (first - zero_point), scale * (last - zero_point)
    return elementwise(
        node, lambda x: floor(nudge_half_away((clamp(x, start, end) - start) * inverse)) * scale + start
    )
