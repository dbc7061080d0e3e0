"""Random float networks with branches, reshapes and several outputs, for tests of memory plans."""

import math

import numpy as np

import circlet


def random_network(rng, nodes=14):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    shapes = {graph.input("x", "float32", [2, 12]): (2, 12)}

    def add(name, inputs, shape, **options):
        shapes[out := graph.tensor("float32", shape)] = shape
        graph.operator(name, inputs, [out], **options)

    for _ in range(nodes):
        x = int(rng.choice(list(shapes)[-4:]))
        shape, kind = shapes[x], rng.integers(4)
        if kind == 0:
            add(str(rng.choice(["ABS", "NEG", "TANH", "RELU"])), [x], shape)
        elif kind == 1:
            others = [index for index, other in shapes.items() if other in (shape, (1, shape[1]))]
            add(
                str(rng.choice(["ADD", "SUB", "MAXIMUM"])),
                rng.permutation([x, rng.choice(others)]).tolist(),
                shape,
            )
        elif kind == 2:
            rows = int(rng.integers(1, 3))
            target = (rows, math.prod(shape) // rows)
            add("RESHAPE", [x, graph.constant(target, type="int32")], target)
        else:
            width = int(rng.choice([4, 12, 24, 40]))
            weights = graph.constant(rng.uniform(-0.3, 0.3, (width, shape[1])).astype(np.float32))
            add("FULLY_CONNECTED", [x, weights, None], (shape[0], width))
    graph.outputs(max(shapes), *rng.choice(list(shapes)[1:-1], 2, replace=False).tolist())
    return builder.build("tflite")
