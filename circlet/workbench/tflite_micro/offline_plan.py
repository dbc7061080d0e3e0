"""The layout of activations that a file can carry for TFLite Micro, in place of the one it makes itself.

TFLite Micro never shares a buffer between a node's input and output, and its kernels do not promise to
work that way. So a written plan shares only where every kernel that a build may link allows it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from circlet.errors import ModelError
from circlet.interpreter.arena import ALIGNMENT, Device, Lifetimes, TensorId, plan_arena
from circlet.interpreter.call_tree import CallTree, ConfiguredOperator
from circlet.interpreter.context import Context
from circlet.pal.memory import planner
from circlet.schema import Model, with_metadata
from circlet.workbench.tflite_micro.allocator import MicroModel, Offsets
from circlet.workbench.tflite_micro.builds import TARGETS, Kernels, builds
from circlet.workbench.tflite_micro.nodes import aligned, byte_size

METADATA_NAME = "OfflineMemoryAllocation"
_VERSION = 1
_HEADER_WORDS = 3
"""The version, the number of subgraphs and the number of offsets."""
_PLANNED_ON_DEVICE = -1
_OFFSET_LIMIT = 2**31

_SHARING = frozenset(
    """
    ABS ADD ADD_N CEIL COS DIV ELU EXP FLOOR FLOOR_DIV FLOOR_MOD HARD_SWISH LEAKY_RELU LOG LOGICAL_AND
    LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MINIMUM MUL NEG PRELU QUANTIZE RELU RELU6 ROUND RSQRT SIN SQRT
    SQUARE SQUARED_DIFFERENCE SUB TANH RESHAPE EXPAND_DIMS
    """.split()  # noqa: SIM905 - a list of strings would take a line each
)
"""The reference and CMSIS-NN kernels that read each element before they write it, and never again.
SQUEEZE and SELECT_V2 would call memcpy on one buffer, and CAST would reach it through two types."""

_VENDOR_TYPES = {
    "ADD": ("int8", "int16"),
    "SUB": ("int8", "int16"),
    "LEAKY_RELU": ("int16",),
    "LOGISTIC": ("int8", "float32"),
    "MUL": ("int8",),
    "QUANTIZE": ("int8", "int16"),
}
"""Input types that go to Xtensa's library, whose pointers are `restrict`, or to CEVA's, ARC's or ESP-NN."""


@dataclass(frozen=True)
class _TfliteMicro(Device):
    kernels: Kernels = "any"

    def may_share(self, call: CallTree, node: ConfiguredOperator) -> bool:
        operator = node.bound.operator
        if operator.is_custom or operator.name not in _SHARING:
            return False
        found = call.graph.tensors[operator.inputs[0]].type.value
        return self.kernels in ("reference", "cmsis-nn") or found not in _VENDOR_TYPES.get(operator.name, ())

    def size(self, call: CallTree, tensor: int) -> int:
        # It sets aside the declared size, and some of its kernels then write the inferred one.
        return max(call.size(tensor), byte_size(call.graph.tensors[tensor]))


def best_offsets(micro: MicroModel, kernels: Kernels, target: str | None) -> Offsets:
    """The plan with the smallest arena, among those that need no more than the file as it is.

    A plan cannot place scratch buffers, and they differ between builds. Without a target, it must
    therefore do no harm on any.
    """
    carried = {} if overlapping(micro) else carried_offsets(micro.model)
    affected = {
        (build.kernels, TARGETS[build.target]): build
        for name in ([target] if target else TARGETS)
        for build in builds(kernels, name)
        if target or build.kernels == TARGETS[name].kernels
    }
    before = {build: micro.arena(build, carried).size for build in affected.values()}

    def need(offsets: Offsets) -> tuple[int, int]:
        arenas = micro.arenas(builds(kernels, target), offsets)
        return arenas[0].size, sum(arena.activations for arena in arenas)

    def is_harmless(offsets: Offsets) -> bool:
        return offsets == carried or all(micro.arena(b, offsets).size <= size for b, size in before.items())

    # The sort is stable, so a plan that gains nothing leaves the file as it is.
    candidates = sorted([carried, *[{}] * bool(carried), _smallest_layout(micro.calls[0], kernels)], key=need)
    return next(filter(is_harmless, candidates))


def why_no_offline_plan(context: Context) -> str | None:
    """Why the model cannot carry a plan, if so. Operators that only firmware knows are no obstacle."""
    if context.model.format != "tflite":
        return "the plan is metadata of .tflite files, and this is a circle file"
    if any(operator.name == "ethos-u" for graph in context.model.subgraphs for operator in graph.operators):
        return "Vela has compiled this model's offsets into the NPU's commands"
    return next((str(error) for error in context.problems.values() if isinstance(error, ModelError)), None)


def encode(model: Model, offsets: Offsets) -> bytes:
    """The model's file with this plan. The device places all other tensors."""
    if offsets == carried_offsets(model) and not is_stale(model):
        return model.source
    places = [offsets.get(name, _PLANNED_ON_DEVICE) for name in _tensor_ids(model)]
    words = np.array([_VERSION, len(model.subgraphs), len(places), *places], "<i4")
    return with_metadata(model, METADATA_NAME, words.tobytes())


def carried_offsets(model: Model) -> Offsets:
    """The file's own plan, which is empty if it has none that TFLite Micro accepts."""
    if METADATA_NAME not in model.metadata or is_stale(model):
        return {}
    names = _tensor_ids(model)
    places = np.frombuffer(model.metadata[METADATA_NAME], "<i4", len(names), 4 * _HEADER_WORDS).tolist()
    return {
        name: offset
        for name, offset in zip(names, places, strict=True)
        if offset >= 0 and model.subgraphs[name.subgraph].tensors[name.tensor].stored is None
    }


def carried_size(model: Model) -> int | None:
    """The bytes that the file's own plan spans; None if it has none that places a tensor."""
    ends = (
        offset + aligned(byte_size(model.subgraphs[subgraph].tensors[tensor]))
        for (subgraph, tensor), offset in carried_offsets(model).items()
    )
    return max(ends, default=None)


def is_stale(model: Model) -> bool:
    """Whether the file has a plan for another number of tensors, as after a tool has changed it."""
    if (data := model.metadata.get(METADATA_NAME)) is None:
        return False
    count = len(_tensor_ids(model))
    return len(data) < 4 * (_HEADER_WORDS + count) or int.from_bytes(data[8:12], "little") != count


def overlapping(micro: MicroModel) -> list[tuple[TensorId, TensorId]]:
    """The pairs of tensors that the file's plan lets overwrite each other, as after a tool has grown them."""
    carried, call = carried_offsets(micro.model), micro.calls[0]
    if not carried or why_no_offline_plan(call.graph.context):
        return []
    device = _TfliteMicro("reference")
    apart, shared = Lifetimes(call, device, shares=False), Lifetimes(call, device, shares=True)
    arena = shared.laid_out(planner.plan(shared.blocks))
    buffers = {name: (n, carried.get(name)) for n, a in enumerate(arena.allocations) for name in a.tensors}
    placed = {name: block for name, block in zip(apart.owners, apart.blocks, strict=True) if name in carried}
    names = list(placed)
    pairs = planner.find_overlaps(list(placed.values()), [carried[name] for name in names])
    return [(names[a], names[b]) for a, b in pairs if buffers[names[a]] != buffers[names[b]]]


def _tensor_ids(model: Model) -> list[TensorId]:
    return [TensorId(n, i) for n, graph in enumerate(model.subgraphs) for i in range(len(graph.tensors))]


def _smallest_layout(call: CallTree, kernels: Kernels) -> Offsets:
    arena = plan_arena(call, _TfliteMicro(kernels))
    if arena.size >= _OFFSET_LIMIT:
        return {}
    # Scratch memory that fits no gap goes above the highest live tensor, so keep tensors low.
    blocks = [planner.Block(a.size, a.first_use, a.last_use) for a in arena.allocations]
    offsets = planner.settled(blocks, [a.offset for a in arena.allocations], ALIGNMENT)
    return {name: offset for a, offset in zip(arena.allocations, offsets, strict=True) for name in a.tensors}
