"""Operators that few models have, against a peer or NumPy, on random shapes, types and options."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import circlet
from circlet.schema.builder import Sparsity
from tests.support.models import (
    OneOperator,
    assert_matches_peer,
    broadcastable_shapes,
    const,
    feed,
    random_quantization,
    random_values,
    result,
    rngs,
    shapes,
)
from tests.support.scripts import i32, script

few = settings(max_examples=settings.default.max_examples // 2)
index_types = st.sampled_from(["int32", "int64"])


@few
@given(rngs, st.sampled_from(["float32", "float64", "int32", "int64"]), shapes(), st.integers(1, 40))
def test_bucketize_matches_litert(rng, type, shape, count):
    # Halves, so that values often equal a boundary, and boundaries each other.
    x, boundaries = rng.integers(-20, 20, shape) / 2, sorted(rng.integers(-16, 16, count) / 2)
    OneOperator("BUCKETIZE", [feed(x, type)], [result("int32")], boundaries=boundaries).check("litert")


@few
@given(rngs, st.integers(2, 5), st.integers(1, 3), st.integers(1, 40))
def test_circular_buffer_matches_tflm(rng, slots, width, depth):
    builder, codes = circlet.ModelBuilder(), random_quantization(rng, "int8")
    graph, frame = builder.subgraph(), (1, 1, width, depth)
    frames = graph.tensor("int8", (1, slots, width, depth), variable=True, **codes)
    graph.custom("CIRCULAR_BUFFER", [graph.input("x", "int8", frame, **codes)], [frames], cycles_max=1)
    flat = graph.tensor("int8", [slots * width * depth], **codes)
    graph.operator("RESHAPE", [frames, graph.constant(i32([-1]))], [flat])
    graph.outputs(flat)
    assert_matches_peer(builder.build(), [[random_values(rng, "int8", frame)] for _ in range(slots + 2)])


@few
@given(rngs, shapes(min_rank=2), st.integers(0, 3), st.integers(1, 6))
def test_rfft2d_and_its_parts_match_litert(rng, shape, row_bits, column_bits):
    g, x = script(("float32", shape))
    z = g("RFFT2D", x, i32([2**row_bits, 2**column_bits]), type="complex64")
    model = g.returns(*(g(name, z, type="float32") for name in ("REAL", "IMAG", "COMPLEX_ABS"))).build()
    # LiteRT transforms in float64. Bins reach about 100, whose last place in float32 is 8e-6.
    assert_matches_peer(model, [[random_values(rng, "float32", shape)]], "litert", atol=3e-5)


@few
@given(rngs, st.sampled_from(["float32", "float16", "int8"]), st.integers(1, 4))
def test_densify_matches_litert(rng, type, rank):
    blocks = {axis: int(rng.integers(1, 4)) for axis in range(rank) if rng.random() < 0.4}
    shape = [int(rng.integers(1, 5)) * blocks.get(axis, 1) for axis in range(rank)]
    dense = random_values(rng, type, shape) * (rng.random(shape) < 0.3)
    dense.flat[0] = 1  # LiteRT refuses a constant with no stored values
    compressed = tuple(axis for axis in range(rank) if rng.random() < 0.5)
    stored = const(dense, type, sparsity=Sparsity(compressed=compressed, blocks=blocks))
    OneOperator("DENSIFY", [stored], [result(type, shape)]).check("litert")


@few
@given(rngs, st.sampled_from(["float32", "int8", "int64", "bool"]), broadcastable_shapes(), index_types)
def test_custom_broadcast_to_matches_numpy(rng, type, shapes, index_type):
    x, shape = random_values(rng, type, shapes[0]), shapes[-1]
    model = OneOperator("BroadcastTo", [feed(x), const(shape, index_type)], [result(type)], custom=True)
    model.expect(np.broadcast_to(x, shape))


@few
@given(rngs, shapes(), st.sampled_from(["int8", "int16", "int32", "int64"]), st.booleans())
def test_out_shape_of_reshape_matches_numpy(rng, shape, type, special_zero):
    descriptor = rng.permutation([*shape, 1])
    descriptor[rng.integers(len(descriptor))] = -1
    expected = np.empty(math.prod(shape)).reshape(descriptor).shape
    for axis, dim in enumerate(shape):
        if special_zero and descriptor[axis] == dim:
            descriptor[axis] = 0
    inputs = [feed(shape, type), feed(descriptor, type)]
    model = OneOperator(
        "OutShapeOfReshape", inputs, [result("int64")], custom=True, special_zero=special_zero
    )
    model.expect(np.int64(expected))
