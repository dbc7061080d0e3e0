"""Quantizes a stream of real values for an input, and counts those that clip."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from circlet.interpreter.interpreter import Interpreter
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.limits import Limits
from circlet.pal.ir.views import Array
from circlet.schema.reader import parse
from circlet.schema.shapes import lined_up

_ROW = 1024
"""The values that one run of the compiled formula takes."""
_WORTH_COMPILING = 2**17
_NEAR = 1 / 32
"""A value beyond the range by this share of it has lost little, like 1.0 where the scale is 1/256."""


def real_range(info: TensorInfo) -> tuple[float, float]:
    """The real values that a quantized tensor's codes span."""
    low, high = (_real_value(info, code, info.shape) for code in info.tensor.type.code_range)
    return float(low.min()), float(high.max())


class Quantizer:
    """Quantizes stacks of values. Large ones go through a compiled QUANTIZE, which is faster than NumPy."""

    def __init__(self, runner: Runner, info: TensorInfo) -> None:
        assert info.quantization is not None
        self._info, self._parameters = info, info.quantization
        self._is_native = runner.runtime.images is not None
        self.values = self.clipped = self._far_outside = self._zeros = 0
        self.least, self.most = np.inf, -np.inf

    @property
    def clips_most(self) -> bool:
        """Whether most values so far lie well outside the range. Zeros, which fit any scale, do not count."""
        return 2 * self._far_outside > self.values - self._zeros

    def quantize(self, stack: Array) -> Array:
        info, (low, high) = self._info, self._info.tensor.type.code_range
        floor, ceiling = (_real_value(info, edge, stack.shape[1:]) for edge in (low - 0.5, high + 0.5))
        least, most = (stack.min().item(), stack.max().item()) if stack.size else (0, 0)
        self.values += stack.size
        self.least, self.most = min(self.least, least), max(self.most, most)
        if least < floor.max() or most > ceiling.min():
            margin = _NEAR * (ceiling - floor)
            self.clipped += _count_outside(stack, floor, ceiling)
            self._far_outside += _count_outside(stack, floor - margin, ceiling + margin)
            self._zeros += int(np.count_nonzero(stack == 0))
        is_plain = len(self._parameters.scale) == 1 and info.tensor.type.value in ("int8", "uint8", "int16")
        if stack.size < _WORTH_COMPILING or not (is_plain and self._is_native) or np.isnan(least):
            return info.quantize(stack)
        rows = stack.size // _ROW
        with np.errstate(over="ignore"):
            flat = np.require(stack, np.float32, ["C", "A"]).reshape(-1)
        (codes,) = self._model.run_batch(flat[: rows * _ROW].reshape(rows, _ROW))
        rest = [info.quantize(flat[rows * _ROW :])] if stack.size % _ROW else []
        return np.concatenate([codes.reshape(-1), *rest]).reshape(stack.shape)

    @cached_property
    def _model(self) -> Interpreter:
        from circlet.schema.builder import ModelBuilder  # a few samples do not need it

        builder, parameters = ModelBuilder(), self._parameters
        graph = builder.subgraph()
        real = graph.input("real", "float32", [_ROW])
        scale, zero_point = parameters.scale[0], parameters.zero_point[0]
        codes = graph.tensor(self._info.tensor.type.value, [_ROW], scale=scale, zero_point=zero_point)
        graph.operator("QUANTIZE", [real], [codes])
        graph.outputs(codes)
        # It has no weights, so its image may be cached.
        model = Interpreter(parse(builder.build("circle"), Limits(), is_on_disk=True))
        model.wait_for_exact_code()
        return model


def _count_outside(values: Array, floor: Array, ceiling: Array) -> int:
    return int(np.count_nonzero(values < floor) + np.count_nonzero(values > ceiling))


def _real_value(info: TensorInfo, code: float, shape: tuple[int, ...]) -> Array:
    assert info.quantization is not None
    scale, zero_point = lined_up(info.quantization, shape)
    return np.asarray(scale * (code - zero_point))
