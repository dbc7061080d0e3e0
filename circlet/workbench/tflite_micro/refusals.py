"""What TFLite Micro's kernels reject or abort on, although they have the operator in those types."""

from collections.abc import Iterator

import numpy as np

from circlet.kernels.quantization.checks import binary_exponent
from circlet.workbench.tflite_micro.nodes import (
    Fault,
    MicroNode,
    elements,
    quantized_alike,
    scale,
    scale_count,
    zero_point,
)

REQUANTIZE = "quantize the model again with the TFLite converter, which chooses scales that suit the kernels"
_MOST_CONCATENATED = 10
_LSTM_VARIANTS = {
    "peepholes": range(9, 12),
    "a projection": range(16, 18),
    "layer normalization": range(20, 24),
}
_FIXED_OUTPUTS = {
    ("SOFTMAX", "int8", "int8"): (1 / 256, -128, 0),
    ("SOFTMAX", "int8", "int16"): (1 / 65536, -32768, 1e-3),
    ("SOFTMAX", "int16", "int16"): (1 / 32768, 0, 1e-3),
    ("LOG_SOFTMAX", "int8", "int8"): (1 / 16, 127, 0),
}
"""By operator and types: the output's scale and zero point, and the scale's relative tolerance."""
_SYMMETRIC_INT16 = """
    ABS BATCH_MATMUL CONCATENATION LOGISTIC MUL RELU RSQRT SOFTMAX SQUARED_DIFFERENCE TANH
""".split()  # noqa: SIM905 - a list of strings would take a line each
_NEEDED_OPTIONS = {"SignalFramer": "prefill", "SignalFilterBankSpectralSubtraction": "clamping"}
_NEEDED_OPTIONS |= dict.fromkeys(("SignalRfft", "SignalIrfft", "SignalOverlapAdd"), "T")


def faults(node: MicroNode) -> Iterator[Fault]:
    """Why the reference kernel refuses a node. It must be one that circlet runs, in the kernel's types."""
    for check in (_operands, _scales, _signal_options):
        yield from check(node)


def _refused(message: str, remedy: str = REQUANTIZE) -> Fault:
    return Fault("refused", message, remedy)


def _operands(node: MicroNode) -> Iterator[Fault]:
    """The numbers, shapes and values of operands that a kernel lacks."""
    match node.name:
        case "CONCATENATION" if len(node.inputs) > _MOST_CONCATENATED:
            yield _refused(
                f"it joins {len(node.inputs)} tensors, and the kernel takes {_MOST_CONCATENATED}",
                f"concatenate in stages of at most {_MOST_CONCATENATED}",
            )
        case "L2_NORMALIZATION" if node.options["fused_activation_function"] != "NONE":
            yield _refused("the kernel takes no fused activation", "make it a node of its own")
        case "SVDF" if node.optional(3) is None:
            yield _refused("the kernel crashes without a bias", "add a bias of zeros")
        case "RESHAPE" if elements(node.x) != elements(node.out):
            yield _refused("the file declares an output of another size", "store the output's shape")
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            yield from _lstm(node)
        case "STRIDED_SLICE":
            ignored = [name for name in ("ellipsis_mask", "new_axis_mask", "offset") if node.options[name]]
            if ignored or node.input(1).shape[0] < len(node.x.shape):
                yield _refused(
                    f"the kernel lacks {ignored[0] if ignored else 'slices that leave out axes'}",
                    "write a range for every axis, and add axes with RESHAPE",
                )
        case "TRANSPOSE" if (order := node.input(1).data) is not None and (order < 0).any():
            yield _refused("the kernel takes no negative axes", "count the axes from 0")
        case "REVERSE_V2" if (axes := node.input(1).data) is not None and axes.size:
            if (np.diff(np.sort(axes.ravel() % len(node.x.shape))) != 1).any():
                yield _refused("the kernel reverses only neighbouring axes", "reverse one axis at a time")
        case "BATCH_TO_SPACE_ND" | "SPACE_TO_BATCH_ND" if node.input(1).shape != (len(node.x.shape) - 2,):
            yield _refused("the kernel needs one axis of channels after the blocks", "reshape to rank 3 or 4")
        case "FILL" | "SignalFilterBankSquareRoot" if node.input(1).shape:
            yield _refused("input 1 must have rank 0", "store it as a scalar")
        case "EXPAND_DIMS" if len(node.input(1).shape) > 1:
            yield _refused("the axis must have rank 0 or 1", "store it as a scalar")
        case "SignalWindow" if not node.x.shape:
            yield _refused("the kernel takes no scalar", "reshape it to [1]")


def _lstm(node: MicroNode) -> Iterator[Fault]:
    variants = [name for name, slots in _LSTM_VARIANTS.items() if any(map(node.optional, slots))]
    variants += ["a coupled input gate"] * (node.optional(1) is None)
    variants += ["diagonal recurrent weights"] * node.options["diagonal_recurrent_tensors"]
    variants += ["fewer than 24 inputs"] * (len(node.inputs) != 24)
    if (activation := node.options["fused_activation_function"]) != "TANH":
        variants.append(f"the activation {activation}")
    if variants:
        yield _refused(f"the kernel has no LSTM with {' or '.join(variants)}", "use a plain LSTM with TANH")
    if not (node.input(18).is_variable and node.input(19).is_variable):
        yield _refused("its state must be in variable tensors", "convert it as a fused Keras LSTM")


def _scales(node: MicroNode) -> Iterator[Fault]:
    """The scales and zero points that a kernel does not take."""
    inputs = [x for x in node.inputs if x]
    if node.name in _SYMMETRIC_INT16 and node.type == "int16" and any(map(zero_point, node.operands)):
        yield _refused("an int16 tensor has a zero point")
    match node.name:
        case "CONCATENATION" | "REDUCE_MAX" | "REDUCE_MIN" | "PADV2" if node.type == "int8":
            checked = {"CONCATENATION": inputs, "PADV2": inputs[2:]}.get(node.name, inputs[:1])
            if not all(quantized_alike(x, node.out) for x in checked):
                yield _refused("the kernel needs its inputs and output quantized alike")
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D" if node.type != "float32":
            if abs(scale(node.x) - scale(node.out)) > 1e-6 or zero_point(node.x) != zero_point(node.out):
                yield _refused("the kernel needs its input and output quantized alike")
        case "SOFTMAX" | "LOG_SOFTMAX" if node.type != "float32":
            wanted, zero, tolerance = _FIXED_OUTPUTS[node.name, node.type, node.out.type.value]
            if abs(scale(node.out) - wanted) > tolerance * wanted or zero_point(node.out) != zero:
                yield _refused(f"the output must have scale 1/{1 / wanted:.0f} and zero point {zero}")
        case "LOGISTIC" | "TANH" if node.type == "int16" and binary_exponent(scale(node.out)) != -15:
            yield _refused("the output must have scale 1/32768")
        case "LOGISTIC" if node.type == "int8" and zero_point(node.out) != -128:
            yield _refused("the output must have zero point -128")
        case "HARD_SWISH" if node.type == "int8" and scale(node.x) >= 128 * scale(node.out):
            yield _refused("the input's scale is 128 times the output's or more")
        case "ADD" | "SUB" | "ADD_N" | "CUMSUM" | "SQUARED_DIFFERENCE" if node.type in ("int8", "int16"):
            yield from _common_scale(node)
        case "ADD" | "SUB" | "DIV" if node.type == "int32" and any(x.quantization for x in inputs):
            remedy = "compute it in int8, int16 or float32"
            yield _refused("the kernel takes int32 only without a scale", remedy)
        case "EQUAL" | "NOT_EQUAL" | "GREATER" | "GREATER_EQUAL" | "LESS" | "LESS_EQUAL":
            if node.type == "int8" and not all(0 < scale(x) < 1 for x in inputs):
                remedy = "compare in float32 or int32"
                yield _refused("the kernel aborts unless both scales are between 0 and 1", remedy)
        case "FULLY_CONNECTED" if node.type != "float32" and scale_count(node.weights) > 1:
            if node.weights.type.is_packed:
                yield _refused(
                    "the kernel takes int4 weights only with one scale", "quantize them per tensor"
                )
        case "FULLY_CONNECTED" if node.type != "float32" and node.bias:
            if abs(scale(node.x) * scale(node.weights) - scale(node.bias)) > 0.02 * scale(node.out):
                yield _refused("the bias's scale is not the input's times the weights'")
        case "EMBEDDING_LOOKUP" if node.out.type is not node.weights.type and zero_point(node.weights):
            yield _refused("the table has a zero point", "quantize it symmetrically")
        case "SVDF" if node.type == "int8" and (bias := node.optional(3)):
            if abs(scale(bias) - scale(node.input(4)) * scale(node.input(2))) >= 1e-5:
                yield _refused("the bias's scale is not the state's times the time weights'")


def _common_scale(node: MicroNode) -> Iterator[Fault]:
    """The scales that a kernel cannot take if it moves its inputs to a common, finer one."""
    summed = [x for x in node.inputs if x and x.type is node.x.type]
    scales, headroom = list(map(scale, summed)), 2**15 if node.type == "int16" else 2**20
    if 0 in scales:
        yield _refused(
            "the kernel aborts on an input without a scale, or with a scale of 0",
            "give the tensor a scale, or remove the node if it only adds zeros",
        )
    elif node.name != "SQUARED_DIFFERENCE" and 2 * max(scales) >= headroom * scale(node.out):
        yield _refused("the kernel aborts, because the output's scale is too small beside an input's")
    if node.name == "ADD_N" and not all(quantized_alike(x, node.x) for x in summed):
        yield _refused("the kernel needs its inputs quantized alike", "use ADD, which rescales")


def _signal_options(node: MicroNode) -> Iterator[Fault]:
    if node.name in ("SignalRfft", "SignalIrfft") and node.options["fft_length"] == 2:
        yield _refused("the kernel crashes on an FFT of length 2", "use a longer one")
    needed = _NEEDED_OPTIONS.get(node.name)
    if needed and needed not in node.options:
        yield _refused(f"the kernel reads its options by position, and {needed!r} is missing", "add it")
    elif needed == "T":
        wanted = {"float32": 0, "int32": 2, "int16": 7}.get(node.type)  # as the schema's TensorType counts
        if node.options["T"] != wanted:
            message = f"the option T names another type than the input's, {node.type}"
            yield _refused(message, f"set it to {wanted}")
