"""The valid models that fuzzers start from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support import corpus

_OWN_MODELS = Path(__file__).resolve().parents[1] / "models"


class Seed(NamedTuple):
    name: str
    model: bytes
    inputs: list
    """Arrays that it runs on, or none if they are not known."""


def seeds(folder=None):
    """The project's models, the corpus, and what `SAVE_MODELS=folder pytest tests/kernels` saved."""
    own = sorted([*_OWN_MODELS.glob("*.circle"), *_OWN_MODELS.glob("*.tflite")])
    found = [Seed(path.name, path.read_bytes(), []) for path in own]
    for case in corpus.cases():
        if not case.refuse:
            found.append(Seed(case.name, case.model_path.read_bytes(), case.steps[0][0]))
    for path in sorted(Path(folder).glob("*.npz")) if folder else ():
        with np.load(path) as saved:
            model, *inputs = saved.values()
        found.append(Seed(path.stem, model.tobytes(), inputs))
    return found
