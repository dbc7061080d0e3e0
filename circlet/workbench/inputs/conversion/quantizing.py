"""Quantizes a stream of real values for an input, and counts those that clip."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.kernels.api.node import Fact, Port
from circlet.pal.formula import value_of
from circlet.pal.interface import Executable
from circlet.pal.ir.program import Program
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, Role, allocate
from circlet.pal.math.quantization import quantize
from circlet.schema.shapes import lined_up
from circlet.workbench.codes import code_range

_ROW = 1024
"""The values that one run of the compiled formula takes."""
_WORTH_COMPILING = 2**17
_NEAR = 1 / 32
"""A value beyond the range by this share of it has lost little, like 1.0 where the scale is 1/256."""


def real_range(info: TensorInfo) -> tuple[float, float]:
    """The real values that a quantized tensor's codes span."""
    low, high = (_real_value(info, code, info.shape) for code in code_range(info.tensor))
    return float(low.min()), float(high.max())


class Quantizer:
    """`TensorInfo.quantize` is slower than a small model, so much data goes through the model's PAL."""

    def __init__(self, runner: Runner, info: TensorInfo) -> None:
        assert info.quantization is not None
        self._runtime, self._info, self._parameters = runner.runtime, info, info.quantization
        self.values = self.clipped = self._far_outside = self._zeros = 0
        self.least, self.most = np.inf, -np.inf

    @property
    def clips_most(self) -> bool:
        """Whether most values so far lie well outside the range. Zeros, which fit any scale, do not count."""
        return 2 * self._far_outside > self.values - self._zeros

    def quantize(self, stack: Array) -> Array:
        info, (low, high) = self._info, code_range(self._info.tensor)
        floor, ceiling = (_real_value(info, edge, stack.shape[1:]) for edge in (low - 0.5, high + 0.5))
        least, most = (stack.min().item(), stack.max().item()) if stack.size else (0, 0)
        self.values += stack.size
        self.least, self.most = min(self.least, least), max(self.most, most)
        if least < floor.max() or most > ceiling.min():
            margin = _NEAR * (ceiling - floor)
            self.clipped += _count_outside(stack, floor, ceiling)
            self._far_outside += _count_outside(stack, floor - margin, ceiling + margin)
            self._zeros += int(np.count_nonzero(stack == 0))
        if stack.size < _WORTH_COMPILING or len(self._parameters.scale) > 1 or np.isnan(least):
            return info.quantize(stack)
        rows = stack.size // _ROW
        with np.errstate(over="ignore"):
            flat = np.require(stack, np.float32, ["C", "A"]).reshape(-1)
        (codes,) = self._executable.run_batch((flat[: rows * _ROW].reshape(rows, _ROW),), rows)
        rest = [info.quantize(flat[rows * _ROW :])] if stack.size % _ROW else []
        return np.concatenate([codes.reshape(-1), *rest]).reshape(stack.shape)

    @cached_property
    def _executable(self) -> Executable:
        port = Port(self._info.tensor, self._info.index, Fact((_ROW,)))
        real = allocate(np.dtype(np.float32), (_ROW,), Role.INPUT)
        codes = allocate(self._info.dtype, (_ROW,), Role.OUTPUT)
        pal = Recorder(self._runtime.limits)
        pal.map(codes, quantize(value_of(real), port.scale, port.zero_point, *port.code_range))
        # A compiler of its own: the model's executables share working memory under the interpreter's lock.
        compiler = self._runtime.context.pal.compiler(1, self._runtime.limits)
        return compiler(Program((real,), (codes,), pal.steps))


def _count_outside(values: Array, floor: Array, ceiling: Array) -> int:
    return int(np.count_nonzero(values < floor) + np.count_nonzero(values > ceiling))


def _real_value(info: TensorInfo, code: float, shape: tuple[int, ...]) -> Array:
    assert info.quantization is not None
    scale, zero_point = lined_up(info.quantization, shape)
    return np.asarray(scale * (code - zero_point))
