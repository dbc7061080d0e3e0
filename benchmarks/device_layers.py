"""Single layers and compact weights on microcontrollers, under emulation. The counts repeat exactly.

python -m benchmarks.device_layers

The peer's figures are recorded here. Each was measured on one layer of its kind, not on these.
"""

import io
import math

import numpy as np
from elftools.elf.elffile import ELFFile

import circlet
from benchmarks.timing import heading, row
from circlet.workbench.device.estimating import estimate
from tests.support import corpus

LAYERS = {
    "3x3, 16 to 32 channels": ((16, 16, 16), (32, 3, 3, 16)),
    "3x3, 7 to 13 channels": ((11, 9, 7), (13, 3, 3, 7)),
    "dense, 256 to 128": ((256,), (128, 256)),
    "dense, 1001 to 37": ((1001,), (37, 1001)),
    "dense, 60 to 50": ((60,), (50, 60)),
}
"""The shapes of the input and of the weights."""
CMSIS_NN_FLOAT_M55 = {"3x3": 0.94, "dense": 0.89}
"""Instructions for each multiply-add."""
CODES = {"int8": (-127, 127), "uint8": (0, 255), "int4": (-8, 7), "uint4": (0, 15)}


def real_weights(graph, kind, shape, rng, axis=0):
    """A constant of floats, or of codes with a scale for each channel or, if "blockwise", each 32 weights."""
    spread = (math.prod(shape) / shape[axis]) ** -0.5
    if kind.startswith("float"):
        return graph.constant(rng.normal(0, spread, shape).astype(kind))
    low, high = CODES["int4" if kind == "blockwise" else kind]
    codes, step = rng.integers(low, high, shape, endpoint=True), spread / (high - low)
    if kind == "blockwise":
        scales = rng.normal(0, step, (shape[0], shape[1] // 32)).astype(np.float16)
        return graph.constant(codes, type="int4", block_scales=scales)
    zero_points = (low + high + 1) // 2 + rng.integers(-2, 3, shape[axis]) * (low == 0)
    scales = step * rng.uniform(1, 2, shape[axis])
    return graph.constant(codes, type=kind, scale=scales, zero_point=zero_points, axis=axis)


def layer(name, activations, weights):
    """A tflite file, an input for it, and its number of multiply-adds."""
    (shape, filters), rng, builder = LAYERS[name], np.random.default_rng(0), circlet.ModelBuilder()
    graph, depth, out_shape = builder.subgraph(), math.prod(filters[1:]), (1, *shape[:-1], filters[0])
    if activations == "float32":
        x, out = graph.input("x", activations, (1, *shape)), graph.tensor(activations, out_shape)
        factors = real_weights(graph, weights, filters, rng)
        bias, values = graph.constant(np.ones(filters[0], np.float32)), rng.normal(size=(1, *shape))
    else:
        limits, (low, high) = np.iinfo(activations), CODES[weights]
        middle, scale = (low + high + 1) // 2 + 3 * (weights == "uint8"), 1 / (high - low) / depth**0.5
        quantization = {"scale": 1, "zero_point": 120 * (activations == "uint8")}
        x = graph.input("x", activations, (1, *shape), **quantization)
        out = graph.tensor(activations, out_shape, **quantization)
        codes = rng.integers(low, high, filters, endpoint=True)
        factors = graph.constant(codes, type=weights, scale=scale, zero_point=middle)
        biases = rng.integers(-99, 99, filters[0], np.int64 if activations == "int16" else np.int32)
        bias = graph.constant(biases, scale=scale, zero_point=0)
        values = rng.integers(limits.min, limits.max, (1, *shape), endpoint=True)
    operator, options = ("CONV_2D", {"stride_h": 1, "stride_w": 1}) if shape[1:] else ("FULLY_CONNECTED", {})
    graph.operator(operator, [x, factors, bias], [out], fused_activation_function="RELU", **options)
    graph.outputs(out)
    return builder.build("tflite"), values.astype(activations), math.prod(out_shape) * depth


def depthwise(kind, activations="float32"):
    """A tflite file, and an input for it."""
    rng, builder, shape = np.random.default_rng(0), circlet.ModelBuilder(), (1, 6, 10, 128)
    graph, quantization = builder.subgraph(), {"scale": 1} if activations == "int8" else {}
    x = graph.input("x", activations, shape, **quantization)
    out = graph.tensor(activations, shape, **quantization)
    inputs = [x, real_weights(graph, kind, (1, 3, 3, 128), rng, axis=3)]
    graph.operator("DEPTHWISE_CONV_2D", inputs, [out], stride_h=1, stride_w=1, depth_multiplier=1)
    graph.outputs(out)
    return builder.build("tflite"), rng.normal(0, 30 if quantization else 1, shape).astype(activations)


def embedding(kind):
    """The same for a table of 301 rows, which a DEQUANTIZE widens if they are float16."""
    rng, builder, shape = np.random.default_rng(0), circlet.ModelBuilder(), (301, 64)
    graph = builder.subgraph()
    table, out = real_weights(graph, kind, shape, rng), graph.tensor("float32", (5, 64))
    if kind == "float16":
        halves, table = table, graph.tensor("float32", shape)
        graph.operator("DEQUANTIZE", [halves], [table])
    graph.operator("EMBEDDING_LOOKUP", [graph.input("rows", "int32", (5,)), table], [out])
    graph.outputs(out)
    return builder.build("tflite"), np.array([0, 300, 7, 150, 299], np.int32)


FLOAT_MODELS = {
    "3x3": lambda kind: layer("3x3, 16 to 32 channels", "float32", kind)[:2],
    "dense": lambda kind: layer("dense, 256 to 128", "float32", kind)[:2],
    "depthwise": depthwise,
    "embedding": embedding,
}
"""Each makes a model with float activations, for a kind of weights."""


def checked_estimate(model, inputs, target):
    """Only code that gives the reference's outputs counts: equal integers, and floats but for rounding."""
    device, reference = (circlet.Interpreter(model, pal) for pal in (target, "reference"))
    result = estimate(device, inputs)
    for ours, theirs in zip(device.run(*inputs), reference.run(*inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * (ours.dtype.kind == "f"))
    return result


def per_product(name, activations, weights, target, unit="instructions"):
    model, x, products = layer(name, activations, weights)
    return getattr(checked_estimate(model, [x], target), unit) / products


def flash_beyond_code(model, target="cortex-m4"):
    """The bytes of an object's constants, and of the rest."""
    compiled = circlet.compile_model(model, target)
    sections = ELFFile(io.BytesIO(compiled.files["net.o"])).iter_sections()
    constants = sum(section["sh_size"] for section in sections if section.name.startswith(".rodata"))
    return constants, compiled.flash_bytes - constants


def show_floats():
    heading("Float layers", "Layer", "M4 cycles", "M55 instructions", "Times fewer than CMSIS-NN")
    for name in LAYERS:
        m4 = per_product(name, "float32", "float32", "cortex-m4", "estimated_cycles")
        m55 = per_product(name, "float32", "float32", "cortex-m55")
        row(name, *(f"{each:.2f}" for each in (m4, m55, CMSIS_NN_FLOAT_M55[name.partition(",")[0]] / m55)))


def show_uint8():
    targets = ("cortex-m4", "cortex-m55", "cortex-m0plus")
    heading("uint8 layers, as a multiple of int8's instructions", "Layer", *targets)
    for name in LAYERS:
        ratios = [
            per_product(name, "uint8", "uint8", t) / per_product(name, "int8", "int8", t) for t in targets
        ]
        row(name, *(f"{ratio:.2f}" for ratio in ratios))


def show_compact_weights():
    heading("Compact weights on the M4", "Model", "File", "Constants", "Share", "Code", "Cycles, of unpacked")

    def show(label, model, time=""):
        constants, code = flash_beyond_code(model)
        row(label, f"{len(model):,}", f"{constants:,}", f"{constants / len(model):.2f}", f"{code:,}", time)

    def compare(label, compact, plain):
        cycles = [
            checked_estimate(each[0], [each[1]], "cortex-m4").estimated_cycles for each in (compact, plain)
        ]
        show(label, compact[0], f"{cycles[0] / cycles[1]:.2f}")

    for name in list(LAYERS)[::3]:
        for activations, kind in (("int8", "int4"), ("int16", "uint4")):
            pair = (layer(name, activations, each) for each in (kind, "int8"))
            compare(f"{name}, {activations} by {kind}", *pair)
    compare("depthwise, int8 by int4", depthwise("int4", "int8"), depthwise("int8", "int8"))
    for name, make in FLOAT_MODELS.items():
        for kind in ("float16", "uint8", "uint4", *["blockwise"] * (name in ("dense", "embedding"))):
            compare(f"{name}, float32 by {kind}", make(kind), make("float32"))
    for case in corpus.cases() + corpus.cases(root=corpus.PUBLIC_ROOT):
        if not case.refuse and _has_compact_weights(case.model_path):
            show(f"`{case.name.rpartition('/')[2]}`", case.model_path.read_bytes())


def _has_compact_weights(path):
    tensors = [tensor for graph in circlet.load(path).subgraphs for tensor in graph.tensors]
    return any(
        each.stored is not None and each.type.value in ("float16", "int4", "uint4") for each in tensors
    )


def show_audio():
    case = corpus.case("tinyml/audio_preprocessor_int8")
    result = checked_estimate(case.model_path, case.steps[0][0], "cortex-m4")
    calls = circlet.compile_model(case.model_path, "cortex-m4").library_calls
    heading("One frame of audio on the M4", "Model", "Instructions", "Cycles", "Library calls")
    counts = (f"{count:,}" for count in (result.instructions, result.estimated_cycles))
    row("`audio_preprocessor_int8`", *counts, ", ".join(calls) or "None")


def main():
    show_floats()
    show_uint8()
    show_compact_weights()
    show_audio()


if __name__ == "__main__":
    main()
