"""Threads, forks, failures and Ctrl-C leave an Interpreter right, and dropping one frees it."""

import gc
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from circlet import InputError, Interpreter, LimitError, Limits
from tests.support.children import ending, in_child, start_child
from tests.support.commands import MODELS, accumulator, affine
from tests.support.models import PALS, assert_same, random_values
from tests.support.scripts import ONE, ZERO, f32, i32, script

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")

UNLIMITED = Limits(loop_iterations=2**60, loop_work=2**80, operations=2**60)


@pytest.fixture(scope="module")
def network():
    """A model that is large enough for threads to share, inputs, and their outputs."""
    path, rng = MODELS / "mobilenet_front.tflite", np.random.default_rng(0)
    reference = Interpreter(path, "reference")
    (info,) = reference.inputs
    samples = random_values(rng, info.dtype.name, (4, *info.shape))
    return path, samples, [reference.run(sample) for sample in samples]


def in_threads(function, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


def counter():
    """Counts its calls in a variable, then counts to `n` (for ever, if that is negative) and divides."""
    g, n, divisor = script(("int32", []), ("int32", []))
    handle = g.handle("calls")
    calls = g("ADD", g.read(handle, type="int32"), ONE)
    g.assign(handle, calls)
    count, _ = g.while_(
        [ZERO, n],
        lambda g, i, n: g("NOT_EQUAL", i, n, type="bool"),
        lambda g, i, n: [g("MINIMUM", g("ADD", i, ONE), i32(2**30)), n],
    )
    return g.returns(calls, g("FLOOR_DIV", count, divisor)).build()


@pytest.mark.parametrize(("pal", "threads"), [("reference", 1), ("native", 1), ("native", 2)])
def test_threads_share_one_interpreter(network, pal, threads):
    path, samples, expected = network
    interpreter = Interpreter(path, pal, threads=threads)

    def call(number):
        for _ in range(2 if pal == "reference" else 30):
            assert_same(interpreter.run(samples[number]), expected[number])
            stacks = interpreter.run_batch(samples[[number] * 2])
            assert_same([stack[1] for stack in stacks], expected[number])
        assert_same(interpreter.trace(samples[number]).outputs, expected[number])
        return interpreter.outputs, interpreter.arena

    in_threads(call)


@pytest.mark.parametrize("pal", PALS)
def test_threads_lose_no_update_of_state_and_mix_no_shapes(pal):
    total, dynamic = Interpreter(accumulator(), pal), Interpreter(affine(signature=[-1, 3]), pal)

    def call(number):
        for rows in range(20):
            x = np.full((rows, 3), number, np.float32)
            assert_same(dynamic.run(x), [2 * x + 1])
        return [total.run(f32([[1]]))[0].item() for _ in range(200)]

    assert sorted(np.ravel(in_threads(call))) == list(range(800))


def test_threads_that_all_make_the_first_call_of_a_process():
    code = f"""
import threading, numpy as np, circlet
from concurrent.futures import ThreadPoolExecutor
together = threading.Barrier(8)
def call(_):
    interpreter = circlet.Interpreter({affine()!r})
    together.wait()
    return {{interpreter.run(np.ones((1, 3), np.float32))[0].sum().item() for _ in range(1000)}}
assert list(ThreadPoolExecutor(8).map(call, range(8))) == [{{9}}] * 8
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_compiling_needs_no_second_thread(monkeypatch, tmp_path):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setenv("CIRCLET_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    g, x = script(("float32", [7, 331]))
    assert Interpreter(g.returns(g("NEG", x)).build()).run(np.ones((7, 331)))[0].max() == -1


@pytest.mark.parametrize(("pal", "threads"), [("reference", 1), ("native", 1), ("native", 2)])
def test_a_fork_in_the_middle_of_other_threads_calls(network, pal, threads):
    path, samples, expected = network
    interpreter, total = Interpreter(path, pal, threads=threads), Interpreter(accumulator(), pal)
    stop = threading.Event()

    def check():
        assert_same(interpreter.run(samples[0]), expected[0])
        assert_same([stack[1] for stack in interpreter.run_batch(samples[:2])], expected[1])
        assert Interpreter(affine(), pal).run(f32([[1, 2, 3]]))[0].tolist() == [[3, 5, 7]]

    def keep_calling():
        while not stop.is_set():
            check()
            total.run(f32([[1]]))

    def child():
        check()
        assert total.run(f32([[1]]))[0] + 1 == total.run(f32([[1]]))[0]

    assert_same(expected[0], expected[0])  # Python cannot fork while a thread imports numpy.testing
    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(keep_calling) for _ in range(2)]
        try:
            assert [ending(start_child(child, cpu_seconds=10)) for _ in range(5)] == [None] * 5
        finally:
            stop.set()
    for caller in callers:
        caller.result()


def test_a_fork_gets_its_turn_among_threads_that_never_rest():
    def make_and_drop():
        Interpreter(affine()).run(f32([[1, 2, 3]]))

    def keep_going():
        while True:
            make_and_drop()

    def fork_often():
        for _ in range(3):
            threading.Thread(target=keep_going, daemon=True).start()
        for _ in range(8):
            in_child(make_and_drop, cpu_seconds=3)

    in_child(fork_often, cpu_seconds=20)


@pytest.mark.parametrize("pal", PALS)
@pytest.mark.parametrize("method", ["run", "trace", "profile"])
def test_a_failed_call_leaves_state_as_it_was(pal, method):
    interpreter = Interpreter(counter(), pal, limits=Limits(loop_iterations=100))
    for calls in range(1, 4):
        assert interpreter.run(i32(6), i32(2)) == (calls, 3)
        with pytest.raises(InputError, match=r"node \d+ \(FLOOR_DIV\): .*'in1'"):
            getattr(interpreter, method)(i32(6), ZERO)
        with pytest.raises(LimitError):
            getattr(interpreter, method)(i32(-1), ONE)
    assert pickle.loads(pickle.dumps(interpreter)).run(ONE, ONE) == interpreter.run(ONE, ONE) == (4, 1)


def assert_ctrl_c_stops(call):
    """The child's time-out fails the test if it does not."""
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)  # a thread that sent SIGINT could starve
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    with pytest.raises(KeyboardInterrupt):
        call()


@pytest.mark.parametrize(("pal", "threads"), [("reference", 1), ("native", 1), ("native", 2)])
def test_ctrl_c_stops_a_loop_or_a_batch_and_state_survives(pal, threads):
    def interrupt():
        interpreter = Interpreter(counter(), pal, threads=threads, limits=UNLIMITED)
        assert interpreter.run(ONE, ONE) == (1, 1)
        assert_ctrl_c_stops(lambda: interpreter.run(i32(-1), ONE))
        for counts in ([-1] * 1000, [1] * 999 + [-1], [10_000] * 2_000_000):
            stacks = i32(counts), np.ones(len(counts), np.int32)
            assert_ctrl_c_stops(lambda stacks=stacks: interpreter.run_batch(*stacks))
        assert interpreter.run(ONE, ONE) == (2, 1)
        assert interpreter.run_batch(i32([4] * 50), i32([2] * 50))[1].tolist() == [2] * 50

    in_child(interrupt, cpu_seconds=20)


def test_ctrl_c_in_a_long_sequence_leaves_its_state_as_it_was():
    """No step of this model can fail, so nothing but Ctrl-C could stop it half way."""
    g, x = script(("float32", [1, 60_000, 1]))
    hidden = g.graph.tensor("float32", [1, 128], variable=True)
    weights = f32(np.ones((128, 1))), f32(np.eye(128)), f32(np.zeros(128))
    (y,) = g.emit("UNIDIRECTIONAL_SEQUENCE_RNN", g.tensors([x, *weights, hidden]), ["float32"])
    interpreter = Interpreter(g.returns(g("REDUCE_MAX", y, i32([0, 1, 2]))).build())
    ones = np.ones((1, 60_000, 1), np.float32)

    def interrupt():
        interpreter.run(ones)
        start = time.process_time()
        interpreter.run(ones)
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, (time.process_time() - start) / 10)
        with pytest.raises(KeyboardInterrupt):
            interpreter.run(ones)
        assert interpreter.run(ones) == (180_000,)

    in_child(interrupt)


@pytest.mark.parametrize("pal", PALS)
def test_ctrl_c_at_any_moment_leaves_the_state_of_before_or_after_the_call(pal):
    """Each call adds 1 to two variables, with some work in between."""
    g, x = script(("float32", [2**14]))
    totals = []
    for name in ("first", "second"):
        handle = g.handle(name)
        totals.append(g("ADD", g.read(handle, type="int32"), ONE))
        g.assign(handle, totals[-1])
        x = g("TANH", x)
    interpreter, zeros = Interpreter(g.returns(*totals, x).build(), pal), np.zeros(2**14, np.float32)

    def interrupt():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        known = interpreter.run(zeros)[0]
        for delay in np.random.default_rng(0).uniform(1e-5, 2e-3, 200):
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    known = interpreter.run(zeros)[0]
            first, second, _ = interpreter.run(zeros)
            assert first == second
            assert first - known in (1, 2)
            known = first

    in_child(interrupt)


@pytest.mark.parametrize("pal", PALS)
def test_dropped_interpreters_leave_no_memory_mappings_or_threads(network, pal):
    path, samples, _ = network

    def churn(rounds):
        for _ in range(rounds):
            interpreter = Interpreter(path, pal, threads=2)
            interpreter.run(samples[0])
            interpreter.run_batch(samples[:2])
            del interpreter
            gc.collect()
        for thread in threading.enumerate():
            if thread.name == "circlet":
                thread.join()  # one that stays is a time-out
        return tracemalloc.get_traced_memory()[0], len(Path("/proc/self/maps").read_text().splitlines())

    def measure():
        gc.freeze()
        churn(1)
        tracemalloc.start()
        growth = -np.array(churn(2)) + churn(8)
        assert growth[0] < 50_000
        assert growth[1] < 8

    in_child(measure)
