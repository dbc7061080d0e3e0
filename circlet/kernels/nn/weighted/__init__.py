"""The arithmetic that convolutions and matrix products share.

An operator describes itself as a `WeightedLayer`, and gets the `Arithmetic` for its types while it
configures. To execute, it asks that for `Factors`, arranges them as its geometry demands (windows, groups,
batches) and multiplies them.
"""

from __future__ import annotations

from circlet.kernels.api.forms import Form, form
from circlet.kernels.nn.weighted.integer import IntegerArithmetic
from circlet.kernels.nn.weighted.layer import Arithmetic, WeightedLayer
from circlet.kernels.nn.weighted.real import BlockwiseArithmetic, FloatArithmetic, HybridArithmetic
from circlet.kernels.quantization.hybrid import is_hybrid
from circlet.schema.model import TensorType

LAYER_TYPES = (
    # input and output, weights, bias
    ("float32", "float32|float16|int8|int4|uint8|uint4", "float32|float16"),
    ("int8", "int8|int4", "int32"),
    ("uint8", "uint8|uint4", "int32|float32"),
    ("int16", "int8|int4|uint8|uint4|int16", "int32|int64|float32"),
)


def layer_forms(inputs: str = "{x}, {weights}, {bias}?") -> list[Form]:
    """A form for each row of `LAYER_TYPES`, with the inputs in the operator's own order."""
    return [form(f"{inputs.format(x=x, weights=w, bias=bias)} -> {x}") for x, w, bias in LAYER_TYPES]


def arithmetic_of(layer: WeightedLayer) -> Arithmetic:
    if layer.x.type is not TensorType.FLOAT32:
        return IntegerArithmetic(layer)
    if layer.weights.tensor.block_scales is not None:
        return BlockwiseArithmetic(layer)
    return HybridArithmetic(layer) if is_hybrid(layer.node, layer.weights) else FloatArithmetic(layer)
