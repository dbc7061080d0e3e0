"""A pruned float layer skips its zeros, and gives the bytes of the dense sum."""

from dataclasses import replace

import numpy as np
import pytest

from circlet import Interpreter, Limits, NativePal
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.compiler.cpu.pipeline import optimize
from circlet.pal.compiler.steps import SparseDot
from circlet.pal.ir.program import all_steps
from circlet.pal.ir.verifier import verify
from circlet.pal.ir.views import constant
from tests.support.floats import assert_one_result, residual_convolution
from tests.support.guarded import GuardedPal
from tests.support.programs import VNNI, dense, recorded


def pruned(columns, depth, density=0.15):
    rng = np.random.default_rng(1)
    weights = rng.standard_normal((columns, depth), np.float32) * (rng.random((columns, depth)) < density)
    weights[3] = 0
    return weights


def layer(shape=(2, 9, 7, 211), columns=71, density=0.15, **options):
    return residual_convolution(shape, pruned(columns, shape[-1], density)[:, None, None], **options)


def sparse_steps(program, options=VNNI):
    verify(program := optimize(program, options))
    return sum(isinstance(step, SparseDot) for step in all_steps(program.steps))


@pytest.mark.parametrize("target", host_targets())
def test_every_target_gives_the_dense_bytes_even_where_a_zero_meets_an_infinity(target):
    model, (x, y) = layer()
    assert sparse_steps(recorded(model, [x, y])[0], NativePal(target).options(1, Limits())) == 1
    x[1, 8, 5, 200], x[1, 8, 6, 0] = np.inf, np.nan
    found = Interpreter(model, GuardedPal(target)).run(x, y)
    np.testing.assert_array_equal(found, Interpreter(model, GuardedPal(target, is_generic=True)).run(x, y))
    # Sums reach 20, and NumPy adds in another order.
    np.testing.assert_allclose(found, Interpreter(model, "reference").run(x, y), rtol=0, atol=2e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"open_axes": (0,)},
        {"shape": (1, 8, 8, 33), "columns": 401},
        {"shape": (1, 16, 16, 99), "columns": 24},
    ],
)
def test_every_way_to_run_it_gives_the_same_bytes(options):
    model, inputs = layer(**options)
    assert sparse_steps(recorded(model, inputs)[0])
    assert_one_result(model, inputs)


def test_a_sum_that_underflows_has_the_sign_of_the_dense_one():
    program = dense(constant(-np.abs(pruned(64, 64)) / 99), rows=64)
    program.steps[0].weights.buffer.data.view(np.float32)[63::64] = 0
    assert sparse_steps(program) == 1
    x = (np.full((64, 64), 1e-45, np.float32),)
    ours, plain = (
        GuardedPal(is_generic=each).compiler(1, Limits())(program).run(x) for each in (False, True)
    )
    assert ours[0].tobytes() == plain[0].tobytes()


def test_few_zeros_few_rows_shallow_layers_and_tight_limits_are_left():
    tight = replace(VNNI, limits=Limits(weight_bytes=4 * 256 * 256))
    assert not sparse_steps(dense(constant(pruned(256, 256)), rows=256), tight)
    assert not sparse_steps(dense(constant(pruned(256, 256, density=0.8)), rows=256))
    assert not sparse_steps(dense(constant(pruned(256, 256)), rows=4))
    assert not sparse_steps(dense(constant(pruned(16, 16)), rows=4096))
