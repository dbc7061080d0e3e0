"""The interface of the `tflite-micro` wheel's `runtime` module.

from circlet.compat import tflm as runtime
"""

from __future__ import annotations

import enum
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import circlet
from circlet.compat.errors import (
    CompatIndexError,
    CompatRuntimeError,
    CompatValueError,
    raised_as,
    refuse_registerers,
)
from circlet.compat.slots import Slots, detached, quantization_parameters
from circlet.interpreter.tensor_info import TensorInfo
from circlet.schema.source import Source, is_on_disk, read_source

if TYPE_CHECKING:
    from circlet.workbench.tflite_micro.allocator import TensorArena

_OK = 0
"""The status that the wheel's calls return."""


class InterpreterConfig(enum.Enum):
    kAllocationRecording = 0
    kPreserveAllTensors = 1


class Interpreter:
    """Gives TFLite Micro's results. Further keyword arguments go to `circlet.Interpreter`."""

    def __init__(
        self,
        model_data: Source,
        custom_op_registerers: list[str],
        arena_size: int | None,
        intrepreter_config: InterpreterConfig = InterpreterConfig.kAllocationRecording,  # sic
        alt_decompression_memory_size: int = 0,
        **settings: Any,
    ) -> None:
        if model_data is None:
            raise CompatValueError("the model must not be None")
        refuse_registerers(custom_op_registerers)
        with raised_as(CompatRuntimeError):
            self._interpreter = circlet.Interpreter(model_data, **settings)
        if arena_size is not None:
            self._check_arena(arena_size)
        self._inputs, self._outputs = self._interpreter.inputs, self._interpreter.outputs
        self._keeps_all = intrepreter_config is InterpreterConfig.kPreserveAllTensors
        self._slots = Slots(self._interpreter, [info.shape for info in self._inputs], self._keeps_all)

    @classmethod
    def from_file(cls, model_path: str | os.PathLike[str], *arguments: Any, **named: Any) -> Interpreter:
        """`from_bytes` for a file, which the cache may hold as it may not hold bytes."""
        if model_path is None:
            raise CompatValueError("the model's path must not be None")
        with raised_as(CompatValueError):
            data = read_source(model_path)
        return cls.from_bytes(model_path if is_on_disk(model_path) else data, *arguments, **named)

    @classmethod
    def from_bytes(
        cls,
        model_data: Source,
        custom_op_registerers: list[str] | None = None,
        arena_size: int | None = None,
        *arguments: Any,
        **named: Any,
    ) -> Interpreter:
        return cls(model_data, custom_op_registerers or [], arena_size, *arguments, **named)

    def set_input(self, input_data: ArrayLike, index: int) -> None:
        self._slots.set(_choose(self._inputs, index, "input").index, input_data)

    def invoke(self) -> int:
        self._slots.invoke()
        return _OK

    def get_output(self, index: int) -> Any:
        return detached(self._slots.get(_choose(self._outputs, index, "output").index))

    def reset(self) -> int:
        self._interpreter.reset()
        return _OK

    def get_input_details(self, index: int) -> dict[str, Any]:
        return _details(_choose(self._inputs, index, "input"))

    def get_output_details(self, index: int) -> dict[str, Any]:
        return _details(_choose(self._outputs, index, "output"))

    def GetTensor(self, tensor_index: int, subgraph_index: int) -> dict[str, Any]:
        """Any tensor of subgraph 0, as the last `invoke` left it."""
        if not self._keeps_all:
            raise CompatRuntimeError(
                "GetTensor needs intrepreter_config=InterpreterConfig.kPreserveAllTensors"
            )
        if subgraph_index != 0:
            raise CompatValueError(f"only subgraph 0's tensors are kept, not subgraph {subgraph_index}'s")
        if not 0 <= tensor_index < len(self._slots.subgraph.tensors):
            raise CompatIndexError(f"there is no tensor {tensor_index}")
        array = self._slots.get(tensor_index)
        shape = np.array(array.shape, np.int32)
        return {"dtype": array.dtype.type, "shape": shape, "tensor_data": detached(array)}

    def print_allocations(self) -> None:
        """Print the arena that the wheel would need, in the words of its own report."""
        arena = self._arena
        sizes = {"total": arena.size, "head": arena.activations, "tail": arena.state + arena.structures}
        for part, size in sizes.items():
            print(f"[circlet] Arena allocation {part} {size} bytes", file=sys.stderr)

    @cached_property
    def _arena(self) -> TensorArena:
        from circlet.workbench.loading import examine
        from circlet.workbench.tflite_micro.allocator import MicroModel
        from circlet.workbench.tflite_micro.builds import Build
        from circlet.workbench.tflite_micro.offline_plan import carried_offsets

        micro = MicroModel(examine(self._interpreter.model, self._interpreter.limits))
        return micro.arena(Build("reference", "host"), carried_offsets(micro.model))

    def _check_arena(self, size: int) -> None:
        if size < self._arena.activations:
            raise CompatRuntimeError(
                f"an arena of {size:,} bytes is too small: "
                f"the activations alone need {self._arena.activations:,}"
            )
        if size < self._arena.size:
            message = f"an arena of {size:,} bytes is below the {self._arena.size:,} that TFLite Micro needs"
            warnings.warn(f"{message} for this model; see `circlet preflight`", RuntimeWarning, stacklevel=4)


def _choose(infos: Sequence[TensorInfo], index: int, role: str) -> TensorInfo:
    if index is None or index < 0:
        raise CompatValueError(f"an {role}'s index is a whole number from 0 up, not {index!r}")
    if index >= len(infos):
        raise CompatIndexError(f"there is no {role} {index}; the model has {len(infos)}")
    return infos[index]


def _details(info: TensorInfo) -> dict[str, Any]:
    return {
        "dtype": info.dtype.type,
        "shape": np.array(info.shape, np.int32),
        "quantization_parameters": quantization_parameters(info.tensor),
    }
