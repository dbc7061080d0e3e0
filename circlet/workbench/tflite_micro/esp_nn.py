"""Where Espressif's ESP-NN kernels differ from TFLite Micro's reference ones, in results and in memory."""

from __future__ import annotations

from collections.abc import Iterator

from circlet.workbench.tflite_micro import cmsis_nn, kernel_memory
from circlet.workbench.tflite_micro.builds import Build
from circlet.workbench.tflite_micro.differences import NARROW_BIAS
from circlet.workbench.tflite_micro.esp_nn_scratch import Convolution, scratch_size
from circlet.workbench.tflite_micro.kernel_memory import Requests
from circlet.workbench.tflite_micro.nodes import Fault, MicroNode, Rules, aligned, scale_count
from circlet.workbench.tflite_micro.versions import NEWER_ESP_NN, OLDER_ESP_NN

RULES = Rules()
RULES.on("CONV_2D")(cmsis_nn.narrow_sum_without_bias)
OLDER_S3_RULES = Rules()
"""For the ESP32-S3's own kernels in the older ESP-NN."""
_NEWER = f"pin ESP-NN {NEWER_ESP_NN} or later, and pass --esp-nn {NEWER_ESP_NN}"
_PAD_FIRST = f"pad with PAD and use VALID; or {_NEWER}"
_WITH_SCRATCH = ("CONV_2D", "DEPTHWISE_CONV_2D", "SOFTMAX")


@RULES.on("FULLY_CONNECTED")
def _fully_connected(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int16" and scale_count(node.weights) > 1:
        yield Fault("differs", "the 16x8 kernel disregards per-channel scales", cmsis_nn.PER_TENSOR)
    if (node.type, node.bias_type) == ("int16", "int32"):
        yield NARROW_BIAS
    if node.weights.type.value == node.type == "int8" and max(node.weights.shape) >= 2**16:
        yield Fault("differs", "the kernel counts inputs and outputs in 16 bits", "split the layer")


@RULES.on("CONV_2D")
def _groups(node: MicroNode) -> Iterator[Fault]:
    is_grouped = node.weights.shape[3] != node.x.shape[3]
    if is_grouped and _is_vectorized(node):
        yield Fault("differs", "the int8 kernel knows no groups", cmsis_nn.UNGROUP)


@RULES.on("SOFTMAX")
def _softmax(node: MicroNode) -> Iterator[Fault]:
    shape = node.x.shape
    if node.out.type.value != "int8":
        return
    if len(shape) < 2:
        yield Fault(
            "refused", "the kernel sizes its scratch memory by an axis 1", "reshape the input to rank 2"
        )
    elif aligned(shape[1], 4) < shape[-1]:
        yield Fault(
            "risk",
            "the kernel sizes its scratch memory by axis 1 instead of the last, and writes past it",
            "reshape the input to rank 2",
        )


@RULES.on("DEPTHWISE_CONV_2D")
def _missing_bias(node: MicroNode) -> Iterator[Fault]:
    if node.bias is None and node.type == "int8":
        yield Fault("refused", "the kernel reads address 0 if there is no bias", "add a bias of zeros")


def _is_vectorized(node: MicroNode) -> bool:
    return node.weights.type.value == node.type == "int8" and not node.is_dilated


@OLDER_S3_RULES.on("CONV_2D")
def _lopsided_convolution(node: MicroNode) -> Iterator[Fault]:
    layer = Convolution.of(node)
    is_lopsided = any(after > before for before, after in zip(layer.leading, layer.trailing, strict=True))
    pads_evenly = any(layer.leading) and layer.depth == layer.filter_depth and not layer.has_short_rows
    if _is_vectorized(node) and pads_evenly and is_lopsided:
        message = "gets the last row or column wrong, since there is more padding after than before"
        yield Fault("differs", f"on the ESP32-S3, ESP-NN {OLDER_ESP_NN} {message}", _PAD_FIRST)


@OLDER_S3_RULES.on("DEPTHWISE_CONV_2D")
def _lopsided_depthwise(node: MicroNode) -> Iterator[Fault]:
    layer = Convolution.of(node)
    is_3x3 = layer.filter == (3, 3) and layer.channels == layer.depth and layer.depth % 16 == 0
    if _is_vectorized(node) and is_3x3 and layer.leading[0] != layer.leading[1]:
        message = "writes past its scratch memory, since the padding above and to the left differ"
        yield Fault("differs", f"on the ESP32-S3, ESP-NN {OLDER_ESP_NN} {message}", _PAD_FIRST)


def kernel_data_size(node: MicroNode, build: Build) -> int:
    return kernel_memory.kernel_data_size(node, build) + build.pointer_bytes * (node.name in _WITH_SCRATCH)


def requests(node: MicroNode, build: Build) -> Requests:
    reference = kernel_memory.requests(node, build)
    if node.name not in _WITH_SCRATCH or node.out.type.value != "int8":
        return reference
    (version,) = build.esp_nn
    size = scratch_size(node, build.vectors, version)
    return reference._replace(scratch=[*reference.scratch, size]) if size else reference
