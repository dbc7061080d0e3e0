"""Binds each operator of a file to the definition that runs it, or says why there is none."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from circlet.errors import CircletError, ModelError, Origin, UnsupportedError, node_origin, quoted
from circlet.interpreter.context import Context
from circlet.kernels.api.forms import Form
from circlet.kernels.api.node import Fact, Port
from circlet.kernels.api.registry import Definition, Trait
from circlet.kernels.quantization.partly_quantized import mixes_codes_with_floats, on_real_values
from circlet.schema.checks import tensor_label
from circlet.schema.model import Operator, Subgraph, Tensor, TensorType

_NPU_OPERATORS = {
    "ethos-u": "an Arm Ethos-U NPU (by Vela)",
    "edgetpu-custom-op": "a Coral Edge TPU",
    "NeutronGraph": "an NXP Neutron NPU",
    "DISPATCH_OP": "an NPU (by LiteRT)",
}
_RARE_TYPES = {"float16", "float64", "uint16", "uint32", "uint64", "int4", "uint4", "complex64"}
"""A combination with one of these may well be valid in a runtime that circlet does not follow."""


@dataclass(eq=False)
class BoundOperator:
    """An operator at its place in a graph, with the definition that runs it."""

    origin: Origin
    operator: Operator
    definition: Definition | None = None
    """None if it cannot run."""
    input_count: int = 0
    is_folded: bool = False
    """Its outputs are constants, whatever the model's inputs."""
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def has(self, traits: Trait) -> bool:
        """Whether it can run, and has any of `traits`."""
        return self.definition is not None and self.definition.has(traits)


def bind(context: Context, subgraph: int, position: int) -> BoundOperator:
    """Bind one operator. One that cannot run gets no definition, and the context learns why."""
    graph = context.model.subgraphs[subgraph]
    operator = graph.operators[position]
    origin = node_origin(position, operator.name, subgraph)
    try:
        definition, form = _resolve(operator, graph, context)
    except CircletError as error:
        context.note_problem(origin, error.at(origin))
        return BoundOperator(origin, operator)
    return BoundOperator(origin, operator, definition, form.input_count)


def require_readable(tensor: Tensor, index: int, reads_blocks: bool = False) -> None:
    lacking = tensor.unsupported
    if tensor.block_scales is not None and not reads_blocks:
        lacking = "blockwise quantization in this place"
    if lacking is not None:
        name = quoted(tensor.name) if tensor.name else f"tensor {index}"
        raise UnsupportedError(f"{name} uses {lacking}, which is not implemented")


def require_real(tensor: Tensor, index: int) -> None:
    """Refuse a complex tensor as an input or output of the model."""
    if tensor.type is TensorType.COMPLEX64:
        name = tensor_label(index, tensor.name)
        raise UnsupportedError(f"{name} is complex64, which is implemented only between operators")


def _resolve(operator: Operator, subgraph: Subgraph, context: Context) -> tuple[Definition, Form]:
    """The operator's definition, and the form that its types match."""
    definition = context.definition(operator.name, operator.is_custom)
    if definition is None:
        raise UnsupportedError(_why_missing(operator))
    used = [index for index in operator.inputs + operator.outputs if index >= 0]
    gives_reals = all(subgraph.tensors[index].type is TensorType.FLOAT32 for index in operator.outputs)
    for index in used:
        require_readable(subgraph.tensors[index], index, gives_reals and definition.has(Trait.READS_BLOCKS))
    inputs, outputs = (
        [subgraph.tensors[index].type if index >= 0 else None for index in side]
        for side in (operator.inputs, operator.outputs)
    )
    found = next(((definition, form) for form in definition.forms if form.accepts(inputs, outputs)), None)
    is_mixed = found is None and mixes_codes_with_floats(operator, subgraph)
    if is_mixed and context.profile.mixes_types:
        found = on_real_values(definition, operator, subgraph)
    if found is not None:
        for index in (*used, *operator.intermediates):
            Port(subgraph.tensors[index], index, Fact(None)).check_zero_points()
        return found
    is_plausible = any(subgraph.tensors[index].type.value in _RARE_TYPES for index in used) or any(
        form.bind(inputs, outputs) is not None for form in definition.forms
    )
    names = ", ".join(quoted(subgraph.tensors[index].name or f"tensor {index}") for index in used[:6])
    remedy = "; put a QUANTIZE or DEQUANTIZE where codes meet floats" if is_mixed else ""
    raise (UnsupportedError if is_plausible else ModelError)(
        f"no {'implemented ' if is_plausible else ''}form takes the types ({_list(inputs)}) and gives "
        f"({_list(outputs)}), found on {names}; the forms are [{'], ['.join(map(str, definition.forms))}]"
        + remedy
    )


def _list(types: Sequence[TensorType | None]) -> str:
    return ", ".join("omitted" if found is None else found.value for found in types[:32])


def _why_missing(operator: Operator) -> str:
    if not operator.is_custom:
        return "this operator is not implemented"
    if operator.name in _NPU_OPERATORS:
        return f"the model is compiled for {_NPU_OPERATORS[operator.name]}; run the file it was compiled from"
    if operator.name.startswith("Flex"):
        return "this operator needs TensorFlow itself; convert the model with builtin operators only"
    return "no kernel is registered for this custom operator; pass one in Interpreter(operators=...)"
