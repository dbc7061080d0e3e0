"""Checks on how a model's parts refer to each other: dataflow in a subgraph, and calls between them."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from circlet.errors import ModelError, node_origin, quoted
from circlet.limits import Limits
from circlet.schema.model import Model, Operator, Signature, Subgraph

# Vela hands this operator its scratch memory as inputs that nothing writes.
_READS_SCRATCH = "ethos-u"
# These may write a variable: the first keeps its memory there, and the second gives it an initial value.
_WRITE_STATE = ("CIRCULAR_BUFFER", "DEQUANTIZE")


def tensor_label(index: int, name: str) -> str:
    """How messages refer to a tensor."""
    return f"tensor {index} ({quoted(name)})" if name else f"tensor {index}"


def check_indices(indices: Iterable[int], count: int, role: str, lowest: int = 0) -> None:
    """Check that each index names one of `count` tensors."""
    for index in indices:
        if not lowest <= index < count:
            raise ModelError(f"{role} is tensor {index}, but the subgraph has {count} tensors")


def check_dataflow(graph: Subgraph, subgraph: int) -> None:
    """Check that each tensor gets its value from one place, before anything reads it."""
    tensors = graph.tensors
    sources = {i: "a constant" for i, tensor in enumerate(tensors) if tensor.stored is not None}

    def label(index: int) -> str:
        return tensor_label(index, tensors[index].name)

    def has_value(index: int) -> bool:
        # An unsupported tensor may be a constant whose elements could not be read.
        return index == -1 or index in sources or tensors[index].unsupported is not None

    for index in graph.inputs:
        if index in sources:
            raise ModelError(f"{label(index)} is listed as an input, but is already {sources[index]}")
        sources[index] = "an input"
    sources |= {i: "a variable" for i, tensor in enumerate(tensors) if tensor.is_variable}
    for position, operator in enumerate(graph.operators):
        node = node_origin(position, operator.name, subgraph)
        for index in operator.inputs:
            if not has_value(index) and operator.name != _READS_SCRATCH:
                raise ModelError(f"it reads {label(index)}, which has no data and no earlier writer").at(node)
        for index in operator.outputs:
            if index in sources and not (operator.name in _WRITE_STATE and tensors[index].is_variable):
                raise ModelError(f"it writes {label(index)}, which is already {sources[index]}").at(node)
            sources[index] = f"written by {node.label}"
    for index in graph.outputs:
        if not has_value(index):
            raise ModelError(f"{label(index)} is an output, but nothing writes it")


def called_subgraphs(operator: Operator) -> list[int]:
    """The indices of the subgraphs that an operator runs."""
    if operator.is_custom:
        return []
    fields = (value for name, value in operator.options.items() if "subgraph" in name)
    return [index for value in fields for index in (value if isinstance(value, tuple) else [value])]


def check_calls(graphs: Sequence[Subgraph], limits: Limits) -> None:
    """Check that no subgraph calls itself, however indirectly, and that calls do not nest too deeply."""
    callees = [{callee for op in graph.operators for callee in called_subgraphs(op)} for graph in graphs]
    depths = [0] * len(graphs)
    try:
        for caller in TopologicalSorter(dict(enumerate(callees))).static_order():
            depths[caller] = max((depths[callee] + 1 for callee in callees[caller]), default=0)
    except CycleError as error:
        index = min(error.args[1])
        raise ModelError(
            f"subgraph {index} is recursive: it calls itself, directly or through others"
        ) from None
    limits.check("nesting", max(depths), "the nesting depth of subgraph calls")


def require_callable(signature: Signature, model: Model) -> None:
    """Refuse a signature that names inner tensors. The model itself can run all the same."""
    graph = model.subgraphs[signature.subgraph]
    for side in ("inputs", "outputs"):
        for name, index in getattr(signature, side).items():
            if index not in getattr(graph, side):
                raise ModelError(
                    f"signature {quoted(signature.key)} is out of date: {quoted(name)} is tensor {index}, "
                    f"which is not among its subgraph's {side}; run the model without naming a signature"
                )
