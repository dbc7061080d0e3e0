"""What TFLite Micro's reference kernels take from the arena. Sizes are in bytes.

The sizes of structures are those with 4-byte enums. Arm's GCC has shorter ones, and needs a little less.
With 64-bit pointers they are the wheel's, which is built with support for compression.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from circlet.workbench.tflite_micro.builds import Build
from circlet.workbench.tflite_micro.nodes import MicroNode, aligned, byte_size, elements, scale_count

_T = TypeVar("_T")


class Requests(NamedTuple):
    """What one node's `Init` and `Prepare` ask for."""

    persistent: Sequence[int] = ()
    scratch: Sequence[int] = ()
    """Needed only while the node runs, so planned together with the activations."""


def _by_operator(rows: dict[str, _T]) -> dict[str, _T]:
    return {name: value for names, value in rows.items() for name in names.split()}


_OPTIONS = _by_operator(
    {
        "MEAN SUM REDUCE_ALL REDUCE_MAX REDUCE_MIN": 1,
        "CUMSUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": 2,
        "BATCH_MATMUL": 3,
        "ARG_MAX ARG_MIN CALL_ONCE DEPTH_TO_SPACE DIV L2_NORMALIZATION LEAKY_RELU MIRROR_PAD MUL SHAPE": 4,
        "SOFTMAX SPACE_TO_DEPTH SPLIT SPLIT_V": 4,
        "ADD CAST CONCATENATION GATHER IF PACK SUB UNPACK WHILE": 8,
        "SVDF": 12,
        "UNIDIRECTIONAL_SEQUENCE_LSTM": 16,
        "TRANSPOSE_CONV": 20,
        "STRIDED_SLICE": 24,
        "CONV_2D DEPTHWISE_CONV_2D": 28,
        "RESHAPE SQUEEZE": 36,
        "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": 40,
    }
)
_OPTIONS_WITH_POINTERS = {"FULLY_CONNECTED": (24, 32), "VAR_HANDLE": (8, 16)}
_KERNEL_DATA = _by_operator(
    {
        "SELECT_V2 L2_NORMALIZATION SPACE_TO_BATCH_ND VAR_HANDLE SignalPCAN": (4, 4),
        "CALL_ONCE IF WHILE RELU6 CIRCULAR_BUFFER SignalEnergy SignalFilterBankLog SignalWindow": (8, 8),
        "LOGISTIC TANH EMBEDDING_LOOKUP": (16, 16),
        "HARD_SWISH LEAKY_RELU MIRROR_PAD": (24, 24),
        "ABS DIV PRELU RELU RSQRT": (28, 28),
        "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL": (32, 32),
        "AVERAGE_POOL_2D MAX_POOL_2D DEQUANTIZE QUANTIZE": (32, 32),
        "MUL SVDF": (36, 36),
        "MEAN SUM REDUCE_ALL REDUCE_MAX REDUCE_MIN": (44, 44),
        "ADD PAD PADV2 SUB": (60, 60),
        "STRIDED_SLICE": (84, 84),
        "SQUARED_DIFFERENCE TFLite_Detection_PostProcess": (112, 112),
        "ELU": (256, 256),
        "UNIDIRECTIONAL_SEQUENCE_LSTM": (688, 688),
        "BATCH_MATMUL": (16, 32),
        "CONCATENATION": (24, 80),
        "CONV_2D DEPTHWISE_CONV_2D": (56, 80),
        "FULLY_CONNECTED": (48, 72),
        "SOFTMAX": (56, 80),
        "TRANSPOSE_CONV": (72, 88),
        "ASSIGN_VARIABLE": (0, 4),
        "SignalDelay SignalIrfft SignalOverlapAdd": (24, 32),
        "SignalFramer SignalRfft": (32, 48),
        "SignalFilterBank SignalFilterBankSpectralSubtraction SignalStacker": (44, 64),
    }
)
"""The structure that a kernel keeps for each node, with 32-bit and with 64-bit pointers."""
RESHAPING = (
    "BATCH_MATMUL",
    "DEPTH_TO_SPACE",
    "EMBEDDING_LOOKUP",
    "GATHER",
    "GATHER_ND",
    "L2_POOL_2D",
    "SPACE_TO_DEPTH",
)
"""These work their output's shape out and keep a copy of it. All others trust the file."""
_SOFTMAX_TABLE = 2 * 513


def options_layout(node: MicroNode, build: Build) -> tuple[int, int]:
    """The size and alignment of the structure that a node's options are parsed into."""
    if node.name in _OPTIONS_WITH_POINTERS:
        return build.sized(*_OPTIONS_WITH_POINTERS[node.name]), build.pointer_bytes
    size = _OPTIONS.get(node.name, 0)
    return size, 1 if size < 4 else 4


def kernel_data_size(node: MicroNode, build: Build) -> int:
    return build.sized(*_KERNEL_DATA.get(node.name, (0, 0)))


def per_channel(node: MicroNode) -> list[int]:
    """A multiplier and a shift for each output channel. Convolutions have them even in float32."""
    if node.name == "FULLY_CONNECTED" and (scale_count(node.weights) < 2 or node.type == "float32"):
        return []
    return [4 * node.out.shape[-1]] * 2


def shape_size(rank: int) -> int:
    return 4 + 4 * rank


def requests(node: MicroNode, build: Build) -> Requests:
    """The memory that a node asks for, beyond its options and its kernel's structure."""
    kept = [shape_size(len(node.out.shape))] if node.name in RESHAPING else []
    if node.name.startswith("Signal"):
        return _signal_requests(node, build)
    match node.name:
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED":
            return Requests(per_channel(node), [elements(node.weights)] * node.weights.type.is_packed)
        case "TRANSPOSE_CONV":
            sums = [] if node.type == "float32" else [4 * byte_size(node.out)]
            return Requests(per_channel(node), sums + [8 * node.out.shape[-1]] * (node.bias_type == "int16"))
        case "BATCH_MATMUL":
            transposed = [node.x] * node.options["adj_x"] + [node.weights] * (not node.options["adj_y"])
            for tensor in transposed:
                kept += [build.sized(12, 24), shape_size(len(tensor.shape)), byte_size(tensor)]
            kept += [28] * (node.type != "float32")
        case "SOFTMAX" if node.type == "int16":
            kept += [_SOFTMAX_TABLE] * 2
        case "LOG_SOFTMAX" | "CUMSUM" if node.type == "int8":
            kept += [40]
        case "ADD_N":
            return Requests([40] * (node.type == "int8"), [build.pointer_bytes * len(node.inputs)])
        case "MEAN" | "SUM" | "REDUCE_ALL" | "REDUCE_MAX" | "REDUCE_MIN":
            has_sums = node.name in ("MEAN", "SUM") and node.type != "float32"
            counters = [4 * len(node.x.shape), 4 * elements(node.input(1))]
            return Requests([], [4 * elements(node.out)] * has_sums + counters)
        case "MIRROR_PAD":
            return Requests([], [4 * len(node.x.shape)] * 2)
        case "SVDF":
            filters = 4 * node.x.shape[0] * node.weights.shape[0]
            return Requests([], [filters] + [4 * elements(node.out)] * (node.type == "int8"))
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return Requests([], [byte_size(node.input(19))] * 4)
        case "TFLite_Detection_PostProcess":
            return Requests([], _detection_scratch(node))
        case "TFLM_DECODE":
            count = len(node.outputs)
            kept += [build.pointer_bytes * count] + [build.sized(40, 80)] * count
    return Requests(kept)


def _detection_scratch(node: MicroNode) -> list[int]:
    boxes, most, classes = node.x.shape[1], node.options["max_detections"], node.options["num_classes"]
    words = [4, node.input(1).shape[2], 1, 1, most, most, 1, most, max(classes, most), min(boxes, most)]
    return [boxes, *(4 * boxes * count for count in words)]


def _signal_requests(node: MicroNode, build: Build) -> Requests:
    options, row = node.options, node.x.shape[-1] if node.x.shape else 1
    rows = elements(node.x) // max(row, 1)
    pointers = build.pointer_bytes * rows

    def ring(capacity: int) -> int:
        return aligned(build.sized(24, 40) + 4 * capacity)

    match node.name.removeprefix("Signal"):
        case "Delay":
            return Requests([pointers] * 2 + [ring(row + options["delay_length"]) * rows])
        case "Framer":
            capacity = aligned(options["frame_size"], options["frame_step"])
            return Requests([pointers] * 2 + [ring(capacity) * rows])
        case "OverlapAdd":
            rows //= max(node.x.shape[-2], 1)
            return Requests([build.pointer_bytes * rows, aligned(row * node.x.type.dtype.itemsize) * rows])
        case "Stacker":
            frames = options["stacker_left_context"] + options["stacker_right_context"] + 1
            return Requests([ring(options["num_channels"] * frames)])
        case "FilterBank":
            return Requests([8 * (options["num_channels"] + 1)])
        case "FilterBankSpectralSubtraction":
            return Requests([4 * options["num_channels"]])
        case "Rfft" | "Irfft":
            # KISS FFT's state: two headers, and 5/4 of the length in complex factors.
            length, size = options["fft_length"], node.x.type.dtype.itemsize
            state = build.sized(292, 304) + 2 * size * (5 * length // 4)
            return Requests([state], [length * size] * (node.name == "SignalRfft"))
    return Requests()
