"""Beyond the single call: threads, batches, load time and memory.

python -m benchmarks.scaling [threads] [load] [memory]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import circlet
from benchmarks.latency import MLPERF_TINY, OTHER_INT8, from_corpus
from benchmarks.timing import heading, interleaved, megabytes, row, seconds_for


def threads():
    heading("Two threads against one", "model", "run", "run_batch", "one thread's batch against its run")
    for work in from_corpus("tinyml", [*MLPERF_TINY, *OTHER_INT8, "trained_lstm_int8", "vww_96_float"]):
        one, two = (circlet.Interpreter(work.model, threads=count) for count in (1, 2))
        row(work.name, *_thread_ratios(one, two, work.inputs[0]))


def _thread_ratios(one, two, x):
    for interpreter in (one, two):
        interpreter.run(x)
        interpreter.wait_for_exact_code()
    single = interleaved({1: lambda: one.run(x), 2: lambda: two.run(x)}, 1.0, 0.01)
    stack = np.stack([x] * min(int(0.02 / single[1]) // 2 * 2, 20_000))
    batch = interleaved({1: lambda: one.run_batch(stack), 2: lambda: two.run_batch(stack)}, 1.0)
    ratios = single[1] / single[2], batch[1] / batch[2], single[1] * len(stack) / batch[1]
    return [f"{ratio:.2f}" for ratio in ratios]


def load():
    heading("Load and first run of a chain of int8 layers", "nodes", "empty cache (s)", "cached (s)")
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as cache:
            row(count, *(f"{_in_child(cache, 'long_chain', count):.2f}" for _ in range(2)))


def long_chain(count):
    """FULLY_CONNECTED, ADD and MUL in turn, each with scales of its own."""
    rng, builder = np.random.default_rng(0), circlet.ModelBuilder()
    graph = builder.subgraph()
    x = skip = graph.input("x", "int8", [1, 32], scale=0.05, zero_point=0)
    for number in range(int(count)):
        y = graph.tensor(
            "int8", [1, 32], scale=rng.uniform(0.03, 0.08), zero_point=int(rng.integers(-20, 20))
        )
        if number % 3:
            graph.operator(["ADD", "MUL"][number % 3 - 1], [x, skip], [y])
        else:
            weights = graph.constant(rng.integers(-127, 128, (32, 32), np.int8), scale=0.002, zero_point=0)
            graph.operator("FULLY_CONNECTED", [x, weights, None], [y])
        x, skip = y, x
    graph.outputs(x)
    model = Path(os.environ["CIRCLET_CACHE_DIR"], "chain.tflite")
    model.write_bytes(builder.build("tflite"))
    return seconds_for(lambda: circlet.Interpreter(model).run(np.ones((1, 32), np.int8)))


def memory():
    heading("Peak memory above the imports, in MB", "model", "empty cache", "cached", "allowed")
    for work in from_corpus("tinyml", [*MLPERF_TINY, OTHER_INT8[-1], "vww_96_float"]):
        allowed = (3 * work.model.stat().st_size + circlet.Interpreter(work.model).arena.size) / 1e6 + 50
        with tempfile.TemporaryDirectory() as cache:
            row(
                work.name, *(f"{_in_child(cache, 'peak', work.name):.0f}" for _ in range(2)), f"{allowed:.0f}"
            )
    with tempfile.TemporaryDirectory() as cache:
        print(f"\nGrowth over a million calls: {_in_child(cache, 'call_growth'):.1f} MB")
        print(f"Growth over the last 1,500 of 2,000 batch sizes: {_in_child(cache, 'shape_growth'):.1f} MB")


def peak(name):
    (work,) = from_corpus("tinyml", [name])
    before = megabytes("VmRSS")
    circlet.Interpreter(work.model).run(*work.inputs)
    return megabytes("VmHWM") - before


def _growth(warm_up, rest):
    warm_up()
    before = megabytes("VmRSS")
    rest()
    return megabytes("VmRSS") - before


def call_growth():
    (work,) = from_corpus("tinyml", ["trained_lstm_int8"])
    interpreter = circlet.Interpreter(work.model)
    interpreter.run(*work.inputs)
    interpreter.wait_for_exact_code()

    def calls(count):
        for _ in range(count):
            interpreter.run(*work.inputs)

    return _growth(lambda: calls(1000), lambda: calls(1_000_000))


def shape_growth():
    (work,) = from_corpus("tinyml", ["hello_world_int8"])
    interpreter = circlet.Interpreter(work.model)

    def sizes(start, stop):
        for size in range(start, stop):
            interpreter.run(np.zeros((size, 1), np.int8))

    return _growth(lambda: sizes(1, 500), lambda: sizes(500, 2000))


def _in_child(cache, function, *args):
    """What one of this module's functions gives in a new process, with the code cache in `cache`."""
    code = f"import sys, benchmarks.scaling as s; print(s.{function}(*sys.argv[1:]))"
    environment = {**os.environ, "CIRCLET_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", code, *map(str, args)], env=environment))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["threads", "load", "memory"]:
        {"threads": threads, "load": load, "memory": memory}[part]()
