"""Exact code arrives from a child process, and whatever happens to that, calls give the same bytes."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import circlet
from circlet.pal import native
from circlet.pal.runtime import background, executable
from tests.support import corpus
from tests.support.children import in_child
from tests.support.commands import MODELS, nonzero
from tests.support.images import runs_exact_code, until
from tests.support.models import assert_same, random_values, seeded

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it looks at processes in /proc")

DIGITS = MODELS / "digits_int8.circle"


@pytest.fixture(autouse=True)
def eager(monkeypatch, tmp_path):
    """Every call is a sample, and nothing is in the cache."""
    monkeypatch.setattr(executable, "_SAMPLE_CYCLES", 0)
    monkeypatch.setenv("CIRCLET_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def never_here(monkeypatch):
    monkeypatch.setattr(native.ImageCompiler, "exact_image", lambda *_: pytest.fail("a call had to wait"))


def processes():
    return [process for child in list(background._children) if (process := child._process)]


def feed(interpreter, rng):
    return [random_values(rng, info.dtype.name, info.shape) for info in interpreter.inputs]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("name", ["public/okay_nabu", "tinyml/trained_lstm", "tinyml/keyword_scrambled"])
@pytest.mark.parametrize("read", [Path, Path.read_bytes], ids=["file", "bytes"])
def test_the_switch_keeps_results_and_state_to_the_byte(name, read, request):
    path, rng = corpus.case(name).model_path, seeded(name)
    steady = circlet.Interpreter(path.read_bytes())
    steady.wait_for_exact_code()
    request.getfixturevalue("never_here")
    switching = circlet.Interpreter(read(path))

    def step():
        inputs = feed(steady, rng)
        assert [x.tobytes() for x in switching.run(*inputs)] == [x.tobytes() for x in steady.run(*inputs)]
        assert switching.__getstate__()["state"].keys() == steady.__getstate__()["state"].keys()
        assert_same(*([*each.__getstate__()["state"].values()] for each in (switching, steady)))
        return switching._recent[0]._exact

    assert not step()
    until(step)
    step()


def test_open_shapes_and_batches_get_their_code_and_share_the_weights(never_here):
    interpreter = circlet.Interpreter(corpus.case("converter/dynamic_batch_float32").model_path)
    x = random_values(seeded(0), "float32", (5, *interpreter.inputs[0].shape[1:]))
    expected = interpreter.run(x)
    until(lambda: runs_exact_code(interpreter, x))
    assert_same(interpreter.run(x), expected)
    program = interpreter._recent[0]
    first, exact = (code.loaded.image.constants for code in (program._first, *program._exact.values()))
    assert {*map(id, first)} & {*map(id, exact)}


def test_a_long_batch_switches_on_the_way(never_here):
    interpreter = circlet.Interpreter(MODELS / "digits_float32.circle")
    stack = random_values(seeded(0), "float32", (64, *interpreter.inputs[0].shape))
    expected = np.stack([interpreter.run(x)[0] for x in stack[:1]])
    (whole,) = interpreter.run_batch(stack)
    assert whole[:1].tobytes() == expected.tobytes()
    program = interpreter._recent[0]
    until(
        lambda: (
            assert_same(interpreter.run_batch(stack), [whole])
            or not program._choose((stack.shape[1:],), 64)[1]
        )
    )
    assert_same(interpreter.run_batch(stack), [whole])


def test_a_loop_that_mostly_waits_gets_exact_code_too(monkeypatch, never_here):
    monkeypatch.setattr(executable, "_SAMPLE_CYCLES", 2**50)
    monkeypatch.setattr(executable, "_PACED_SECONDS", 0.01)
    interpreter = circlet.Interpreter(DIGITS)
    inputs = feed(interpreter, seeded(0))
    until(lambda: time.sleep(0.005) or runs_exact_code(interpreter, *inputs))


def test_a_segment_gets_exact_code_too(never_here):
    interpreter = circlet.Interpreter(nonzero())
    x = np.ones(interpreter.inputs[0].shape, interpreter.inputs[0].dtype)
    expected = interpreter.run(x)
    programs = interpreter._executor().executables
    until(lambda: assert_same(interpreter.run(x), expected) or all(each._exact for each in programs))


@pytest.mark.parametrize("seed", range(3))
def test_children_that_are_killed_at_random_moments_change_nothing(seed, never_here):
    rng, interpreter = seeded(seed), circlet.Interpreter(DIGITS)
    inputs = feed(interpreter, rng)
    expected = circlet.Interpreter(DIGITS, "reference").run(*inputs)
    for _ in range(2):
        until(lambda: runs_exact_code(interpreter, *inputs) or processes())
        victims, end = processes(), time.monotonic() + rng.uniform(0, 0.4)
        while time.monotonic() < end:
            assert_same(interpreter.run(*inputs), expected)
        for process in victims:
            process.kill()
        until(lambda victims=victims: not {*victims} & {*processes()})
    until(lambda: runs_exact_code(interpreter, *inputs))
    assert_same(interpreter.run(*inputs), expected)


@pytest.mark.parametrize("python", ["missing/python", "uwsgi", "", None])
def test_without_a_child_calls_go_on_and_waiting_still_works(python, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    interpreter = circlet.Interpreter(DIGITS)
    inputs = feed(interpreter, seeded(0))
    expected = interpreter.run(*inputs)
    until(lambda: assert_same(interpreter.run(*inputs), expected) or interpreter._recent[0]._failures == 3)
    interpreter.wait_for_exact_code()
    assert runs_exact_code(interpreter, *inputs)
    assert_same(interpreter.run(*inputs), expected)


def test_a_child_with_other_source_is_not_believed(monkeypatch, never_here):
    monkeypatch.setattr("circlet.pal.cache._installation", lambda: "an earlier release")
    monkeypatch.setattr(executable, "_ATTEMPTS", 1)
    interpreter = circlet.Interpreter(DIGITS)
    inputs = feed(interpreter, seeded(0))
    until(lambda: runs_exact_code(interpreter, *inputs) or interpreter._recent[0]._failures)
    assert not runs_exact_code(interpreter, *inputs)


def test_dropping_the_interpreter_ends_the_child():
    interpreter = circlet.Interpreter(MODELS / "mobilenet_front.tflite")
    inputs = feed(interpreter, seeded(0))
    while not processes():
        interpreter.run(*inputs)
    (process,) = processes()
    del interpreter
    assert process.wait(100) != 0


def reaches_exact_code(_=None):
    executable._SAMPLE_CYCLES = 0
    interpreter = circlet.Interpreter(DIGITS.read_bytes())
    inputs = feed(interpreter, seeded(0))
    return until(lambda: runs_exact_code(interpreter, *inputs))


def test_a_fork_gets_a_child_of_its_own_and_leaves_the_parent_s_alone(never_here):
    interpreter = circlet.Interpreter(DIGITS.read_bytes())
    inputs = feed(interpreter, seeded(0))
    while not processes():
        interpreter.run(*inputs)
    in_child(lambda: until(lambda: runs_exact_code(interpreter, *inputs)))
    until(lambda: runs_exact_code(interpreter, *inputs))
    assert interpreter._recent[0]._failures == 0


@needs_proc
def test_the_daemonic_workers_of_a_pool_get_exact_code():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(reaches_exact_code, range(2)) == [True] * 2


_PARENT = """
import os, sys, time, numpy as np, circlet
from circlet.pal.runtime import background, executable
executable._SAMPLE_CYCLES = 0
stuck = "print('noise'); threading.Event().wait(); pieces ="
background._CHILD = background._CHILD.replace("pieces =", stuck)
os.set_inheritable(int(sys.argv[2]), True)
interpreter = circlet.Interpreter(sys.argv[1])
while not any(child._process for child in background._children):
    interpreter.run(np.zeros(interpreter.inputs[0].shape, np.int8))
pids = [child._process.pid for child in background._children]
if not os.fork():  # which outlives its parent, but must not keep that one's child alive
    os.close(1), os.close(2), os.close(int(sys.argv[2])), sys.stdin.read(), os._exit(0)
os.close(int(sys.argv[2]))
print(*pids, flush=True)
time.sleep(float(sys.argv[3]))
"""


@needs_proc
@pytest.mark.parametrize("is_killed", [False, True])
def test_the_child_holds_no_pipe_prints_nothing_and_ends_with_its_parent(is_killed):
    ours, theirs = os.pipe()
    command = [sys.executable, "-W", "ignore", "-c", _PARENT, DIGITS, str(theirs), str(100 * is_killed)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, pass_fds=[theirs], **pipes) as parent, open(ours, "rb") as extra:
        os.close(theirs)
        child = int(parent.stdout.readline())
        assert extra.read() == b""
        if is_killed:
            assert is_running(child)
            parent.send_signal(signal.SIGKILL)
        assert (parent.stdout.read(), parent.stderr.read()) == (b"", b"")
        until(lambda: not is_running(child))
