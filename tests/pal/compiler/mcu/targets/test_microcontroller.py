"""Each core's inner loops are exact at the ends of their ranges."""

import numpy as np
import pytest

from circlet.pal.formula import clamp, load, maximum
from circlet.pal.ir.views import constant
from circlet.pal.math.fixedpoint import Multiplier, rescale
from tests.support.devices import DISTINCT, assert_same_on_device
from tests.support.programs import Draft


@pytest.mark.parametrize("variant", DISTINCT)
def test_rescaling_rounds_every_tie_as_the_reference_does(variant):
    rng = np.random.default_rng(0)
    ends = [sign * 2**bit + nudge for sign in (1, -1) for bit in range(32) for nudge in (-1, 0, 1)]
    x = np.clip([*ends, *range(-40, 40), *rng.integers(-(2**31), 2**31, 99)], -(2**31), 2**31 - 1)
    pal = Draft()
    source = pal.input(np.int32, len(x), 1)
    for reach, counts in ((2**31, range(32)), (2**29, range(1, 31)), (2**29, range(31))):
        mantissas, exponents = np.meshgrid([0, 2**30, 2**31 - 1, 1_518_500_251], [-n for n in counts])
        for floor in (-(2**31), 0):  # under a ReLU, ties may go up
            scaled = rescale(
                clamp(load(source), -reach, reach - 1), Multiplier(mantissas.ravel(), exponents.ravel())
            )
            pal.map(pal.output(np.int32, len(x), mantissas.size), maximum(scaled, floor))
    assert_same_on_device(variant, pal.program, x.astype(np.int32)[:, None])


@pytest.mark.parametrize("variant", DISTINCT)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_the_largest_products_are_summed_exactly(variant, dtype):
    """Depths of 516 and 517 are on either side of what a sum of 24 bits can hold."""
    pal, limits = Draft(), np.iinfo(dtype)
    x = pal.input(dtype, 3, 1100)
    for rows, depth, lowest in (
        (3, 516, -127),
        (3, 517, -127),
        (1, 1100, -127),
        (3, 9, -128),
        (1, 1100, -128),
    ):
        weights = np.tile(
            np.array([lowest, lowest, 127, 127, lowest, 127, 127, lowest, 1], np.int8), (depth, 1)
        )
        pal.dot(pal.output(np.int64, rows, 9), x.slice(0, 0, rows).slice(1, 0, depth), constant(weights))
    assert_same_on_device(
        variant, pal.program, np.array([[limits.min], [limits.max], [1]], dtype).repeat(1100, 1)
    )
