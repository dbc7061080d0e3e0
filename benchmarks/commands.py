"""Times circlet's commands on 10 and 10,000 samples as whole processes, and measures their memory.

    python benchmarks/commands.py [MODEL ...]
    python benchmarks/commands.py MODEL --front-end FRONT_END --hop N

Each is compared with start-up plus `run_batch`: a process that loads the model and runs one sample,
and the time that one `run_batch` call takes for all the samples in memory. Beside `eval` and sound stands
the script that does the same with a peer. Run it with the Python of the installation to be measured.
Figures are the best of several interleaved rounds.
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
import json, os, sys, timeit, numpy, circlet
from circlet.workbench.inputs import random_samples
interpreter = circlet.Interpreter(sys.argv[1])
batches = random_samples(interpreter, int(sys.argv[2])).batches()
codes = numpy.concatenate([batch.arrays[0] for batch in batches])
rows = codes[:, 0] if codes.shape[1] == 1 else codes  # as datasets are usually stored
truth = numpy.arange(len(codes)) % interpreter.outputs[0].shape[-1]
numpy.save("codes.npy", rows)
numpy.save("real.npy", interpreter.inputs[0].dequantize(rows))
numpy.save("truth.npy", truth)
if rows.ndim == 4 and rows.shape[1] == rows.shape[2] and rows.shape[3] in (1, 3) and rows.dtype == numpy.int8:
    from PIL import Image
    for number, image in enumerate(rows):
        os.makedirs(f"images/{truth[number]}", exist_ok=True)
        Image.fromarray(image.squeeze().view("u1") ^ 128).save(f"images/{truth[number]}/{number}.png")
if codes[0].size <= 64:
    import h5py
    os.mkdir("folder")
    with h5py.File("one.h5", "w") as dataset:
        for number, sample in enumerate(codes):
            numpy.save(f"folder/{number}.npy", sample)
            dataset[f"value/{number}/0"] = sample
    numpy.savetxt("real.csv", numpy.load("real.npy").reshape(len(codes), -1), "%.6g", ",")
    braced = json.dumps(codes.reshape(len(codes), -1).tolist()).replace("[", "{").replace("]", "}")
    with open("codes.h", "w") as file:
        file.write(f"const int8_t data[][{codes[0].size}] = {braced};")
print(min(timeit.repeat(lambda: interpreter.run_batch(codes), number=1, repeat=3)))
"""
_PREPARE_SOUND = """
import math, sys, numpy, soundfile, circlet
model, front_end, hop, count = *map(circlet.Interpreter, sys.argv[1:3]), *map(int, sys.argv[3:])
frames = math.prod(model.inputs[0].shape) // math.prod(front_end.outputs[0].shape)
length = (count * frames - 1) * hop + math.prod(front_end.inputs[0].shape)
soundfile.write("noise.wav", numpy.random.default_rng(0).normal(0, 0.1, length), 16000)
"""
_LITERT_EVAL = """
import glob, sys, numpy
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(sys.argv[1], num_threads=1)
model.allocate_tensors()
source, result = model.get_input_details()[0], model.get_output_details()[0]["index"]
if sys.argv[2] == "images":
    from PIL import Image
    paths = glob.glob("images/*/*.png")
    pairs = (((numpy.asarray(Image.open(p)) ^ 128).view("i1"), int(p.split("/")[1])) for p in paths)
else:
    pairs = zip(numpy.load("codes.npy", mmap_mode="r"), numpy.load("truth.npy"))
right = 0
for sample, truth in pairs:
    model.set_tensor(source["index"], sample.reshape(source["shape"]))
    model.invoke()
    right += model.get_tensor(result).argmax() == truth
"""
_TFLM_SOUND = """
import sys, numpy, soundfile
from tflite_micro.python.tflite_micro import runtime
model, front_end = (runtime.Interpreter.from_file(path, arena_size=1 << 20) for path in sys.argv[1:3])
shape, window = model.get_input_details(0)["shape"], front_end.get_input_details(0)["shape"][-1]
sound, frames = soundfile.read("noise.wav", dtype="int16")[0], []
for start in range(0, len(sound) - window + 1, int(sys.argv[3])):
    front_end.set_input(sound[None, start : start + window], 0)
    front_end.invoke()
    frames.append(front_end.get_output(0))
for sample in numpy.reshape(frames, (-1, *shape)):
    model.set_input(sample, 0)
    model.invoke()
    model.get_output(0)
"""
_DEFAULT_MODEL = Path(__file__).parents[1] / "models" / "digits_int8.circle"
_CIRCLET = ["-m", "circlet"]

Commands = dict[str, list[str]]


def measure(arguments: list[str], folder: str) -> tuple[float, float]:
    """The seconds and peak megabytes of a Python process."""
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: python {' '.join(arguments)}")
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def file_commands(model: str, count: int, folder: str) -> tuple[Commands, float]:
    """Writes the data. Also gives the seconds that `run_batch` takes for it."""
    seconds = float(subprocess.check_output([sys.executable, "-c", _PREPARE, model, str(count)], cwd=folder))
    run, evaluate = [*_CIRCLET, "run", model], [*_CIRCLET, "eval", model]
    measure([*_CIRCLET, "golden", "record", model, "codes.npy", "-o", "golden.npz"], folder)
    commands = {
        "run, codes to .npy": [*run, "codes.npy", "-o", "out.npy"],
        "run, real values to .npz": [*run, "real.npy", "--dequantize", "-o", "out.npz"],
        "run --top 1": [*run, "codes.npy", "--top", "1"],
        "run --json": [*run, "codes.npy", "--json"],
        "golden check": [*_CIRCLET, "golden", "check", model, "golden.npz"],
        "eval": [*evaluate, "codes.npy", "--truth", "truth.npy"],
    }
    has_peer = model.endswith(".tflite")
    if has_peer:
        commands["  with LiteRT"] = ["-c", _LITERT_EVAL, model, "arrays"]
    if Path(folder, "images").exists():
        commands["eval, folders of PNG"] = [*evaluate, "images"]
        if has_peer:
            commands["  with Pillow and LiteRT"] = ["-c", _LITERT_EVAL, model, "images"]
    if Path(folder, "real.csv").exists():
        commands["run, CSV to CSV"] = [*run, "real.csv", "-o", "out.csv"]
        commands["run, a C array"] = [*run, "codes.h", "-o", "out.npy"]
        commands["run, a folder of .npy"] = [*run, "folder", "-o", "out.npy"]
        commands["run, ONE's HDF5"] = [*run, "one.h5", "-o", "out.npy"]
    return commands, seconds


def sound_commands(model: str, count: int, folder: str, front_end: str, hop: str) -> tuple[Commands, float]:
    subprocess.check_call(
        [sys.executable, "-c", _PREPARE_SOUND, model, front_end, hop, str(count)], cwd=folder
    )
    flags = ["--front-end", front_end, "--hop", hop, "--stack", "--threshold", "0.9"]
    return {
        "run --front-end": [*_CIRCLET, "run", model, "noise.wav", *flags],
        "  with TFLite Micro": ["-c", _TFLM_SOUND, model, front_end, hop],
    }, 0


def report(model: Path, count: int, args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if args.front_end:
            commands, seconds = sound_commands(
                str(model), count, folder, str(args.front_end.resolve()), args.hop
            )
        else:
            commands, seconds = file_commands(str(model), count, folder)
        commands = {"start-up": ["-c", _BASELINE, str(model)], **commands}
        rounds = [
            {name: measure(words, folder) for name, words in commands.items()} for _ in range(args.rounds)
        ]
    best = {name: min(figures[name] for figures in rounds) for name in commands}
    budget = best["start-up"][0] + seconds
    print(f"\n{model}, {count:,} samples" + (f", run_batch {seconds * 1e3:.1f} ms" if seconds else ""))
    for name, (taken, peak) in best.items():
        ratio = f"{taken / budget:.2f}x" if seconds and name != "start-up" else ""
        print(f"  {name:<26}{taken * 1e3:7.0f} ms{peak:6.0f} MB  {ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "models", nargs="*", type=Path, default=[_DEFAULT_MODEL], help="models with one input"
    )
    parser.add_argument("--front-end", type=Path, help="time a recording through this model instead")
    parser.add_argument("--hop", default="160")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for model in args.models:
        for count in (10, 10_000):
            report(model.resolve(), count, args)


if __name__ == "__main__":
    main()
