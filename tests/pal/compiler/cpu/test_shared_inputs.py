"""A vector that is concatenated to every pixel meets its weights once."""

import numpy as np
import pytest

from circlet import Interpreter, ModelBuilder
from circlet.pal.compiler.cpu.shared_inputs import multiply_shared_inputs_once
from circlet.pal.ir.program import Dot
from tests.support.floats import assert_one_result
from tests.support.programs import VNNI, recorded

SIDE, COLUMNS = 13, 50


def pyramid(pooled_at, pooled_side=1, branches=2):
    """DeepLab's head: a resized summary of the image beside other branches, and then a dense layer."""
    rng, builder, shapes = np.random.default_rng(0), ModelBuilder(), [(2, pooled_side, pooled_side, 37)]
    graph, shapes = builder.subgraph(), shapes + [(2, SIDE, SIDE, 20)] * (branches - 1)
    pooled, *parts = (graph.input(f"x{number}", "float32", shape) for number, shape in enumerate(shapes))
    parts.insert(pooled_at, graph.tensor("float32", [2, SIDE, SIDE, 37]))
    graph.operator(
        "RESIZE_BILINEAR",
        [pooled, graph.constant(np.int32([SIDE, SIDE]))],
        [parts[pooled_at]],
        align_corners=True,
    )
    depth = sum(shape[-1] for shape in shapes)
    joined, out = (
        graph.tensor("float32", [2, SIDE, SIDE, n], name=name)
        for name, n in (("all", depth), ("out", COLUMNS))
    )
    graph.operator("CONCATENATION", parts, [joined], axis=3)
    constants = (
        graph.constant(rng.standard_normal(s, np.float32)) for s in ((COLUMNS, 1, 1, depth), COLUMNS)
    )
    graph.operator(
        "CONV_2D", [joined, *constants], [out], stride_h=1, stride_w=1, fused_activation_function="RELU"
    )
    graph.outputs(out)
    return builder.build("tflite"), [rng.standard_normal(shape, np.float32) for shape in shapes]


def dots(model, inputs):
    steps = multiply_shared_inputs_once(recorded(model, inputs)[0], VNNI).steps
    return [(step.rows, step.depth[-1]) for step in steps if isinstance(step, Dot)]


@pytest.mark.parametrize(("pooled_at", "branches"), [(0, 2), (1, 2), (2, 3)])
def test_a_pooled_vector_at_either_end_is_multiplied_once_for_each_image(pooled_at, branches):
    model, inputs = pyramid(pooled_at, branches=branches)
    assert dots(model, inputs) == [(2, 37), (2 * SIDE**2, 20 * (branches - 1))]
    expected = Interpreter(model, "reference").run(*inputs)
    np.testing.assert_allclose(Interpreter(model).run(*inputs), expected, rtol=0, atol=2e-5)  # sums reach 40
    assert_one_result(model, inputs)


def test_one_in_the_middle_and_one_that_varies_are_left():
    assert dots(*pyramid(1, branches=3)) == [(2 * SIDE**2, 77)]
    assert dots(*pyramid(0, pooled_side=2)) == [(2 * SIDE**2, 57)]
