"""Random samples that are the same on every machine and with every NumPy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.ir.views import Array
from circlet.workbench.batches import Batch, batch_size
from circlet.workbench.inputs.samples import Samples


def random_samples(
    runner: Runner, count: int, seed: int = 0, shapes: Sequence[tuple[int, ...]] | None = None
) -> Samples:
    """`count` samples of these `shapes`, or the stored ones. A larger count starts with the same samples.

    Codes and integers of up to 16 bits cover their type, and floats lie in [-1, 1). Wider integers,
    which are mostly indices or masks, are 0 or 1.
    """
    if count < 1 or seed < 0:
        raise InputError(f"random samples need a count from 1 and a seed from 0 up, not {count} and {seed}")
    shapes = shapes or [info.shape for info in runner.inputs]
    for info, shape in zip(runner.inputs, shapes, strict=True):
        nbytes = math.prod(shape) * info.dtype.itemsize
        runner.runtime.limits.check("tensor_bytes", nbytes, "the byte size of a random input")

    def batches() -> Iterator[Batch]:
        # NumPy promises a stable stream for its bit generators, but not for its distributions.
        streams = [np.random.PCG64([seed, position]) for position in range(len(runner.inputs))]
        step = batch_size(runner, sum(map(math.prod, shapes)))
        for start in range(0, count, step):
            size = min(step, count - start)
            bits = (s.random_raw((size, *shape)) for s, shape in zip(streams, shapes, strict=True))
            yield Batch(size, tuple(map(_from_bits, bits, runner.inputs)))

    return Samples(batches, count, is_stack=count > 1)


def _from_bits(bits: Array, info: TensorInfo) -> Array:
    top = (bits >> 40).astype(np.int32)
    if info.dtype.kind == "f":
        return (top / 2**23 - 1).astype(info.dtype)
    is_wide = info.dtype.itemsize > 2 and info.quantization is None
    low, high = (0, 1) if is_wide or info.dtype.kind == "b" else info.tensor.type.code_range
    low, high = max(low, -(2**23)), min(high, 2**23 - 1)
    return ((top & (high - low)) + low).astype(info.dtype)
