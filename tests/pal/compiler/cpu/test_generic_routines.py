"""Generic routines are few, and give the very bytes of specialized ones."""

import numpy as np
import pytest

import circlet
from circlet.pal.native import executable
from tests.support import corpus
from tests.support.commands import MODELS
from tests.support.guarded import GuardedPal


@pytest.mark.parametrize(
    "name", ["tinyml/ad01_fp32", "tinyml/trained_lstm", "tico/vit", "converter/cnn_int8"]
)
def test_the_same_bytes(name):
    case = corpus.case(name)
    generic, special = (
        circlet.Interpreter(case.model_path, GuardedPal(is_generic=flag)).run(*case.steps[0][0])
        for flag in (True, False)
    )
    assert [x.tobytes() for x in generic] == [x.tobytes() for x in special]


def test_a_short_run_compiles_little_and_a_long_one_reaches_exact_code(monkeypatch):
    monkeypatch.setattr(executable.jit, "recalls", lambda *_: False)
    interpreter = circlet.Interpreter(MODELS / "mobilenet_front.tflite")
    x = np.random.default_rng(0).integers(-128, 128, interpreter.inputs[0].shape, np.int8)
    (first,) = interpreter.run(x)
    (loaded,) = interpreter._recent
    assert not loaded._exact
    assert all(routine.extents[0] is None for routine in loaded._general.commands.image.routines)
    for _ in range(2000):
        (last,) = interpreter.run(x)
    assert loaded._last is loaded._exact[()]
    assert last.tobytes() == first.tobytes()
