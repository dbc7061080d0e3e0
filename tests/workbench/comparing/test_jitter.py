"""Jitter moves each float sum by four units in the last place of its terms' magnitudes, and nothing else."""

import numpy as np
import pytest

from circlet import Interpreter
from circlet.workbench.comparing import jitter
from tests.support import corpus
from tests.support.comparisons import dense


@pytest.fixture(params=["reference", "native"])
def run(request, monkeypatch):
    monkeypatch.setattr(jitter, "_WORTH_COMPILING", 0)

    def jittered(model, inputs, *gains):
        pal = jitter.JitteredPal(like=request.param)
        interpreter = Interpreter(model, pal)
        for gain in gains:
            pal.draw_signs = lambda count, gain=gain: gain * np.random.default_rng(0).choice([-1, 1], count)
            interpreter.reset()
            yield interpreter.run(*inputs)[0].astype(float)

    return jittered


def test_a_sum_moves_by_its_terms_magnitudes(run):
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=(40, 64)), rng.normal(size=(1, 64)).astype(np.float32)
    up, down = run(dense(weights, np.zeros(40)), [x], 1000, -1000)
    np.testing.assert_allclose(abs(up - down) / 2000, 4 * 2.0**-23 * abs(x) @ abs(weights).T, rtol=1e-3)
    assert set(np.sign(up - down).ravel()) == {-1, 1}


@pytest.mark.parametrize("name", ["squeeze_excite_float32", "lstm_while_float32", "lstm_fused_float32"])
def test_windows_and_loops_keep_their_meaning(run, name):
    case = corpus.case(f"converter/{name}")
    inputs, (expected, *_) = case.steps[0]
    still, moved = run(case.model_path, inputs, 0, 1)
    np.testing.assert_allclose([still, moved], [expected] * 2, rtol=1e-3, atol=1e-4)
    assert (still != moved).any()
