"""Whole random graphs, where fusion and buffer sharing act across nodes. GRAPH_SEEDS=500 hunts longer."""

import os

import numpy as np
import pytest

import circlet
from tests.support import peers
from tests.support.models import PALS, assert_outputs, assert_same, random_quantization, random_values, seeded

SEEDS = range(int(os.environ.get("GRAPH_SEEDS", "10")))


class RandomGraph:
    """Images of one type flow through random layers, which may branch off any recent one."""

    def __init__(self, rng, type):
        self.rng, self.type = rng, type
        self.builder = circlet.ModelBuilder()
        self.graph = self.builder.subgraph()
        shape, codes = (1, *rng.integers(3, 9, 2).tolist(), self.channels()), self.fresh_codes()
        self.images = {self.graph.input("x", type, shape, **codes): (shape, codes)}
        self.steps = [[random_values(rng, type, shape)] for _ in range(2)]
        layers = [self.convolve, self.convolve, self.combine, self.rectify, self.pool, self.move, self.join]
        for _ in range(10):
            x = self.pick(list(self.images)[-3:])
            self.pick(layers)(x, *self.images[x])
        self.graph.outputs(max(self.images), self.pick(list(self.images)[1:-1]))
        self.model = self.builder.build("tflite")

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def channels(self):
        return self.pick([1, 3, 8, 17])

    def fresh_codes(self):
        return random_quantization(self.rng, self.type, span=(4, 12))

    def add(self, name, inputs, shape, codes, **options):
        self.images[out := self.graph.tensor(self.type, shape, **codes)] = tuple(shape), codes
        self.graph.operator(name, inputs, [out], **options)

    def window(self, shape, channels):
        stride = self.pick([1, 1, 2])
        out = (1, -(-shape[1] // stride), -(-shape[2] // stride), channels)
        return out, {"padding": "SAME", "stride_h": stride, "stride_w": stride}

    def convolve(self, x, shape, codes):
        is_depthwise, size = self.pick([False, True]), self.pick([1, 3])
        out, options = self.window(shape, shape[3] if is_depthwise else self.channels())
        filters = (1 if is_depthwise else out[3], size, size, shape[3])
        values, biases = self.rng.integers(-127, 128, filters), self.rng.integers(-999, 999, out[3])
        scales = self.rng.uniform(0.5, 1.5, out[3]) / (70 * size * (1 if is_depthwise else shape[3] ** 0.5))
        if codes:
            weights = self.graph.constant(values, type="int8", scale=scales, axis=3 * is_depthwise)
            wide = "int32" if self.type == "int8" else "int64"
            bias = self.graph.constant(biases, type=wide, scale=scales * codes["scale"])
        else:
            weights, bias = (self.graph.constant(np.float32(v * scales[0] / 4)) for v in (values, biases))
        options["fused_activation_function"] = self.pick(["NONE", "RELU", "RELU6"])
        if is_depthwise:
            options["depth_multiplier"] = 1
        name = "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D"
        self.add(name, [x, weights, bias], out, self.fresh_codes(), **options)

    def combine(self, x, shape, codes):
        other = self.pick([index for index, (found, _) in self.images.items() if found == shape])
        self.add(self.pick(["ADD", "SUB", "MUL"]), [x, other], shape, self.fresh_codes())

    def rectify(self, x, shape, codes):
        name, options = self.pick([("RELU", {}), ("LEAKY_RELU", {"alpha": 0.2})])
        self.add(name, [x], shape, self.fresh_codes(), **options)

    def pool(self, x, shape, codes):
        out, options = self.window(shape, shape[3])
        name = self.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
        self.add(name, [x], out, codes, filter_height=2, filter_width=3, **options)

    def move(self, x, shape, codes):
        _, height, width, channels = shape
        name, argument, out = self.pick(
            [
                ("PAD", [[0, 0], [1, 0], [1, 1], [0, 0]], (1, height + 1, width + 2, channels)),
                ("TRANSPOSE", [0, 2, 1, 3], (1, width, height, channels)),
                ("TRANSPOSE", [0, 3, 1, 2], (1, channels, height, width)),
                ("RESHAPE", [1, width, height, channels], (1, width, height, channels)),
            ]
        )
        self.add(name, [x, self.graph.constant(argument, type="int32")], out, codes)

    def join(self, x, shape, codes):
        other = self.pick([index for index, found in self.images.items() if found == (shape, codes)])
        axis = self.pick([1, 3])
        out = [2 * size if i == axis else size for i, size in enumerate(shape)]
        self.add("CONCATENATION", [other, x], out, codes, axis=axis)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("type", ["int8", "int16", "float32"])
def test_both_pals_match_tflm(type, seed):
    case = RandomGraph(seeded(type, seed), type)
    # Float sums are added in another order, and ten layers compound that.
    tolerance = {"atol": 1e-4, "rtol": 1e-4} if type == "float32" else {}
    assert_outputs(case.model, case.steps, peers.tflm(case.model, case.steps), **tolerance)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_every_traced_tensor_agrees_between_the_pals(seed):
    case = RandomGraph(seeded("trace", seed), "int8")
    reference, native = (circlet.Interpreter(case.model, pal) for pal in PALS)
    expected, found = reference.trace(*case.steps[0]), native.trace(*case.steps[0])
    assert_same(list(found.values()), list(expected.values()))
    assert_same(native.run(*case.steps[0]), found.outputs)
    assert list(found) == list(case.images)[1:]
