"""One Python call, arrays in and arrays out, on one thread, beside the fastest peer.

    python -m benchmarks.latency [GROUP...] [--only TEXT] [--seed N] [--seconds S] [--files MODEL...]

The `tico` group needs the packages onert and tico; `reference` compares the NumPy PAL with TFLite Micro.
--openvino makes OpenVINO the peer, where it is installed. To compare the two on AVX2 alone:

    CIRCLET_TARGET=avx2 ONEDNN_MAX_CPU_ISA=AVX2 python -m benchmarks.latency --openvino mlperf float
"""

import argparse
import importlib.util
import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

import circlet
from benchmarks import nets, peers
from benchmarks.peak import peak_rate
from benchmarks.timing import cpu_name, geometric_mean, heading, interleaved, row
from circlet.pal.compiler.cpu.host import choose_target
from circlet.pal.runtime.settings import named_target
from tests.support import corpus

MLPERF_TINY = ["ad01_int8", "kws_ref_model", "pretrainedresnet_quant", "vww_96_int8"]
MLPERF_FLOAT = ["ad01_fp32", "pretrainedresnet", "vww_96_float"]
OTHER_INT8 = ["micro_speech_quantized", "str_ww_ref_model", "mobilenet_v2_quantized_1x3x224x224"]
PUBLISHED_FLOAT = [
    "face_detection_short_range",
    "hand_landmark_lite",
    "mobilenet_v1_0.25_224_1_metadata_1",
    "selfie_segmentation_landscape",
]
PUBLISHED_QUANTIZED = [
    "mcunet_detection",
    "mcunet_vww",
    "mobilenet_v1_0.25_128_quant",
    "movenet_single_pose_lightning_ptq",
    "okay_nabu",
    "vad",
    "yamnet_audio_classifier_with_metadata",
]
TICO_NETS = ["llama_layer_kv", "mobilenet", "resnet", "tied_language_model", "unet", "vit", "gru", "lstm"]


class Work(NamedTuple):
    name: str
    model: object
    inputs: list


def from_corpus(suite, names=None):
    found = corpus.cases(root=corpus.PUBLIC_ROOT) if suite == "public" else corpus.cases(suite)
    cases = [case for case in found if not case.refuse]
    return [
        Work(case.path.name, case.model_path, case.steps[0][0])
        for case in cases
        if names is None or case.path.name in names
    ]


def random_nets(seed):
    return [
        Work(f"seed {number}", model, [x])
        for number in range(seed, seed + 12)
        for model, x in [nets.random_net(number)]
    ]


def from_file(path):
    """With noise for its inputs."""
    rng, inputs = np.random.default_rng(0), circlet.Interpreter(path).inputs
    noise = [rng.random(info.shape) * (1 if info.dtype.kind == "f" else 255) for info in inputs]
    return Work(path.stem, path, [x.astype(info.dtype) for x, info in zip(noise, inputs, strict=True)])


GROUPS = {
    "mlperf": lambda seed: from_corpus("tinyml", MLPERF_TINY),
    "quantized": lambda seed: from_corpus("public", PUBLISHED_QUANTIZED) + from_corpus("tinyml", OTHER_INT8),
    "float": lambda seed: from_corpus("public", PUBLISHED_FLOAT) + from_corpus("tinyml", MLPERF_FLOAT),
    "stacks": lambda seed: [Work(name, model, [x]) for name, (model, x) in nets.plain_stacks().items()],
    "float-stacks": lambda seed: [Work(name, model, [x]) for name, (model, x) in nets.float_stacks().items()],
    "untuned": random_nets,
    "recurrent": lambda seed: from_corpus(
        "tinyml", ["trained_lstm", "trained_lstm_int8", "dtln_noise_suppression"]
    ),
    "int16": lambda seed: from_corpus("tflm-int16"),
    "converter": lambda seed: from_corpus("converter") + from_corpus("tinyml", ["hello_world_int8"]),
    "tico": lambda seed: from_corpus("tico", TICO_NETS),
    "reference": lambda seed: from_corpus("tinyml", MLPERF_TINY),
}
PEERS = {"tico": [peers.onert, peers.tico], "reference": [peers.tflm]}


def measure(group, work, seconds, usual_peer):
    """Prints a row, and gives the ratio, or None where no peer runs the model."""
    interpreter = circlet.Interpreter(work.model, "reference" if group == "reference" else "native")
    rivals = {
        peer.__name__: peers.if_it_runs(peer, work.model, work.inputs)
        for peer in PEERS.get(group, [usual_peer])
    }
    run, inputs, x = interpreter.run, work.inputs, work.inputs[0]
    interpreter.run(*inputs)
    interpreter.wait_for_exact_code()
    ours = (lambda: run(x)) if len(inputs) == 1 else (lambda: run(*inputs))
    times = interleaved({"circlet": ours, **{name: call for name, call in rivals.items() if call}}, seconds)
    own = times.pop("circlet")
    if not times:
        row(work.name, f"{own * 1e6:.1f}", "none runs it", "")
        return None
    fastest = min(times, key=times.get)
    theirs = f"{times[fastest] * 1e6:.1f}" + (f" ({fastest})" if len(rivals) > 1 else "")
    row(work.name, f"{own * 1e6:.1f}", theirs, f"{times[fastest] / own:.2f}")
    return times[fastest] / own


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--only", default="", help="models whose names contain this")
    parser.add_argument("--seed", type=int, default=0, help="the first of the twelve random networks")
    parser.add_argument("--seconds", type=float, default=0.4, help="for each model")
    parser.add_argument("--files", nargs="+", type=Path, default=[], help="other models, in place of groups")
    parser.add_argument("--openvino", action="store_true", help="in place of XNNPACK")
    options = parser.parse_args()
    if options.openvino and not importlib.util.find_spec("openvino"):
        print("skipped: openvino is not installed")
        return
    peer = peers.openvino if options.openvino else peers.xnnpack
    peaks = ", ".join(f"{dtype} {peak_rate(dtype) / 1e9:.0f}" for dtype in ("int8", "int16", "float32"))
    target = choose_target(named_target(None))
    print(f"{cpu_name()}, target {target.name}; peak G multiply-adds a second: {peaks}")
    for group in (
        ["files"] if options.files else options.groups or [name for name in GROUPS if name != "tico"]
    ):
        heading(group, "model", "circlet (us)", "peer (us)", "ratio")
        works = map(from_file, options.files) if options.files else GROUPS[group](options.seed)
        chosen = (work for work in works if options.only in work.name)
        if ratios := list(filter(None, (measure(group, work, options.seconds, peer) for work in chosen))):
            mean, middle = geometric_mean(ratios), statistics.median(ratios)
            print(f"\n{group}: geometric mean {mean:.2f}, median {middle:.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    main()
