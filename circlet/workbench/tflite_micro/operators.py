"""The kernels that TFLite Micro has: their types and limits, and how firmware registers them."""

from collections.abc import Sequence
from typing import NamedTuple

from circlet.kernels.api.forms import Form, form


class MicroKernel(NamedTuple):
    method: str
    """Of `MicroMutableOpResolver`, such as "AddConv2D"."""
    forms: Sequence[Form]
    max_rank: int
    constants: Sequence[int]
    """The inputs that must be constants of the file."""


_FLOAT, _F8, _F8_16 = "float32", "float32 int8", "float32 int8 int16"
_F8_16_32 = f"{_F8_16} int32"
_INDEX = "int32|int64"
_SHAPE_RANK = 6
"""What a `RuntimeShape` holds."""
_ANY_RANK = 64
_DENSE = ["float32, float32, float32? -> float32", "int8, int8|int4, int32? -> int8"]
_DENSE += ["int16, int8, int32|int64? -> int16"]
_BUILTINS: dict[str, MicroKernel] = {}
_CUSTOMS: dict[str, MicroKernel] = {}


def _add(
    methods: str, *patterns: str, T: str = "", rank: int = _SHAPE_RANK, constants: Sequence[int] = ()
) -> None:
    forms = [form(pattern, T=T) if "T" in pattern else form(pattern) for pattern in patterns]
    for method in methods.split():
        _BUILTINS[method.upper()] = MicroKernel(f"Add{method}", forms, rank, constants)


def _add_custom(name: str, method: str, pattern: str = "any... -> any...") -> None:
    _CUSTOMS[name] = MicroKernel(f"Add{method}", [form(pattern)], _SHAPE_RANK, ())


_add("Ceil Cos Exp Floor Log Neg Round Sin Sqrt Square L2Pool2D", "T -> T", T=_FLOAT)
_add("Elu HardSwish LogSoftmax DepthToSpace SpaceToDepth", "T -> T", T=_F8)
_add("Abs LeakyRelu Logistic Relu Relu6 Rsqrt Tanh AveragePool2D MaxPool2D", "T -> T", T=_F8_16)
_add("L2Normalization", "T -> T", T=_F8, rank=4)
_add("Softmax", "T -> T", "int8 -> int16", T=_F8_16)
_add("Add Mul Sub SquaredDifference", "T, T -> T", T=_F8_16_32)
_add("Div", "T, T -> T", T=f"{_F8} int32")
_add("FloorDiv FloorMod", "T, T -> T", T=_FLOAT)
_add("Maximum Minimum", "T, T -> T", T=f"{_F8_16_32} int64")
_add("AddN", "T, T... -> T", T=_F8)
_add("Prelu", "T, T -> T", "int16, int8 -> int16", T=_F8, rank=4)
_add("Equal NotEqual", "T, T -> bool", T=f"{_F8} int32 int64 bool")
_add("GreaterEqual Less LessEqual", "T, T -> bool", T=f"{_F8} int32 int64")
_add("Greater", "T, T -> bool", T=f"{_F8_16_32} int64")
_add("LogicalAnd LogicalOr", "bool, bool -> bool")
_add("LogicalNot", "bool -> bool")
_add("SelectV2", "bool, T, T -> T", T=_F8_16)
_add("Cast", "float32|int8|int16|int32|uint32|bool -> float32|int8|int16|int32|uint32")
_add("Dequantize", "int8|uint8|int16 -> float32")
_add(
    "Quantize",
    "float32|int32 -> int8|int16",
    "int8|int16 -> int8|int16|int32",
    "int8 -> uint8",
    "uint8 -> int8",
)

_add("Conv2D DepthwiseConv2D FullyConnected", *_DENSE)
_add(
    "TransposeConv",
    "int32, float32, float32, float32? -> float32",
    "int32, int8, int8, int32? -> int8",
    "int32, int8, int16, int16|int32|int64? -> int16",
)
_add("BatchMatMul", "T, T -> T", T=_F8_16, rank=5)
_add(
    "Svdf",
    "float32, float32, float32, float32?, float32 -> float32",
    "int8, int8, T, int32?, T -> int8",
    T="int8 int16",
)
_add(
    "UnidirectionalSequenceLSTM",
    "float32, float32?... -> float32",
    "T, int8?, int8, any?... -> T",
    T="int8 int16",
)
_add("Mean Sum", "T, int32 -> T", T=_F8_16, rank=_ANY_RANK)
_add("ReduceMax ReduceMin", "T, int32 -> T", T=_F8, rank=_ANY_RANK)
_add("ReduceAll", "bool, int32 -> bool", rank=_ANY_RANK)
_add("ArgMax ArgMin", "T, int32 -> int32", T=_F8)
_add("CumSum", "T, int32 -> T", T=_F8)

_add("Reshape Squeeze", "any, any? -> any", rank=_ANY_RANK)
_add("ExpandDims", "T, int32 -> T", T=_F8_16, constants=[1])
_add("Shape", "any -> int32", rank=_ANY_RANK)
_add("BroadcastArgs", "T, T -> T", T="int32 int64")
_add("BroadcastTo", f"any, {_INDEX} -> any", rank=5, constants=[1])
_add("Fill", f"{_INDEX}, T -> T", T=f"{_F8} int32", constants=[0])
_add("ZerosLike", "T -> T", T=f"{_F8} int32 int64")
_add("Concatenation", "T... -> T", T=f"{_F8_16_32} int64 bool")
_add("Pack", "T... -> T", T=f"{_F8_16_32} int64", rank=_ANY_RANK)
_add("Unpack", "T -> T...", T=_F8_16_32, rank=_ANY_RANK)
_add("Split", "int32, T -> T...", T=_F8_16_32, rank=_ANY_RANK, constants=[0])
_add("SplitV", "T, any, int32 -> T...", T=_F8_16_32, rank=_ANY_RANK, constants=[2])
_add("Slice", f"T, {_INDEX}, {_INDEX} -> T", T=f"{_F8_16_32} bool", rank=5)
_add("StridedSlice", "T, int32, int32, int32 -> T", T=f"{_F8_16_32} bool", rank=4, constants=[1, 2, 3])
_add("DynamicUpdateSlice", f"T, T, {_INDEX} -> T", T=_F8_16_32)
_add("Gather GatherNd", "T, int32 -> T", T=_F8, rank=_ANY_RANK)
_add("EmbeddingLookup", "int32, T -> T", "int32, int8 -> float32", T=_F8, rank=_ANY_RANK)
_add("Transpose", "T, int32 -> T", T=_F8_16, rank=5, constants=[1])
_add("ReverseV2", "T, int32 -> T", T=f"{_F8_16_32} int64 uint8 bool")
_add("Pad PadV2", "T, int32, T? -> T", T=_F8_16_32, rank=5, constants=[1])
_add("MirrorPad", f"T, {_INDEX} -> T", T=_F8, rank=_ANY_RANK)
_add("BatchToSpaceNd SpaceToBatchNd", "T, int32, int32 -> T", T=_F8, rank=4)
_add("ResizeBilinear", "T, int32 -> T", T=_F8, constants=[1])
_add("ResizeNearestNeighbor", "T, int32 -> T", T=_F8_16, constants=[1])
_add("If While CallOnce VarHandle ReadVariable AssignVariable", "any?... -> any?...", rank=_ANY_RANK)

_add_custom("CIRCULAR_BUFFER", "CircularBuffer", "int8 -> int8")
_add_custom("TFLite_Detection_PostProcess", "DetectionPostprocess", "float32... -> float32...")
_add_custom("TFLM_DECODE", "Decode")
_add_custom("ethos-u", "EthosU")
for _name in """
    Delay Energy FftAutoScale FilterBank FilterBankLog FilterBankSpectralSubtraction FilterBankSquareRoot
    Framer Irfft OverlapAdd PCAN Rfft Stacker Window
""".split():  # noqa: SIM905 - a list of strings would take a line each
    _add_custom(f"Signal{_name}", _name)


def micro_kernel(name: str, is_custom: bool) -> MicroKernel | None:
    """TFLite Micro's kernel for the operator, if it has one."""
    return _CUSTOMS.get(name) if is_custom else _BUILTINS.get(name.replace("_", ""))
