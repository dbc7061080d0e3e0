"""A model as plain, immutable data, the same for circle and tflite files."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from circlet.limits import Limits

Format = Literal["circle", "tflite"]


class TensorType(enum.Enum):
    """An element type. The value is the name that messages use."""

    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    BOOL = "bool"
    INT4 = "int4"
    UINT4 = "uint4"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    UINT16 = "uint16"
    INT32 = "int32"
    UINT32 = "uint32"
    INT64 = "int64"
    UINT64 = "uint64"
    RESOURCE = "resource"
    COMPLEX64 = "complex64"
    # Types that a file may declare but circlet cannot hold.
    STRING = "string"
    VARIANT = "variant"
    COMPLEX128 = "complex128"
    BFLOAT16 = "bfloat16"
    INT2 = "int2"
    FLOAT8_E4M3FN = "float8_e4m3fn"
    FLOAT8_E5M2 = "float8_e5m2"
    GGML_Q4_0 = "ggml_q4_0"
    GGML_Q4_1 = "ggml_q4_1"
    GGML_Q8_0 = "ggml_q8_0"
    GGML_Q8_1 = "ggml_q8_1"
    MXFP4 = "mxfp4"
    MXINT8 = "mxint8"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type that holds one element; 4-bit codes take a byte each once loaded."""
        return np.dtype(_HELD_AS.get(self.value) or _STAND_INS.get(self.value, self.value))

    @property
    def is_supported(self) -> bool:
        """Whether circlet holds such elements; if not, `dtype` is only a stand-in."""
        return self.value not in _STAND_INS

    @property
    def is_packed(self) -> bool:
        """Whether a file stores two elements in each byte."""
        return self in (TensorType.INT4, TensorType.UINT4)

    @cached_property
    def code_range(self) -> tuple[int, int]:
        """The least and the greatest integer. A uint64 is held as its int64 bits."""
        if self.is_packed:
            return (-8, 7) if self is TensorType.INT4 else (0, 15)
        info = np.iinfo(self.dtype if self.dtype.kind in "iu" and self.dtype.itemsize < 8 else np.int64)
        return int(info.min), int(info.max)

    def __str__(self) -> str:
        return self.value


_HELD_AS = {"int4": "int8", "uint4": "uint8", "resource": "int32"}
_STAND_INS = {
    "complex128": "complex128",
    "bfloat16": "uint16",
    **dict.fromkeys(("string", "variant", "int2", "float8_e4m3fn", "float8_e5m2"), "uint8"),
    **dict.fromkeys(("ggml_q4_0", "ggml_q4_1", "ggml_q8_0", "ggml_q8_1", "mxfp4", "mxint8"), "uint8"),
}


class TensorStorage(enum.Enum):
    """What the reader has smoothed over in a tensor, and other runtimes may not. Messages use the value."""

    PLAIN = "nothing unusual"
    SPARSE = "a sparse encoding"
    COMPRESSED = "look-up table compression"
    APPENDED = "its data after the FlatBuffer"
    NO_ZERO_POINT = "a scale but no zero point"
    OPEN_SHAPE = "-1 in its shape"


@dataclass(frozen=True, eq=False)
class Quantization:
    """A code q means `scale * (q - zero_point)`: one pair, or one for each index along `axis`."""

    scale: NDArray[np.float32]
    zero_point: NDArray[np.int64]
    axis: int = 0


@dataclass(frozen=True, eq=False)
class Nibbles:
    """4-bit codes as a file stores them: two in each byte, the first in its low half."""

    pairs: NDArray[np.uint8]
    dtype: np.dtype[Any]

    @staticmethod
    def of(codes: NDArray[Any]) -> Nibbles:
        halves = np.pad(codes.ravel().view(np.uint8) & 15, (0, codes.size % 2))
        return Nibbles(halves[0::2] | halves[1::2] << 4, codes.dtype)

    @cached_property
    def codes(self) -> NDArray[Any]:
        # With each at the top of a byte, the shift back extends the sign of a signed type.
        codes: NDArray[Any] = np.stack([self.pairs << 4, self.pairs], axis=1).ravel().view(self.dtype)
        codes >>= 4
        codes.flags.writeable = False
        return codes


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor's declaration and, for a constant, its elements."""

    name: str
    type: TensorType
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    """`shape`, with -1 for each dimension that may vary."""
    quantization: Quantization | None = None
    stored: NDArray[Any] | Nibbles | None = None
    """A constant's `data`, but 4-bit codes may still be packed."""
    is_variable: bool = False
    unsupported: str | None = None
    """What circlet cannot read about this tensor, such as "Huffman compression"."""
    storage: TensorStorage = TensorStorage.PLAIN
    block_scales: NDArray[Any] | None = None
    """In place of `quantization`: the last axis falls into equal blocks, and these hold a scale for each."""

    @property
    def data(self) -> NDArray[Any] | None:
        """A constant's elements: read-only, aligned and dense, of `shape` and `type.dtype`."""
        if isinstance(self.stored, Nibbles):
            return self.stored.codes[: math.prod(self.shape)].reshape(self.shape)
        return self.stored


@dataclass(frozen=True, eq=False)
class Operator:
    """One node of a subgraph."""

    name: str
    """A builtin's name, such as "CONV_2D", or a custom operator's code."""
    inputs: tuple[int, ...]
    """Tensor indices; -1 is an omitted optional input."""
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    """A builtin's options by schema name, with defaults filled in and enums as their names;
    or a custom operator's FlexBuffers map."""
    is_custom: bool = False
    custom_options: bytes = b""
    version: int = 1
    intermediates: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Operators in execution order, and the tensors between them."""

    name: str
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def tensor(self, index: int) -> Tensor:
        """One of `tensors`. For a model that was reopened, this does not read the others."""
        return self.tensors[index]


@dataclass(frozen=True, eq=False)
class Signature:
    """A named entry point: a subgraph, with tensor indices by argument name."""

    key: str
    subgraph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Model:
    """A checked model. Constants are views of `source`, the file's bytes."""

    format: Format
    subgraphs: tuple[Subgraph, ...]
    signatures: tuple[Signature, ...]
    metadata: Mapping[str, bytes]
    description: str
    source: bytes = field(repr=False)
    limits: Limits = field(default=Limits(), repr=False)
    """The limits that the file was loaded under."""
    is_on_disk: bool = field(default=False, repr=False)
    """It was read from a file, so its weights may be kept in the cache too."""
