"""FULLY_CONNECTED: rows of the input times weights [units, depth]."""

from __future__ import annotations

import dataclasses

import numpy as np

from circlet.errors import ModelError, UnsupportedError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Fact, Kernel, Node, Port, Shape, concrete
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.nn.weighted import arithmetic_of, layer_forms
from circlet.kernels.nn.weighted.layer import Hybrid, Rounding, WeightedLayer
from circlet.kernels.quantization.hybrid import is_hybrid
from circlet.pal.formula import load
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array
from circlet.schema.model import Quantization, TensorStorage, TensorType

_SHUFFLES = {
    # The weights' type, and the [units, depth] tiles that they are stored in.
    "SHUFFLED4x16INT8": (TensorType.UINT8, 4, 16),
    "SHUFFLED16x1FLOAT32": (TensorType.FLOAT32, 16, 1),
}


@operator(
    "FULLY_CONNECTED",
    *layer_forms(),
    form("uint8, uint8, int32? -> int16, uint8?"),
    traits=Trait.ROW_WISE | Trait.READS_BLOCKS,
)
def fully_connected(node: Node) -> Kernel:
    (x, weights, bias), out = node.inputs, node.output
    weights.require_rank(2)
    if node.options.get("quant_spec"):
        raise UnsupportedError("the option quant_spec is not implemented")
    rounding = _rounding(node)
    if node.options["weights_format"] != "DEFAULT":
        weights = _unshuffled(node, weights)
    layer = WeightedLayer(
        node,
        x,
        weights,
        bias,
        out,
        axis=0,
        hybrid=Hybrid.by_option(node),
        rounding=rounding,
        fuses_tanh=is_hybrid(node, weights),
        takes_int16_zero_points=node.profile.dense_takes_int16_zero_points,
        sums_rows_cheaply=True,
    )
    arithmetic = arithmetic_of(layer)
    rows = _rows(node)

    def execute(pal: Recorder) -> None:
        (units, depth), count = weights.view.shape, shapes.element_count(rows) or 0
        factors = arithmetic.factors(pal, x.view.reshape(count, depth))
        factors.dot(pal, out.view.reshape(count, units), factors.x, factors.weights.transpose(1, 0))
        for workspace in node.outputs[1:]:  # where LiteRT's shuffled kernel leaves its signed input
            pal.map(workspace.view, load(x.view) ^ 0x80)

    return Kernel(
        [(*rows, arithmetic.channels), x.shape][: len(node.outputs)],
        execute,
        multiply_adds=shapes.element_count((*rows, *weights.shape)) or 0,
    )


def _rows(node: Node) -> Shape:
    """The output's shape without its last axis."""
    x, weights, _ = node.inputs
    depth, size = weights.shape[1], shapes.element_count(x.shape)
    complaint = (
        f"{x} of shape {shapes.show(x.shape)} does not split into the rows of {depth} that {weights} takes"
    )
    if node.options["keep_num_dims"] or depth == 0:
        if not x.rank:
            raise ModelError(complaint)
        shapes.agree(x.shape[-1], depth, complaint)
        return x.shape[:-1] if node.options["keep_num_dims"] else (shapes.element_count(x.shape[:-1]),)
    if size is None or depth is None:
        return (None,)
    if size % depth:
        raise ModelError(complaint)
    return (size // depth,)


def _rounding(node: Node) -> Rounding | None:
    """LiteRT's own rounding, if it is asked for or TFLite Micro has no kernel for the types."""
    x, weights, _ = node.inputs
    # Its kernels for shuffled and for sparse weights rescale in fixed point.
    if node.options["weights_format"] != "DEFAULT" or weights.tensor.storage is TensorStorage.SPARSE:
        return None
    is_per_channel = weights.quantization is not None and len(weights.quantization.scale) > 1
    match weights.type:
        case TensorType.INT8:
            follows_litert = node.profile.dense_rescales_in_float64
        case TensorType.INT4:
            is_in_tflm = x.type is TensorType.INT8 and not is_per_channel
            follows_litert = node.profile.dense_rescales_in_float64 or not is_in_tflm
        case TensorType.UINT8:
            follows_litert = x.type is TensorType.UINT8 and not is_per_channel
        case _:
            follows_litert = False
    return Rounding.FLOAT64 if follows_litert else None


def _unshuffled(node: Node, weights: Port) -> Port:
    """The same weights in the default format."""
    name = node.options["weights_format"]
    if not weights.fact.is_constant:
        raise UnsupportedError(f"{weights} is in the format {name}, which is implemented for constants only")
    stored_type, height, width = _SHUFFLES[name]
    units, depth = concrete(weights.shape)
    if weights.type is not stored_type or units % height or depth % width:
        raise ModelError(
            f"the weights format {name} takes {stored_type} in whole tiles of {height} by {width}, "
            f"but {weights} is {weights.type} {shapes.show(weights.shape)}"
        )
    tensor = weights.tensor
    if stored_type is TensorType.UINT8:
        # The converter has already taken the zero point of 128 from each byte.
        signed = Quantization(np.array([weights.scale], np.float32), np.zeros(1, np.int64))
        tensor = dataclasses.replace(tensor, type=TensorType.INT8, quantization=signed)

    def unshuffle(stored: Array) -> Array:
        tiles = stored.view(tensor.type.dtype).reshape(units // height, depth // width, height, width)
        return tiles.swapaxes(1, 2).reshape(units, depth)

    return Port(tensor, weights.index, Fact.of(node.derived(weights, "unshuffled", unshuffle)))
