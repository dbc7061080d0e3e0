"""Writes the models that the docs examine: a badly calibrated classifier, and the front of a MobileNet.

Run make_digits.py first.
"""

import numpy as np
from make_digits import HERE, WEIGHT_SHAPES, calibrate, digits_model

from circlet import ModelBuilder, load


def miscalibrated_digits() -> ModelBuilder:
    """The int8 classifier, with a third of the range that its hidden layer needs."""
    constants = {t.name: t.data for t in load(HERE / "digits_float32.circle").subgraphs[0].tensors}
    weights = {name: np.reshape(constants[f"{name}/weights"], shape) for name, shape in WEIGHT_SHAPES.items()}
    weights |= {f"{name}/bias": np.asarray(constants[f"{name}/bias"]) for name in WEIGHT_SHAPES}
    parameters = calibrate(weights, np.load(HERE / "digits_samples.npy"))
    scale, zero_point = parameters["hidden"]
    return digits_model(weights, parameters | {"hidden": (scale / 3, zero_point)})


def mobilenet_front() -> ModelBuilder:
    """The first layers of a MobileNetV1 for 96x96 colour images, with random weights."""
    rng, builder = np.random.default_rng(0), ModelBuilder("The first layers of a MobileNet, untrained")
    graph = builder.subgraph()
    x, side, depth = graph.input("image", "int8", [1, 96, 96, 3], scale=0.02), 96, 3
    layers = [
        ("conv", 3, 2, 8),
        ("depthwise", 3, 1, 8),
        ("conv", 1, 1, 16),
        ("depthwise", 3, 2, 16),
        ("conv", 1, 1, 32),
    ]
    for number, (kind, size, stride, channels) in enumerate(layers):
        is_depthwise = kind == "depthwise"
        shape = (1, size, size, channels) if is_depthwise else (channels, size, size, depth)
        weights = graph.constant(rng.integers(-127, 128, shape), type="int8", scale=0.004)
        bias = graph.constant(np.zeros(channels), type="int32", scale=0.02 * 0.004)
        side, depth = side // stride, channels
        out = graph.tensor("int8", [1, side, side, depth], scale=0.02, name=f"{kind}_{number}")
        graph.operator(
            "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D",
            [x, weights, bias],
            [out],
            padding="SAME",
            stride_w=stride,
            stride_h=stride,
            fused_activation_function="RELU",
            **({"depth_multiplier": 1} if is_depthwise else {}),
        )
        x = out
    graph.outputs(x)
    return builder


if __name__ == "__main__":
    (HERE / "digits_miscalibrated.circle").write_bytes(miscalibrated_digits().build("circle"))
    (HERE / "mobilenet_front.tflite").write_bytes(mobilenet_front().build("tflite"))
