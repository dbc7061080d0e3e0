"""What a model takes, gives, computes and needs. It need not be one that circlet can run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from circlet.errors import InputError, ModelError, Origin, UnsupportedError, quoted
from circlet.interpreter.call_tree import CallTree, ConfiguredOperator
from circlet.interpreter.interpreter import ModelSource
from circlet.interpreter.runtime import Runtime
from circlet.kernels.api.node import Fact
from circlet.limits import Limits
from circlet.schema import Model, Tensor
from circlet.schema.model import Nibbles
from circlet.schema.model_metadata import read_metadata
from circlet.workbench.inspection.summaries import (
    ModelSummary,
    NodeSummary,
    OperandSummary,
    OperatorUse,
    Problem,
    SignatureSummary,
    TensorSummary,
)
from circlet.workbench.inspection.values import summarize_values
from circlet.workbench.loading import call_each_subgraph, examine
from circlet.workbench.memory import list_state
from circlet.workbench.tflite_micro.allocator import MicroModel
from circlet.workbench.tflite_micro.builds import Kernels, builds
from circlet.workbench.tflite_micro.findings import list_findings
from circlet.workbench.tflite_micro.offline_plan import carried_offsets, carried_size
from circlet.workbench.tflite_micro.operators import micro_kernel


def inspect_model(
    model: ModelSource,
    limits: Limits = Limits(),  # noqa: B008 - immutable
    *,
    input_shapes: Sequence[tuple[int, ...]] | None = None,
    kernels: Kernels = "any",
    target: str | None = None,
    details: bool | Collection[int | str] = False,
) -> ModelSummary:
    """Describe a model. Where a node cannot run, the shapes that the file declares stand in.

    `details` has the weights summed up too: of every node, or of some, such as [3, "2:5"].
    """
    runtime = examine(model, limits)
    micro, chosen = MicroModel(runtime), builds(kernels, target)
    arenas, findings = micro.arenas(chosen, carried_offsets(micro.model)), list_findings(micro, chosen)
    calls = micro.calls
    if input_shapes is not None:
        _require_consistent(runtime, input_shapes)
        calls = call_each_subgraph(runtime, input_shapes)
    loaded, main = runtime.model, calls[0]
    inputs, outputs = (
        tuple(_tensor(main, main.graph.tensors[index].name, index) for index in side)
        for side in (main.graph.subgraph.inputs, main.graph.subgraph.outputs)
    )
    nodes = tuple(_node(call, node) for call in calls for node in call.operators)
    return ModelSummary(
        format=loaded.format,
        description=loaded.description,
        file_bytes=len(loaded.source),
        weight_bytes=_weight_bytes(tensor for graph in loaded.subgraphs for tensor in graph.tensors),
        multiply_adds=sum(_multiply_adds(node) or 0 for call in main.with_calls() for node in call.operators),
        arena_bytes=arenas[0].size,
        arenas=arenas,
        carried_arena_bytes=carried_size(loaded),
        state_bytes=sum(item.size for item in list_state(runtime)),
        suits_tflite_micro=not any(found.kind in ("refused", "differs") for found in findings),
        can_run=not runtime.context.problems,
        problems=_problems(runtime, calls),
        inputs=inputs,
        outputs=outputs,
        signatures=tuple(
            SignatureSummary(
                s.key, s.subgraph, _named(calls[s.subgraph], s.inputs), _named(calls[s.subgraph], s.outputs)
            )
            for s in loaded.signatures
        ),
        operators=_operators(calls),
        nodes=_with_values(nodes, loaded, details) if details else nodes,
        metadata=tuple(loaded.metadata),
        model_metadata=read_metadata(loaded),
    )


def _require_consistent(runtime: Runtime, input_shapes: Sequence[tuple[int, ...]]) -> None:
    if not runtime.context.problems:
        runtime.context.budget.begin_pass()
        try:
            runtime.graphs[0].infer([Fact(shape) for shape in input_shapes])
        except ModelError as error:
            raise error.as_kind(InputError, "; the input shapes do not suit the model") from error


def _named(call: CallTree, tensors: Mapping[str, int]) -> tuple[TensorSummary, ...]:
    return tuple(_tensor(call, name, index) for name, index in tensors.items())


def _tensor(call: CallTree, name: str, index: int) -> TensorSummary:
    graph, tensor = call.graph, call.graph.tensors[index]
    signature: tuple[int, ...] | None = tensor.shape_signature
    if index in graph.subgraph.outputs and index not in graph.subgraph.inputs:
        inferred = graph.output_facts[graph.subgraph.outputs.index(index)].shape
        if inferred is not None:
            signature = tuple(-1 if dim is None else dim for dim in inferred)
        elif not graph.context.problems:
            signature = None
    return TensorSummary(name, index, tensor.type.value, call.shape(index), signature, *_quantization(tensor))


def _quantization(tensor: Tensor) -> tuple[tuple[float, ...], tuple[int, ...], int | None]:
    """Scales, zero points and, if there are several, their axis."""
    if (found := tensor.quantization) is None or tensor.type.dtype.kind not in "iu":
        return (), (), None
    axis = found.axis if len(found.scale) > 1 else None
    return tuple(found.scale.tolist()), tuple(found.zero_point.tolist()), axis


def _with_values(
    nodes: Sequence[NodeSummary], model: Model, details: bool | Collection[int | str]
) -> tuple[NodeSummary, ...]:
    places = {node.place for node in nodes}
    wanted = places if isinstance(details, bool) else set(map(str, details))
    if unknown := wanted - places:
        count = len(model.subgraphs[0].operators)
        raise InputError(f"the model has no node {quoted(min(unknown))}; its {count:,} are numbered from 0")

    def detailed(node: NodeSummary) -> NodeSummary:
        tensors = model.subgraphs[node.subgraph].tensors
        inputs = (o and replace(o, values=summarize_values(tensors[o.index])) for o in node.inputs)
        return replace(node, inputs=tuple(inputs))

    return tuple(detailed(node) if node.place in wanted else node for node in nodes)


def _node(call: CallTree, node: ConfiguredOperator) -> NodeSummary:
    tensors, operator = call.graph.tensors, node.bound.operator

    def operand(index: int) -> OperandSummary:
        tensor, blocks = tensors[index], tensors[index].block_scales
        return OperandSummary(
            index,
            tensor.name,
            tensor.type.value,
            call.shape(index),
            tensor.stored is not None,
            index in call.assumed,
            *_quantization(tensor),
            block_size=None if blocks is None else tensor.shape[-1] // blocks.shape[-1],
            values=None,
        )

    return NodeSummary(
        call.graph.index,
        node.bound.origin.node,
        operator.name,
        tensors[operator.outputs[0]].name if operator.outputs else "",
        tuple(operand(index) if index >= 0 else None for index in operator.inputs),
        tuple(map(operand, operator.outputs)),
        _multiply_adds(node),
        _weight_bytes(_inputs(call, node)),
        _plain(operator.options),
    )


def _plain(option: Any) -> Any:
    """An option in the types that JSON has. A custom operator's options may nest, and hold bytes."""
    if isinstance(option, Mapping):
        return {name: _plain(value) for name, value in option.items()}
    if isinstance(option, list | tuple):
        return list(map(_plain, option))
    return option if option is None or isinstance(option, int | float | str) else str(option)


def _multiply_adds(node: ConfiguredOperator) -> int | None:
    return None if node.kernel is None else node.kernel.multiply_adds


def _weight_bytes(tensors: Iterable[Tensor]) -> int:
    """Constants that share their bytes in the file have the same address."""
    stored = (tensor.stored for tensor in tensors if tensor.stored is not None)
    arrays = (each.pairs if isinstance(each, Nibbles) else each for each in stored)
    return sum({array.ctypes.data: array.nbytes for array in arrays if array.size}.values())


def _inputs(call: CallTree, node: ConfiguredOperator) -> list[Tensor]:
    return [call.graph.tensors[index] for index in node.bound.operator.inputs if index >= 0]


def _operators(calls: Iterable[CallTree]) -> tuple[OperatorUse, ...]:
    uses = defaultdict(list)
    for call in calls:
        for node in call.operators:
            uses[node.bound.operator.name, node.bound.operator.is_custom].append((call, node))
    return tuple(
        OperatorUse(
            *key,
            count=len(found),
            version=max(node.bound.operator.version for _, node in found),
            resolver_method=kernel.method if (kernel := micro_kernel(*key)) else None,
            multiply_adds=sum(_multiply_adds(node) or 0 for _, node in found),
            weight_bytes=_weight_bytes(tensor for call, node in found for tensor in _inputs(call, node)),
        )
        for key, found in sorted(uses.items())
    )


def _problems(runtime: Runtime, calls: Iterable[CallTree]) -> tuple[Problem, ...]:
    # Loading cannot configure what follows a node that cannot run. Declared shapes show what else is missing.
    hidden: dict[Origin, Exception] = {
        node.bound.origin: node.error
        for call in calls
        for node in call.operators
        if runtime.context.problems and isinstance(node.error, UnsupportedError) and not node.calls
    }
    found = sorted({**hidden, **runtime.context.problems}.items(), key=lambda item: item[0][1:])
    return tuple(Problem(at.subgraph, at.node if at.node >= 0 else None, str(error)) for at, error in found)
