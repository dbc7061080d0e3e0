"""What a tensor's codes stand for, and which floats stand for codes."""

from __future__ import annotations

from functools import partial

import numpy as np

from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.schema import Quantization, Tensor
from circlet.schema.shapes import lined_up


def quantization_of(tensor: Tensor) -> Quantization | None:
    """The tensor's quantization, if its elements are codes with a usable scale."""
    found = tensor.quantization
    return found if found and tensor.type.dtype.kind in "iu" and (found.scale > 0).all() else None


def same_encoding(a: Tensor, b: Tensor) -> bool:
    """Whether equal elements mean equal values."""
    first, second = quantization_of(a), quantization_of(b)
    if first is None or second is None:
        return first is second and (a.type.dtype.kind == "f") == (b.type.dtype.kind == "f")
    is_alike = a.type is b.type and (len(first.scale) == 1 or first.axis == second.axis)
    return (
        is_alike
        and np.array_equal(first.scale, second.scale)
        and np.array_equal(first.zero_point, second.zero_point)
    )


def parameters(tensor: Tensor, array: Array) -> tuple[Array, Array]:
    """Scale and zero point, lined up with an array that ends in the tensor's axes."""
    found = quantization_of(tensor)
    if found is None:
        return np.array(1.0), np.array(0)
    return lined_up(found, array.shape, array.ndim - len(tensor.shape), repr(tensor.name[:80]))


def real_values(tensor: Tensor, array: Array) -> Array:
    """The dequantized array, in float64, so that errors are the model's and not the comparison's."""
    real = array.astype(np.float64)
    if quantization_of(tensor) is not None:
        scale, zero_point = parameters(tensor, array)
        real -= zero_point
        real *= scale
    return real


def code_sources(runner: Runner) -> dict[int, Tensor]:
    """For each float tensor that is dequantized from codes, and at most reshaped, those codes."""
    pairs = runner.runtime.remembered(partial(_code_sources, runner), "code sources", runner.subgraph_index)
    return {result: runner.subgraph.tensor(source) for result, source in pairs}


def _code_sources(runner: Runner) -> list[tuple[int, int]]:
    from circlet.kernels.api.registry import Trait  # a second start has the answer, and loads no kernels

    tensors, found = runner.graph.tensors, dict[int, int]()
    for bound in runner.graph.operators:
        if not bound.has(Trait.CONVERTS | Trait.RESHAPES):
            continue
        source, result = bound.operator.inputs[0], bound.operator.outputs[0]
        codes = tensors[source := found.get(source, source)]
        if (
            tensors[result].type.dtype.kind == "f"
            and codes.type.dtype.kind in "iu"
            and codes.quantization is not None
            and (len(codes.quantization.scale) == 1 or bound.has(Trait.CONVERTS))
        ):
            found[result] = source
    return list(found.items())
