"""Coverage-guided fuzzing of loading, up to a configured Interpreter: python -m fuzz.loader -runs=100000

It needs atheris, and takes libFuzzer's flags. A finding is saved in the current folder.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["circlet"]):
    import circlet
    from circlet.kernels import shipped_operators

    shipped_operators()

import numpy as np

from fuzz.models import LIMITS, attempt
from fuzz.mutation import damage_bytes
from fuzz.seeds import seeds

_LARGEST_SEED = 8192


def load(data):
    attempt(circlet.Interpreter, data, "reference", limits=LIMITS)


def mutate(data, longest, seed):
    """Inserting or removing bytes breaks every offset, so half of the changes keep the length."""
    if seed % 2 and len(data) > 8:
        return damage_bytes(np.random.default_rng(seed), data)
    return atheris.Mutate(data, longest)


if __name__ == "__main__":
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory(prefix="circlet-fuzz-") as folder:
        for number, seed in enumerate(seeds()):
            if len(seed.model) <= _LARGEST_SEED:
                Path(folder, str(number)).write_bytes(seed.model)
        atheris.Setup([sys.argv[0], folder, "-timeout=20", *sys.argv[1:]], load, custom_mutator=mutate)
        atheris.Fuzz()
