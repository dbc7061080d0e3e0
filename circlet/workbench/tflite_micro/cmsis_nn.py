"""Where TFLite Micro's CMSIS-NN kernels differ from its reference ones, in results and in memory."""

from __future__ import annotations

import math
from collections.abc import Iterator

from circlet.workbench.tflite_micro import kernel_memory
from circlet.workbench.tflite_micro.builds import Build
from circlet.workbench.tflite_micro.differences import NARROW_BIAS
from circlet.workbench.tflite_micro.kernel_memory import Requests, per_channel
from circlet.workbench.tflite_micro.nodes import Fault, MicroNode, aligned, byte_size, scale_count, zero_point
from circlet.workbench.tflite_micro.refusals import REQUANTIZE

PER_TENSOR = "set the converter's _experimental_disable_per_channel_quantization_for_dense_layers = True"
UNGROUP = "use SPLIT, plain convolutions and CONCATENATION"
_REFERENCE_KERNEL = "link the reference kernel for this operator"
_MORE_KERNEL_DATA = {
    "AVERAGE_POOL_2D": 4,
    "BATCH_MATMUL": 20,
    "CONV_2D": 4,
    "DEPTHWISE_CONV_2D": 4,
    "FULLY_CONNECTED": 24,
    "MAX_POOL_2D": 4,
    "SOFTMAX": 8,
    "SVDF": 4,
    "TRANSPOSE_CONV": 4,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": 224,
}
"""What each kernel adds to the reference one's structure, with 32-bit pointers."""
_HELIUM_CHANNEL_BLOCK = 124


def faults(node: MicroNode) -> Iterator[Fault]:
    """The faults of a node with CMSIS-NN, beyond those that it has with the reference kernel."""
    match node.name:
        case "CONV_2D":
            yield from narrow_sum_without_bias(node)
            is_grouped = node.weights.shape[3] != node.x.shape[3]
            if is_grouped and (node.type == "int16" or node.weights.type.is_packed):
                yield Fault("differs", "the int16 and int4 kernels know no groups", UNGROUP)
        case "DEPTHWISE_CONV_2D" if node.weights.type.is_packed and node.x.shape[0] > 1:
            yield Fault("differs", "the int4 kernel mishandles a batch", "convert with a batch size of 1")
        case "FULLY_CONNECTED":
            yield from _fully_connected(node)
        case "TRANSPOSE_CONV" if node.type != "float32":
            yield from _transposed_convolution(node)
        case "BATCH_MATMUL" if len(node.out.shape) > 4:
            yield Fault("refused", "the kernel takes tensors up to rank 4", "merge batch axes with RESHAPE")
        case "SOFTMAX" if node.type == "int16" and node.x.shape[-1] == 1:
            remedy = "use LOGISTIC for one class"
            yield Fault("differs", "the int16 kernel wraps a probability of 1 to -1", remedy)
        case "SVDF" if zero_point(node.input(4)):
            remedy = "use symmetric int16 state"
            yield Fault("differs", "the kernel mishandles a state with a zero point", remedy)
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if node.type != "float32":
            yield Fault(
                "differs",
                "the integer kernel starts from zero state on each call, so from the second on its values "
                "differ",
                f"{_REFERENCE_KERNEL}; or, if each call is a whole sequence, reset circlet between calls too",
            )


def _fully_connected(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int16":
        if scale_count(node.weights) > 1:
            yield Fault("refused", "the 16x8 kernel takes no per-channel scales", PER_TENSOR)
        if node.bias_type == "int32":
            yield NARROW_BIAS
        if zero_point(node.x) or zero_point(node.out):
            yield Fault("refused", "an int16 tensor has a zero point", REQUANTIZE)
    honours_zero_point = node.type == "int8" and not (node.weights.type.is_packed or _is_convolution(node))
    if node.type != "float32" and zero_point(node.weights) and not honours_zero_point:
        yield Fault(
            "differs", "the kernel takes the weights' zero point to be 0", "quantize them symmetrically"
        )
    if not 2 <= len(node.out.shape) <= 4:
        yield Fault("risk", "a build without NDEBUG aborts unless the output has rank 2 to 4", "reshape it")
    elif _is_convolution(node) and scale_count(node.weights) == 1:
        yield Fault(
            "risk",
            "a build without NDEBUG aborts on an output above rank 2, unless four scratch buffers precede it",
            "define NDEBUG, or quantize the weights per channel",
        )


def _is_convolution(dense: MicroNode) -> bool:
    """Whether a dense layer goes to the kernel for 1x1 convolutions."""
    return (
        dense.weights.type.value == dense.type == "int8"
        and len(dense.out.shape) > 2
        and dense.weights.shape[1] % 4 == 0
    )


def narrow_sum_without_bias(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int16" and node.bias is None and node.options["quantized_bias_type"].value != "int32":
        yield Fault(
            "differs", "without a bias, the int16 kernel rounds in another way", "add a bias of zeros"
        )


def _transposed_convolution(node: MicroNode) -> Iterator[Fault]:
    if node.activation_clamps:
        yield Fault("differs", "the quantized kernel drops the fused activation", "make it a node of its own")
    if node.type == "int16" and node.bias is None:
        yield Fault("risk", "the int16 kernel reads address 0 if there is no bias", "add a bias of zeros")
    if node.type == "int8" and not _is_reversed(node) and _misplaces_rows(node):
        yield Fault(
            "differs",
            "the int8 kernel misplaces its output with this filter, stride and padding",
            f"{_REFERENCE_KERNEL}, or use a filter as large as the stride, which must be square",
        )


def _is_reversed(transposed: MicroNode) -> bool:
    """Whether a transposed convolution runs as a plain one, with its filter reversed."""
    stride: int = max(transposed.options["stride_h"], transposed.options["stride_w"])
    return stride <= 2 and transposed.x.shape[3] > 16


def _misplaces_rows(node: MicroNode) -> bool:
    """The kernel sums into a ring of rows, and writes out a stride's worth for each row of the input."""
    strides, (height, width) = (node.options["stride_h"], node.options["stride_w"]), node.weights.shape[1:3]
    top, left = (
        max((-(-size // stride) - 1) * stride + taps - size, 0) // 2 * (node.options["padding"] == "SAME")
        for size, stride, taps in zip(node.out.shape[1:3], strides, (height, width), strict=True)
    )
    rows, columns = node.x.shape[1] * strides[0], (node.x.shape[2] - 1) * strides[1] + max(width, strides[1])
    return bool(
        top % strides[0]
        or not rows <= top + node.out.shape[1] <= rows + max(height - strides[0], 0)
        or left + node.out.shape[2] > columns
        or strides[1] > max(width, strides[0])  # the ring is sized by the wrong stride
    )


def kernel_data_size(node: MicroNode, build: Build) -> int:
    more = _MORE_KERNEL_DATA.get(node.name, 0)
    return kernel_memory.kernel_data_size(node, build) + build.sized(more, 2 * more)


def requests(node: MicroNode, build: Build) -> Requests:
    reference = kernel_memory.requests(node, build)
    if node.name not in _MORE_KERNEL_DATA:
        return reference
    if node.type == "float32":
        return Requests() if node.name in ("CONV_2D", "DEPTHWISE_CONV_2D") else reference
    helium, channels = build.vectors == "helium", node.out.shape[-1]
    match node.name:
        case "CONV_2D":
            return Requests(per_channel(node), _if_any(_convolution_scratch(node, helium)))
        case "DEPTHWISE_CONV_2D":
            return Requests(per_channel(node), _if_any(_depthwise_scratch(node, build.vectors)))
        case "TRANSPOSE_CONV" if node.type == "int8":
            return Requests(per_channel(node), _transposed_scratch(node, helium))
        case "FULLY_CONNECTED" if _is_convolution(node):
            return Requests(per_channel(node), [8 * channels] * (scale_count(node.weights) == 1))
        case "FULLY_CONNECTED":
            sums = [4 * channels] * (helium and node.weights.type.value == node.type)
            is_constant = all(x.stored is not None for x in node.inputs[1:] if x)
            return Requests(per_channel(node) + sums) if is_constant else Requests(per_channel(node), sums)
        case "BATCH_MATMUL" if helium and node.type == "int8":
            return reference._replace(scratch=[4 * channels])
        case "AVERAGE_POOL_2D" if build.vectors == "dsp":
            return Requests([], [4 * channels])
        case "SVDF" if helium:
            return reference._replace(persistent=[4 * node.weights.shape[0]])
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return Requests([4 * node.x.type.dtype.itemsize * channels] * 8, [byte_size(node.input(19))] * 3)
    return reference


def _if_any(size: int) -> list[int]:
    return [size] if size > 0 else []


def _columns(window: int, helium: bool) -> int:
    """The bytes of an im2col buffer: two windows as int16, or with Helium four as int8."""
    return 4 * aligned(window, 16 if helium else 4)


def _convolution_scratch(node: MicroNode, helium: bool) -> int:
    (_, rows, width, depth), (_, height, taps, _) = node.x.shape, node.weights.shape
    window = height * taps * depth
    if node.type == "int16":
        return 8 * aligned(window, 8) if helium else 4 * window
    is_dense = node.name != "CONV_2D" or node.weights.shape[3] == depth
    if is_dense and height == taps == 1 and not node.is_dilated:
        return 0
    stride, count, left = node.options["stride_w"], node.out.shape[2], node.leading_padding()[1]
    is_row = rows == height == node.options["dilation_w_factor"] == 1 and stride * depth % 4 == 0
    if helium and is_dense and is_row:
        # Only the windows at a row's two ends are copied. C's remainder and quotient round towards 0.
        odd = int(math.fmod((count - 1) * stride + taps - width, 2))
        at_left, at_right = (pad and max(1, int((pad + stride - 1) / stride)) for pad in (left, left + odd))
        if at_left + at_right <= count:
            return depth * max(taps + left, taps - 1 + (at_right if odd else left))
    return _columns(window, helium)


def _depthwise_scratch(node: MicroNode, vectors: str | None) -> int:
    (batch, _, _, depth), (_, height, width, channels) = node.x.shape, node.weights.shape
    is_packed = node.weights.type.is_packed
    if node.type == "int16":
        return 0
    if vectors == "helium" and depth == 1 < channels and not is_packed:  # it runs as a plain convolution
        return _convolution_scratch(node, True) + byte_size(node.weights)
    if depth != channels or batch != 1 or node.is_dilated:
        return 0
    if vectors == "helium":
        return 4 * _HELIUM_CHANNEL_BLOCK * height * width
    has_own_kernel = height == width == 3 and max(node.leading_padding()) <= 1
    return 2 * depth * height * width if is_packed or (vectors == "dsp" and not has_own_kernel) else 0


def _transposed_scratch(node: MicroNode, helium: bool) -> list[int]:
    (channels, height, width, depth), options = node.weights.shape, node.options
    if _is_reversed(node):
        return [_columns(height * width * depth, helium), byte_size(node.weights)]
    row = (node.x.shape[2] - 1) * options["stride_w"] + max(width, options["stride_h"])
    return [4 * row * channels * max(height, options["stride_h"]), 0]
