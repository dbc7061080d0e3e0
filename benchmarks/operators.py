"""Single operators on large tensors, beside LiteRT with XNNPACK: what whole networks would average away.

python -m benchmarks.operators [TEXT]
"""

import sys

import numpy as np

import circlet
from benchmarks import peers
from benchmarks.timing import geometric_mean, heading, interleaved, row
from circlet.schema.model import TensorType

IMAGE, ROWS = [1, 56, 56, 32], [128, 512]
WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}
POOL = {"stride_h": 2, "stride_w": 2, "padding": "SAME", "filter_height": 3, "filter_width": 3}
EDGES = {"edge_padding_low": [0, 1, 1, 0], "edge_padding_high": [0, 1, 1, 0]}
OUTPUT_CODES = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0)}
RESCALING = ("ADD", "MUL", "MEAN", "SUM", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


class Weights(list):
    """The shape of constant weights, followed by a bias."""


def ints(*values):
    return np.array(values, np.int32)


CASES = [
    ("ADD", [IMAGE, IMAGE], {}),
    ("MUL", [IMAGE, [32]], {}),
    *((name, [IMAGE], {}) for name in ("LOGISTIC", "TANH", "HARD_SWISH", "GELU", "ELU", "EXP", "RELU")),
    ("LEAKY_RELU", [IMAGE], {"alpha": 0.1}),
    ("SOFTMAX", [ROWS], {"beta": 1.0}),
    ("SOFTMAX", [[4096, 21]], {"beta": 1.0}),
    ("MEAN", [IMAGE, ints(1, 2)], {}),
    ("MEAN", [[4096, 24], ints(1)], {}),
    ("REDUCE_MAX", [ROWS, ints(1)], {}),
    ("ARG_MAX", [[4096, 21], ints(1)], {"output_type": TensorType.INT32}),
    ("CUMSUM", [ROWS, np.int32(1)], {}),
    ("TOPK_V2", [[1, 20000], np.int32(100)], {}),
    ("TOPK_V2", [[1, 1000], np.int32(5)], {}),
    ("TRANSPOSE", [IMAGE, ints(0, 3, 1, 2)], {}),
    ("TRANSPOSE", [[512, 512], ints(1, 0)], {}),
    ("PAD", [IMAGE, ints([0, 0], [1, 1], [1, 1], [0, 0])], {}),
    ("STABLEHLO_PAD", [IMAGE, []], EDGES | {"interior_padding": [0, 0, 0, 0]}),
    ("STABLEHLO_PAD", [IMAGE, []], EDGES | {"interior_padding": [0, 1, 1, 0]}),
    (
        "STABLEHLO_PAD",
        [ROWS, []],
        {"edge_padding_low": [2, -3], "edge_padding_high": [0, 5], "interior_padding": [0, 1]},
    ),
    (
        "STABLEHLO_PAD",
        [[512, 512], []],
        {"edge_padding_low": [1, 1], "edge_padding_high": [1, 1], "interior_padding": [0, 0]},
    ),
    ("CONCATENATION", [IMAGE, IMAGE], {"axis": 3}),
    ("DEPTH_TO_SPACE", [IMAGE], {"block_size": 2}),
    ("RESIZE_BILINEAR", [IMAGE, ints(112, 112)], {"half_pixel_centers": True}),
    ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, ints(112, 112)], {}),
    ("MAX_POOL_2D", [IMAGE], POOL),
    ("AVERAGE_POOL_2D", [IMAGE], POOL),
    ("CONV_2D", [IMAGE, Weights([64, 3, 3, 32])], WINDOW),
    ("CONV_2D", [[1, 14, 14, 512], Weights([512, 3, 3, 512])], WINDOW),
    ("CONV_2D", [[1, 224, 224, 3], Weights([64, 7, 7, 3])], WINDOW | {"stride_h": 2, "stride_w": 2}),
    ("DEPTHWISE_CONV_2D", [IMAGE, Weights([1, 7, 7, 32])], WINDOW | {"depth_multiplier": 1}),
    ("DEPTHWISE_CONV_2D", [[1, 64, 64, 3], Weights([1, 3, 3, 3])], WINDOW | {"depth_multiplier": 1}),
    ("DEPTHWISE_CONV_2D", [IMAGE, Weights([1, 3, 3, 64])], WINDOW | {"depth_multiplier": 2}),
    ("FULLY_CONNECTED", [[1, 2048], Weights([1000, 2048])], {}),
    ("FULLY_CONNECTED", [[512, 4096], Weights([1024, 4096])], {}),
    ("FULLY_CONNECTED", [[4096, 64], Weights([1, 64])], {}),
    ("BATCH_MATMUL", [[8, 128, 64], [8, 128, 64]], {"adj_y": True}),
    ("BATCH_MATMUL", [[512, 512], [512, 512]], {}),
    ("BATCH_MATMUL", [[8, 1, 64], [8, 512, 64]], {"adj_y": True}),
]


def build(name, operands, options, dtype, output_shapes):
    rng, builder, inputs, arrays = np.random.default_rng(0), circlet.ModelBuilder(), [], []
    graph = builder.subgraph()

    def values(shape):
        return np.asarray(rng.integers(-127, 128, shape) / (1 if dtype == "int8" else 40)).astype(dtype)

    def codes(scale, zero_point=0):
        return {"scale": scale, "zero_point": zero_point} if dtype == "int8" else {}

    for operand in operands:
        if isinstance(operand, Weights):
            bias = np.ones(operand[3 if name.startswith("DEPTH") else 0], "int32" if codes(1) else dtype)
            inputs += [graph.constant(values(operand), **codes(1e-3)), graph.constant(bias, **codes(3.1e-5))]
        elif isinstance(operand, list):
            arrays.append(values(operand))
            inputs.append(graph.input(f"x{len(inputs)}", dtype, operand, **codes(0.031, 3)))
        else:
            inputs.append(graph.constant(operand))
    output = codes(*OUTPUT_CODES.get(name, (0.0473, -5) if name in RESCALING else (0.031, 3)))
    kinds = {"ARG_MAX": ["int32"], "TOPK_V2": [dtype, "int32"]}.get(name, [dtype])
    pairs = zip(kinds, output_shapes, strict=False)
    outputs = [graph.tensor(kind, shape, **(output if kind == dtype else {})) for kind, shape in pairs]
    graph.operator(name, inputs, outputs, **options)
    graph.outputs(*outputs)
    return builder.build("tflite"), arrays


def measure(name, operands, options, dtype):
    draft, _ = build(name, operands, options, dtype, [[], []])
    shapes = [info.shape for info in circlet.Interpreter(draft).outputs]
    model, arrays = build(name, operands, options, dtype, shapes)
    interpreter, peer = circlet.Interpreter(model), peers.if_it_runs(peers.xnnpack, model, arrays)
    if peer is None:
        return None
    interpreter.run(*arrays)
    interpreter.wait_for_exact_code()
    times = interleaved({"ours": lambda: interpreter.run(*arrays), "theirs": peer}, 0.15)
    shown = " ".join("x".join(map(str, operand)) for operand in operands if isinstance(operand, list)).strip()
    ratio = times["theirs"] / times["ours"]
    row(name, shown, dtype, f"{times['ours'] * 1e6:.1f}", f"{times['theirs'] * 1e6:.1f}", f"{ratio:.2f}")
    return ratio


if __name__ == "__main__":
    heading("Single operators", "operator", "shapes", "type", "circlet (us)", "LiteRT (us)", "ratio")
    chosen = [case for case in CASES if "".join(sys.argv[1:]) in case[0]]
    ratios = list(filter(None, (measure(*case, dtype) for case in chosen for dtype in ("int8", "float32"))))
    print(f"\ngeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
