"""What the kernels of Arduino's libraries take from the arena, where that is not what today's take."""

from __future__ import annotations

from circlet.workbench.tflite_micro import cmsis_nn, kernel_memory
from circlet.workbench.tflite_micro.builds import Build
from circlet.workbench.tflite_micro.kernel_memory import Requests
from circlet.workbench.tflite_micro.nodes import MicroNode, byte_size, elements

kernel_data_size = cmsis_nn.kernel_data_size


def requests(node: MicroNode, build: Build) -> Requests:
    persistent, scratch = reference = kernel_memory.requests(node, build)
    if not node.inputs or node.type == "float32":
        return reference
    match node.name:
        case "CONCATENATION":  # each input's scale and zero point
            return Requests([4 * len(node.inputs)] * 2)
        case "CONV_2D":  # two windows as int16
            _, height, width, _ = node.weights.shape
            is_pointwise = height == width == node.options["stride_h"] == node.options["stride_w"] == 1
            needs_none = is_pointwise and node.type == "int8" and not node.is_dilated
            return Requests(
                persistent, [*scratch, *[4 * height * width * node.x.shape[3]] * (not needs_none)]
            )
        case "DEPTHWISE_CONV_2D" if build.vectors == "dsp" and node.x.shape[3] == node.out.shape[3]:
            return Requests(persistent, [*scratch, 2 * elements(node.weights)])
        case "AVERAGE_POOL_2D":
            return cmsis_nn.requests(node, build)
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":  # the sums of each gate's weights, and six buffers of cells
            return Requests([4 * node.out.shape[-1]] * 8, [2 * byte_size(node.input(19))] * 6)
    return reference
