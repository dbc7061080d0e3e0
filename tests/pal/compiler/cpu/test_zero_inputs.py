"""A float dot after a ReLU skips depths at which its inputs are zero, and gives the same bytes."""

import numpy as np
import pytest

from circlet import Limits, NativePal
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.compiler.cpu.pipeline import compile_program
from circlet.pal.formula import load, maximum
from circlet.pal.ir.views import constant
from tests.support.guarded import GuardedPal
from tests.support.programs import VNNI, Draft

COLUMNS = 128


def after_relu(rows=(1, 1, 7), depth=151, low=0.0, bias=0.0, weight=-0.01):
    pal, rng = Draft(), np.random.default_rng(0)
    weights = rng.uniform(-0.4, 0, (depth, COLUMNS)).astype(np.float32)
    weights[0, 0], biases = weight, np.float32([bias, *[0] * (COLUMNS - 2), 1])
    x = pal.computed("float32", (*rows, depth), maximum(load(pal.input("float32", *rows, depth)), low))
    pal.dot(pal.output("float32", *rows, COLUMNS), x, constant(weights), lambda total: total + biases)
    return pal.program


def skips(program, options=VNNI):
    return any(routine.skips_zeros for routine in compile_program(program, options).routines)


@pytest.mark.parametrize(("rows", "depth"), [((1,), 129), ((1, 1, 13), 151)])
@pytest.mark.parametrize("target", [name for name in host_targets() if name.startswith("avx")])
def test_skipping_changes_no_byte(target, rows, depth):
    program, rng = after_relu(rows, depth), np.random.default_rng(1)
    assert skips(program, NativePal(target).options(1, Limits()))
    ours, plain = (GuardedPal(target, is_generic=g).compiler(1, Limits())(program) for g in (False, True))
    noise = rng.standard_normal((*rows, depth), np.float32) * (rng.random(depth) < 0.5)
    underflow, infinite = np.zeros_like(noise), noise.copy()
    underflow[..., 5], infinite.flat[-1] = 1e-45, np.inf
    for x in (noise, np.abs(noise) + 1, np.zeros_like(noise), underflow, infinite):
        assert ours.run((x,))[0].tobytes() == plain.run((x,))[0].tobytes()


def test_unrelated_rows_other_activations_shallow_layers_infinite_weights_and_minus_zero_are_left():
    assert skips(after_relu())
    for changes in ({"rows": (7,)}, {"low": -1.0}, {"depth": 32}, {"weight": np.inf}, {"bias": -0.0}):
        assert not skips(after_relu(**changes))
