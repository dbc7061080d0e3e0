"""Generic routines are few, and give the very bytes of specialized ones."""

import pytest

import circlet
from tests.support import corpus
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
