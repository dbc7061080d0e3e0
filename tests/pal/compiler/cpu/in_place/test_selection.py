"""Weights stay in place in a large model, and sooner if they are codes that few rows use."""

from dataclasses import replace

import numpy as np
import pytest

from circlet.pal.compiler.cpu.in_place.selection import keep_weights_in_place
from circlet.pal.compiler.steps import SumOrder, has_order
from circlet.pal.ir.coding import Coding, coded
from circlet.pal.ir.views import constant
from tests.support.programs import TARGETS, VNNI, assert_untouched, dense


def floats(units, depth):
    return constant(np.zeros((units, depth), np.float32))


def halves(units, depth):
    return coded(np.float32, (units, depth), Coding("float16", constant(np.zeros(units * depth, "e"))), None)


@pytest.mark.parametrize(
    ("make", "units", "depth", "rows", "stays"),
    [
        (floats, 8193, 8192, 1, True),
        (floats, 8193, 8192, 100, False),
        (floats, 16385, 8192, 100, True),
        (floats, 8192, 8192, 1, False),
        (floats, 2**21, 64, 1, False),
        (halves, 4096, 4096, 4, True),
        (halves, 4096, 4096, 5, False),
        (halves, 2048, 4096, 1, False),
    ],
)
def test_what_stays_in_place(make, units, depth, rows, stays):
    (step,) = keep_weights_in_place(dense(make(units, depth), rows), VNNI).steps
    assert has_order(step, SumOrder.IN_PLACE) == stays


@pytest.mark.parametrize(("dtype", "format", "stays"), [("f", "float16", True), ("b", "int4", False)])
def test_a_batch_changes_the_choice_only_for_an_exact_sum(dtype, format, stays):
    weights = coded(dtype, (4096, 4096), Coding(format, constant(np.zeros(4096 * 4096, "B"))), None)
    alone, batched = (keep_weights_in_place(dense(weights), replace(VNNI, samples=n)) for n in (1, 16))
    assert [has_order(each.steps[0], SumOrder.IN_PLACE) for each in (alone, batched)] == [True, stays]


def test_what_cannot_be_read_in_place_is_left():
    assert_untouched(keep_weights_in_place, dense(floats(8193, 8192).transpose(1, 0)))
    assert_untouched(
        keep_weights_in_place, dense(halves(4096, 4096)), replace(VNNI, target=TARGETS["x86-64"])
    )
