"""One recording serves every shape that passes its guards, and gives the same bytes however it is reached."""

import os

import numpy as np
import pytest

import circlet
from circlet.pal.native import NativePal
from circlet.pal.runtime import executable
from fuzz.graphs import sweep_shapes
from fuzz.random_graph import random_graph
from tests.support import corpus, peers
from tests.support.guarded import GuardedPal
from tests.support.images import runs_exact_code
from tests.support.models import assert_same, random_values, seeded

SEEDS = range(int(os.environ.get("GRAPH_SEEDS", "16")))
DYNAMIC = [
    "converter/dynamic_batch_int8",
    "converter/dynamic_spatial_float32",
    "converter/dynamic_spatial_int8",
    "tico/dynamic_image_conv",
    "tico/dynamic_llama_decode",
]


class CountingPal(NativePal):
    programs = 0

    def compiler(self, threads, limits):
        compile_natively = super().compiler(threads, limits)

        def count_and_compile(program):
            self.programs += 1
            return compile_natively(program)

        return count_and_compile


def grown(case, growth):
    infos = circlet.Interpreter(case.model_path, "reference").inputs
    shapes = [
        x.shape + growth * (np.array(info.shape_signature) < 0)
        for x, info in zip(case.steps[0][0], infos, strict=True)
    ]
    return [np.resize(x, shape) for x, shape in zip(case.steps[0][0], shapes, strict=True)]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs_agree_with_the_reference_on_both_sides_of_their_guards(seed):
    rng = np.random.default_rng(seed)
    types = [["int8"], ["float32"], ["float32", "int8", "uint8", "int16"]][seed % 3]
    model, inputs, outputs = random_graph(rng, types, is_dynamic=True, layers=5)
    assert sweep_shapes(rng, model, inputs, outputs, GuardedPal(at_start=seed % 4 == 0), largest=9)


@pytest.mark.parametrize("name", DYNAMIC)
def test_new_shapes_need_no_new_program_and_no_python(name, monkeypatch):
    case, pal = corpus.case(name), CountingPal()
    interpreter = circlet.Interpreter(case.model_path, pal)
    feeds = [grown(case, growth) for growth in range(3, 20)]
    monkeypatch.setattr(executable, "_SAMPLE_CYCLES", 2**60)
    interpreter.run(*feeds[-1])
    monkeypatch.setattr(circlet.TensorInfo, "accept", lambda *_: pytest.fail("it went through Python"))
    found = [interpreter.run(*feed) for feed in feeds]
    monkeypatch.undo()
    assert pal.programs == 1
    reference = circlet.Interpreter(case.model_path, "reference")
    for feed, outputs in list(zip(feeds, found, strict=True))[:4]:
        assert_same(outputs, reference.run(*feed), case.atol, case.rtol)


@pytest.mark.parametrize("name", DYNAMIC)
def test_a_shape_s_own_code_gives_the_same_bytes(name):
    case = corpus.case(name)
    feed = grown(case, 9)
    expected = [x.tobytes() for x in circlet.Interpreter(case.model_path).run(*feed)]
    interpreter = circlet.Interpreter(case.model_path, threads=2)
    interpreter.run(*grown(case, 4))
    for _ in ("provisional", "exact"):
        assert [x.tobytes() for x in interpreter.run(*feed)] == expected
        stacks = interpreter.run_batch(*(np.stack([x] * 3) for x in feed))
        assert [stack[2].tobytes() for stack in stacks] == expected
        interpreter.wait_for_exact_code()
    assert runs_exact_code(interpreter, *feed)


def flattening_model():
    """Shape arithmetic as converters write it: x.reshape(n, h * w * 2), and the positions of its columns."""
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x = graph.input("x", "float32", [1, 2, 2, 2], signature=[-1, -1, -1, 2])

    def emit(name, inputs, shape, dtype="int32", **options):
        inputs = [i if type(i) is int else graph.constant(np.int32(i)) for i in inputs]
        graph.operator(name, inputs, [out := graph.tensor(dtype, shape)], **options)
        return out

    shape = emit("SHAPE", [x], [4], out_type="int32")
    batch = emit("STRIDED_SLICE", [shape, [0], [1], [1]], [], shrink_axis_mask=1)
    rest = emit("REDUCE_PROD", [emit("SLICE", [shape, [1], [3]], [3]), [0]], [])
    rows = emit("RESHAPE", [x, emit("PACK", [batch, rest], [2], values_count=2)], [1, 8], "float32")
    merged = emit("UNSORTED_SEGMENT_PROD", [shape, [0, 1, 1, 1], np.int32(2)], [2])
    rows = emit("RESHAPE", [rows, merged], [1, 8], "float32")
    columns = emit("CAST", [emit("RANGE", [np.int32(0), rest, np.int32(1)], [8])], [8], "float32")
    graph.outputs(emit("ADD", [rows, columns], [1, 8], "float32"), rest)
    return builder.build("tflite")


def test_shape_arithmetic_stays_symbolic():
    model, pal, rng = flattening_model(), CountingPal(), seeded(0)
    steps = [[random_values(rng, "float32", (*sizes, 2))] for sizes in [(2, 3, 4), (5, 2, 7), (9, 9, 3)]]
    interpreter = circlet.Interpreter(model, pal)
    for step, expected in zip(steps, peers.litert(model, steps), strict=True):
        assert_same(interpreter.run(*step), expected)
    assert pal.programs == 1


@pytest.mark.parametrize("size", [2, 4096, 4097, 2**16, 2**16 + 1])
def test_sums_and_positions_on_both_sides_of_their_capacities(size):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x = graph.input("x", "int16", [2, 2], signature=[2, -1], scale=0.5, zero_point=0)
    mean, best = graph.tensor("int16", [2], scale=0.5, zero_point=0), graph.tensor("int32", [2])
    graph.operator("MEAN", [x, graph.constant(np.int32([1]))], [mean])
    graph.operator("ARG_MAX", [x, graph.constant(np.int32(1))], [best], output_type="int32")
    graph.outputs(mean, best)
    model = builder.build("tflite")
    native = circlet.Interpreter(model, GuardedPal())
    native.run(np.zeros((2, 3), np.int16))
    values = np.int16([[-32768], [32766]]).repeat(size, 1)
    values[:, -1] += 1
    found = native.run(values)
    assert_same(found, circlet.Interpreter(model, "reference").run(values))
    assert found[1].tolist() == [size - 1] * 2


def test_a_shape_beyond_a_limit_or_invalid_is_refused_after_one_that_was_fine():
    interpreter = circlet.Interpreter(flattening_model(), limits=circlet.Limits(tensor_bytes=4000))
    interpreter.run(np.zeros((2, 3, 4, 2), np.float32))
    with pytest.raises(circlet.LimitError, match="4,800 bytes"):
        interpreter.run(np.zeros((50, 3, 4, 2), np.float32))
    with pytest.raises(circlet.InputError, match=r"has shape \[2, 3, 4, 3\]"):
        interpreter.run(np.zeros((2, 3, 4, 3), np.float32))
    assert interpreter.run(np.zeros((4, 3, 5, 2), np.float32))[0].shape == (4, 30)


def test_an_integer_product_over_an_open_depth_serves_other_depths_and_interpreters():
    builder, rng = circlet.ModelBuilder(), seeded(0)
    graph, codes = builder.subgraph(), {"scale": 0.125, "zero_point": 3}
    a = graph.input("a", "int8", [1, 4, 1], signature=[1, 4, -1], **codes)
    b = graph.input("b", "int8", [1, 1, 5], signature=[1, -1, 5], **codes)
    product = graph.tensor("int8", [1, 4, 5], scale=4.0)
    graph.operator("BATCH_MATMUL", [a, b], [product])
    graph.outputs(product)
    model = builder.build("tflite")
    steps = [[random_values(rng, "int8", shape) for shape in ((1, 4, n), (1, n, 5))] for n in range(8, 24)]
    for pal in (CountingPal(), CountingPal()):
        interpreter = circlet.Interpreter(model, pal, "litert")
        for step, expected in zip(steps, peers.litert(model, steps), strict=True):
            assert_same(interpreter.run(*step), expected)
        assert pal.programs <= 2
