"""Short jobs as whole processes, against a Python process that does the same with LiteRT.

python -m benchmarks.startup [MODEL...]

The models have one input. By default they are six published vision and audio models.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import circlet
from benchmarks.latency import from_corpus, from_file
from benchmarks.timing import geometric_mean, heading, row, seconds_for

ROUNDS, LOOP_SECONDS = 7, 8
PUBLISHED = [
    "face_detection_short_range",
    "hand_landmark_lite",
    "mcunet_detection",
    "movenet_single_pose_lightning_ptq",
    "selfie_segmentation_landscape",
    "yamnet_audio_classifier_with_metadata",
]
LITERT = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(sys.argv[1])
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], numpy.load(sys.argv[2]))
interpreter.invoke()
print(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
"""
SCRIPT = "import sys, numpy, circlet; print(circlet.Interpreter(sys.argv[1]).run(numpy.load(sys.argv[2]))[0])"
LOOP = f"""
import json, sys, time, numpy, circlet
interpreter, x, ends = circlet.Interpreter(sys.argv[1]), numpy.load(sys.argv[2]), []
while not ends or ends[-1] - ends[0] < {LOOP_SECONDS}:
    interpreter.run(x)
    ends.append(time.perf_counter())
print(json.dumps(ends))
"""
AFTER_ANOTHER = """
import sys, time, numpy, circlet
for model, sample in zip(sys.argv[1::2], sys.argv[2::2]):
    start = time.perf_counter()
    circlet.Interpreter(model).run(numpy.load(sample))
print(time.perf_counter() - start)
"""


def python(cache, *arguments):
    environment = {**os.environ, "CIRCLET_CACHE_DIR": str(cache)}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, check=True
    ).stdout


def processes(model, sample, cache):
    """The median seconds of LiteRT's process, and of each of ours."""
    golden = sample.with_suffix(".npz")
    python(cache, "-m", "circlet", "golden", "record", model, sample, "-o", golden)
    run = ["-m", "circlet", "run", model, sample]
    check = ["-m", "circlet", "golden", "check", model, golden]
    commands = [["-c", LITERT, model, sample], run, run, ["-c", SCRIPT, model, sample], check, check]
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(cache)
        rounds.append([seconds_for(lambda words=words: python(cache, *words)) for words in commands])
    return np.median(rounds, axis=0)[[0, 1, 2, 3, 5]]


def loop(model, sample, cache):
    """From an empty cache: the most that a later call exceeds its neighbours by, and when they get quick."""
    shutil.rmtree(cache)
    ends = np.array(json.loads(python(cache, "-c", LOOP, model, sample)))
    calls = np.diff(ends)
    usual = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(calls, 10, "reflect"), 21), axis=1)
    steady = np.median(calls[-len(calls) // 4 :])
    return (calls - usual).max(), ends[np.argmax(usual < 1.3 * steady)] - ends[0], usual[0] / steady


def main():
    compileall.compile_dir(Path(circlet.__file__).parent, quiet=1)  # as installing does
    works = [from_file(Path(path)) for path in sys.argv[1:]] or from_corpus("public", PUBLISHED)
    with tempfile.TemporaryDirectory() as folder:
        cache, jobs = Path(folder, "cache"), {}
        for number, work in enumerate(works):
            np.save(sample := Path(folder, f"{number}.npy"), work.inputs[0])
            jobs[work.name] = work.model, sample
        columns = "LiteRT (ms)", "run, empty cache", "run", "a script", "golden check"
        heading("One process, in times LiteRT's", "model", *columns)
        ratios = []
        for name, job in jobs.items():
            peer, *ours = processes(*job, cache)
            ratios.append(np.divide(ours, peer))
            row(name, f"{peer * 1e3:.0f}", *(f"{ratio:.2f}" for ratio in ratios[-1]))
        row("geometric mean", "", *(f"{geometric_mean(column):.2f}" for column in np.transpose(ratios)))

        columns = "longest pause (ms)", "full speed after (s)", "times as slow until then"
        heading("A loop, from an empty cache", "model", *columns)
        for name, job in jobs.items():
            pause, until, slowdown = loop(*job, cache)
            row(name, f"{pause * 1e3:.1f}", f"{until:.1f}", f"{slowdown:.1f}")

        heading("Loading and calling a cached model", "model", "after itself (ms)", "after all others (ms)")
        for job in jobs.values():
            python(cache, "-c", SCRIPT, *job)
        for name, job in jobs.items():
            others = [word for other in jobs.values() if other != job for word in other]
            seconds = [float(python(cache, "-c", AFTER_ANOTHER, *before, *job)) for before in (job, others)]
            row(name, *(f"{each * 1e3:.1f}" for each in seconds))


if __name__ == "__main__":
    main()
