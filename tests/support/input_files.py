"""Writes small input files, and reads them for a model."""

import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from circlet import Interpreter
from circlet.workbench.inputs import ReadOptions, read_samples
from tests.support import corpus

ROWS = np.array([[0.5, -1.25, 1200.5], [2, 3.5, -4]], np.float32)
HALVES = {"scale": 0.5, "zero_point": 10}
UNIT = {"scale": 1 / 255, "zero_point": -128}
PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 11


def samples(model, *sources, **options):
    return read_samples(Interpreter(model, pal="reference"), sources, ReadOptions(**options))


def read(model, *sources, **options):
    """Every sample of the first input, stacked."""
    return np.array([sample[0] for sample in samples(model, *sources, **options)])


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def write_wav(name, frames, rate=16000):
    with wave.open(name, "wb") as file:
        file.setparams((frames.shape[1] if frames.ndim > 1 else 1, 2, rate, 0, "NONE", ""))
        file.writeframes(frames.astype("<i2").tobytes())
    return name


def write_one_dataset(name, records, **attributes):
    with pytest.importorskip("h5py").File(name, "w") as file:
        file.create_group("value").attrs.update(attributes)
        for number, record in enumerate(records):
            for position, array in enumerate(record):
                file[f"value/{number}/{position}"] = array
    return name


def photograph():
    """matplotlib's sample photograph."""
    from matplotlib import cbook

    return Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def public(name):
    """A published model or recording. Skips the calling test if the corpus is absent."""
    if not corpus.cases():
        pytest.skip("the corpus is absent")
    path = corpus.ROOT.parent / "public" / name
    return path / "model.tflite" if (path / "model.tflite").exists() else path
