"""The corpus: real models with inputs and expected outputs, kept outside the repository."""

import json
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3] / "shared" / "corpus"
PUBLIC_ROOT = ROOT.with_name("public")


@dataclass(frozen=True)
class Case:
    name: str
    """The folder below the corpus root, such as "tinyml/kws_ref_model"."""
    path: Path
    model_path: Path
    ops: tuple[str, ...]
    oracle: str
    atol: float
    rtol: float
    refuse: bool
    why: str
    numerics: str

    @cached_property
    def steps(self):
        """(inputs, outputs) pairs of array lists, to run in order on one interpreter."""
        if not (self.path / "data.npz").exists():
            return []
        steps = {}
        with np.load(self.path / "data.npz") as arrays:
            for key in sorted(arrays, key=lambda key: [int(part) for part in key.split("_")[1:]]):
                side, step, _ = key.split("_")
                steps.setdefault(step, ([], []))[side == "out"].append(arrays[key])
        return list(steps.values())

    def __str__(self):
        return self.name


@cache
def _cases_in(root):
    found = []
    for description in sorted(root.rglob("case.json")):
        path, facts = description.parent, json.loads(description.read_text())
        found.append(
            Case(
                name=path.relative_to(root).as_posix(),
                path=path,
                model_path=next(path.glob("model.*")),
                ops=tuple(facts["ops"]),
                oracle=facts["oracle"],
                atol=facts["atol"],
                rtol=facts["rtol"],
                refuse=facts["refuse"],
                why=facts.get("why", ""),
                numerics=facts.get("numerics", "tflm"),
            )
        )
    return found


def cases(prefix="", root=ROOT):
    """The cases whose names start with `prefix`.

    Without a corpus the list is empty, so tests parametrized over it skip; under CI that is a failure.
    """
    if not _cases_in(root) and os.environ.get("CI"):
        pytest.fail(f"CI needs the corpus, but there is none at {root}", pytrace=False)
    return [found for found in _cases_in(root) if found.name.startswith(prefix)]


def case(name):
    """One case by name, which may start with "public/". Skips the calling test if there is no corpus."""
    if not cases():
        pytest.skip("the corpus is absent")
    among = cases(root=PUBLIC_ROOT) if name.startswith("public/") else cases()
    return {found.name: found for found in among}[name.removeprefix("public/")]
