"""A model's input or output as users see it, and the rules for accepting their data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import InputError, ModelError, quoted
from circlet.limits import out_of_memory
from circlet.pal.formula import value_of
from circlet.pal.ir.views import Array
from circlet.pal.math.quantization import dequantize, quantize
from circlet.schema import shapes
from circlet.schema.model import Quantization, Tensor


@dataclass(frozen=True, eq=False)
class TensorInfo:
    name: str
    index: int
    """Its number in its subgraph, and its key in a trace."""
    shape: tuple[int, ...]
    """For an input, the shape that the file stores; for an output, what those input shapes give."""
    shape_signature: tuple[int, ...] | None
    """-1 for each dimension that may vary; None if even the rank may."""
    tensor: Tensor

    def __repr__(self) -> str:
        return f"TensorInfo({quoted(self.name)}, {self.tensor.type}, {self._show_signature()})"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.type.dtype

    @cached_property
    def quantization(self) -> Quantization | None:
        """None unless the elements are codes."""
        return self.tensor.quantization if self.dtype.kind in "iu" else None

    def quantize(self, real: ArrayLike) -> Array:
        """The codes nearest `real`, saturated, exactly as QUANTIZE gives them.

        A tensor that is not quantized takes real values as they are, in its own type.
        """
        array = self._numbers(real)
        if self.quantization is None:
            return self._convert(array)
        if np.isnan(array).any():
            raise InputError(f"{self._label} cannot hold NaN: it is quantized")
        with np.errstate(over="ignore"):
            values = value_of(array.astype(np.float32))
        codes = quantize(values, *self._parameters(array), *self.tensor.type.code_range)
        return np.broadcast_to(codes.known, array.shape).astype(self.dtype)

    def dequantize(self, codes: ArrayLike) -> Array:
        """The float32 values that `codes` stand for. Other tensors' values come back as they are."""
        array = self._convert(self._numbers(codes))
        if self.quantization is None or not array.size:
            return array if self.quantization is None else array.astype(np.float32)
        real = dequantize(value_of(array), *self._parameters(array))
        return np.broadcast_to(real.known, array.shape).astype(np.float32)

    def accept(self, data: ArrayLike, batched: bool = False) -> Array:
        """`data` as a dense array of this type, if that keeps its meaning and the signature allows it."""
        if type(data) is np.ndarray and data.dtype is self.dtype and not self.tensor.type.is_packed:
            array = data if data.flags.c_contiguous and data.flags.aligned else np.array(data, order="C")
        else:
            array = self._convert(self._numbers(data))
        if array.ndim < batched or not self._allows(array.shape[batched:]):
            where = " after the batch axis" if batched else ""
            raise InputError(
                f"{self._label} takes shape {self._show_signature()}{where}, "
                f"but the data has shape {shapes.show(array.shape)}"
            )
        return array

    def _allows(self, shape: tuple[int, ...]) -> bool:
        signature = self.shape_signature
        return (
            signature is None or shape == self.shape or shapes.allows(shapes.from_signature(signature), shape)
        )

    @property
    def _label(self) -> str:
        return quoted(self.name) if self.name else f"tensor {self.index}"

    def _show_signature(self) -> str:
        return shapes.show(
            None if self.shape_signature is None else shapes.from_signature(self.shape_signature)
        )

    def _parameters(self, array: Array) -> tuple[Any, Any]:
        """Scale and zero point, lined up with the tensor's axes, which end the array's."""
        parameters = self.quantization
        assert parameters is not None
        if len(parameters.scale) == 1:
            if not parameters.scale[0] > 0:
                raise ModelError(f"{self._label} has scale {parameters.scale[0]}; it must be positive")
            return float(parameters.scale[0]), int(parameters.zero_point[0])
        try:
            return shapes.lined_up(parameters, array.shape, array.ndim - len(self.tensor.shape), self._label)
        except ModelError as error:
            raise error.as_kind(InputError) from None

    def _numbers(self, data: ArrayLike) -> Array:
        if np.any(getattr(data, "mask", False) if isinstance(data, np.ndarray) else False):
            raise InputError(f"the data for {self._label} has masked elements; fill them first")
        try:
            array = np.asarray(data)
        except MemoryError as error:
            raise out_of_memory(f"copy the data for {self._label}") from error
        except Exception as error:  # the data's own library chooses the type
            raise InputError(f"the data for {self._label} is not an array: {error}") from error
        if array.dtype.kind not in "biuf":
            raise InputError(f"{self._label} takes {self.dtype} numbers, not {array.dtype}")
        return array

    def _convert(self, array: Array) -> Array:
        if array.dtype != self.dtype and array.size:
            self._require_same_meaning(array)
        if array.dtype.kind != "b" and self.dtype.kind in "iub" and array.size:
            low, high = (0, 1) if self.dtype.kind == "b" else self.tensor.type.code_range
            if self.dtype == np.uint64:
                low, high = 0, 2**64 - 1
            is_narrower = array.dtype != self.dtype or high - low < 255
            if is_narrower and not low <= array.min().item() <= array.max().item() <= high:
                raise InputError(
                    f"{self._label} is {self.tensor.type}, which cannot hold values from {array.min()} to "
                    f"{array.max()}{self._advice if self.quantization else ''}"
                )
        if array.dtype is self.dtype and array.flags.c_contiguous and array.flags.aligned:
            return array
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            try:
                return np.array(array, self.dtype, order="C").view(self.dtype)
            except FloatingPointError:
                raise InputError(
                    f"{self._label} is {self.dtype}, which cannot hold values that large"
                ) from None
            except MemoryError as error:
                raise out_of_memory(f"copy the data for {self._label}") from error

    def _require_same_meaning(self, array: Array) -> None:
        found = array.dtype
        if self.quantization is not None:
            if found.kind in "fb" or found == np.uint8 or (found == np.int8 and self.dtype == np.uint8):
                raise InputError(f"{self._label} takes {self.tensor.type} codes, not {found}{self._advice}")
        elif found.kind == "f" and self.dtype.kind != "f" and not (np.trunc(array) == array).all():
            raise InputError(f"{self._label} is {self.dtype}, which cannot hold fractions or NaN")

    _advice = "; turn real values into codes with its quantize(), as in interpreter.inputs[0].quantize(x)"
