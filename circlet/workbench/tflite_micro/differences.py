"""Where TFLite Micro's reference kernels run a node, but give other values than circlet.

docs/numerics.md lists these cases. A fault that needs particular inputs is only a risk.
"""

import math
from collections.abc import Iterator

import numpy as np

from circlet.schema import Tensor, compression
from circlet.workbench.tflite_micro.nodes import (
    REDUCTIONS,
    Fault,
    MicroNode,
    elements,
    quantized_alike,
    scale,
    zero_point,
)
from circlet.workbench.tflite_micro.refusals import REQUANTIZE

_WIDE_BIAS = "convert with int64 biases, which is the converter's default for 16x8"
NARROW_BIAS = Fault("differs", "the int16 kernel reads an int32 bias as int64", _WIDE_BIAS)
_MOVES = """
    BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP
    EXPAND_DIMS FILL GATHER GATHER_ND MAXIMUM MINIMUM MIRROR_PAD PACK PAD PADV2 RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE
    STRIDED_SLICE TRANSPOSE UNPACK
""".split()  # noqa: SIM905 - a list of strings would take a line each
_RECIPE_OUTPUTS = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0), "L2_NORMALIZATION": (1 / 128, 0)}
_SOFTMAX_LIMIT = 512
_UNWRITTEN = "keep whatever was in the arena, where circlet gives fixed values"


def faults(node: MicroNode) -> Iterator[Fault]:
    """Where the reference kernel differs on a node. It must be one that both circlet and the kernel run."""
    if node.call.graph.context.model.format == "circle":
        yield from _circle(node)
    if node.is_weighted:
        yield from _weighted_layer(node)
    for check in (_arithmetic, _addressing, _unwritten_outputs):
        yield from check(node)


def _circle(node: MicroNode) -> Iterator[Fault]:
    """Where a circle file means real values, and the kernel handles bare codes."""
    if node.name in _MOVES and node.out.type.dtype.kind in "iu":
        sources = [x for x in node.inputs if x and x.type is node.out.type and x.quantization]
        if any(out.quantization and not quantized_alike(x, out) for x in sources for out in node.outputs):
            yield Fault("differs", "the kernel copies codes into another scale without rescaling", REQUANTIZE)
    if node.name == "ZEROS_LIKE" and zero_point(node.out):
        yield Fault("differs", "the kernel writes code 0 instead of the zero point", "use a constant")


def _weighted_layer(node: MicroNode) -> Iterator[Fault]:
    if node.options["fused_activation_function"] == "TANH":
        yield Fault("differs", "the kernel drops a fused TANH", "make it a node of its own")
    if node.type == "float32":
        return
    symmetric = "quantize the weights symmetrically"
    if node.weights.quantization and node.weights.quantization.zero_point.any():
        if node.name == "FULLY_CONNECTED" and len(set(node.weights.quantization.zero_point)) == 1:
            yield Fault("risk", "a build without NDEBUG aborts on weights with a zero point", symmetric)
        else:
            yield Fault("differs", "the kernel takes the weights' zero point to be 0", symmetric)
    if node.type == "int16" and node.name != "FULLY_CONNECTED" and any(map(zero_point, (node.x, node.out))):
        yield Fault("differs", "the int16 kernel disregards zero points", REQUANTIZE)
    has_narrow_bias = (node.type, node.bias_type) == ("int16", "int32")
    if has_narrow_bias and node.name in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
        yield NARROW_BIAS
    elif (node.type == "int8" or node.bias_type == "int32") and _largest_rescaled_sum(node) >= 2**31:
        remedy = (
            _WIDE_BIAS if node.type == "int16" else "calibrate again, so that the output's range is wider"
        )
        yield Fault("risk", "extreme inputs overflow the kernel's 32-bit sum", remedy)


def _largest_rescaled_sum(node: MicroNode) -> float:
    """The largest sum that any input gives, after the left shift that a multiplier above 1 begins with."""
    weights, bias = node.weights, node.bias
    if weights.data is None or weights.quantization is None or not weights.data.size:
        return 0
    channels_first = np.moveaxis(weights.data, -1, 0) if node.name == "DEPTHWISE_CONV_2D" else weights.data
    magnitudes = (
        np.abs(channels_first, dtype=np.int16).reshape(len(channels_first), -1).sum(1, dtype=np.int64)
    )
    sums = magnitudes * float(2 ** (8 * node.x.type.dtype.itemsize - 1) + abs(zero_point(node.x)))
    multipliers = scale(node.x) * weights.quantization.scale.astype(float) / scale(node.out)
    if bias is not None and bias.data is not None:
        sums += np.abs(bias.data.ravel(), dtype=float)
    # A channel without weights is dead. Converters give it a huge bias and a tiny scale.
    return float((sums * 2.0 ** np.frexp(multipliers)[1].clip(0, 64))[magnitudes > 0].max(initial=0))


def _arithmetic(node: MicroNode) -> Iterator[Fault]:
    """Where a kernel disregards a scale or an option, or overflows."""
    if node.name in REDUCTIONS and elements(node.out) and not elements(node.x):
        yield Fault("differs", "the kernel mishandles an empty input", "use a constant")
    match node.name:
        case "LOGISTIC" | "TANH" | "L2_NORMALIZATION" if node.type == "int8":
            wanted, zero = _RECIPE_OUTPUTS[node.name]
            if abs(scale(node.out) / wanted - 1) > 1e-3 or zero_point(node.out) != zero:
                message = (
                    f"the kernel takes the output to have scale 1/{1 / wanted:.0f} and zero point {zero}"
                )
                yield Fault("differs", message, REQUANTIZE)
        case "RELU6" if node.type == "int16" and not quantized_alike(node.x, node.out):
            remedy = "fuse it into the layer before it"
            yield Fault("differs", "the kernel disregards the output's scale", remedy)
        case "SOFTMAX" if node.type == "int8" and node.x.shape[-1] >= _SOFTMAX_LIMIT:
            yield Fault(
                "risk",
                f"the kernel fails on a row so flat that its exponentials sum to {_SOFTMAX_LIMIT} or more",
                "drop the softmax if only the ranking matters, or compute it in float32",
            )
        # The difference of two codes, in the table's units of 10/65535, must fit in 32 bits.
        case "SOFTMAX" if (
            node.type == "int16" and scale(node.x) * node.options["beta"] * 65535**2 / 10 >= 2**31
        ):
            message = "the kernel overflows on inputs this far apart, so a mask can have no effect"
            yield Fault("differs", message, "mask with a small number such as -100 instead of -1e9")
        case "ADD_N" | "CUMSUM" if node.type == "int8" and zero_point(node.x):
            yield Fault("differs", "the kernel subtracts one zero point too many", "use ADD, or float32")
        case "ADD" if node.type == "int32" and node.options["fused_activation_function"] != "NONE":
            remedy = "follow it with MAXIMUM or MINIMUM"
            yield Fault("differs", "the int32 kernel drops the activation", remedy)
        case "MUL" if node.type == "int16" and node.out.quantization is None:
            yield Fault("differs", "the int16 kernel needs scales", "multiply in int32")
        case "ASSIGN_VARIABLE" if node.input(1).type.dtype.itemsize > 1 and zero_point(node.input(1)):
            yield Fault(
                "differs", "the kernel fills each byte of a new variable with the zero point", REQUANTIZE
            )
        case "GREATER" if node.type == "int16":
            yield Fault("differs", "the int16 kernel never sets its scales", "compare in int8 or float32")
        case "DIV" if node.type == "int8":
            message = "the kernel shifts by more than 31 bits for a small quotient"
            yield Fault("risk", message, "multiply by the reciprocal")
        case "MEAN" | "SUM" if node.type != "float32" and _largest_reduced_sum(node) > 2**31:
            yield Fault("risk", "extreme inputs overflow the kernel's 32-bit sum", "reduce in two stages")
        case "SignalFftAutoScale":
            yield Fault("risk", "the kernel shifts a sample of -32768 out", "clip samples to -32767")


def _largest_reduced_sum(node: MicroNode) -> int:
    """The same as `_largest_rescaled_sum`, for MEAN and SUM."""
    terms = elements(node.x) // max(elements(node.out), 1)
    gain = scale(node.x) / (scale(node.out) or 1) / (max(terms, 1) if node.name == "MEAN" else 1)
    return terms << (8 * node.x.type.dtype.itemsize - 1 + max(math.frexp(gain)[1], 0))


def _addressing(node: MicroNode) -> Iterator[Fault]:
    """Where a kernel reads from the wrong place."""
    match node.name:
        case "GATHER" | "GATHER_ND" if (indices := node.input(1).data) is not None and (indices < 0).any():
            yield Fault("differs", "the kernel reads outside its input for a negative index", "count from 0")
        case "STRIDED_SLICE" if (strides := node.input(3).data) is not None:
            if any(node.options["shrink_axis_mask"] >> axis & 1 for axis in np.flatnonzero(strides < 0)):
                yield Fault("differs", "a dropped axis has a negative stride", "give it a stride of 1")
        case "DEPTHWISE_CONV_2D":
            if node.bias is None:
                yield Fault(
                    "risk", "a build without NDEBUG aborts if there is no bias", "add a bias of zeros"
                )
            if node.options["depth_multiplier"] * node.x.shape[3] != node.out.shape[3]:
                message = "the kernel trusts depth_multiplier, which contradicts the shapes"
                yield Fault("differs", message, "correct it")
        case "RESIZE_BILINEAR" if node.type == "int8" and any(_passes_far_edge(node, n) for n in (1, 2)):
            yield Fault("differs", "the kernel reads past the image's far edge", "resize by a power of two")
        case "SPACE_TO_BATCH_ND" if (paddings := node.input(2).data) is None or paddings.any():
            yield Fault(
                "differs" if zero_point(node.out) else "risk",
                "the kernel pads with a value that it never sets, which is 0 only in a fresh arena of zeros",
                "pad with PAD first, or use the convolution's own dilation",
            )
        case "TFLM_DECODE" if not all(map(_tables_follow_quantization, node.inputs[1::2], node.outputs)):
            yield Fault(
                "differs",
                "the kernel takes the look-up tables to follow the quantization, whatever the file says",
                "compress per channel along the quantized axis, and per tensor only where there is one scale",
            )


def _passes_far_edge(resize: MicroNode, axis: int) -> bool:
    """Whether the last position is outside the image. Positions are in 1024ths, from a rounded step."""
    size, new = resize.x.shape[axis], resize.out.shape[axis]
    corner = resize.options["align_corners"] and new > 1
    step = (1024 * (size - corner) + (new - corner) // 2) // (new - corner)
    last = (new - 1) * step + (step // 2 - 512 if resize.options["half_pixel_centers"] else 0)
    return bool(last // 1024 >= size)


def _tables_follow_quantization(ancillary: Tensor | None, out: Tensor) -> bool:
    header = ancillary.data.tobytes() if ancillary and ancillary.data is not None else b""
    return compression.follows_quantization(out, header)


def _unwritten_outputs(node: MicroNode) -> Iterator[Fault]:
    options = node.options
    match node.name:
        case "TFLite_Detection_PostProcess" if not options.get("use_regular_nms"):
            yield Fault(
                "risk", f"rows beyond the count of detections {_UNWRITTEN}", "read only that many rows"
            )
            if options["max_classes_per_detection"] > 1:
                remedy = "ask for one class a box"
                yield Fault("differs", "the kernel misplaces several classes for one box", remedy)
        case "SignalEnergy" if options["end_index"] - options["start_index"] < elements(node.out):
            remedy = "read only that range, as SignalFilterBank does"
            yield Fault("risk", f"bins outside its range {_UNWRITTEN}", remedy)
        case "SignalStacker" | "SignalFramer" | "CIRCULAR_BUFFER":
            if node.name != "CIRCULAR_BUFFER" or options.get("cycles_max", 0) != 1:
                remedy = "use them only after a call that reports them valid"
                yield Fault("risk", f"on a call that gives no result, the outputs {_UNWRITTEN}", remedy)
