"""The size of TFLite Micro's tensor arena, found by following `AllocateTensors` step by step.

The arena's tail holds what stays: the runtime's structures, each kernel's, and state. Its head ends up
holding activations and scratch buffers, which a greedy planner lays out. Until then the head is borrowed,
to describe each node's tensors to its `Prepare`, and then for the planner's own lists. The arena must hold
head and tail at the worst of these moments, which is why `arena_used_bytes()` can say too little.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np

from circlet.interpreter.arena import ALIGNMENT, TensorId
from circlet.interpreter.runtime import Runtime
from circlet.pal.memory.planner import Block
from circlet.schema import Tensor
from circlet.schema.checks import called_subgraphs
from circlet.schema.model import TensorStorage
from circlet.workbench.loading import call_each_subgraph
from circlet.workbench.results import Table
from circlet.workbench.tflite_micro import arduino, cmsis_nn, esp_nn, kernel_memory
from circlet.workbench.tflite_micro.builds import Build
from circlet.workbench.tflite_micro.kernel_memory import shape_size
from circlet.workbench.tflite_micro.nodes import REDUCTIONS, MicroNode, aligned, byte_size, scale_count
from circlet.workbench.tflite_micro.versions import ARDUINO, CURRENT

Offsets = dict[TensorId, int]
"""The places that a plan in the file fixes."""

_KERNEL_SETS = {"reference": kernel_memory, "cmsis-nn": cmsis_nn, "esp-nn": esp_nn}
_NEVER = -1
_OLDER_MARGIN = 256
"""For an older library, whose kernels' structures differ from today's by a few bytes."""
_SCRATCH_REQUESTS_AHEAD = 12
_PLANNER_BYTES_PER_BUFFER = 40
_DESCRIBED_TWICE = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "AVERAGE_POOL_2D", "TANH", *REDUCTIONS}


class _Structures(NamedTuple):
    """The sizes of the runtime's own, with 32-bit pointers and TF_LITE_STATIC_MEMORY."""

    allocators: int = 124
    subgraph: int = 8
    eval_tensor: int = 12
    node: int = 32
    tensor: int = 40
    quantization: int = 12
    scratch_request: int = 12
    allocation_info: int = 24
    resource_variable: int = 20


_FULL_STRUCTURES = _Structures(node=44, tensor=64)
"""Without TF_LITE_STATIC_MEMORY."""
_WHEEL_STRUCTURES = _Structures(
    allocators=464,  # they also record
    subgraph=24,
    eval_tensor=24,
    node=64,
    tensor=64,
    quantization=24,
    scratch_request=16,
    allocation_info=32,
    resource_variable=40,
)


@dataclass(frozen=True)
class TensorArena:
    """`size` is `kTensorArenaSize` for one build, and the sum of the other figures. All are in bytes."""

    kernels: str
    target: str
    size: int
    activations: int
    """With the scratch buffers of kernels, which lie among them."""
    state: int
    structures: int
    """The runtime's and the kernels', with their tables and copies of weights."""
    headroom: int
    """What `AllocateTensors` needs for a while beyond that, and room to align the arena."""


def arena_table(arenas: Sequence[TensorArena]) -> Table:
    rows = [
        (a.kernels, a.target, *(f"{n:,}" for n in (a.size, a.activations, a.state, a.structures, a.headroom)))
        for a in arenas
    ]
    return Table(["kernels", "target", "arena", "activations", "state", "structures", "headroom"], rows)


class _Ledger:
    """The arena while `AllocateTensors` runs."""

    def __init__(self, build: Build) -> None:
        narrow = _Structures() if build.library.has_static_memory else _FULL_STRUCTURES
        self.build, self.sizes = build, narrow if build.pointer_bytes == 4 else _WHEEL_STRUCTURES
        self.tail = self.state = self.peak = 0
        self.scratch: list[Block] = []

    def keep(self, size: int, alignment: int = ALIGNMENT) -> None:
        if size:
            self.tail = aligned(self.tail + size, alignment)

    def keep_state(self, size: int) -> None:
        self.keep(size)
        self.state += size

    def borrow(self, size: int) -> None:
        """Beside `size`, the head holds the requests for scratch buffers, with room for one node's more."""
        requests = self.sizes.scratch_request * (len(self.scratch) + _SCRATCH_REQUESTS_AHEAD)
        self.peak = max(self.peak, aligned(self.tail) + aligned(requests + size))

    def description(self, tensor: Tensor) -> int:
        """The size of a `TfLiteTensor`, with a copy of its zero points."""
        count = scale_count(tensor)
        zero_points = aligned(shape_size(count), self.build.pointer_bytes)
        return self.sizes.tensor + (self.sizes.quantization + zero_points if count else 0)


class MicroModel:
    """A model as TFLite Micro allocates it, at the shapes that the file stores."""

    def __init__(self, runtime: Runtime) -> None:
        self.calls, self.model = call_each_subgraph(runtime), runtime.model
        self._graphs = [[MicroNode(call, operator) for operator in call.operators] for call in self.calls]
        self.nodes = [node for graph in self._graphs for node in graph]
        self._tensor_times: dict[TensorId, list[int]] = {}
        self._node_times: dict[MicroNode, list[int]] = {}
        self._tensor_count = sum(len(graph.tensors) for graph in self.model.subgraphs)
        self._prepared: dict[Build, _Ledger] = {}
        self._now = 0
        self._follow(0)

    @property
    def resource_variables(self) -> set[tuple[str, str]]:
        return set(self._handles.values())

    @property
    def unallocated_variables(self) -> set[tuple[str, str]]:
        """Those that are in use, but that no ASSIGN_VARIABLE takes straight from a VAR_HANDLE."""
        uses = [(self._variable(node, index), node) for node in self.nodes for index in node.operator.inputs]
        assigned = {variable for variable, node in uses if node.name == "ASSIGN_VARIABLE"}
        return {variable for variable, _ in uses if variable and variable not in assigned}

    def _variable(self, node: MicroNode, index: int) -> tuple[str, str] | None:
        return self._handles.get(TensorId(node.origin.subgraph, index))

    def arenas(self, builds: Sequence[Build], offsets: Offsets) -> tuple[TensorArena, ...]:
        """The `arena` of each build. The largest comes first."""
        return tuple(sorted((self.arena(build, offsets) for build in builds), key=lambda arena: -arena.size))

    def arena(self, build: Build, offsets: Offsets) -> TensorArena:
        """What `build` needs for the model with this plan, whichever ESP-NN it gets."""
        versions = build.esp_nn if build.kernels == "esp-nn" else build.esp_nn[:1]
        arenas = (self._arena(build._replace(esp_nn=(version,)), offsets) for version in versions)
        return max(arenas, key=lambda arena: arena.size)

    def _arena(self, build: Build, offsets: Offsets) -> TensorArena:
        if build not in self._prepared:
            self._prepared[build] = self._prepare(self._initialize(build))
        ledger, word = copy(self._prepared[build]), build.pointer_bytes
        ledger.keep(word * len(ledger.scratch), word)
        blocks: list[Block] = []
        fixed: dict[int, int] = {}
        for name, tensor, size in self._unstored_tensors:
            if tensor.is_variable and name not in offsets:
                ledger.keep_state(size)
            elif size:
                if name in offsets:
                    fixed[len(blocks)] = offsets[name]
                blocks.append(Block(size, *self._tensor_times.get(name, (_NEVER, _NEVER))))
        blocks += ledger.scratch
        lists = word * len(self.calls) + ledger.sizes.allocation_info * (
            self._tensor_count + len(ledger.scratch)
        )
        ledger.borrow(aligned(lists) + _PLANNER_BYTES_PER_BUFFER * len(blocks))
        head, main = _greedy_size(blocks, fixed), self.model.subgraphs[0]
        for side in (main.inputs, main.outputs):
            ledger.keep(word * len(side))
            ledger.keep(sum(ledger.description(main.tensors[index]) for index in side), word)
        size = (
            aligned(max(ledger.peak, head + ledger.tail))
            + ALIGNMENT
            + _OLDER_MARGIN * (build.library is not CURRENT)
        )
        structures, headroom = ledger.tail - ledger.state, size - head - ledger.tail
        return TensorArena(build.kernels, build.target, size, head, ledger.state, structures, headroom)

    def _initialize(self, build: Build) -> _Ledger:
        ledger, word = _Ledger(build), build.pointer_bytes
        sizes = ledger.sizes
        ledger.keep(sizes.allocators, word)
        if self.resource_variables:
            ledger.keep(ALIGNMENT)
            ledger.keep(sizes.resource_variable * len(self.resource_variables))
        ledger.keep(sizes.subgraph * len(self.calls) + sizes.eval_tensor * self._tensor_count, word)
        ledger.keep(sizes.node * len(self.nodes), word)
        if compressed := sum(len(node.compressed) for node in self.nodes):
            # The list of such tensors, and the larger kernel structures of a build that reads them.
            ledger.keep(word * self._tensor_count + 64 * compressed + build.sized(16, 0) * len(self.nodes))
        for node in self.nodes:
            ledger.keep(*kernel_memory.options_layout(node, build))
        for node in self.nodes:
            ledger.keep(_kernels(build).kernel_data_size(node, build))
        return ledger

    def _prepare(self, ledger: _Ledger) -> _Ledger:
        allocated = set()
        for node in (node for node in self.nodes if node.kernel and node.error is None):
            persistent, scratch = _kernels(ledger.build).requests(node, ledger.build)
            for size in persistent:
                ledger.keep(size)
            if node.name == "ASSIGN_VARIABLE":
                variable = self._variable(node, node.operator.inputs[0])
                if variable is not None and variable not in allocated:
                    allocated.add(variable)
                    ledger.keep_state(byte_size(node.input(1)))
            times = self._node_times.get(node, (_NEVER, _NEVER))
            ledger.scratch += [Block(size, *times) for size in (*scratch, *map(byte_size, node.compressed))]
            ledger.borrow(sum(map(ledger.description, _described(node))))
        return ledger

    def _follow(self, subgraph: int) -> None:
        """Note when each tensor and node is first and last used. Callees lie within their caller."""

        def use(tensors: Sequence[int], creates: bool) -> None:
            for index in tensors:
                times = self._tensor_times.setdefault(TensorId(subgraph, index), [_NEVER, _NEVER])
                times[:] = self._now if creates and times[0] == _NEVER else times[0], self._now

        use(self.model.subgraphs[subgraph].inputs, creates=True)
        for node in self._graphs[subgraph]:
            self._now += 1
            times = self._node_times.setdefault(node, [self._now, self._now])
            use(node.operator.outputs, creates=True)
            for callee in called_subgraphs(node.operator) if node.kernel else ():
                self._now += 1
                self._follow(callee)
            use(node.operator.inputs + node.operator.outputs, creates=False)
            times[1] = self._now
        use(self.model.subgraphs[subgraph].outputs, creates=True)

    @cached_property
    def _unstored_tensors(self) -> list[tuple[TensorId, Tensor, int]]:
        """The tensors in which TFLite Micro finds no data, with their sizes."""
        sizes = {}
        for node in self.nodes:
            for index, tensor in zip(node.operator.outputs, node.outputs, strict=True):
                if node.name == "VAR_HANDLE":  # the kernel keeps the handle
                    sizes[node.origin.subgraph, index] = 0
                elif node.name in kernel_memory.RESHAPING:
                    sizes[node.origin.subgraph, index] = byte_size(tensor)
        return [
            (TensorId(number, index), tensor, sizes.get((number, index), byte_size(tensor)))
            for number, graph in enumerate(self.model.subgraphs)
            for index, tensor in enumerate(graph.tensors)
            if (tensor.stored is None and tensor.unsupported is None)
            or tensor.storage is TensorStorage.APPENDED
        ]

    @cached_property
    def _handles(self) -> dict[TensorId, tuple[str, str]]:
        return {
            TensorId(node.origin.subgraph, index): (node.options["container"], node.options["shared_name"])
            for node in self.nodes
            if node.name == "VAR_HANDLE"
            for index in node.operator.outputs
        }


def _kernels(build: Build) -> ModuleType:
    """The module that knows what a build's kernels take."""
    return arduino if build.library is ARDUINO else _KERNEL_SETS[build.kernels]


def _described(node: MicroNode) -> list[Tensor]:
    """The tensors that a node's `Prepare` asks for. None is freed before it returns."""
    if node.name in _DESCRIBED_TWICE:
        return node.operands + [x for x in node.operands if x is not node.bias]
    return node.operands + node.operands[:1] * (node.name == "CONCATENATION")


def _greedy_size(blocks: Sequence[Block], fixed: dict[int, int]) -> int:
    """After the `fixed` blocks, each from the largest down goes to the lowest gap that holds it."""
    sizes = [aligned(block.size) for block in blocks]
    first, last = (np.array([block[side] for block in blocks], np.int64) for side in (1, 2))
    spans = {index: (offset, offset + sizes[index]) for index, offset in fixed.items()}
    is_placed = np.zeros(len(blocks), bool)
    is_placed[list(fixed)] = True
    for index in sorted(set(range(len(blocks))) - fixed.keys(), key=lambda i: (-sizes[i], -i)):
        rivals = np.flatnonzero(is_placed & (first <= last[index]) & (last >= first[index]))
        offset = 0
        for start, end in sorted(map(spans.__getitem__, rivals.tolist())):
            if start - offset >= sizes[index]:
                break
            offset = max(offset, end)
        spans[index], is_placed[index] = (offset, offset + sizes[index]), True
    return max((end for _, end in spans.values()), default=0)
