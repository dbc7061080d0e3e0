"""Grows valid graphs at random, in the patterns that the native PAL fuses and lays out for itself.

Every tensor has rank 4 and keeps the batch on axis 0. Declared shapes are right, as TFLite Micro needs.
"""

from typing import NamedTuple

import numpy as np

import circlet
from fuzz.mutation import pick
from tests.support.models import code_range, random_quantization, random_values

_CHANNELS = [1, 2, 3, 3, 4, 5, 8, 8, 15, 16, 16, 17, 24, 32, 33, 64, 70]
_LARGEST_TENSOR = 20_000
_SIGMOID_OUTPUTS = {
    ("LOGISTIC", "int8"): (2**-8, -128),
    ("LOGISTIC", "uint8"): (2**-8, 0),
    ("TANH", "int8"): (2**-7, 0),
    ("TANH", "uint8"): (2**-7, 128),
}


class Tensor(NamedTuple):
    index: int
    type: str
    shape: tuple
    quantization: dict
    is_exact: bool = True
    """No float sum lies behind it, so every PAL gives the same bits."""


def random_graph(rng, types, is_dynamic=False, layers=None):
    """A model, its inputs and its outputs. With integer `types` alone, TFLite Micro's operators suffice."""
    builder = circlet.ModelBuilder()
    graph = _Grower(rng, builder, types)
    shape = (pick(rng, [1, 1, 2]), *rng.integers(1, 14, 2).tolist(), pick(rng, _CHANNELS))
    signature = [-1, *pick(rng, [shape[1:3], (-1, -1)]), shape[3]] if is_dynamic else None
    inputs = []
    for _ in range(pick(rng, [1, 1, 2])):
        type = pick(rng, types)
        inputs.append(graph.input(Tensor(0, type, shape, graph.scaled(type)), signature=signature))
    graph.grow(layers or rng.integers(2, 14))
    outputs = [graph.pool[-1], *(pick(rng, graph.pool) for _ in range(rng.integers(3)))]
    graph.returns(*outputs)
    return builder.build("tflite"), inputs, outputs


class _Grower:
    def __init__(self, rng, builder, types, depth=0):
        self.rng, self.builder, self.types, self.depth = rng, builder, types, depth
        self.graph, self.pool = builder.subgraph(), []

    def pick(self, *choices):
        return pick(self.rng, choices)

    def scaled(self, type):
        quantization = random_quantization(self.rng, type, (4, 16))
        if type in ("int8", "uint8"):  # near the middle, so that values seldom saturate
            quantization["zero_point"] = sum(code_range(type)) // 2 + self.pick(0, -60, 1, 37, -127)
        return quantization

    def input(self, like, **details):
        index = self.graph.input(f"in{len(self.pool)}", like.type, like.shape, **like.quantization, **details)
        self.pool.append(like._replace(index=index))
        return self.pool[-1]

    def returns(self, *tensors):
        self.graph.outputs(*(tensor.index for tensor in tensors))
        return self.graph.index

    def grow(self, steps):
        for _ in range(steps):
            x = self.pick(self.pool[-1], self.pool[-1], self.pick(*self.pool))
            y = self.pick(*_LAYERS)(self, x)
            if y is not None and np.prod(y.shape) <= _LARGEST_TENSOR:
                self.pool.append(y)

    def declare(self, like):
        return like._replace(index=self.graph.tensor(like.type, like.shape, **like.quantization))

    def emit(self, name, operands, like, **options):
        """One node. Operands that are no tensors become int32 constants."""
        tensors = [x if isinstance(x, Tensor) else self.constant(np.int32(x)) for x in operands]
        out = self.declare(like._replace(is_exact=like.is_exact and all(x.is_exact for x in tensors)))
        self.graph.operator(name, [x.index for x in tensors], [out.index], **options)
        return out

    def constant(self, values, **quantization):
        index = self.graph.constant(values, **quantization)
        return Tensor(index, values.dtype.name, values.shape, quantization)

    def like(self, x, shape=None, is_rescaled=False, sums=False):
        return x._replace(
            shape=tuple(map(int, x.shape if shape is None else shape)),
            quantization=self.scaled(x.type) if is_rescaled else x.quantization,
            is_exact=x.is_exact and not (sums and x.type == "float32"),
        )

    def activation(self):
        return {"fused_activation_function": self.pick("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")}

    def partner(self, x, suits):
        """A tensor of the type of `x`, which may be `x` itself, quantized alike."""
        other = self.pick(*[y for y in self.pool if y.type == x.type and suits(y.shape)], x)
        if other.quantization == x.quantization:
            return other
        return self.emit("QUANTIZE", [other], self.like(x, other.shape))

    def window(self, x, taps, channels, dilation=(1, 1)):
        """The output's shape, and options."""
        strides = self.pick((1, 1), (1, 1), (2, 2), (1, 2), (3, 1))
        reach = (np.array(taps) - 1) * dilation + 1
        padding = self.pick("SAME", "VALID") if all(reach <= x.shape[1:3]) else "SAME"
        sizes = -(-(np.array(x.shape[1:3]) - (padding == "VALID") * (reach - 1)) // strides)
        options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1], **self.activation()}
        return (x.shape[0], *sizes, channels), options

    def weights(self, x, shape, axis):
        channels, gain = shape[axis], (np.prod(shape) / shape[axis]) ** -0.5
        if x.type == "float32":
            values = (
                random_values(self.rng, x.type, shape, -gain, gain),
                random_values(self.rng, x.type, channels),
            )
            return [self.constant(array) for array in values]
        is_unsigned = x.type == "uint8"
        scale = self.rng.uniform(0.5, 1.5, 1 if is_unsigned or len(shape) == 2 else channels) * gain / 127
        codes = random_values(
            self.rng, "uint8" if is_unsigned else "int8", shape, None if is_unsigned else -127
        )
        bias = random_values(self.rng, "int64" if x.type == "int16" else "int32", channels)
        return [
            self.constant(codes, scale=scale, zero_point=120 * is_unsigned, axis=axis),
            self.constant(bias, scale=scale * x.quantization["scale"]),
        ]

    def convolution(self, x):
        taps, dilation = self.pick((1, 1), (1, 1), (3, 3), (3, 3), (1, 4), (5, 2)), self.pick(1, 1, 1, 2)
        if is_depthwise := self.rng.random() < 0.4:
            options = {"depth_multiplier": self.pick(1, 1, 1, 2)}
            channels = x.shape[3] * options["depth_multiplier"]
            weights = self.weights(x, (1, *taps, channels), 3)
        else:
            options, channels = {}, self.pick(*_CHANNELS)
            weights = self.weights(x, (channels, *taps, x.shape[3]), 0)
        shape, window = self.window(x, taps, channels, dilation)
        options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation, **window}
        name = "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D"
        return self.emit(name, [x, *weights], self.like(x, shape, True, sums=True), **options)

    def transposed_convolution(self, x):
        stride, channels = self.pick(1, 2), self.pick(*_CHANNELS)
        shape = (x.shape[0], x.shape[1] * stride, x.shape[2] * stride, channels)
        weights, bias = self.weights(x, (channels, self.pick(2, 3), self.pick(1, 3), x.shape[3]), 0)
        out, options = self.like(x, shape, True, sums=True), {"stride_h": stride, "stride_w": stride}
        return self.emit("TRANSPOSE_CONV", [shape, weights, x, bias], out, padding="SAME", **options)

    def fully_connected(self, x):
        units = self.pick(*_CHANNELS)
        out, weights = (
            self.like(x, (*x.shape[:3], units), True, sums=True),
            self.weights(x, (units, x.shape[3]), 0),
        )
        return self.emit("FULLY_CONNECTED", [x, *weights], out, keep_num_dims=True, **self.activation())

    def matrix_product(self, x):
        if x.type != "uint8":
            y = self.partner(x, lambda shape: shape[:2] + shape[3:] == x.shape[:2] + x.shape[3:])
            out = self.like(x, (*x.shape[:3], y.shape[2]), True, sums=True)
            return self.emit("BATCH_MATMUL", [x, y], out, adj_y=True)
        return None

    def pool_2d(self, x):
        name, taps = self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), self.pick((2, 2), (3, 3), (1, 5), (7, 7))
        shape, options = self.window(x, taps, x.shape[3])
        out = self.like(x, shape, sums=name != "MAX_POOL_2D")
        return self.emit(name, [x], out, filter_height=taps[0], filter_width=taps[1], **options)

    def reduction(self, x):
        name, axes = self.pick("MEAN", "SUM", "REDUCE_MAX"), self.pick([1, 2], [1, 2], [3], [1], [2, 3])
        shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
        out = self.like(x, shape, name != "REDUCE_MAX", sums=name != "REDUCE_MAX")
        return self.emit(name, [x, axes], out, keep_dims=True)

    def binary(self, x):
        def fits(shape):
            return all(a in (1, b) for a, b in zip(shape, x.shape, strict=True))

        name = self.pick("ADD", "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
        if name in ("MAXIMUM", "MINIMUM"):
            return self.emit(name, [x, self.partner(x, fits)], x)
        others = [y for y in self.pool if y.type == x.type and fits(y.shape)]
        if self.rng.random() < 0.3 or not others:
            values = random_values(self.rng, x.type, self.pick((1,), x.shape[3:], (x.shape[2], 1)))
            others = [self.constant(values, **self.scaled(x.type))]
        operands = [x, self.pick(*others)][:: self.pick(1, -1)]
        return self.emit(name, operands, self.like(x, is_rescaled=True), **self.activation())

    def unary(self, x):
        name = self.pick("RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH", "HARD_SWISH", "SOFTMAX")
        options = {"LEAKY_RELU": {"alpha": 0.2}, "SOFTMAX": {"beta": 1.0}}.get(name, {})
        out = self.like(x, is_rescaled=name == "LEAKY_RELU", sums=name == "SOFTMAX")
        if name in ("LOGISTIC", "TANH", "SOFTMAX") and x.quantization:
            scale, zero_point = _SIGMOID_OUTPUTS.get(
                (name.replace("SOFTMAX", "LOGISTIC"), x.type), (2**-15, 0)
            )
            out = out._replace(quantization={"scale": scale, "zero_point": zero_point})
        return None if (name, x.type) == ("HARD_SWISH", "int16") else self.emit(name, [x], out, **options)

    def convert(self, x):
        type = self.pick(*self.types)
        if not x.is_exact or type == x.type == "float32" or {type, x.type} == {"uint8", "int16"}:
            return None
        out = Tensor(0, type, x.shape, self.scaled(type))
        return self.emit("DEQUANTIZE" if type == "float32" else "QUANTIZE", [x], out)

    def choose(self, x):
        y = self.partner(x, lambda shape: shape == x.shape)
        if x.type != "int16" and x.is_exact and y.is_exact:
            is_less = self.emit("LESS", [x, y], Tensor(0, "bool", x.shape, {}))
            return self.emit("SELECT_V2", [is_less, self.reverse(y), x], x)
        return None

    def transpose(self, x, order=None):
        order = order or [0, *self.rng.permutation([1, 2, 3])]
        return self.emit("TRANSPOSE", [x, order], self.like(x, [x.shape[axis] for axis in order]))

    def channels_first(self, x):
        """As PyTorch's exporters write a layer."""
        y = self.transpose(x, [0, 2, 3, 1])
        y = self.pick(self.convolution, self.pool_2d)(self.pick(self.border, lambda y: y)(y))
        return self.transpose(y, [0, 3, 1, 2])

    def pad(self, x, axes=(1, 2, 3)):
        name = self.pick("PAD", "PAD", "PADV2", "MIRROR_PAD")
        pairs = self.rng.integers(0, 3, (4, 2)) * np.isin(range(4), axes)[:, None]
        extra, options = [], {}
        if name == "MIRROR_PAD":
            pairs, options = np.minimum(pairs, np.array(x.shape)[:, None] - 1), {"mode": "REFLECT"}
        elif name == "PADV2":
            extra = [self.constant(random_values(self.rng, x.type, 1), **x.quantization)]
        return self.emit(name, [x, pairs, *extra], self.like(x, x.shape + pairs.sum(1)), **options)

    def border(self, x):
        return self.pad(x, (1, 2))

    def padded_convolution(self, x):
        self.pool.append(self.border(x))
        return self.convolution(self.pool[-1])

    def concatenate(self, x):
        axis = self.pick(1, 2, 3, 3, 3)

        def suits(shape):
            return np.array_equal(np.delete(shape, axis), np.delete(x.shape, axis))

        parts = [x, *(self.partner(x, suits) for _ in range(self.pick(1, 1, 2)))][:: self.pick(1, -1)]
        shape = list(x.shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.emit("CONCATENATION", parts, self.like(x, shape), axis=axis)

    def split(self, x):
        axis = self.pick(1, 2, 3)
        if x.shape[axis] % 2:
            return None
        shape = [extent // 2 if at == axis else extent for at, extent in enumerate(x.shape)]
        halves = [self.declare(self.like(x, shape)) for _ in range(2)]
        operands = [self.graph.constant(np.int32(axis)), x.index]
        self.graph.operator("SPLIT", operands, [half.index for half in halves], num_splits=2)
        self.pool.append(halves[0])
        return halves[1]

    def strided_slice(self, x):
        starts = [0, *(self.pick(0, int(self.rng.integers(extent))) for extent in x.shape[1:])]
        steps = [1, *(self.pick(1, 1, 2, 3, -1) for _ in range(3))]
        shape = [len(range(n)[start::step]) for n, start, step in zip(x.shape, starts, steps, strict=True)]
        return self.emit("STRIDED_SLICE", [x, starts, [0] * 4, steps], self.like(x, shape), end_mask=15)

    def reshape(self, x):
        batch, height, width, channels = x.shape
        image = self.pick(
            (1, height * width, channels), (height, 1, width * channels), self.rng.permutation(x.shape[1:])
        )
        return self.emit("RESHAPE", [x, [-1, *image]], self.like(x, (batch, *image)))

    def reverse(self, x):
        return self.emit("REVERSE_V2", [x, [self.pick(1, 2, 3)]], x)

    def gather(self, x):
        axis = self.pick(1, 2, 3)
        indices = self.rng.integers(x.shape[axis], size=self.pick(1, 3, 17))
        shape = [len(indices) if at == axis else extent for at, extent in enumerate(x.shape)]
        return self.emit("GATHER", [x, indices], self.like(x, shape), axis=axis)

    def resize(self, x):
        size = [self.pick(2 * extent, int(self.rng.integers(1, 12))) for extent in x.shape[1:3]]
        return self.emit("RESIZE_NEAREST_NEIGHBOR", [x, size], self.like(x, (x.shape[0], *size, x.shape[3])))

    def depth_to_space(self, x):
        if x.shape[3] % 4 == 0:
            return self.emit(
                "DEPTH_TO_SPACE", [x], self.like(x, np.array(x.shape) * [4, 8, 8, 1] // 4), block_size=2
            )
        return None

    def function(self, arguments):
        inner = _Grower(self.rng, self.builder, self.types, self.depth + 1)
        return inner, [inner.input(argument) for argument in arguments]

    def changed(self, x):
        """Something like `x`, at the end of a few random layers."""
        self.pool = [tensor for tensor in self.pool if len(tensor.shape) == 4]
        self.grow(self.rng.integers(1, 5))
        return self.partner(x, lambda shape: shape == x.shape)

    def loop(self, x):
        if self.depth > 1:
            return None
        x = self.like(x, sums=True)
        carried = [self.constant(np.zeros(1, np.int32)), x, self.partner(x, lambda shape: shape == x.shape)]
        carried[2] = self.like(carried[2], sums=True)
        test, (count, *_) = self.function(carried)
        test.returns(test.emit("LESS", [count, [self.rng.integers(4)]], Tensor(0, "bool", (1,), {})))
        body, (count, a, b) = self.function(carried)
        body.returns(body.emit("ADD", [count, [1]], count), body.changed(a), self.pick(a, b))
        outputs = [self.declare(tensor) for tensor in carried]
        sides = ([tensor.index for tensor in side] for side in (carried, outputs))
        self.graph.operator(
            "WHILE", *sides, cond_subgraph_index=test.graph.index, body_subgraph_index=body.graph.index
        )
        self.pool.append(outputs[2])
        return outputs[1]

    def branch(self, x):
        if self.depth > 1 or not x.is_exact or x.type == "int16":
            return None
        a, b = (
            self.emit("SLICE", [y, [0] * 4, [1] * 4], self.like(x, [1] * 4)) for y in (x, self.reverse(x))
        )
        indices = {}
        for role in ("then", "else"):
            inner, (y,) = self.function([x])
            indices[f"{role}_subgraph_index"] = inner.returns(inner.changed(y))
        is_less = self.emit("LESS", [a, b], Tensor(0, "bool", (1,) * 4, {}))
        return self.emit("IF", [is_less, x], self.like(x, sums=True), **indices)

    def delay(self, x):
        """What `x` was in the previous call."""
        if "float32" not in self.types:
            return None
        name = f"{self.graph.index}/{x.index}"
        handle = self.emit("VAR_HANDLE", [], Tensor(0, "resource", (), {}), shared_name=name)
        before = self.emit("READ_VARIABLE", [handle], x)
        self.graph.operator("ASSIGN_VARIABLE", [handle.index, x.index], [])
        return before


_LAYERS = [
    *[_Grower.convolution, _Grower.binary] * 4,
    *[_Grower.unary, _Grower.convert, _Grower.concatenate, _Grower.channels_first] * 2,
    *[
        _Grower.padded_convolution,
        _Grower.transposed_convolution,
        _Grower.fully_connected,
        _Grower.matrix_product,
    ],
    *[_Grower.pool_2d, _Grower.reduction, _Grower.choose, _Grower.transpose, _Grower.pad, _Grower.split],
    *[_Grower.strided_slice, _Grower.reshape, _Grower.reverse, _Grower.gather, _Grower.resize],
    *[_Grower.depth_to_space, _Grower.loop, _Grower.branch, _Grower.delay],
]
