"""The set, invoke and get style of running a graph, which LiteRT and TFLite Micro share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from circlet.compat.errors import CompatRuntimeError, CompatValueError
from circlet.errors import CircletError
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.schema.checks import tensor_label
from circlet.schema.model import Tensor


class Slots:
    """One entry point's input arrays, which stay as they were set, and the results of its last run."""

    def __init__(self, runner: Runner, shapes: Sequence[tuple[int, ...]], keeps_all: bool) -> None:
        self.subgraph = runner.subgraph
        self.inputs: dict[int, Array] = {
            info.index: np.zeros(shape, info.dtype) for info, shape in zip(runner.inputs, shapes, strict=True)
        }
        self._runner, self._keeps_all = runner, keeps_all
        self._arguments = tuple(self.inputs.values())
        self._positions = {info.index: position for position, info in enumerate(runner.outputs)}
        self._outputs: tuple[Array, ...] = ()
        self._traced: Mapping[int, Array] = {}

    def invoke(self) -> None:
        try:
            if self._keeps_all:
                self._traced = trace = self._runner.trace(*self._arguments)
                self._outputs = trace.outputs
            else:
                self._outputs = self._runner.run(*self._arguments)
        except CircletError as error:
            self._outputs, self._traced = (), {}
            raise CompatRuntimeError(*error.args) from error

    def set(self, index: int, value: ArrayLike) -> None:
        """Copy `value`, which must have exactly the type and shape of an input or a variable."""
        target = self.inputs.get(index)
        if target is None:
            if not self.subgraph.tensor(index).is_variable:
                raise CompatValueError(f"cannot set {self._label(index)}: it is no input or variable")
            target = self.get(index)
        array = value if type(value) is np.ndarray else np.asarray(value)
        if array.dtype != target.dtype or array.shape != target.shape:
            raise CompatValueError(
                f"cannot set {self._label(index)}: it takes {target.dtype} {list(target.shape)}, "
                f"not {array.dtype} {list(array.shape)}"
            )
        target[...] = array

    def latest(self, index: int) -> Array | None:
        """An input as it was set, or what the last run gave; not copied."""
        if index in self.inputs:
            return self.inputs[index]
        if self._outputs and index in self._positions:
            return self._outputs[self._positions[index]]
        return self._traced.get(index)

    def find(self, index: int) -> Array | None:
        """`latest`, or the elements of a constant or a variable."""
        if (array := self.latest(index)) is not None:
            return array
        fixed = self._runner.graph.fixed.get(index)
        return None if fixed is None or fixed.view is None else fixed.view.array

    def get(self, index: int) -> Array:
        if (array := self.find(index)) is not None:
            return array
        if self._keeps_all or index in self._positions:
            raise CompatValueError(f"{self._label(index)} has no value: invoke() has not computed it")
        raise CompatValueError(
            f"{self._label(index)} is an intermediate tensor, and its buffer is reused; "
            "to read it, make the interpreter with the option that preserves all tensors"
        )

    def _label(self, index: int) -> str:
        return tensor_label(index, self.subgraph.tensor(index).name)


def detached(array: Array) -> Any:
    """A copy, as both peers give it: at rank 0, a NumPy scalar."""
    return array.copy() if array.ndim else array[()]


def quantization_parameters(tensor: Tensor) -> dict[str, Any]:
    """The entry of that name in both peers' details."""
    found = tensor.quantization
    return {
        "scales": np.array(found.scale if found else (), np.float32),
        "zero_points": np.array(found.zero_point if found else ()).astype(np.int32),
        "quantized_dimension": found.axis if found else 0,
    }
