"""Times `circlet run` and `circlet golden check` as whole processes, and measures their memory.

    python benchmarks/commands.py [MODEL ...]

Each is compared with start-up plus `run_batch`: a process that loads the model and runs one sample,
and the time that one `run_batch` call takes for all the samples in memory. Run it with the Python of
the installation to be measured. Figures are the best of several interleaved rounds.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# A child's peak memory includes its parent's, so this process leaves NumPy and the data to children.
_BASELINE = """
import sys, numpy, circlet
interpreter = circlet.Interpreter(sys.argv[1])
interpreter.run(*[numpy.zeros(info.shape, info.dtype) for info in interpreter.inputs])
"""
_PREPARE = """
import sys, timeit, numpy, circlet
from circlet.workbench.inputs import random_samples
interpreter = circlet.Interpreter(sys.argv[1])
batches = random_samples(interpreter, int(sys.argv[2])).batches()
codes = numpy.concatenate([batch.arrays[0] for batch in batches])
rows = codes[:, 0] if codes.shape[1] == 1 else codes  # as datasets are usually stored
numpy.save("codes.npy", rows)
numpy.save("real.npy", interpreter.inputs[0].dequantize(rows))
if codes[0].size <= 64:
    import h5py, os
    os.mkdir("folder")
    with h5py.File("one.h5", "w") as dataset:
        for number, sample in enumerate(codes):
            numpy.save(f"folder/{number}.npy", sample)
            dataset[f"value/{number}/0"] = sample
    numpy.savetxt("real.csv", numpy.load("real.npy").reshape(len(codes), -1), "%.6g", ",")
print(min(timeit.repeat(lambda: interpreter.run_batch(codes), number=1, repeat=3)))
"""
_DEFAULT_MODEL = Path(__file__).parents[1] / "models" / "digits_int8.circle"


def measure(arguments: list[str], folder: str) -> tuple[float, float]:
    """The seconds and peak megabytes of a Python process."""
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: python {' '.join(arguments)}")
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def report(model: Path, count: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        prepare = [sys.executable, "-c", _PREPARE, str(model), str(count)]
        batch_seconds = float(subprocess.check_output(prepare, cwd=folder))
        run, golden = ["-m", "circlet", "run", str(model)], ["-m", "circlet", "golden"]
        measure([*golden, "record", str(model), "codes.npy", "-o", "golden.npz"], folder)
        commands = {
            "start-up": ["-c", _BASELINE, str(model)],
            "run, codes to .npy": [*run, "codes.npy", "-o", "out.npy"],
            "run, real values to .npz": [*run, "real.npy", "--dequantize", "-o", "out.npz"],
            "run --top 1": [*run, "codes.npy", "--top", "1"],
            "run --json": [*run, "codes.npy", "--json"],
            "golden check": [*golden, "check", str(model), "golden.npz"],
        }
        if Path(folder, "real.csv").exists():
            commands["run, CSV to CSV"] = [*run, "real.csv", "-o", "out.csv"]
            commands["run, a folder of .npy"] = [*run, "folder", "-o", "out.npy"]
            commands["run, ONE's HDF5"] = [*run, "one.h5", "-o", "out.npy"]
        taken = [
            {name: measure(command, folder) for name, command in commands.items()} for _ in range(rounds)
        ]
        megabytes = Path(folder, "codes.npy").stat().st_size / 2**20
    best = {name: min(figures[name] for figures in taken) for name in commands}
    budget = best["start-up"][0] + batch_seconds
    print(f"\n{model.name}, {count:,} samples ({megabytes:.1f} MB), run_batch {batch_seconds * 1e3:.1f} ms")
    for name, (seconds, peak) in best.items():
        ratio = "" if name == "start-up" else f"{seconds / budget:.2f}x"
        print(f"  {name:<26}{seconds * 1e3:7.0f} ms{peak:6.0f} MB  {ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "models", nargs="*", type=Path, default=[_DEFAULT_MODEL], help="models with one input"
    )
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for model in args.models:
        for count in (10, 10_000):
            report(model.resolve(), count, args.rounds)


if __name__ == "__main__":
    main()
