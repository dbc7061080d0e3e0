"""Formulas that real models seldom have, and that each core must compile all the same."""

import numpy as np
import pytest

from circlet.pal.formula import load, maximum, minimum, select
from circlet.pal.ir.views import constant
from circlet.pal.math.fixedpoint import Multiplier, rescale, rescale_wide
from tests.support.devices import DISTINCT, assert_same_on_device
from tests.support.programs import Draft

TYPES = ["int8", "int16", "int32", "int64", "float32", "float64"]


@pytest.mark.parametrize("compared", TYPES)
def test_helium_selects_any_type_by_a_comparison_of_any_other(compared):
    pal, rng = Draft(), np.random.default_rng(0)
    a, b = (load(pal.input(compared, 11)) for _ in range(2))
    for dtype in TYPES:
        x, y = (load(pal.input(dtype, 11)) for _ in range(2))
        pal.map(pal.output(dtype, 11), select(a < b, x, y))
    pal.map(pal.output(compared, 11), minimum(a, b))
    pal.map(pal.output(compared, 11), maximum(a, b))
    inputs = [rng.integers(-99, 99, 11).astype(view.dtype) for view in pal.inputs]
    assert_same_on_device("cortex-m55", pal.program, *inputs)


@pytest.mark.parametrize("variant", DISTINCT)
def test_a_rescale_may_turn_out_constant_once_its_addends_meet(variant):
    pal, bias = Draft(), np.array([90, -7, 30, 200])
    zeros, layer = constant(np.zeros((4, 4), np.int8)), pal.temporary("int16", (4, 4))
    pal.dot(layer, pal.input("int16", 4, 4), zeros, lambda acc: rescale_wide(acc + bias, Multiplier.of(0.3)))
    pal.map(pal.output("int16", 4, 4), rescale(load(layer) * 16384 - 442368, Multiplier.of(2.0**-14)))
    assert_same_on_device(variant, pal.program, np.arange(16, dtype=np.int16).reshape(4, 4))
