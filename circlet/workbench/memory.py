"""How much memory a model needs on a device, and where it goes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from circlet.errors import UnsupportedError
from circlet.interpreter.arena import Arena, Device, Lifetimes, TensorId, plan_arena
from circlet.interpreter.call_tree import CallTree
from circlet.interpreter.interpreter import ModelSource
from circlet.interpreter.runtime import Runtime
from circlet.limits import Limits
from circlet.pal.memory.planner import Plan
from circlet.workbench.execution_plan import with_execution_plan
from circlet.workbench.loading import examine
from circlet.workbench.results import Result, Table
from circlet.workbench.tflite_micro import offline_plan
from circlet.workbench.tflite_micro.allocator import MicroModel, Offsets, TensorArena
from circlet.workbench.tflite_micro.builds import Kernels, builds


@dataclass(frozen=True)
class PlannedTensor:
    subgraph: int
    index: int
    name: str
    type: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class PlannedBuffer:
    """`size` bytes at `offset`, which `tensors` share from time `first_use` to `last_use`."""

    offset: int
    size: int
    first_use: int
    last_use: int
    tensors: tuple[PlannedTensor, ...]


@dataclass(frozen=True)
class Moment:
    """A node, or the setting of a graph's inputs, for which `node` is None."""

    time: int
    label: str
    subgraph: int
    node: int | None
    live_bytes: int

    @property
    def place(self) -> str:
        """Such as "5", or "2:5" in subgraph 2."""
        node = "input" if self.node is None else str(self.node)
        return f"{self.subgraph}:{node}" if self.subgraph else node


@dataclass(frozen=True)
class State:
    """Memory that outlives an inference."""

    name: str
    size: int


@dataclass(frozen=True)
class Firmware:
    """What a written plan does for TFLite Micro."""

    default_size: int
    """The activations and scratch buffers with its own planner. For any kernels, the reference ones'."""
    planned_size: int
    """The same in the file that `with_offline_plan` gives."""
    planned_arena_bytes: int
    """The whole arena for that file."""
    kernels: Kernels


@dataclass(frozen=True)
class MemoryPlan(Result):
    """Sizes are in bytes."""

    arena_bytes: int
    """TFLite Micro's whole arena for the file as it is: the largest of `arenas`."""
    arenas: tuple[TensorArena, ...]
    size: int
    """The activations alone, in the smallest layout that was found. `buffers` is that layout."""
    lower_bound: int
    peak: Moment
    state_size: int
    state: tuple[State, ...]
    tflite_micro: Firmware | None
    """None for a model that cannot carry a plan."""
    carried_size: int | None
    """The size of the plan that the file already carries, if any. TFLite Micro follows that one."""
    assumed: tuple[PlannedTensor, ...]
    """Tensors that count at their declared size, because data decides it or their node cannot run."""
    is_dynamic: bool
    """Inputs may have other shapes than the stored ones, which this plan is for."""
    buffers: tuple[PlannedBuffer, ...]
    timeline: tuple[Moment, ...]
    execution_plan_bytes: int | None = None
    """If a plan was written into a circle file: the buffer that it needs, weights included."""

    def _headline(self) -> str:
        return f"arena {self.arena_bytes:,} bytes; activations need {self.size:,}, most at {self.peak.label}"

    def _tables(self) -> Iterator[Table]:
        yield Table(
            ["kernels", "target", "arena", "activations"],
            ((arena.kernels, arena.target, arena.size, arena.activations) for arena in self.arenas),
        )
        rows = []
        for buffer in self.buffers:
            first, last = (self.timeline[time].place for time in (buffer.first_use, buffer.last_use))
            rows.append((buffer.offset, buffer.size, first, last, ", ".join(t.name for t in buffer.tensors)))
        yield Table(["offset", "bytes", "from", "to", "tensors"], rows)


def plan_memory(
    model: ModelSource,
    kernels: Kernels = "any",
    limits: Limits = Limits(),  # noqa: B008 - immutable
    target: str | None = None,
) -> MemoryPlan:
    """The memory of one inference, also for a model that circlet cannot run."""
    return _plan(examine(model, limits), kernels, target)[0]


def write_plan(
    model: ModelSource,
    kernels: Kernels = "any",
    limits: Limits = Limits(),  # noqa: B008 - immutable
    target: str | None = None,
) -> tuple[MemoryPlan, bytes]:
    """`plan_memory`, and the model's file with a plan as metadata.

    A .tflite file gets `OfflineMemoryAllocation`, which TFLite Micro follows; if no plan makes the arena
    smaller, it stays as it was. A .circle file gets ONE's execution plan.
    """
    runtime = examine(model, limits)
    is_circle = runtime.model.format == "circle"
    if not is_circle and (reason := offline_plan.why_no_offline_plan(runtime.context)):
        raise UnsupportedError(f"cannot write a plan into this model: {reason}")
    plan, call, offsets = _plan(runtime, kernels, target)
    if not is_circle:
        return plan, offline_plan.encode(runtime.model, offsets)
    file, size = with_execution_plan(runtime.model, call)
    return replace(plan, execution_plan_bytes=size), file


def with_offline_plan(
    model: ModelSource,
    kernels: Kernels = "any",
    limits: Limits = Limits(),  # noqa: B008 - immutable
    target: str | None = None,
) -> bytes:
    """The file that `write_plan` gives."""
    return write_plan(model, kernels, limits, target)[1]


def _plan(runtime: Runtime, kernels: Kernels, target: str | None) -> tuple[MemoryPlan, CallTree, Offsets]:
    """The plan, the inference that it is for, and the best offsets for TFLite Micro."""
    micro, chosen = MicroModel(runtime), builds(kernels, target)
    calls, graph, carried = micro.calls, runtime.graphs[0], offline_plan.carried_offsets(runtime.model)
    arenas, arena = micro.arenas(chosen, carried), plan_arena(calls[0])
    if carried and not offline_plan.overlapping(micro):
        arena = _smaller_layout(arena, micro, carried)
    offsets, firmware = Offsets(), None
    if not offline_plan.why_no_offline_plan(runtime.context):
        offsets = offline_plan.best_offsets(micro, kernels, target)
        default, planned = (micro.arena(chosen[0], plan).activations for plan in ({}, offsets))
        firmware = Firmware(default, planned, micro.arenas(chosen, offsets)[0].size, kernels)

    def described(name: TensorId) -> PlannedTensor:
        call = calls[name.subgraph]
        tensor = call.graph.tensors[name.tensor]
        return PlannedTensor(*name, tensor.name, tensor.type.value, call.shape(name.tensor))

    timeline = tuple(
        Moment(time, at.label, at.subgraph, at.node if at.node >= 0 else None, min(live, arena.size))
        for time, (at, live) in enumerate(zip(arena.timeline, arena.live_bytes, strict=True))
    )
    state = list_state(runtime)
    plan = MemoryPlan(
        arena_bytes=arenas[0].size,
        arenas=arenas,
        size=arena.size,
        lower_bound=arena.lower_bound,
        peak=timeline[arena.peak_time],
        state_size=sum(item.size for item in state),
        state=state,
        tflite_micro=firmware,
        carried_size=offline_plan.carried_size(runtime.model),
        assumed=tuple(map(described, arena.assumed)),
        is_dynamic=any(-1 in graph.tensors[index].shape_signature for index in graph.subgraph.inputs),
        buffers=tuple(
            PlannedBuffer(a.offset, a.size, a.first_use, a.last_use, tuple(map(described, a.tensors)))
            for a in sorted(arena.allocations, key=lambda a: (a.first_use, a.offset))
        ),
        timeline=timeline,
    )
    return plan, calls[0], offsets


def list_state(runtime: Runtime) -> tuple[State, ...]:
    """Variable tensors, resource variables and what streaming operators remember."""
    named = ((_state_name(runtime, key), view.array.nbytes) for key, view in runtime.state.items())
    return tuple(State(name, size) for name, size in named if name is not None and size)


def _state_name(runtime: Runtime, key: Hashable) -> str | None:
    """What to call a piece of state. None for flags that are only circlet's way of running a model."""
    match key:
        case (int(subgraph), int(tensor)):
            return runtime.graphs[subgraph].tensors[tensor].name or f"tensor {tensor}"
        case (int(subgraph), int(node), str(role), *_):
            return f"{runtime.graphs[subgraph].operators[node].origin.label}: {role}"
        case ("variable", int(number)):
            return list(runtime.context.resources)[number][1] or f"resource variable {number}"
    return None


def _smaller_layout(ours: Arena, micro: MicroModel, carried: Offsets) -> Arena:
    """The file's own layout can beat our bound by overlapping live tensors, as Vela's does."""
    apart = Lifetimes(micro.calls[0], Device(), shares=False)
    offsets = [carried.get(name) for name in apart.owners]
    if None in offsets or (size := offline_plan.carried_size(micro.model) or 0) >= ours.size:
        return ours
    return apart.laid_out(Plan(tuple(offset or 0 for offset in offsets), size, min(size, ours.lower_bound)))
