"""Gives two models the same sample, each in its own input types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.interface import Arrays
from circlet.pal.ir.views import Array
from circlet.workbench.codes import real_values, same_encoding
from circlet.workbench.inputs import Samples


def pair_positions(a: Runner, b: Runner, side: Literal["inputs", "outputs"]) -> list[int] | None:
    """For each input or output of `b`, the position of `a`'s; None if they differ in number.

    Converters reorder them, so names decide where they can: a signature's, or else the tensors'.
    """
    if len(getattr(a, side)) != len(getattr(b, side)):
        return None
    for first, second in zip(_names(a, side), _names(b, side), strict=True):
        if len(set(first)) == len(first) and set(first) == set(second):
            return [first.index(name) for name in second]
    return list(range(len(getattr(a, side))))


def input_converter(source: Runner, target: Runner) -> Callable[[Sequence[ArrayLike]], Arrays]:
    """Turns a sample for `source`, or its real values, into one for `target`. Stacks of samples work too."""
    order = pair_positions(source, target, "inputs")
    if order is None:
        raise InputError(f"one model takes {len(source.inputs)} inputs and the other {len(target.inputs)}")

    def convert(sample: Sequence[ArrayLike]) -> Arrays:
        if len(sample) != len(order):
            raise InputError(f"a sample has one array for each of the {len(order)} inputs, not {len(sample)}")
        pairs = zip(order, target.inputs, strict=True)
        return tuple([_converted(np.asarray(sample[i]), source.inputs[i], info) for i, info in pairs])

    return convert


def choose_samples(a: Runner, b: Runner, read: Callable[[Runner], Samples]) -> tuple[Samples, Runner]:
    """The samples to compare `a` and `b` on, and which of the two they were `read` for.

    Only a quantized input can tell whether files hold codes or real values. If they are real, they are
    read for the other model, which then sees them without rounding or clipping.
    """
    coarse, fine = sorted((a, b), key=_precision)
    samples = read(coarse)
    if _precision(coarse) == _precision(fine):
        return samples, coarse
    codes = next(samples.batches())
    try:
        precise = read(fine)
        found = next(precise.batches())
        rounded = input_converter(fine, coarse)(found.arrays)
    except InputError:
        return samples, coarse  # such as raw codes, or pixels whose range only the scale shows
    size = min(codes.size, found.size)
    is_real = all(np.array_equal(x[:size], y[:size]) for x, y in zip(rounded, codes.arrays, strict=True))
    return (precise, fine) if is_real else (samples, coarse)


def _precision(runner: Runner) -> int:
    return sum(8 if info.quantization is None else info.dtype.itemsize for info in runner.inputs)


def _names(runner: Runner, side: str) -> tuple[list[str], list[str]]:
    infos: Sequence[TensorInfo] = getattr(runner, side)
    signatures = [s for s in runner.runtime.model.signatures if s.subgraph == runner.subgraph_index]
    arguments = {index: name for signature in signatures for name, index in getattr(signature, side).items()}
    return [arguments.get(info.index, info.name) for info in infos], [info.tensor.name for info in infos]


def _converted(array: Array, source: TensorInfo, target: TensorInfo) -> Array:
    if array.dtype.kind == "f":
        return target.quantize(array)
    if source is target or same_encoding(source.tensor, target.tensor):
        return array
    return target.quantize(real_values(source.tensor, array))
