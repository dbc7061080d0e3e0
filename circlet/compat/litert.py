"""The interface of LiteRT's `interpreter` module, which `tf.lite` and `tflite_runtime` have too.

from circlet.compat.litert import Interpreter
"""

from __future__ import annotations

import enum
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

import circlet
from circlet.compat.errors import (
    CompatLoadError,
    CompatRuntimeError,
    CompatValueError,
    raised_as,
    refuse_registerers,
)
from circlet.compat.slots import Slots, detached, quantization_parameters
from circlet.errors import quoted
from circlet.interpreter.runner import Runner
from circlet.interpreter.runtime import Runtime
from circlet.limits import Limits
from circlet.pal.interface import reset
from circlet.pal.ir.views import Array
from circlet.schema.checks import require_callable, tensor_label
from circlet.schema.model import Signature, Tensor
from circlet.schema.shapes import allows, from_signature

Details = dict[str, Any]
_NO_DELEGATES = "delegates cannot be loaded; circlet runs every node on the CPU"


class OpResolverType(enum.Enum):
    """Accepted for compatibility: whichever is chosen, results are those of `BUILTIN_REF`."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> NoReturn:
    """Fails as on a machine without the library, so that a script takes its path for the CPU."""
    raise CompatLoadError(f"{quoted(str(library))}: {_NO_DELEGATES}")


experimental = SimpleNamespace(OpResolverType=OpResolverType, load_delegate=load_delegate)
"""Where `tf.lite` keeps these."""


class Interpreter:
    """Gives the results of LiteRT's reference kernels.

    The arguments are LiteRT's. Further ones, such as `numerics="tflm"`, go to `circlet.Interpreter`.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        # These tune only LiteRT's delegates and its memory.
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        **settings: Any,
    ) -> None:
        source = model_path or model_content
        if not source or (model_path and model_content):
            raise CompatValueError("give either model_path or model_content")
        if experimental_delegates:
            raise CompatValueError(_NO_DELEGATES)
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise CompatValueError(f"num_threads is a whole number from 1 up, not {num_threads!r}")
        # Other releases of LiteRT have other such switches.
        own = {name: value for name, value in settings.items() if not name.startswith("experimental_")}
        self._settings = {"numerics": "litert", "threads": num_threads or 1, **own}
        with raised_as(CompatValueError):
            self._model = circlet.load(source, own.get("limits", Limits()))
        self._keeps_all = experimental_preserve_all_tensors
        self._interpreter: circlet.Interpreter | None = None
        self._shapes = [{i: graph.tensors[i].shape for i in graph.inputs} for graph in self._model.subgraphs]
        """By subgraph and tensor: as resized for inputs, and as inferred for the others."""
        self._slots: dict[int, Slots] = {}
        """By subgraph, for those that are allocated."""
        self._lent: list[weakref.ref[Array]] = []

    def allocate_tensors(self) -> None:
        """Check the model at the present input shapes. After a resize, variable tensors start afresh."""
        self._require_no_views()
        self._allocate(0)

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Give an input a new shape; if `strict`, only in dimensions that its signature leaves open.

        An output may be resized too, which lasts until `allocate_tensors` works its shape out.
        """
        self._require_no_views()
        self._resize(0, input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        slots = self._slots.get(0)
        if slots is None or tensor_index not in slots.inputs:
            slots = self._allocated(0, tensor_index)
        slots.set(tensor_index, value)

    def invoke(self) -> None:
        if self._lent:
            self._require_no_views()
        if (slots := self._slots.get(0)) is None:
            raise CompatRuntimeError("call allocate_tensors() before invoke(), and again after a resize")
        slots.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy of an input, output, constant or variable; of any tensor, if all are preserved."""
        slots = self._slots.get(subgraph_index)
        array = None if slots is None else slots.find(tensor_index)
        return detached(self._elements(subgraph_index, tensor_index) if array is None else array)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor. No view may be held during `invoke`."""

        def view() -> Array:
            # Slices of an array that is built on a memoryview keep that array alive, so they count too.
            lent = np.asarray(self._elements(0, tensor_index).data)
            self._lent = [*(held for held in self._lent if held() is not None), weakref.ref(lent)]
            return lent

        return view

    def reset_all_variables(self) -> None:
        """Reset the variable tensors. As in LiteRT, resource variables keep their values."""
        self._reset_variables(0)

    def get_input_details(self) -> list[Details]:
        return [self._details(0, index) for index in self._model.subgraphs[0].inputs]

    def get_output_details(self) -> list[Details]:
        return [self._details(0, index) for index in self._model.subgraphs[0].outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        return [self._details(subgraph_index, index) for index in range(len(self._tensors(subgraph_index)))]

    def num_subgraphs(self) -> int:
        return len(self._model.subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        full = self._get_full_signature_list()
        return {key: {side: list(names) for side, names in sides.items()} for key, sides in full.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The signature with this key, or the only one."""
        return SignatureRunner(self, self._signature(signature_key).key)

    # These four are private in LiteRT too, but scripts have no other way to their answers.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            s.key: {"inputs": dict(sorted(s.inputs.items())), "outputs": dict(sorted(s.outputs.items()))}
            for s in self._model.signatures
        }

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return self._details(subgraph_index, int(tensor_index))

    def _get_ops_details(self) -> list[Details]:
        return [self._get_op_details(index) for index in range(len(self._model.subgraphs[0].operators))]

    def _get_op_details(self, op_index: int) -> Details:
        graph = self._model.subgraphs[0]
        if not 0 <= op_index < len(graph.operators):
            raise CompatValueError(f"there is no node {op_index}; the subgraph has {len(graph.operators)}")
        operator = graph.operators[op_index]
        return {
            "index": int(op_index),
            "op_name": operator.name,
            "inputs": np.array(operator.inputs, np.int32),
            "outputs": np.array(operator.outputs, np.int32),
            "operand_types": [graph.tensors[i].type.dtype.type for i in operator.inputs if i >= 0],
            "result_types": [graph.tensors[i].type.dtype.type for i in operator.outputs],
        }

    def _signature(self, signature_key: str | None) -> Signature:
        found = [signature for signature in self._model.signatures if signature_key in (None, signature.key)]
        if len(found) != 1:
            known = ", ".join(quoted(signature.key) for signature in self._model.signatures) or "none"
            raise CompatValueError(f"{signature_key!r} does not pick a signature; the model has {known}")
        return found[0]

    def _run_signature(self, signature: Signature, inputs: Mapping[str, ArrayLike]) -> dict[str, Any]:
        with raised_as(CompatValueError):
            require_callable(signature, self._model)
        subgraph, arrays = signature.subgraph, {name: np.asarray(value) for name, value in inputs.items()}
        for name, array in arrays.items():
            if array.shape != self._shapes[subgraph][signature.inputs[name]]:
                self._resize(subgraph, signature.inputs[name], array.shape, strict=False)
        slots = self._allocate(subgraph)
        for name, array in arrays.items():
            slots.set(signature.inputs[name], array)
        slots.invoke()
        return {name: detached(slots.get(index)) for name, index in sorted(signature.outputs.items())}

    def _resize(self, subgraph: int, index: int, size: ArrayLike, strict: bool) -> None:
        tensor, dims = self._tensor(subgraph, index), np.asarray(size)
        label, shape = tensor_label(index, tensor.name), tuple(dims.astype(int).ravel().tolist())
        if tensor.data is not None:
            raise CompatRuntimeError(f"cannot resize {label}: it is a constant")
        if dims.ndim != 1 or min(shape, default=0) < 0:
            raise CompatValueError(f"cannot resize {label}: {dims.tolist()} is not a list of dimensions")
        if strict and not allows(from_signature(tensor.shape_signature), shape):
            raise CompatRuntimeError(
                f"cannot resize {label} to {list(shape)}: its signature is {list(tensor.shape_signature)}"
            )
        if shape != self._shapes[subgraph].get(index, tensor.shape):
            self._shapes[subgraph][index] = shape
            self._slots.pop(subgraph, None)

    def _allocate(self, subgraph: int) -> Slots:
        if subgraph in self._slots:
            return self._slots[subgraph]
        inputs = self._model.subgraphs[subgraph].inputs
        shapes = [self._shapes[subgraph][index] for index in inputs]
        with raised_as(CompatRuntimeError):
            interpreter = self._interpreter = self._interpreter or circlet.Interpreter(
                self._model, **self._settings
            )
            infer = partial(_inferred_shapes, interpreter.runtime, subgraph, shapes)
            found = interpreter.runtime.remembered(infer, "tensor shapes", subgraph, shapes)
        self._shapes[subgraph] = dict(enumerate(map(tuple, found)))
        outputs = {str(index): index for index in self._model.subgraphs[subgraph].outputs}
        runner = (
            Runner(interpreter.runtime, Signature("", subgraph, {}, outputs)) if subgraph else interpreter
        )
        # LiteRT resizes inputs beyond what their signatures allow.
        runner.inputs = tuple(replace(info, shape_signature=None) for info in runner.inputs)
        self._slots[subgraph] = Slots(runner, shapes, self._keeps_all)
        self._reset_variables(subgraph)
        return self._slots[subgraph]

    def _reset_variables(self, subgraph: int) -> None:
        if self._interpreter is not None:
            state = self._interpreter.runtime.state
            reset([state[subgraph, i].buffer for i in self._shapes[subgraph] if (subgraph, i) in state])

    def _require_no_views(self) -> None:
        if any(held() is not None for held in self._lent):
            raise CompatRuntimeError(
                "an array from tensor() is still referenced; keep only the function that tensor() returns"
            )
        self._lent = []

    def _tensors(self, subgraph: int) -> tuple[Tensor, ...]:
        if not 0 <= subgraph < self.num_subgraphs():
            raise CompatValueError(f"there is no subgraph {subgraph}; the model has {self.num_subgraphs()}")
        return self._model.subgraphs[subgraph].tensors

    def _tensor(self, subgraph: int, index: int) -> Tensor:
        tensors = self._tensors(subgraph)
        if not 0 <= index < len(tensors):
            raise CompatValueError(f"there is no tensor {index}; the subgraph has {len(tensors)}")
        return tensors[index]

    def _allocated(self, subgraph: int, index: int) -> Slots:
        label = tensor_label(index, self._tensor(subgraph, index).name)
        if subgraph not in self._slots:
            raise CompatValueError(f"{label} is not allocated; call allocate_tensors() first")
        return self._slots[subgraph]

    def _elements(self, subgraph: int, index: int) -> Array:
        data = self._tensor(subgraph, index).data
        return self._allocated(subgraph, index).get(index) if data is None else data

    def _details(self, subgraph: int, index: int) -> Details:
        tensor = self._tensor(subgraph, index)
        array = self._slots[subgraph].latest(index) if subgraph in self._slots else None
        shape = self._shapes[subgraph].get(index, tensor.shape) if array is None else array.shape
        parameters = quantization_parameters(tensor)
        scales, zero_points = parameters["scales"], parameters["zero_points"]
        parameters["block_size"] = 0
        if (blocks := tensor.block_scales) is not None:
            parameters.update(scales=blocks.flatten(), block_size=tensor.shape[-1] // blocks.shape[-1])
        return {
            "name": tensor.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(
                tensor.shape_signature if -1 in tensor.shape_signature else shape, np.int32
            ),
            "dtype": tensor.type.dtype.type,
            "quantization": (scales.item(), zero_points.item()) if len(scales) == 1 else (0.0, 0),
            "quantization_parameters": parameters,
            "sparsity_parameters": {},
        }


class InterpreterWithCustomOps(Interpreter):
    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **named: Any) -> None:
        refuse_registerers(custom_op_registerers)
        super().__init__(**named)


class SignatureRunner:
    """Called with a signature's inputs by name, which may have any shape, it gives the outputs by name."""

    def __init__(self, interpreter: Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None or signature_key is None:
            raise CompatValueError("give an interpreter and a signature's key")
        self._interpreter, self._signature = interpreter, interpreter._signature(signature_key)

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Any]:
        if inputs.keys() != self._signature.inputs.keys():
            wanted, given = (", ".join(map(quoted, names)) for names in (self._signature.inputs, inputs))
            raise CompatValueError(f"the signature takes ({wanted}), not ({given})")
        return self._interpreter._run_signature(self._signature, inputs)

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._signature.inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._signature.outputs)

    def _details(self, tensors: Mapping[str, int]) -> dict[str, Details]:
        subgraph = self._signature.subgraph
        return {name: self._interpreter._details(subgraph, index) for name, index in sorted(tensors.items())}


def _inferred_shapes(
    runtime: Runtime, subgraph: int, shapes: Sequence[tuple[int, ...]]
) -> list[tuple[int, ...]]:
    """A second start has the answer, and so loads no kernels."""
    from circlet.interpreter.call_tree import tensor_shapes

    return tensor_shapes(runtime.graphs[subgraph], shapes)
