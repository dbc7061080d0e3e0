"""Float layers for the passes that do less work than the direct sum, and the ways to run one."""

from dataclasses import replace

import numpy as np

from circlet import Interpreter, Limits, ModelBuilder
from tests.support.guarded import GuardedPal
from tests.support.programs import recorded


def residual_convolution(shape, weights, open_axes=()):
    """`relu(convolution(x) + bias) + y`, with SAME padding and `weights` [columns, *taps, depth]."""
    builder, columns = ModelBuilder(), len(weights)
    graph, out_shape = builder.subgraph(), [*shape[:3], columns]
    x, y = (
        graph.input(name, "float32", [-1 if axis in open_axes else n for axis, n in enumerate(each)])
        for name, each in (("x", shape), ("y", out_shape))
    )
    sums, out = (graph.tensor("float32", out_shape, name=name) for name in ("sums", "out"))
    constants = graph.constant(weights), graph.constant(np.linspace(-1, 1, columns, dtype=np.float32))
    options = {"stride_h": 1, "stride_w": 1, "padding": "SAME", "fused_activation_function": "RELU"}
    graph.operator("CONV_2D", [x, *constants], [sums], **options)
    graph.operator("ADD", [sums, y], [out])
    graph.outputs(out)
    rng = np.random.default_rng(0)
    return builder.build("tflite"), [rng.standard_normal(each, np.float32) for each in (shape, out_shape)]


class _BlockPal(GuardedPal):
    def options(self, threads, limits):
        return replace(super().options(threads, limits), samples=2)


def assert_one_result(model, inputs):
    """Generic code, exact code, two threads, a trace, a batch and a block all give the same bytes."""
    interpreter, pairs = Interpreter(model, threads=2), tuple(np.stack([x] * 2) for x in inputs)
    results = [*Interpreter(model, GuardedPal()).run(*inputs), *interpreter.run(*inputs)]
    interpreter.wait_for_exact_code()
    results += [
        *interpreter.run(*inputs),
        *interpreter.run_batch(*pairs)[0],
        interpreter.trace(*inputs)["out"],
    ]
    results += [*_BlockPal().compiler(1, Limits())(recorded(model, inputs)[0]).run(pairs)[0]]
    (expected,) = Interpreter(model, GuardedPal(is_generic=True)).run(*inputs)
    assert [each.tobytes() == expected.tobytes() for each in results] == [True] * 8
