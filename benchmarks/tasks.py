"""Times `circlet run` and `circlet eval` on each task, for 10 and 10,000 samples, as whole processes.

    python -m benchmarks.tasks [TASK ...] [--fomo MODEL]

The models are published ones from the corpus, which has no FOMO. The pictures are JPEG files of 128 by 150
pixels. "Values" is `run --task none`, which only reads the samples and runs the model, so the other columns
show what a task adds. Figures are milliseconds, the best of several interleaved rounds.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import measure
from benchmarks.timing import cpu_name, heading, row

_SHARED = Path(__file__).resolve().parents[2] / "shared"
_PREPARE = """
import json, os, shutil, sys, numpy
from matplotlib.cbook import get_sample_data
from PIL import Image
count, rng = int(sys.argv[1]), numpy.random.default_rng(0)
numpy.savez("sine.npz", x=(x := rng.uniform(0, 6.28, count)), y=numpy.sin(x))
numpy.savez("frames.npz", x=rng.uniform(-60, 0, (count, 640)).astype("f4"), y=numpy.arange(count) % 2)
picture = Image.open(get_sample_data("grace_hopper.jpg")).resize((128, 150))
for folder, first, image in (("pictures", "0.jpg", picture), ("masks", "0.png", picture.convert("1"))):
    os.mkdir(folder)
    image.save(f"{folder}/{first}")
    for number in range(1, count):
        shutil.copy(f"{folder}/{first}", f"{folder}/{number}{first[1:]}")
person = {"category_id": 1, "bbox": [40, 35, 52, 52], "keypoints": [66, 56, 2] * 17}
with open("coco.json", "w") as file:
    json.dump({
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in range(count)],
        "annotations": [person | {"image_id": n} for n in range(count)],
        "categories": [{"id": 1, "name": "person"}],
    }, file)
"""
_ANCHORS = "--anchors 10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326"
_CASES = {  # the model, its data, the task's own flags, and the truth
    "regression": ("corpus/tinyml/hello_world_int8", "sine.npz:x", "", "sine.npz:y"),
    "reconstruction": ("corpus/tinyml/ad01_int8", "frames.npz:x", "", "frames.npz:y"),
    "ssd": ("public/face_detection_short_range", "pictures --pixel-range -1 1", "", "coco.json"),
    "yolo": ("public/mcunet_detection", "pictures --pixel-range -1 1", _ANCHORS, "coco.json"),
    "fomo": ("", "pictures", "", "coco.json"),
    "mask": ("public/selfie_segmentation_landscape", "pictures --pixel-range 0 1", "", "masks"),
    "keypoints": ("public/movenet_single_pose_lightning_ptq", "pictures", "", "coco.json"),
}


def timings(task: str, model: Path, folder: str, rounds: int) -> list[float]:
    _, data, flags, truth = _CASES[task]
    commands = [
        ("run", f"{data} --task none"),
        ("run", f"{data} --task {task} {flags}"),
        ("eval", f"{data} --task {task} {flags} --truth {truth}"),
    ]
    figures = [
        [measure(["-m", "circlet", name, str(model), *words.split()], folder)[0] for name, words in commands]
        for _ in range(rounds)
    ]
    return list(map(min, zip(*figures, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", nargs="*", default=list(_CASES))
    parser.add_argument("--fomo", type=Path, help="a FOMO model of one class")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for count in (10_000, 10):  # the long runs leave compiled code in the cache
        heading(f"{count:,} samples on {cpu_name()}", "Task", "Values", "`run`", "`eval`")
        with tempfile.TemporaryDirectory() as folder:
            subprocess.check_call([sys.executable, "-c", _PREPARE, str(count)], cwd=folder)
            for task in args.tasks:
                model = args.fomo if task == "fomo" else _SHARED / _CASES[task][0] / "model.tflite"
                if model is not None:
                    row(
                        f"`{task}`",
                        *(f"{1e3 * s:,.0f}" for s in timings(task, model.resolve(), folder, args.rounds)),
                    )


if __name__ == "__main__":
    main()
