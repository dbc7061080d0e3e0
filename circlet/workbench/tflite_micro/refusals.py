"""What TFLite Micro's kernels reject or abort on, although they have the operator in those types."""

from collections.abc import Iterator

import numpy as np

from circlet.kernels.quantization.checks import binary_exponent
from circlet.workbench.tflite_micro.nodes import (
    Fault,
    MicroNode,
    Rules,
    elements,
    quantized_alike,
    scale,
    scale_count,
    zero_point,
)

RULES = Rules()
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


def _refused(message: str, remedy: str = REQUANTIZE) -> Fault:
    return Fault("refused", message, remedy)


@RULES.on("CONCATENATION")
def _concatenation(node: MicroNode) -> Iterator[Fault]:
    if len(node.inputs) > _MOST_CONCATENATED:
        yield _refused(
            f"it joins {len(node.inputs)} tensors, and the kernel takes {_MOST_CONCATENATED}",
            f"concatenate in stages of at most {_MOST_CONCATENATED}",
        )


@RULES.on("CONCATENATION REDUCE_MAX REDUCE_MIN PADV2")
def _needs_one_scale(node: MicroNode) -> Iterator[Fault]:
    checked = {"CONCATENATION": node.inputs, "PADV2": node.inputs[2:]}.get(node.name, node.inputs[:1])
    if node.type == "int8" and not all(quantized_alike(x, node.out) for x in checked if x):
        yield _refused("the kernel needs its inputs and output quantized alike")


@RULES.on("AVERAGE_POOL_2D MAX_POOL_2D")
def _pool(node: MicroNode) -> Iterator[Fault]:
    x, out = node.x, node.out
    if node.type != "float32" and (abs(scale(x) - scale(out)) > 1e-6 or zero_point(x) != zero_point(out)):
        yield _refused("the kernel needs its input and output quantized alike")


@RULES.on("ABS BATCH_MATMUL CONCATENATION LOGISTIC MUL RELU RSQRT SOFTMAX SQUARED_DIFFERENCE TANH")
def _symmetric_int16(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int16" and any(map(zero_point, node.operands)):
        yield _refused("an int16 tensor has a zero point")


@RULES.on("SOFTMAX LOG_SOFTMAX")
def _softmax_output(node: MicroNode) -> Iterator[Fault]:
    if fixed := _FIXED_OUTPUTS.get((node.name, node.type, node.out.type.value)):
        wanted, zero, tolerance = fixed
        if abs(scale(node.out) - wanted) > tolerance * wanted or zero_point(node.out) != zero:
            yield _refused(f"the output must have scale 1/{1 / wanted:.0f} and zero point {zero}")


@RULES.on("LOGISTIC TANH")
def _sigmoid_output(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int16" and binary_exponent(scale(node.out)) != -15:
        yield _refused("the output must have scale 1/32768")
    if (node.name, node.type) == ("LOGISTIC", "int8") and zero_point(node.out) != -128:
        yield _refused("the output must have zero point -128")


@RULES.on("HARD_SWISH")
def _hard_swish(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int8" and scale(node.x) >= 128 * scale(node.out):
        yield _refused("the input's scale is 128 times the output's or more")


@RULES.on("ADD SUB ADD_N CUMSUM SQUARED_DIFFERENCE")
def _common_scale(node: MicroNode) -> Iterator[Fault]:
    if node.type not in ("int8", "int16"):
        return
    scales = [scale(x) for x in node.inputs if x and x.type is node.x.type]
    headroom = 2**15 if node.type == "int16" else 2**20
    if 0 in scales:
        yield _refused(
            "the kernel aborts on an input without a scale, or with a scale of 0",
            "give the tensor a scale, or remove the node if it only adds zeros",
        )
    elif node.name != "SQUARED_DIFFERENCE" and 2 * max(scales) >= headroom * scale(node.out):
        yield _refused("the kernel aborts, because the output's scale is too small beside an input's")


@RULES.on("ADD_N")
def _add_n(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int8" and not all(quantized_alike(x, node.x) for x in node.inputs if x):
        yield _refused("the kernel needs its inputs quantized alike", "use ADD, which rescales")


@RULES.on("ADD SUB DIV")
def _plain_int32(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int32" and any(x.quantization for x in node.inputs if x):
        yield _refused("the kernel takes int32 only without a scale", "compute it in int8, int16 or float32")


@RULES.on("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL")
def _comparison(node: MicroNode) -> Iterator[Fault]:
    if node.type == "int8" and not all(0 < scale(x) < 1 for x in node.inputs if x):
        yield _refused(
            "the kernel aborts unless both scales are between 0 and 1", "compare in float32 or int32"
        )


@RULES.on("FULLY_CONNECTED")
def _fully_connected(node: MicroNode) -> Iterator[Fault]:
    if node.type == "float32":
        return
    if scale_count(node.weights) > 1:
        if node.weights.type.is_packed:
            yield _refused("the kernel takes int4 weights only with one scale", "quantize them per tensor")
    elif node.bias and abs(scale(node.x) * scale(node.weights) - scale(node.bias)) > 0.02 * scale(node.out):
        yield _refused("the bias's scale is not the input's times the weights'")


@RULES.on("EMBEDDING_LOOKUP")
def _embedding(node: MicroNode) -> Iterator[Fault]:
    if node.out.type is not node.weights.type and zero_point(node.weights):
        yield _refused("the table has a zero point", "quantize it symmetrically")


@RULES.on("SVDF")
def _svdf(node: MicroNode) -> Iterator[Fault]:
    if (bias := node.optional(3)) is None:
        yield _refused("the kernel crashes without a bias", "add a bias of zeros")
    elif node.type == "int8" and abs(scale(bias) - scale(node.input(4)) * scale(node.input(2))) >= 1e-5:
        yield _refused("the bias's scale is not the state's times the time weights'")


@RULES.on("RESHAPE")
def _reshape(node: MicroNode) -> Iterator[Fault]:
    if elements(node.x) != elements(node.out):
        yield _refused("the file declares an output of another size", "store the output's shape")


@RULES.on("UNIDIRECTIONAL_SEQUENCE_LSTM")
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


@RULES.on("STRIDED_SLICE")
def _strided_slice(node: MicroNode) -> Iterator[Fault]:
    ignored = [option for option in ("ellipsis_mask", "new_axis_mask", "offset") if node.options[option]]
    if ignored or node.input(1).shape[0] < len(node.x.shape):
        yield _refused(
            f"the kernel lacks {ignored[0] if ignored else 'slices that leave out axes'}",
            "write a range for every axis, and add axes with RESHAPE",
        )


@RULES.on("TRANSPOSE")
def _transpose(node: MicroNode) -> Iterator[Fault]:
    if (order := node.input(1).data) is not None and (order < 0).any():
        yield _refused("the kernel takes no negative axes", "count the axes from 0")


@RULES.on("REVERSE_V2")
def _reverse(node: MicroNode) -> Iterator[Fault]:
    axes = node.input(1).data
    if axes is not None and axes.size and (np.diff(np.sort(axes.ravel() % len(node.x.shape))) != 1).any():
        yield _refused("the kernel reverses only neighbouring axes", "reverse one axis at a time")


@RULES.on("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND")
def _space_and_batch(node: MicroNode) -> Iterator[Fault]:
    if node.input(1).shape != (len(node.x.shape) - 2,):
        yield _refused("the kernel needs one axis of channels after the blocks", "reshape to rank 3 or 4")


@RULES.on("FILL")
def _fill(node: MicroNode) -> Iterator[Fault]:
    if node.input(1).shape:
        yield _refused("the value must have rank 0", "store it as a scalar")


@RULES.on("SignalRfft SignalIrfft")
def _fft(node: MicroNode) -> Iterator[Fault]:
    if node.options["fft_length"] == 2:
        yield _refused("the kernel crashes on an FFT of length 2", "use a longer one")


@RULES.on("SignalRfft SignalIrfft SignalOverlapAdd")
def _type_option(node: MicroNode) -> Iterator[Fault]:
    wanted = {"float32": 0, "int32": 2, "int16": 7}.get(node.type)  # as the schema's TensorType counts
    if node.options.get("T", wanted) != wanted:
        yield _refused(
            f"the option T names another type than the input's, {node.type}", f"set it to {wanted}"
        )


@RULES.on("SignalFramer SignalFilterBankSpectralSubtraction SignalRfft SignalIrfft SignalOverlapAdd")
def _options_by_position(node: MicroNode) -> Iterator[Fault]:
    needed = {"SignalFramer": "prefill", "SignalFilterBankSpectralSubtraction": "clamping"}.get(
        node.name, "T"
    )
    if needed not in node.options:
        yield _refused(f"the kernel reads its options by position, and {needed!r} is missing", "add it")
