"""Where Espressif's ESP-NN kernels differ from TFLite Micro's reference ones, in results and in memory."""

from __future__ import annotations

from collections.abc import Iterator

from circlet.workbench.tflite_micro import cmsis_nn, kernel_memory
from circlet.workbench.tflite_micro.builds import Build
from circlet.workbench.tflite_micro.differences import NARROW_BIAS
from circlet.workbench.tflite_micro.esp_nn_scratch import Convolution, scratch_size
from circlet.workbench.tflite_micro.kernel_memory import Requests
from circlet.workbench.tflite_micro.nodes import Fault, MicroNode, aligned, scale_count
from circlet.workbench.tflite_micro.versions import NEWER_ESP_NN, OLDER_ESP_NN

_NEWER = f"pin ESP-NN {NEWER_ESP_NN} or later, and pass --esp-nn {NEWER_ESP_NN}"
_PAD_FIRST = f"pad with PAD and use VALID; or {_NEWER}"
_WITH_SCRATCH = ("CONV_2D", "DEPTHWISE_CONV_2D", "SOFTMAX")


def faults(node: MicroNode, build: Build) -> Iterator[Fault]:
    """The faults of a node with ESP-NN, beyond those that it has with the reference kernel."""
    match node.name:
        case "CONV_2D":
            yield from cmsis_nn.narrow_sum_without_bias(node)
            if node.weights.shape[3] != node.x.shape[3] and _is_vectorized(node):
                yield Fault("differs", "the int8 kernel knows no groups", cmsis_nn.UNGROUP)
        case "DEPTHWISE_CONV_2D" if node.bias is None and node.type == "int8":
            yield Fault("refused", "the kernel reads address 0 if there is no bias", "add a bias of zeros")
        case "FULLY_CONNECTED":
            if node.type == "int16" and scale_count(node.weights) > 1:
                yield Fault("differs", "the 16x8 kernel disregards per-channel scales", cmsis_nn.PER_TENSOR)
            if (node.type, node.bias_type) == ("int16", "int32"):
                yield NARROW_BIAS
            if node.weights.type.value == node.type == "int8" and max(node.weights.shape) >= 2**16:
                yield Fault("differs", "the kernel counts inputs and outputs in 16 bits", "split the layer")
        case "SOFTMAX" if node.out.type.value == "int8":
            shape, remedy = node.x.shape, "reshape the input to rank 2"
            if len(shape) < 2:
                yield Fault("refused", "the kernel sizes its scratch memory by an axis 1", remedy)
            elif aligned(shape[1], 4) < shape[-1]:
                message = (
                    "the kernel sizes its scratch memory by axis 1 instead of the last, and writes past it"
                )
                yield Fault("risk", message, remedy)
    if build.vectors == "esp32-s3" and OLDER_ESP_NN in build.esp_nn and (fault := _lopsided_padding(node)):
        yield Fault("differs", f"on the ESP32-S3, ESP-NN {OLDER_ESP_NN} {fault}", _PAD_FIRST)


def _is_vectorized(node: MicroNode) -> bool:
    return node.weights.type.value == node.type == "int8" and not node.is_dilated


def _lopsided_padding(node: MicroNode) -> str | None:
    """What the ESP32-S3's own kernel in the older ESP-NN does wrong, if anything."""
    if node.name not in ("CONV_2D", "DEPTHWISE_CONV_2D") or not _is_vectorized(node):
        return None
    layer = Convolution.of(node)
    is_lopsided = any(after > before for before, after in zip(layer.leading, layer.trailing, strict=True))
    pads_evenly = any(layer.leading) and layer.depth == layer.filter_depth and not layer.has_short_rows
    if node.name == "CONV_2D" and pads_evenly and is_lopsided:
        return "gets the last row or column wrong, since there is more padding after than before"
    is_3x3 = layer.filter == (3, 3) and layer.channels == layer.depth and layer.depth % 16 == 0
    if node.name == "DEPTHWISE_CONV_2D" and is_3x3 and layer.leading[0] != layer.leading[1]:
        return "writes past its scratch memory, since the padding above and to the left differ"
    return None


def kernel_data_size(node: MicroNode, build: Build) -> int:
    return kernel_memory.kernel_data_size(node, build) + build.pointer_bytes * (node.name in _WITH_SCRATCH)


def requests(node: MicroNode, build: Build) -> Requests:
    reference = kernel_memory.requests(node, build)
    if node.name not in _WITH_SCRATCH or node.out.type.value != "int8":
        return reference
    (version,) = build.esp_nn
    size = scratch_size(node, build.vectors, version)
    return reference._replace(scratch=[*reference.scratch, size]) if size else reference
