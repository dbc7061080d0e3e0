"""Times `circlet run` on sensor logs and sound, for 10 and 10,000 samples, as whole processes.

    python -m benchmarks.sensors

The models are published ones from the corpus. Beside each command stands the script that does the same with
peers, from the test extra. Figures are CPU time, the best of several interleaved rounds.
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import cpu_name, heading, row

_SHARED = Path(__file__).resolve().parents[2] / "shared"
_ANOMALIES, _KEYWORDS, _WAKE_WORD = (
    str(_SHARED / case / "model.tflite")
    for case in ("corpus/tinyml/ad01_int8", "corpus/tinyml/kws_ref_model", "public/okay_nabu")
)
_PREPARE = """
import sys, numpy, soundfile
count, rng = int(sys.argv[1]), numpy.random.default_rng(0)
numpy.savetxt("sliding.csv", rng.uniform(-60, 0, (count + 4, 128)), "%.3f", ",")
numpy.save("stacked.npy", rng.uniform(-60, 0, (count * 5, 128)).astype("f4"))
sound = rng.normal(0, 3000, 480 * count + 16000).astype("i2")
soundfile.write("keywords.wav", sound[: 320 * (count + 47) + 480], 16000)
soundfile.write("wake.wav", sound[: 480 * count + 320], 16000)
with open("wake.h", "w") as file:
    file.write(f"const int16_t sound[] = {{{','.join(map(str, sound[: 480 * count + 320].tolist()))}}};")
"""
_LITERT = """
import sys, numpy
from numpy.lib.stride_tricks import sliding_window_view as windows
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(sys.argv[1], num_threads=1)
model.allocate_tensors()
source, result = model.get_input_details()[0], model.get_output_details()[0]["index"]
def codes(real):
    scale, zero_point = source["quantization"]
    return numpy.clip(numpy.rint(real / scale) + zero_point, -128, 127).astype("i1")
{}
outputs = []
for sample in samples:
    model.set_tensor(source["index"], sample.reshape(source["shape"]))
    model.invoke()
    outputs.append(model.get_tensor(result))
numpy.save("out.npy", outputs)
"""
_SLIDING = 'samples = windows(codes(numpy.loadtxt("sliding.csv", delimiter=",")), (5, 128))'
_STACKED = 'samples = codes(numpy.load("stacked.npy")).reshape(-1, 640)'
_MFCC = """
import soundfile
frames = windows(soundfile.read("keywords.wav", dtype="float32")[0], 480)[::320] * numpy.hanning(481)[:-1]
mel = 1127 * numpy.log1p(numpy.r_[20, 4000, numpy.linspace(0, 8000, 257)] / 700)
edges = numpy.linspace(*mel[:2], 42)
filters = numpy.array([numpy.interp(mel[2:], edges[n : n + 3], [0, 1, 0]) for n in range(40)])
cosines = numpy.cos(numpy.outer(numpy.arange(40) + 0.5, numpy.arange(10)) * numpy.pi / 40) / 20**0.5
samples = windows(codes(numpy.log(abs(numpy.fft.rfft(frames, 512)) @ filters.T + 1e-6) @ cosines), (49, 10))
"""
_MICROFRONTEND = """
import soundfile, pymicro_features
peer, sound = pymicro_features.MicroFrontend(), soundfile.read("wake.wav", dtype="int16")[0]
frames = [peer.process_samples(chunk.tobytes()).features for chunk in sound.reshape(-1, 160)]
samples = codes(numpy.array([frame for frame in frames if frame])).reshape(-1, 3, 40)
"""
_JOBS = {
    "`ad01_int8`, CSV with `--hop 1`": (_ANOMALIES, "sliding.csv --hop 1", _SLIDING),
    "`ad01_int8`, `.npy` with `--stack`": (_ANOMALIES, "stacked.npy --stack", _STACKED),
    "`kws_ref_model`, WAV through `mlperf-kws`": (
        _KEYWORDS,
        "keywords.wav --front-end mlperf-kws.tflite",
        _MFCC,
    ),
    "`okay_nabu`, WAV through `microwakeword`": (
        _WAKE_WORD,
        "wake.wav --front-end microwakeword.tflite",
        _MICROFRONTEND,
    ),
    "The same from a C array": (_WAKE_WORD, "wake.h --front-end microwakeword.tflite", None),
}


def cpu_seconds(arguments: list[str], folder: str) -> float:
    """The user and system time of a Python process, which other work on the machine hardly changes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def time_jobs(count: int, rounds: int) -> dict[str, str]:
    """For each job, circlet's milliseconds and then the script's."""
    times: dict[str, list[list[float]]] = {name: [] for name in _JOBS}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_call([sys.executable, "-c", _PREPARE, str(count)], cwd=folder)
        for preset in ("mlperf-kws", "microwakeword"):
            cpu_seconds(["-m", "circlet", "front-end", preset, "-o", f"{preset}.tflite"], folder)
        for _ in range(rounds):
            for name, (model, words, script) in _JOBS.items():
                commands = [["-m", "circlet", "run", model, *words.split(), "-o", "out.npy"]]
                commands += [["-c", _LITERT.format(script), model]] if script else []
                times[name].append([cpu_seconds(command, folder) for command in commands])
    return {
        name: " / ".join(f"{min(each) * 1e3:.0f}" for each in zip(*found, strict=True))
        for name, found in times.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    few, many = (time_jobs(count, rounds) for count in (10, 10_000))
    heading(f"CPU milliseconds on {cpu_name()}: circlet / a LiteRT script", "", "10 samples", "10,000")
    for name in _JOBS:
        row(name, few[name], many[name])


if __name__ == "__main__":
    main()
