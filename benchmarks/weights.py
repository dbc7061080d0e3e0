"""Large dense layers in each format that a file may hold them in: speed beside float32, and peak memory.

    python -m benchmarks.weights [FORMAT...] [--layers N] [--rows N] [--in-turns]

The model has thirteen layers of 4,096 by 4,096, which is 110 MB in 4 bits and 870 MB in float32. Each figure
comes from a new process with an empty code cache. The peer is XNNPACK, where it runs the file.

--in-turns times both in this process instead, which gives steadier ratios, and no memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import circlet
from benchmarks import peers
from benchmarks.timing import heading, interleaved, megabytes, row
from tests.support.weights import FORMATS, dense_model

WIDTH = 4096


def measure(path, rows, peer):
    """Prints the CPU seconds of the best call, and the peak memory above the imports."""
    import circlet.pal.native

    x, before = np.random.default_rng(0).standard_normal((int(rows), WIDTH), np.float32), megabytes("VmRSS")
    if peer == "xnnpack":
        call = peers.xnnpack(Path(path), [x])
    else:
        interpreter = circlet.Interpreter(path)
        call = partial(interpreter.run, x)
    print(min(timeit.repeat(call, number=1, repeat=30, timer=time.thread_time)), megabytes("VmHWM") - before)


def in_child(path, rows, peer):
    code = "import sys, benchmarks.weights as w; w.measure(*sys.argv[1:])"
    environment = {**os.environ, "CIRCLET_CACHE_DIR": str(path.with_suffix(".cache"))}
    command = [sys.executable, "-c", code, str(path), str(rows), peer]
    return map(float, subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL).split())


def in_turns(formats, layers, rows):
    heading("Dense layers", "weights", "circlet (ms)", "XNNPACK (ms)", "ratio")
    x = np.random.default_rng(0).standard_normal((rows, WIDTH), np.float32)
    for name in filter(has_peer, formats):
        model = dense_model(name, [WIDTH] * (layers + 1), rows)
        interpreter = circlet.Interpreter(model)
        interpreter.run(x)
        interpreter.wait_for_exact_code()
        calls = {"ours": partial(interpreter.run, x), "theirs": peers.xnnpack(model, [x])}
        ours, theirs = interleaved(calls).values()
        row(name, f"{ours * 1e3:.1f}", f"{theirs * 1e3:.1f}", f"{theirs / ours:.2f}")


def has_peer(format):
    return not format.startswith("u") and format != "int8-blockwise"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=", ".join(FORMATS))
    parser.add_argument("--layers", type=int, default=13)
    parser.add_argument("--rows", type=int, default=1)
    parser.add_argument("--in-turns", action="store_true")
    options = parser.parse_args()
    if options.in_turns:
        in_turns(options.formats or FORMATS, options.layers, options.rows)
        return
    columns = "file (MB)", "peak over file", "circlet (ms)", "times float32", "XNNPACK (ms)"
    heading("Dense layers", "weights", *columns)
    seconds = {}
    for name in dict.fromkeys(["float32", *(options.formats or FORMATS)]):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            size = path.write_bytes(dense_model(name, [WIDTH] * (options.layers + 1), options.rows)) / 1e6
            seconds[name], peak = in_child(path, options.rows, "circlet")
            theirs = f"{next(in_child(path, options.rows, 'xnnpack')) * 1e3:.1f}" if has_peer(name) else ""
        ratio = seconds["float32"] / seconds[name]
        row(name, f"{size:.0f}", f"{peak / size:.2f}", f"{seconds[name] * 1e3:.1f}", f"{ratio:.1f}", theirs)


if __name__ == "__main__":
    main()
