"""A quantized sum becomes one weighted sum that gives every code as before."""

import numpy as np
import pytest

from circlet.pal.compiler.rewrites.linear_fit import fit_linear
from circlet.pal.formula import load, saturate
from circlet.pal.ir.views import constant
from circlet.pal.math.fixedpoint import Multiplier, rescale
from tests.support.programs import VNNI, Draft, assert_same_results, assert_untouched

EVERY_PAIR = [np.ascontiguousarray(grid, np.int8) for grid in np.mgrid[-128:128, -128:128]]


def quantized(combine, dtype="int8", size=256, other=None):
    pal = Draft()
    views = pal.input(dtype, size, size), other or pal.input(dtype, size, size)
    a, b = (
        rescale((load(view) + 3) << 20, Multiplier.of(by))
        for view, by in zip(views, (0.5, 0.377), strict=True)
    )
    total = rescale(combine(a, b), Multiplier.of(1.31 * 2**-20))
    pal.map(pal.output(dtype, size, size), saturate(total - 7, dtype))
    return pal.program


@pytest.mark.parametrize("combine", [lambda a, b: a + b, lambda a, b: a - b], ids=["add", "subtract"])
def test_two_tensors(combine):
    before = quantized(combine)
    after = fit_linear(before, VNNI)
    assert len(after.steps[0].nodes) <= 16 < 25 < len(before.steps[0].nodes)
    assert_same_results(before, after, EVERY_PAIR)


def test_a_tensor_and_a_constant():
    before = quantized(lambda a, b: a + b, other=constant(EVERY_PAIR[1][0]))
    after = fit_linear(before, VNNI)
    assert len(after.steps[0].nodes) <= 12 < len(before.steps[0].nodes)
    assert_same_results(before, after, EVERY_PAIR[:1])


def test_what_is_not_linear_wide_or_small_is_left():
    assert_untouched(fit_linear, quantized(lambda a, b: a + abs(b)))
    assert_untouched(fit_linear, quantized(lambda a, b: a + b + (b & 2**21)))
    assert_untouched(fit_linear, quantized(lambda a, b: a + b, "int16"))
    assert_untouched(fit_linear, quantized(lambda a, b: a + b, size=8))
