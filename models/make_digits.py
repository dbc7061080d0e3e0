"""Trains a small convolutional net on scikit-learn's digits, and writes it in float32 and int8 with samples.

Needs scikit-learn. Training is seeded, but another BLAS may round differently,
so run pytest --update-goldens after it.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from circlet import Interpreter, ModelBuilder

Array = NDArray[Any]
Arrays = dict[str, Array]

HERE = Path(__file__).parent
LABELS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
WEIGHT_SHAPES = {"conv": (12, 9), "hidden": (32, 3 * 3 * 12), "logits": (10, 32)}
EPOCHS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 60, 32, 3e-3, 1e-4


def forward(weights: Arrays, images: Array) -> Arrays:
    """Every activation, by tensor name."""

    def dense(name: str, x: Array) -> Array:
        return np.asarray(x @ weights[name].T + weights[f"{name}/bias"])

    patches = sliding_window_view(images[..., 0], (3, 3), axis=(1, 2)).reshape(-1, 6, 6, 9)
    conv = np.maximum(dense("conv", patches), 0)
    pool = conv.reshape(-1, 3, 2, 3, 2, 12).max(axis=(2, 4))
    flat = pool.reshape(len(images), -1)
    hidden = np.maximum(dense("hidden", flat), 0)
    logits = dense("logits", hidden)
    return {"patches": patches, "conv": conv, "pool": pool, "flat": flat, "hidden": hidden, "logits": logits}


def gradients(weights: Arrays, images: Array, labels: Array) -> Arrays:
    """Of the mean cross-entropy."""
    seen, result = forward(weights, images), {}

    def through_dense(name: str, x: Array, error: Array) -> Array:
        rows = error.reshape(-1, error.shape[-1])
        result[name], result[f"{name}/bias"] = rows.T @ x.reshape(len(rows), -1), rows.sum(axis=0)
        return np.asarray(error @ weights[name])

    odds = np.exp(seen["logits"] - seen["logits"].max(axis=1, keepdims=True))
    error = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(labels)
    error = through_dense("logits", seen["hidden"], error) * (seen["hidden"] > 0)
    error = through_dense("hidden", seen["flat"], error).reshape(seen["pool"].shape)
    error, largest = (x.repeat(2, axis=1).repeat(2, axis=2) for x in (error, seen["pool"]))
    through_dense("conv", seen["patches"], error * (seen["conv"] == largest) * (largest > 0))
    return result


def train(images: Array, labels: Array) -> Arrays:
    """Adam, with a learning rate that falls to zero."""
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, (2 / shape[1]) ** 0.5, shape) for name, shape in WEIGHT_SHAPES.items()}
    weights |= {f"{name}/bias": np.zeros(shape[0]) for name, shape in WEIGHT_SHAPES.items()}
    mean, power = ({name: np.zeros_like(array) for name, array in weights.items()} for _ in range(2))
    batches = [
        b for _ in range(EPOCHS) for b in np.array_split(rng.permutation(len(images)), len(images) // BATCH)
    ]
    for step, batch in enumerate(batches, 1):
        rate = LEARNING_RATE * (1 - step / len(batches)) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for name, gradient in gradients(weights, images[batch], labels[batch]).items():
            gradient += WEIGHT_DECAY * weights[name]
            mean[name] += 0.1 * (gradient - mean[name])
            power[name] += 0.001 * (gradient**2 - power[name])
            weights[name] -= rate * mean[name] / (np.sqrt(power[name]) + 1e-8)
    return weights


def calibrate(weights: Arrays, images: Array) -> dict[str, tuple[float, int]]:
    """Each activation's scale and zero point, from the range that it takes on `images`."""
    seen, parameters = forward(weights, images), {"image": (1 / 255, -128), "scores": (1 / 256, -128)}
    for name in WEIGHT_SHAPES:
        low, high = min(seen[name].min(), 0), max(seen[name].max(), 0)
        parameters[name] = ((high - low) / 255, round(-128 - low * 255 / (high - low)))
    return parameters | dict.fromkeys(("pool", "flat"), parameters["conv"])


def digits_model(weights: Arrays, parameters: dict[str, tuple[float, int]] | None = None) -> ModelBuilder:
    """In int8 with `parameters`, else in float32."""
    builder = ModelBuilder("Classifies 8x8 images of digits, white on black")
    graph = builder.subgraph()
    type = "int8" if parameters else "float32"

    def coding(name: str) -> dict[str, Any]:
        return dict(zip(("scale", "zero_point"), parameters[name], strict=True)) if parameters else {}

    def layer(operator: str, inputs: list[int], name: str, shape: list[int], **options: Any) -> int:
        out = graph.tensor(type, shape, name=name, **coding(name))
        graph.operator(operator, inputs, [out], **options)
        return out

    def constants(name: str, source: str, shape: tuple[int, ...]) -> list[int]:
        kernel, bias = weights[name], weights[f"{name}/bias"]
        kernel_coding: dict[str, Any] = {"type": type}
        bias_coding: dict[str, Any] = {"type": type}
        if parameters:
            scale = np.abs(kernel).max(axis=1 if name == "conv" else None, keepdims=True) / 127
            bias_scale = scale.ravel() * parameters[source][0]
            kernel, bias = np.round(kernel / scale), np.round(bias / bias_scale)
            kernel_coding, bias_coding = (
                {"type": "int8", "scale": scale},
                {"type": "int32", "scale": bias_scale},
            )
        return [
            graph.constant(kernel.reshape(shape), name=f"{name}/weights", **kernel_coding),
            graph.constant(bias, name=f"{name}/bias", **bias_coding),
        ]

    relu: dict[str, Any] = {"fused_activation_function": "RELU"}
    unit_steps: dict[str, Any] = {"padding": "VALID", "stride_w": 1, "stride_h": 1}
    halving: dict[str, Any] = {
        "padding": "VALID",
        "stride_w": 2,
        "stride_h": 2,
        "filter_width": 2,
        "filter_height": 2,
    }
    x = graph.input("image", type, [1, 8, 8, 1], **coding("image"))
    x = layer(
        "CONV_2D",
        [x, *constants("conv", "image", (12, 3, 3, 1))],
        "conv",
        [1, 6, 6, 12],
        **unit_steps,
        **relu,
    )
    x = layer("MAX_POOL_2D", [x], "pool", [1, 3, 3, 12], **halving)
    x = layer("RESHAPE", [x, graph.constant([1, 108], type="int32", name="flat/shape")], "flat", [1, 108])
    x = layer("FULLY_CONNECTED", [x, *constants("hidden", "flat", (32, 108))], "hidden", [1, 32], **relu)
    x = layer("FULLY_CONNECTED", [x, *constants("logits", "hidden", (10, 32))], "logits", [1, 10])
    graph.outputs(layer("SOFTMAX", [x], "scores", [1, 10], beta=1.0))
    return builder


def main() -> None:
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    known, held_out, known_labels, labels = train_test_split(
        images, digits.target, test_size=360, random_state=0
    )
    weights = train(known, known_labels)
    models = {"float32": digits_model(weights), "int8": digits_model(weights, calibrate(weights, known))}
    for name, builder in models.items():
        (HERE / f"digits_{name}.circle").write_bytes(builder.build("circle"))

    np.save(HERE / "digits_samples.npy", held_out[:100])
    (HERE / "digits_answers.txt").write_text("".join(f"{label}\n" for label in labels[:100]))
    (HERE / "digits_labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    seven = held_out[labels == 7][0, ..., 0]
    np.save(HERE / "seven.npy", seven)
    Image.fromarray(np.round(seven * 255).astype(np.uint8)).save(HERE / "seven.png")

    for name in models:
        interpreter = Interpreter(HERE / f"digits_{name}.circle")
        (scores,) = interpreter.run_batch(interpreter.inputs[0].quantize(held_out[:, None]))
        print(
            f"{name}: {(scores[:, 0].argmax(axis=1) == labels).sum()} of {len(labels)} held-out digits right"
        )


if __name__ == "__main__":
    main()
