"""Random weighted layers in each combination of types, with outputs that seldom saturate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests.support.models import code_range, const, random_feed, random_quantization, random_values, result


class Types(NamedTuple):
    x: str
    weights: str
    bias: str | None
    per_channel: bool = False

    def __str__(self):
        return f"{self.x}-{self.weights}-{self.bias}{'-per-channel' * self.per_channel}"

    @property
    def tolerance(self):
        """Floats are summed in another order than the peer's."""
        return {"atol": 5e-5, "rtol": 1e-5} if self.x == "float32" else {}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def channel_count(rng):
    """Often just under, at or over a vector's length."""
    return pick(rng, 1, 2, 3, 4, 7, 15, 16, 17, 35)


def random_layer(rng, types, x_shape, weights_shape, axis, out_shape, depth):
    """(x, weights, bias, output), with channels along `axis` of the weights and `depth` products in a sum."""
    channels = weights_shape[axis]
    x = random_feed(rng, types.x, x_shape)
    if types.weights.startswith("float"):
        weights = const(random_values(rng, types.weights, weights_shape) / np.float16(np.sqrt(depth)))
    else:
        low, high = code_range(types.weights)
        count = channels if types.per_channel else 1
        scale = (rng.uniform(2, 4, count) / (high - low) / np.sqrt(depth)).astype(np.float32)
        zero_point = rng.integers(high // 4, high, count) if low == 0 else 0
        codes = random_values(rng, types.weights, weights_shape, max(low, -high), high)
        weights = const(codes, types.weights, scale=scale, zero_point=zero_point, axis=axis)
    if types.x == "float32":
        bias = types.bias and const(random_values(rng, types.bias, [channels]))
        return x, weights, bias, result("float32", out_shape)
    span = float(x.details["scale"]) * np.ptp(code_range(types.x))
    bias_scale = x.details["scale"] * weights.details["scale"]
    most = min(int(span / 4 / bias_scale.max()), code_range(types.bias or "int32")[1])
    bias = types.bias and const(random_values(rng, types.bias, [channels], -most, most), scale=bias_scale)
    return x, weights, bias, result(types.x, out_shape, **random_quantization(rng, types.x, (span, 3 * span)))


def real(operand):
    """What an operand's elements stand for, as a float32 operand."""
    values = operand.values.astype(np.float64)
    if "scale" in operand.details:
        shape = (-1, *(1,) * (values.ndim - 1 - operand.details.get("axis", 0)))
        scale, zero = (np.reshape(operand.details.get(key, 0), shape) for key in ("scale", "zero_point"))
        values = (values - zero) * scale
    return replace(operand, type="float32", details={}, values=values.astype(np.float32))


def nearest_codes(values, out):
    codes = np.rint(values.astype(np.float64) / out.details["scale"]) + out.details["zero_point"]
    return np.clip(codes, *code_range(out.type)).astype(out.type)


def random_window(rng, names="hw", dilates=True):
    """Options for sliding a window, the filter's and the input's size along each axis, and the output's."""
    options, taps, sizes, counts = {"padding": pick(rng, "SAME", "VALID")}, [], [], []
    for name in names:
        stride, dilation = pick(rng, 1, 1, 2, 3, 5), pick(rng, 1, 1, 2, 3, 6) if dilates else 1
        options[f"stride_{name}"] = stride
        if dilates:
            options[f"dilation_{name}_factor"] = dilation
        taps.append(pick(rng, 1, 2, 3, 3, 5) if len(names) == 2 else pick(rng, 1, 2, 3))
        starts = int(rng.integers(1, 12 if len(names) == 2 else 6))
        sizes.append(starts if options["padding"] == "SAME" else starts + (taps[-1] - 1) * dilation)
        counts.append(-(-starts // stride))
    return options, taps, sizes, counts


def random_activation(rng):
    return {"fused_activation_function": pick(rng, "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")}
