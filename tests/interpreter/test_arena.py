"""The arena shares buffers only where that harms nothing, and is close to the smallest possible."""

import numpy as np
import pytest
from hypothesis import given

import circlet
from circlet.pal.memory import planner
from circlet.workbench.preflight import preflight
from tests.support import commands, corpus
from tests.support.models import rngs
from tests.support.networks import random_network

SHAPE, SIZE = [2, 8], 64


def arena_of(*nodes, outputs, types=()):
    """Of float tensors numbered from the input, 0; each node is (name, inputs...) and writes the next."""
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    graph.input("x", "float32", SHAPE)
    results = [graph.tensor(dict(types).get(number, "float32"), SHAPE) for number in range(1, len(nodes) + 1)]
    others = {
        "ones": graph.constant(np.ones(SHAPE, np.float32)),
        "state": graph.tensor("float32", SHAPE, variable=True),
    }
    for (name, *inputs), result in zip(nodes, results, strict=True):
        options = {"RESHAPE": {"new_shape": SHAPE}, "SOFTMAX": {"beta": 1.0}}.get(name, {})
        graph.operator(name, [others.get(index, index) for index in inputs], [result], **options)
    graph.outputs(*outputs)
    return circlet.Interpreter(builder.build(), pal="reference").arena


def groups(arena):
    return sorted([tensor for _, tensor in allocation.tensors] for allocation in arena.allocations)


def test_a_chain_of_elementwise_nodes_and_reshapes_needs_one_buffer():
    arena = arena_of(("ABS", 0), ("RESHAPE", 1), ("ADD", 2, 2), outputs=[3])
    assert (arena.size, arena.lower_bound, groups(arena)) == (SIZE, SIZE, [[0, 1, 2, 3]])


@pytest.mark.parametrize(
    ("nodes", "outputs", "expected"),
    [
        pytest.param([("ABS", 0), ("ADD", 1, 0)], [2], [[0], [1, 2]], id="a later reader"),
        pytest.param([("RESHAPE", 0), ("ABS", 1), ("ADD", 2, 0)], [3], [[0, 1], [2, 3]], id="its alias"),
        pytest.param([("ABS", 0), ("NEG", 1)], [1, 2], [[0, 1], [2]], id="an output"),
        pytest.param([("RESHAPE", 0), ("NEG", 0)], [1, 2], [[0, 1], [2]], id="an output's alias"),
        pytest.param([("NEG", "ones"), ("ADD", 1, 0)], [2], [[0], [1, 2]], id="a constant"),
        pytest.param([("RESHAPE", "state"), ("ADD", 1, 0)], [2], [[0], [1, 2]], id="state"),
        pytest.param([("SOFTMAX", 0)], [1], [[0], [1]], id="a kernel that reads rows"),
    ],
)
def test_nothing_is_overwritten_that_is_still_needed(nodes, outputs, expected):
    assert groups(arena_of(*nodes, outputs=outputs)) == expected


def test_elements_of_another_size_do_not_go_in_place():
    assert arena_of(("LESS", 0, "ones"), outputs=[1], types={1: "bool"}).size == SIZE + 16


def test_a_shape_that_data_decides_counts_as_declared():
    arena = circlet.Interpreter(commands.nonzero(), pal="reference").arena
    assert (arena.size, arena.assumed) == (32, ((0, 0),))


def test_each_signature_has_its_own_arena():
    interpreter = circlet.Interpreter(corpus.case("converter/signatures_float32").model_path, pal="reference")
    runners = [interpreter.signature(key) for key in interpreter.signatures]
    assert [{a.tensors[0].subgraph for a in r.arena.allocations} for r in runners] == [
        {r.graph.index} for r in runners
    ]


@given(rng=rngs)
def test_a_device_that_follows_the_plan_always_finds_its_operands(rng):
    interpreter = circlet.Interpreter(random_network(rng), pal="reference")
    graph, arena = interpreter.model.subgraphs[0], interpreter.arena
    trace = interpreter.trace(x := rng.uniform(-1, 1, interpreter.inputs[0].shape).astype(np.float32))
    values = {graph.inputs[0]: x.tobytes(), **{index: array.tobytes() for index, array in trace.items()}}
    places = {t: slice(a.offset, a.offset + len(values[t])) for a in arena.allocations for _, t in a.tensors}
    memory = bytearray(arena.size)
    for reads, writes in [
        ((), graph.inputs),
        *((op.inputs, op.outputs) for op in graph.operators),
        (graph.outputs, ()),
    ]:
        assert all(memory[places[index]] == values[index] for index in reads if index in places)
        for index in writes:
            memory[places[index]] = values[index]
    assert len(memory) == arena.size


def test_corpus_arenas_are_sound_near_the_bound_and_never_above_tflite_micros():
    for case in corpus.cases():
        if not case.refuse:
            interpreter = circlet.Interpreter(case.model_path, pal="reference")
            arena = interpreter.arena
            blocks = [planner.Block(a.size, a.first_use, a.last_use) for a in arena.allocations]
            assert not planner.find_overlaps(blocks, [a.offset for a in arena.allocations]), case
            assert arena.lower_bound <= arena.size <= 1.05 * arena.lower_bound, case
            report = preflight(interpreter.model, "reference")
            assert arena.size <= report.arenas[0].activations or not report.passed, case
