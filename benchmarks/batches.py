"""`run_batch` on one thread, beside XNNPACK at its best batch size of 16, 64 and 256.

    python -m benchmarks.batches [--only TEXT] [--seed N] [--seconds S] [--large]

Times are for one sample. Both runtimes are given 16, 64 and 256 samples in a call. --large times
dense layers in five formats: four of 512 by 512, and six of 4,096 by 4,096, whose weights stay in place.
"""

import argparse
import itertools
import math

import numpy as np

import circlet
from benchmarks import peers
from benchmarks.latency import MLPERF_TINY, Work, from_corpus, random_nets
from benchmarks.timing import geometric_mean, heading, interleaved, row
from tests.support.weights import dense_model

SIZES = (16, 64, 256)
PUBLISHED = [
    *MLPERF_TINY,
    "hello_world_int8",
    "hello_world_float",
    "ad01_fp32",
    "pretrainedresnet",
    "vww_96_float",
]


def dense_net(seed):
    """Two to five dense layers of 8 to 1,024 units. Even seeds give int8, and odd ones float32."""
    rng, builder = np.random.default_rng(seed), circlet.ModelBuilder()
    graph, is_float = builder.subgraph(), seed % 2
    widths = (2 ** (rng.uniform(4, 9) + rng.uniform(-1, 1, rng.integers(3, 7)))).astype(int).tolist()
    dtype, codes = ("float32", {}) if is_float else ("int8", {"scale": 0.05, "zero_point": -3})
    x = graph.input("x", dtype, [1, widths[0]], **codes)
    for depth, units in itertools.pairwise(widths):
        weights, scale = rng.integers(-127, 128, (units, depth), np.int8), 1 / (60 * math.sqrt(depth))
        if is_float:
            constants = [graph.constant(np.float32(a * scale)) for a in (weights, weights[:, 0])]
        else:
            constants = [
                graph.constant(weights, scale=scale, zero_point=0),
                graph.constant(np.int32(weights[:, 0]), scale=0.05 * scale, zero_point=0),
            ]
        y = graph.tensor(dtype, [1, units], **codes)
        graph.operator("FULLY_CONNECTED", [x, *constants], [y], fused_activation_function="RELU")
        x = y
    graph.outputs(x)
    sample = rng.integers(-128, 128, (1, widths[0])).astype(dtype)
    return Work(f"{dtype} {'-'.join(map(str, widths))}", builder.build("tflite"), [sample])


def large_nets():
    for width, layers in ((512, 4), (4096, 6)):
        x = np.random.default_rng(0).standard_normal((1, width), np.float32)
        for format in ("float32", "float16", "int8", "int4", "int4-blockwise"):
            yield Work(f"{format} {width}", dense_model(format, [width] * (layers + 1)), [x])


def measure(work, seconds):
    interpreter, (x,), calls = circlet.Interpreter(work.model), work.inputs, {}
    for size in SIZES:
        stack = np.stack(
            [np.roll(x, shift) for shift in range(size)]
        )  # equal samples would share their zeros
        interpreter.run_batch(stack)
        interpreter.wait_for_exact_code()
        calls["circlet", size] = lambda stack=stack: interpreter.run_batch(stack)
        calls["xnnpack", size] = peers.xnnpack(work.model, [np.concatenate(stack)])
    times = {key: time / key[1] for key, time in interleaved(calls, seconds, turn=0.001).items()}
    ours, theirs = ([times[name, size] for size in SIZES] for name in ("circlet", "xnnpack"))
    shown = (f"{time * 1e6:.3g}" for time in (*ours, min(theirs)))
    row(work.name, *shown, f"{min(theirs) / min(ours):.2f}")
    return min(theirs) / min(ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="models whose names contain this")
    parser.add_argument("--seed", type=int, default=0, help="the first of the random networks")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each model")
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    models = from_corpus("tinyml", PUBLISHED) + random_nets(options.seed)[:3]
    models += map(dense_net, range(options.seed, options.seed + 12))
    models = large_nets() if options.large else models
    heading("run_batch", "model", *(f"{size} samples (us)" for size in SIZES), "XNNPACK (us)", "ratio")
    ratios = [measure(work, options.seconds) for work in models if options.only in work.name]
    print(f"\ngeometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
