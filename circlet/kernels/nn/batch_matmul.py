"""BATCH_MATMUL: matrix products over batch axes that broadcast."""

from __future__ import annotations

from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import OMITTED, Kernel, Node, Port, Shape
from circlet.kernels.api.options import only_options, option
from circlet.kernels.api.registry import Trait, operator
from circlet.kernels.nn.weighted import arithmetic_of, layer_forms
from circlet.kernels.nn.weighted.factors import Factors
from circlet.kernels.nn.weighted.layer import Hybrid, WeightedLayer
from circlet.pal.formula import value_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View
from circlet.schema.model import TensorType


@operator("BATCH_MATMUL", *layer_forms("{x}, {weights}"), form("int8, int8 -> int32"), traits=Trait.ROW_WISE)
def batch_matmul(node: Node) -> Kernel:
    return _products(node, Hybrid.by_option(node))


@operator("BatchMatMulV2", form("float32, float32 -> float32"), is_custom=True)
def tensorflow_batch_matmul(node: Node) -> Kernel:
    """As converters wrote it before it was a builtin, and as ONE still reads it."""
    only_options(node, "T", "adj_x", "adj_y", "grad_x", "grad_y")
    return _products(node)


def _products(node: Node, hybrid: Hybrid = Hybrid.SYMMETRIC) -> Kernel:
    (a, b), out = node.inputs, node.output
    is_a_flipped, is_b_flipped = (option(node, name, bool, False) for name in ("adj_x", "adj_y"))
    *a_batch, rows, depth = _matrices(a, is_a_flipped)
    *b_batch, b_depth, columns = _matrices(b, is_b_flipped)
    complaint = f"{a} has rows of {depth} elements, but {b} has columns of {b_depth}"
    depth = shapes.agree(depth, b_depth, complaint)
    shape = (*shapes.broadcast(tuple(a_batch), tuple(b_batch)), rows, columns)
    arithmetic = None
    if out.type is not TensorType.INT32:
        arithmetic = arithmetic_of(
            WeightedLayer(node, a, b, OMITTED, out, -2 if is_b_flipped else -1, hybrid)
        )

    def execute(pal: Recorder) -> None:
        x = a.view.move_axis(-1, -2) if is_a_flipped else a.view
        if arithmetic is None:  # LiteRT sums raw codes for an int32 output
            factors = Factors(x, b.view, value_of(0), lambda total, *_: total)
        else:
            factors = arithmetic.factors(pal, x)
        _multiply(
            pal, out.view, factors, factors.weights.move_axis(-1, -2) if is_b_flipped else factors.weights
        )

    return Kernel([shape], execute, multiply_adds=shapes.element_count((*shape, depth)) or 0)


def _matrices(port: Port, is_flipped: bool) -> Shape:
    port.require_axes(2)
    return (*port.shape[:-2], port.shape[-1], port.shape[-2]) if is_flipped else port.shape


def _multiply(pal: Recorder, out: View, factors: Factors, weights: View) -> None:
    x = factors.x.broadcast((*out.shape[:-1], factors.x.shape[-1]))
    weights = weights.reshape(*(1,) * (out.rank - weights.rank), *weights.shape)
    # Inner batch axes that share one matrix are only more rows.
    while weights.rank > 2 and weights.shape[-3] == 1:
        weights = weights.at(-3, 0)
    factors.dot(pal, out, x, weights.broadcast((*out.shape[: weights.rank - 2], *weights.shape[-2:])))
