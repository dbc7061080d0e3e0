"""Calls: shapes that change, who owns which array, batches, traces and pickles."""

import copy
import pickle

import numpy as np
import pytest

import circlet
from circlet import InputError, Interpreter
from tests.support.commands import MODELS, accumulator, affine, nonzero
from tests.support.models import PALS, OneOperator, assert_same, const, feed, result

pytestmark = pytest.mark.parametrize("pal", PALS)


def test_any_shape_that_the_signature_allows_runs_without_a_resize(pal):
    interpreter = Interpreter(affine(signature=[-1, 3]), pal)
    for rows in (1, 5, 0, 70, 5, 1):
        x = np.arange(3 * rows, dtype=np.float32).reshape(rows, 3)
        assert_same(interpreter.run(x), [2 * x + 1])
    with pytest.raises(InputError, match="takes shape"):
        interpreter.run(np.zeros((2, 4)))


def test_the_caller_owns_inputs_and_outputs(pal):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    x, one = graph.input("x", "float32", [2]), graph.constant(np.float32([1, 1]))
    y, column = graph.tensor("float32", [2]), graph.tensor("float32", [2, 1])
    graph.operator("ADD", [x, one], [y])
    graph.operator("RESHAPE", [y, graph.constant([2, 1], type="int32")], [column])
    graph.outputs(x, one, y, y, column)
    interpreter = Interpreter(builder.build("circle"), pal)
    given = np.float32([3, 4])
    calls = [interpreter.run(given) for _ in range(3)]
    for outputs in calls:  # had any two shared memory, one would now be spoilt
        for output, expected in zip(outputs, [[3, 4], [1, 1], [4, 5], [4, 5], [[4], [5]]], strict=True):
            assert output.tolist() == expected
            output.fill(-1)
    assert given.tolist() == [3, 4]
    assert interpreter.run(given)[1].tolist() == [1, 1]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("count", [0, 1, 100])
def test_a_batch_equals_its_samples_one_by_one(pal, threads, count):
    single = Interpreter(MODELS / "digits_int8.circle", "reference")
    samples = (
        single.inputs[0].quantize(np.load(MODELS / "digits_samples.npy")).reshape(-1, 1, 8, 8, 1)[:count]
    )
    expected = np.int8([single.run(sample)[0] for sample in samples]).reshape(count, 1, 10)
    assert_same(Interpreter(single.model, pal, threads=threads).run_batch(samples), [expected])


def test_a_batch_must_stack(pal):
    interpreter = Interpreter(nonzero(), pal)
    assert interpreter.run_batch([[0, 1, 0], [0, 0, 1]])[0].tolist() == [[[1]], [[2]]]
    with pytest.raises(InputError, match="do not stack"):
        interpreter.run_batch([[0, 1, 0], [0, 1, 1]])
    with pytest.raises(InputError, match="after the batch axis"):
        interpreter.run_batch([0, 1, 0])
    pair = OneOperator("ADD", [feed([1], "int32")] * 2, [result("int32")]).model
    with pytest.raises(InputError, match="one number of samples"):
        Interpreter(pair, pal).run_batch([[1], [2]], [[1]])


def total_before(interpreter, x):
    return interpreter.run([[x]])[0].item()


def test_run_and_trace_advance_state_but_batches_and_profiles_do_not(pal):
    interpreter = Interpreter(accumulator(), pal)
    assert total_before(interpreter, 1) == 0
    assert interpreter.trace([[2]])["after"].item() == 3
    assert interpreter.run_batch([[[10]], [[20]]])[0].tolist() == [[[0]], [[0]]]
    assert interpreter.profile([[40]])
    assert total_before(interpreter, 1) == 3
    interpreter.reset()
    assert total_before(interpreter, 1) == 0


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_has_the_settings_and_a_state_of_its_own(pal, duplicate):
    original = Interpreter(accumulator(), pal, "litert", 2, limits=circlet.Limits(rank=5))
    total_before(original, 5)
    twin = duplicate(original)
    assert (twin.numerics, twin.threads, twin.limits.rank) == ("litert", 2, 5)
    assert [total_before(each, 1) for each in (twin, twin, original)] == [5, 6, 5]


def test_a_trace_shows_tensors_that_run_would_fuse_away(pal):
    interpreter = Interpreter(affine(), pal)
    trace = interpreter.trace([[1, 2, 3]])
    assert [trace.tensors[index].name for index in trace] == ["scaled", "y"]
    assert trace["scaled"].tolist() == [[2, 4, 6]]
    assert trace[interpreter.outputs[0].index].tolist() == trace.outputs[0].tolist() == [[3, 5, 7]]
    with pytest.raises(KeyError, match="'absent'"):
        trace["absent"]


def test_a_bad_sample_fails_its_batch_and_the_next_call_works(pal):
    gather = OneOperator("GATHER", [const([7, 8], "int32"), feed([0], "int32")], [result("int32")])
    interpreter = Interpreter(gather.model, pal)
    with pytest.raises(InputError, match=r"node 0 \(GATHER\)"):
        interpreter.run_batch([[0], [2], [1]])
    assert interpreter.run_batch([[1], [0]])[0].tolist() == [[8], [7]]
