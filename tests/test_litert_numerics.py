"""`numerics="litert"` on whole models, against LiteRT's reference kernels."""

import numpy as np
import pytest

import circlet
from tests.support import corpus, peers

LITERT_REFUSES = ("tinyml/audio_preprocessor_int8", "tinyml/person_detect")
INTEGER_MODELS = [
    case
    for case in corpus.cases("tinyml") + corpus.cases("converter")
    if not (case.refuse or case.atol or case.rtol or case.name in LITERT_REFUSES or "mobilenet" in case.name)
]


@pytest.mark.parametrize("case", INTEGER_MODELS, ids=str)
def test_integer_models_give_the_codes_of_litert(case):
    steps = [inputs for inputs, _ in case.steps]
    interpreter = circlet.Interpreter(case.model_path, "reference", "litert")
    for inputs, expected in zip(steps, peers.litert(case.model_path.read_bytes(), steps), strict=True):
        for ours, theirs in zip(interpreter.run(*inputs), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
