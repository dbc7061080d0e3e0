"""What a model's graph shows about the meaning of its outputs."""

from __future__ import annotations

import math

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.schema import Operator

DETECTION_OPERATOR = "TFLite_Detection_PostProcess"
SOFTMAXES = ("SOFTMAX", "LOG_SOFTMAX")
_KEEP_VALUES = ("QUANTIZE", "DEQUANTIZE", "CAST", "RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_FEW_FEATURES = 16
"""A classifier of up to this many features may well have as many classes."""


def output_named(runner: Runner, name: str) -> int:
    """The position of the output that --scores names, by its name or else by its number from 0."""
    names = [info.name for info in runner.outputs]
    if names.count(name) == 1:
        return names.index(name)
    if name in map(str, range(len(names))):
        return int(name)
    raise InputError(f"the model has no single output {quoted(name)}; it has {described_outputs(runner)}")


def described_outputs(runner: Runner) -> str:
    return ", ".join(f"{quoted(info.name)} {list(info.shape)}" for info in runner.outputs[:8]) or "none"


def holds_indices(info: TensorInfo) -> bool:
    return info.quantization is None and info.dtype in (np.int32, np.int64)


def source_of(runner: Runner, info: TensorInfo) -> tuple[Operator | None, int]:
    """The operator that computes an output before any change of type or shape, and which of its results."""
    index = info.index
    for operator in reversed(runner.subgraph.operators):
        if index in operator.outputs:
            if operator.name not in _KEEP_VALUES:
                return operator, operator.outputs.index(index)
            index = operator.inputs[0]
    return None, 0


def last_operator(runner: Runner, info: TensorInfo) -> str | None:
    operator, _ = source_of(runner, info)
    return operator.name if operator else None


def is_autoencoder(runner: Runner, info: TensorInfo) -> bool:
    """Whether the output has the shape of the only input, which chance does not explain."""
    size, last = math.prod(info.shape), last_operator(runner, info)
    if [each.shape for each in runner.inputs] != [info.shape] or last in (None, *SOFTMAXES):
        return False
    subgraph = runner.subgraph
    inner = (subgraph.tensors[index] for operator in subgraph.operators for index in operator.outputs)
    return size > _FEW_FEATURES or any(math.prod(tensor.shape) < size for tensor in inner)
