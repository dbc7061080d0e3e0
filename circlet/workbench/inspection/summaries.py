"""A model as `circlet inspect --json` describes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from circlet.schema import Format
from circlet.schema.model_metadata import ModelMetadata
from circlet.workbench.results import Result, Table
from circlet.workbench.tflite_micro.allocator import TensorArena


@dataclass(frozen=True)
class TensorSummary:
    """An input or an output."""

    name: str
    index: int
    type: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...] | None
    """-1 for each dimension that may vary; None if even the rank may. Inferred for outputs."""
    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    """Empty unless it is quantized; one for each index along `quantized_axis` if there are several."""
    quantized_axis: int | None


@dataclass(frozen=True)
class SignatureSummary:
    key: str
    subgraph: int
    inputs: tuple[TensorSummary, ...]
    outputs: tuple[TensorSummary, ...]


@dataclass(frozen=True)
class ValueSummary:
    """A constant's elements."""

    first: tuple[float, ...]
    """A few, as the file stores them."""
    minimum: float
    maximum: float
    mean: float
    std: float
    zeros: float
    """Their share. These five are of real values."""


@dataclass(frozen=True)
class OperandSummary:
    """A tensor that a node reads or writes."""

    index: int
    name: str
    type: str
    shape: tuple[int, ...]
    is_constant: bool
    is_assumed: bool
    """The shape is the file's word, because data decides it or the node that writes it cannot run."""
    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    quantized_axis: int | None
    """These three are as in `TensorSummary`."""
    block_size: int | None
    """For weights with a scale for each block of their last axis, in place of `scale`."""
    values: ValueSummary | None
    """For a constant of a node whose details were asked for."""


@dataclass(frozen=True)
class NodeSummary:
    subgraph: int
    index: int
    operator: str
    name: str
    """That of its first output."""
    inputs: tuple[OperandSummary | None, ...]
    """None for one that is omitted."""
    outputs: tuple[OperandSummary, ...]
    multiply_adds: int | None
    """None if the node cannot run."""
    weight_bytes: int
    options: dict[str, Any]
    """By their names in the schema, with defaults filled in."""

    @property
    def place(self) -> str:
        """Such as "5", or "2:5" in subgraph 2."""
        return f"{self.subgraph}:{self.index}" if self.subgraph else str(self.index)

    @property
    def label(self) -> str:
        """The operator and any fused activation, such as "CONV_2D+RELU"."""
        activation = self.options.get("fused_activation_function", "NONE")
        return self.operator if activation == "NONE" else f"{self.operator}+{activation}"


@dataclass(frozen=True)
class OperatorUse:
    """An operator that firmware must register, with the totals of its nodes."""

    name: str
    is_custom: bool
    count: int
    version: int
    """The highest that the model asks for."""
    resolver_method: str | None
    """The method of `MicroMutableOpResolver`; None if TFLite Micro has no kernel."""
    multiply_adds: int
    weight_bytes: int


@dataclass(frozen=True)
class Problem:
    """A reason why circlet cannot run the model."""

    subgraph: int
    node: int | None
    message: str


@dataclass(frozen=True)
class ModelSummary(Result):
    """Shapes and costs are those at the input shapes that were given, or that the file stores."""

    format: Format
    description: str
    file_bytes: int
    weight_bytes: int
    """Each constant counts once, however many nodes read it."""
    multiply_adds: int
    """Of subgraph 0, with each branch and loop body counted once."""
    arena_bytes: int
    """TFLite Micro's whole arena, which is for the stored shapes: the largest of `arenas`."""
    arenas: tuple[TensorArena, ...]
    carried_arena_bytes: int | None
    """The size of the plan that the file carries for TFLite Micro, if any."""
    state_bytes: int
    suits_tflite_micro: bool
    """False if `preflight` finds that it would refuse the model, or give other values."""
    can_run: bool
    problems: tuple[Problem, ...]
    inputs: tuple[TensorSummary, ...]
    outputs: tuple[TensorSummary, ...]
    signatures: tuple[SignatureSummary, ...]
    operators: tuple[OperatorUse, ...]
    nodes: tuple[NodeSummary, ...]
    metadata: tuple[str, ...]
    model_metadata: ModelMetadata

    def _headline(self) -> str:
        return (
            f"{self.format}, {len(self.nodes):,} nodes, {self.weight_bytes:,} bytes of weights, "
            f"{self.multiply_adds:,} multiply-adds{'' if self.can_run else '; circlet cannot run it'}"
        )

    def _tables(self) -> Iterator[Table]:
        yield Table(["problem"], ([problem.message] for problem in self.problems))
        for role, side in (("input", self.inputs), ("output", self.outputs)):
            tensors = [
                (t.name, t.type, [*t.shape], [*t.scale] or None, [*t.zero_point] or None) for t in side
            ]
            yield Table([role, "type", "shape", "scale", "zero point"], tensors)
        nodes = []
        for node in self.nodes:
            shapes = " ".join(str(list(output.shape)) for output in node.outputs)
            nodes.append((node.place, node.label, shapes, node.multiply_adds, node.weight_bytes, node.name))
        yield Table(["node", "operator", "outputs", "multiply-adds", "weight bytes", "name"], nodes)
