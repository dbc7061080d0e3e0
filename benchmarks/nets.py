"""Random int8 networks of 1 to 15 million multiply-adds, so that there are always some that nobody tuned to.

They have odd channel counts, 1-D and 5x5 kernels, residuals, concatenation and pooling.
"""

import math

import numpy as np

from circlet import ModelBuilder

SCALE = 0.05


class Net:
    """Tracks each tensor's shape, and the multiply-adds so far."""

    def __init__(self, rng, shape):
        self.rng, self.builder = rng, ModelBuilder()
        self.graph = self.builder.subgraph()
        self.input = self.graph.input("x", "int8", shape, scale=SCALE, zero_point=3)
        self.shapes, self.multiply_adds = {self.input: list(shape)}, 0

    def operator(self, name, inputs, shape, scale=SCALE, zero_point=-128, **options):
        out = self.graph.tensor("int8", shape, scale=scale, zero_point=zero_point)
        self.graph.operator(name, inputs, [out], **options)
        self.shapes[out] = list(shape)
        return out

    def weights(self, shape, axis):
        channels = shape[axis]
        scales = self.rng.uniform(0.5, 1.5, channels) / (60 * math.sqrt(math.prod(shape) / channels))
        codes = self.rng.integers(-127, 128, shape, np.int8)
        bias, zeros = self.rng.integers(-500, 500, channels, np.int32), [0] * channels
        return [
            self.graph.constant(codes, scale=scales, zero_point=zeros, axis=axis),
            self.graph.constant(bias, scale=scales * SCALE, zero_point=zeros),
        ]

    def window(self, x, stride):
        _, height, width, channels = self.shapes[x]
        options = {"stride_h": stride if height > 1 else 1, "stride_w": stride, "padding": "SAME"}
        return [1, -(-height // stride), -(-width // stride), channels], options

    def kernel(self, x, size):
        return [size if self.shapes[x][1] > 1 else 1, size]

    def conv(self, x, channels, size, stride=1, activation="RELU"):
        shape, options = self.window(x, stride)
        kernel = [*self.kernel(x, size), shape[3]]
        self.multiply_adds += math.prod(shape[:3]) * channels * math.prod(kernel)
        options |= {
            "fused_activation_function": activation,
            "zero_point": -128 if activation == "RELU" else 5,
        }
        return self.operator(
            "CONV_2D", [x, *self.weights([channels, *kernel], 0)], [*shape[:3], channels], **options
        )

    def depthwise(self, x, size, stride=1):
        shape, options = self.window(x, stride)
        kernel = self.kernel(x, size)
        self.multiply_adds += math.prod(shape) * math.prod(kernel)
        options |= {"fused_activation_function": "RELU", "depth_multiplier": 1}
        return self.operator(
            "DEPTHWISE_CONV_2D", [x, *self.weights([1, *kernel, shape[3]], 3)], shape, **options
        )

    def pool(self, x, size=None, name=None):
        shape, options = self.window(x, 2)
        height, width = self.kernel(x, size or int(self.rng.choice([2, 3])))
        name = name or str(self.rng.choice(["MAX_POOL_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"]))
        return self.operator(name, [x], shape, filter_height=height, filter_width=width, **options)

    def block(self, x, channels):
        size, shape = int(self.rng.choice([3, 3, 5])), self.shapes[x]
        match self.rng.integers(4):
            case 0:
                return self.conv(x, channels, size)
            case 1:
                return self.conv(self.depthwise(x, size), channels, 1)
            case 2:
                branches = [self.conv(x, channels // 2, 1), self.conv(x, channels - channels // 2, size)]
                return self.operator("CONCATENATION", branches, [*shape[:3], channels], axis=3)
        branch = self.conv(self.conv(x, channels, 1), shape[3], size, activation="NONE")
        return self.operator("ADD", [x, branch], shape, fused_activation_function="RELU")

    def classify(self, x, classes):
        channels = self.shapes[x][3]
        x = self.operator("MEAN", [x, self.graph.constant(np.array([1, 2], np.int32))], [1, channels])
        x = self.operator(
            "FULLY_CONNECTED", [x, *self.weights([classes, channels], 0)], [1, classes], zero_point=0
        )
        self.graph.outputs(self.operator("SOFTMAX", [x], [1, classes], scale=1 / 256, beta=1.0))


def plain_stacks():
    """By name, a tflite file and an input: nothing but dense convolutions and pools, where peers do best."""
    rng, stacks = np.random.default_rng(0), {}
    for name, shape, stages in (
        ("3x3 stack", [1, 96, 96, 3], [(32, [3, 3]), (64, [3, 3]), (128, [3, 3])]),
        ("1-D stack", [1, 1, 1024, 6], [(32, [7]), (64, [5]), (64, [5]), (128, [3]), (128, [3])]),
    ):
        net = Net(rng, shape)
        x = net.input
        for channels, sizes in stages:
            for size in sizes:
                x = net.conv(x, channels, size)
            x = net.pool(x, 2, "MAX_POOL_2D")
        net.classify(x, 10)
        stacks[name] = net.builder.build("tflite"), rng.integers(-128, 128, shape, np.int8)
    return stacks


def float_stacks():
    """The same in float32, with one stack of pointwise layers that are pruned to a quarter."""
    rng, stacks = np.random.default_rng(0), {}
    for name, shape, taps, stages, density in (
        ("3x3 stack", [1, 96, 96, 3], (3, 3), [32, 64, 128], 1),
        ("wide 3x3 stack", [1, 56, 56, 64], (3, 3), [128, 256, 512], 1),
        ("1-D stack", [1, 1, 1024, 32], (1, 3), [64, 128], 1),
        ("pruned stack", [1, 56, 56, 64], (1, 1), [128, 256, 512], 0.25),
    ):
        builder, (_, height, width, depth) = ModelBuilder(), shape
        graph = builder.subgraph()
        x = graph.input("x", "float32", shape)
        for channels in stages:
            for _ in range(2):
                size, y = (channels, *taps, depth), graph.tensor("float32", [1, height, width, channels])
                weights = rng.normal(0, math.sqrt(2 / density / math.prod(size[1:])), size)
                constants = weights * (rng.random(size) < density), rng.normal(0, 0.1, channels)
                inputs = [x, *(graph.constant(np.float32(each)) for each in constants)]
                options = {"padding": "SAME", "fused_activation_function": "RELU"}
                graph.operator("CONV_2D", inputs, [y], stride_h=1, stride_w=1, **options)
                x, depth = y, channels
            height, width = -(-height // 2), width // 2
            x = graph.tensor("float32", [1, height, width, depth])
            window = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2, "padding": "SAME"}
            graph.operator("MAX_POOL_2D", [y], [x], **window)
        graph.outputs(x)
        stacks[name] = builder.build("tflite"), rng.random(shape, np.float32)
    return stacks


def random_net(seed):
    """A tflite file and an input for it. Every third seed gives a 1-D network."""
    rng = np.random.default_rng(seed)
    while True:
        side = rng.integers(24, 100, 2).tolist()
        shape = (
            [1, 1, side[0] * 8, int(rng.integers(1, 14))]
            if seed % 3 == 2
            else [1, *side, int(rng.choice([1, 3]))]
        )
        net, channels = Net(rng, shape), int(rng.integers(5, 25))
        x = net.conv(net.input, channels, int(rng.choice([3, 5])), int(rng.integers(1, 3)))
        for _ in range(rng.integers(3, 6)):
            if rng.random() < 0.7:
                x = net.pool(x) if rng.random() < 0.6 else net.depthwise(x, 3, 2)
            channels = int(channels * rng.uniform(1.1, 1.9))
            x = net.block(x, channels)
        net.classify(x, int(rng.integers(2, 36)))
        if 1e6 <= net.multiply_adds <= 15e6:
            return net.builder.build("tflite"), rng.integers(-128, 128, shape, np.int8)
