"""Float convolutions of three taps go through Winograd's transforms, unless an input is huge."""

from dataclasses import replace

import numpy as np
import pytest

from circlet import Interpreter, Limits, NativePal
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.compiler.cpu.pipeline import optimize
from circlet.pal.compiler.steps import Transform
from circlet.pal.ir.program import all_steps
from circlet.pal.ir.verifier import verify
from tests.support.floats import assert_one_result, residual_convolution
from tests.support.guarded import GuardedPal
from tests.support.programs import VNNI, recorded

SHAPE = (2, 15, 17, 45)
"""Odd sides leave edges, and odd channels part of a vector."""
ROUNDING = {"rtol": 0, "atol": 5e-6}
"""A few units in the last place of sums that reach 5."""


def layer(taps=(3, 3), shape=SHAPE, columns=53, **options):
    weights = np.random.default_rng(1).standard_normal((columns, *taps, shape[-1]), np.float32)
    return residual_convolution(shape, weights / np.float32(weights[0].size ** 0.5), **options)


def is_transformed(model, inputs, options=VNNI):
    verify(program := optimize(recorded(model, inputs)[0], options))
    return any(isinstance(step, Transform) for step in all_steps(program.steps))


@pytest.mark.parametrize(
    ("target", "taps"), [*((target, (3, 3)) for target in host_targets()), (None, (1, 3)), (None, (3, 1))]
)
def test_it_agrees_with_the_direct_sum(target, taps):
    model, inputs = layer(taps)
    assert is_transformed(model, inputs, NativePal(target).options(1, Limits()))
    expected = Interpreter(model, "reference").run(*inputs)
    np.testing.assert_allclose(Interpreter(model, GuardedPal(target)).run(*inputs), expected, **ROUNDING)


@pytest.mark.parametrize(
    "options", [{}, {"open_axes": (0,)}, {"shape": (1, 32, 30, 45)}, {"shape": (1, 30, 30, 45)}]
)
def test_every_way_to_run_it_gives_the_same_bytes(options):
    assert_one_result(*layer(**options))


def test_infinities_and_nan_reach_the_outputs_that_the_direct_sum_gives_them_to():
    model, (x, y) = layer()
    ours, reference = Interpreter(model, GuardedPal()), Interpreter(model, "reference")
    for value in (np.inf, -np.inf, np.nan, 3e38):
        x[1, 4, 5:7, 44] = value, -value
        found, expected = ours.run(x, y), reference.run(x, y)
        for kind in (np.isnan, np.isposinf):
            np.testing.assert_array_equal(kind(found), kind(expected))


def test_a_large_input_changes_no_output_outside_its_windows():
    model, (x, y) = layer()
    interpreter = Interpreter(model)
    (before,) = interpreter.run(x, y)
    x[0, 6, 7] = 1e15
    changed = (interpreter.run(x, y)[0] != before).any(-1)
    assert changed.sum() == changed[0, 5:8, 6:9].sum() == 9


def test_few_channels_few_pixels_other_taps_huge_weights_and_tight_limits_are_left():
    assert not is_transformed(*layer(shape=(1, 64, 64, 3)))
    assert not is_transformed(*layer(shape=(1, 6, 6, 128)))
    assert not is_transformed(*layer(taps=(5, 3)))
    assert not is_transformed(*residual_convolution(SHAPE, np.full((53, 3, 3, 45), np.inf, np.float32)))
    assert not is_transformed(*layer(), replace(VNNI, limits=Limits(arena_bytes=1 << 20)))
