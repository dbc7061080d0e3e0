"""Times `circlet golden check` of a float transformer on the CPU target that recorded it, and on another.

python -m benchmarks.goldens [OTHER_TARGET]

The model has the shapes of Whisper-tiny's encoder, and random weights. Another target adds its sums in
another order, so the check must tell rounding from a real difference in 576,000 values.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import circlet

_MELS, _FRAMES, _WIDTH, _HEADS, _LAYERS = 80, 1500, 384, 6, 4
Weights = Callable[[str, Sequence[int]], NDArray[np.float32]]
"""Gives a parameter, by its name and shape."""


def drawn_weights(last_gain: float = 1) -> Weights:
    """`last_gain` multiplies the last dense layer's weights, to make a slightly wrong model."""
    rng = np.random.default_rng(0)

    def draw(name: str, shape: Sequence[int]) -> NDArray[np.float32]:
        values = rng.standard_normal(shape, np.float32)
        if len(shape) == 1:
            return np.float32(0.1) * values + name.endswith("norm.weight")
        gain = last_gain if name == f"layers.{_LAYERS - 1}.fc2.weight" else 1
        return values * np.float32(gain / np.sqrt(np.prod(shape[1:])))

    return draw


class Encoder:
    def __init__(self, weights: Weights) -> None:
        self.weights, self.builder = weights, circlet.ModelBuilder()
        self.graph = self.builder.subgraph()
        x = self.graph.input("mels", "float32", [1, 1, 2 * _FRAMES, _MELS])
        x = self.convolution(self.convolution(x, "conv1", _MELS, 1), "conv2", _WIDTH, 2)
        x = self.node(
            "ADD", self.reshape(x, _FRAMES, _WIDTH), weights("embed_positions.weight", [_FRAMES, _WIDTH])
        )
        for name in (f"layers.{number}" for number in range(_LAYERS)):
            attended = self.attention(self.norm(x, f"{name}.self_attn_layer_norm"), f"{name}.self_attn")
            x = self.node("ADD", x, attended)
            hidden = self.dense(self.norm(x, f"{name}.final_layer_norm"), f"{name}.fc1", _WIDTH, 4 * _WIDTH)
            x = self.node("ADD", x, self.dense(self.node("GELU", hidden), f"{name}.fc2", 4 * _WIDTH, _WIDTH))
        self.graph.outputs(self.norm(x, "layer_norm"))

    def node(self, operator: str, *inputs: Any, **options: Any) -> Any:
        operands = [self.graph.constant(x) if isinstance(x, np.ndarray) else x for x in inputs]
        self.graph.operator(operator, operands, [out := self.graph.tensor("float32", [])], **options)
        return out

    def reshape(self, x: Any, *shape: int) -> Any:
        return self.node("RESHAPE", x, np.array(shape, np.int32))

    def convolution(self, x: Any, name: str, depth: int, stride: int) -> Any:
        filters = self.weights(f"{name}.weight", [_WIDTH, 1, 3, depth])
        bias = self.weights(f"{name}.bias", [_WIDTH])
        return self.node(
            "GELU", self.node("CONV_2D", x, filters, bias, padding="SAME", stride_h=1, stride_w=stride)
        )

    def dense(self, x: Any, name: str, depth: int = _WIDTH, units: int = _WIDTH) -> Any:
        matrix, bias = self.weights(f"{name}.weight", [units, depth]), self.weights(f"{name}.bias", [units])
        return self.node("FULLY_CONNECTED", x, matrix, bias)

    def norm(self, x: Any, name: str) -> Any:
        last = np.array([-1], np.int32)
        centred = self.node("SUB", x, self.node("MEAN", x, last, keep_dims=True))
        variance = self.node("MEAN", self.node("SQUARE", centred), last, keep_dims=True)
        unit = self.node(
            "MUL", centred, self.node("RSQRT", self.node("ADD", variance, np.array(1e-5, np.float32)))
        )
        scaled = self.node("MUL", unit, self.weights(f"{name}.weight", [_WIDTH]))
        return self.node("ADD", scaled, self.weights(f"{name}.bias", [_WIDTH]))

    def attention(self, x: Any, name: str) -> Any:
        swap = np.array([1, 0, 2], np.int32)
        query, key, value = (
            self.node(
                "TRANSPOSE", self.reshape(self.dense(x, f"{name}.{part}_proj"), _FRAMES, _HEADS, -1), swap
            )
            for part in "qkv"
        )
        scores = self.node("BATCH_MATMUL", query, key, adj_y=True)
        mixed = self.node("BATCH_MATMUL", self.node("SOFTMAX", scores, beta=(_WIDTH / _HEADS) ** -0.5), value)
        return self.dense(
            self.reshape(self.node("TRANSPOSE", mixed, swap), _FRAMES, _WIDTH), f"{name}.out_proj"
        )


def _timed(folder: str, target: str | None, *words: str) -> tuple[float, int]:
    """The seconds and exit status of a `circlet golden` command."""
    environment = os.environ | ({"CIRCLET_TARGET": target} if target else {})
    command, started = [sys.executable, "-m", "circlet", "golden", *words], time.perf_counter()
    status = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL).returncode
    return time.perf_counter() - started, status


def main(other: str = "avx2") -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, gain in (("right", 1), ("wrong", 1.001)):
            Path(folder, name).write_bytes(Encoder(drawn_weights(gain)).builder.build())
        _timed(folder, None, "record", "right", "--random", "1", "-o", "golden.npz")
        print(f"{'model':<8}{'target':<12}{'status':>6}{'first':>10}{'later':>10}{'ratio':>7}")
        for model in ("right", "wrong"):
            # The targets take turns, so that a busy machine slows both alike.
            rounds = [
                [_timed(folder, t, "check", model, "golden.npz") for t in (None, other)] for _ in range(3)
            ]
            base = min(turns[0][0] for turns in rounds[1:])
            for target, ((first, status), *rest) in zip(
                ("recording", other), zip(*rounds, strict=True), strict=True
            ):
                later = min(rest)[0]
                print(f"{model:<8}{target:<12}{status:>6}{first:>8.2f} s{later:>8.2f} s{later / base:>7.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
