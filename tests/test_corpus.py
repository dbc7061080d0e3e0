"""Every corpus case on both PALs: valid ones within their tolerance, invalid ones refused."""

import pytest

import circlet
from tests.support import corpus
from tests.support.checks import assert_case_passes

VALID = [case for case in corpus.cases() if not case.refuse]
INVALID = [case for case in corpus.cases() if case.refuse]


@pytest.mark.parametrize("pal", ["reference", "native"])
@pytest.mark.parametrize("case", VALID, ids=str)
def test_valid_case_gives_the_expected_outputs(case, pal):
    assert_case_passes(case, circlet.Interpreter(case.model_path, pal))


def load_and_run(case, pal):
    interpreter = circlet.Interpreter(case.model_path, pal)
    for inputs, _ in case.steps:
        interpreter.run(*inputs)


@pytest.mark.parametrize("pal", ["reference", "native"])
@pytest.mark.parametrize("case", INVALID, ids=str)
def test_invalid_case_is_refused(case, pal):
    with pytest.raises(circlet.CircletError, match=r"node \d+ \("):
        load_and_run(case, pal)
