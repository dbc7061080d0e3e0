"""Nodes in which codes meet floats, where TICO has quantized only some of a model's modules.

No integer kernel takes them. They mean what they meant in PyTorch, and do in TICO's own runtime: the float32
operator on the real values, with its result rounded if that is quantized.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from circlet.errors import UnsupportedError
from circlet.kernels.api.forms import Form
from circlet.kernels.api.node import Fact, Kernel, Node, Port
from circlet.kernels.api.registry import Configure, Definition, Trait
from circlet.kernels.api.values import from_reals, to_reals
from circlet.pal.formula import load
from circlet.pal.ir.recorder import Recorder
from circlet.schema.model import Operator, Subgraph, Tensor, TensorType

_CODES = (TensorType.UINT4, TensorType.UINT8, TensorType.INT16)


def mixes_codes_with_floats(operator: Operator, subgraph: Subgraph) -> bool:
    tensors = _tensors(operator, subgraph)
    return any(map(_is_quantized, tensors)) and any(t.type is TensorType.FLOAT32 for t in tensors)


def on_real_values(
    definition: Definition, operator: Operator, subgraph: Subgraph
) -> tuple[Definition, Form] | None:
    """A definition for a node that mixes them, and the float32 form that it runs.

    None if it has no such form; or if no node is quantized, so that the mix is a fault of the file.
    """
    has_quantized_node = any(
        any(map(_is_quantized, _tensors(other, subgraph))) and not mixes_codes_with_floats(other, subgraph)
        for other in subgraph.operators
    )
    if not has_quantized_node or definition.is_custom or definition.has(Trait.EFFECTS):
        return None
    inputs, outputs = (
        [_as_float(subgraph.tensors[index]).type if index >= 0 else None for index in side]
        for side in (operator.inputs, operator.outputs)
    )
    for form in definition.forms:
        if form.accepts(inputs, outputs):
            return Definition(definition.name, (form,), partial(_configure, definition.configure)), form
    return None


def _tensors(operator: Operator, subgraph: Subgraph) -> list[Tensor]:
    return [subgraph.tensors[index] for index in operator.inputs + operator.outputs if index >= 0]


def _is_quantized(tensor: Tensor) -> bool:
    return tensor.type in _CODES and tensor.quantization is not None


def _as_float(tensor: Tensor) -> Tensor:
    if not _is_quantized(tensor):
        return tensor
    return replace(tensor, type=TensorType.FLOAT32, quantization=None, stored=None)


def _configure(configure: Configure, node: Node) -> Kernel:
    real = {
        port: Port(_as_float(port.tensor), port.index, Fact(port.fact.shape))
        for port in (*node.inputs, *node.outputs)
        if _is_quantized(port.tensor)
    }
    decoders = {port: to_reals(port) for port in node.inputs if port in real}
    encoders = {out: from_reals(out) for out in node.outputs if out in real}
    inputs, outputs = (tuple(real.get(port, port) for port in side) for side in (node.inputs, node.outputs))
    kernel = configure(replace(node, inputs=inputs, outputs=outputs))
    if (record := kernel.execute) is None:
        raise UnsupportedError("it mixes quantized and float32 tensors; quantize all of them or none")

    def execute(pal: Recorder) -> None:
        for port, decode in decoders.items():
            real[port].fact = Fact.of(pal.computed(np.float32, port.view.shape, decode(load(port.view))))
        for out in encoders:
            real[out].fact = Fact(out.shape)
        record(pal)
        for out, encode in encoders.items():
            pal.map(out.view, encode(load(real[out].view)))

    return Kernel(kernel.shapes, execute, multiply_adds=kernel.multiply_adds)
