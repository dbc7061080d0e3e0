"""NaN, infinities, overflow, and indices and divisors from data: the PALs behave alike."""

import os

import numpy as np
import pytest

from circlet import InputError, Interpreter
from fuzz.models import any_native_pal
from fuzz.random_graph import random_graph
from tests.support.models import OneOperator, assert_same, const, feed, random_values, result, seeded
from tests.support.scripts import i32

ROWS = np.arange(40 * 3, dtype=np.int32).reshape(40, 3)


@pytest.mark.parametrize("seed", range(int(os.environ.get("EXTREME_SEEDS", "40"))))
def test_nan_and_infinities_reach_the_same_outputs_and_no_others(seed):
    """Padding a sum with zero weights would spread them."""
    rng = seeded("extremes", seed)
    model, inputs, _ = random_graph(rng, ["float32"], layers=1)
    reference, native = Interpreter(model, "reference"), Interpreter(model, any_native_pal(rng))
    for special in (np.nan, np.inf, -np.inf):
        arrays = [random_values(rng, x.type, x.shape) for x in inputs]
        for array in arrays:
            array.flat[rng.integers(array.size)] = special
        assert_same(native.run(*arrays), reference.run(*arrays), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("name", "expected"), [("REDUCE_MAX", 2), ("REDUCE_MIN", 1)])
def test_extrema_skip_signalling_nan_too(name, expected):
    x = np.float32([1, 0, 2, 0, 0])
    x.view(np.uint32)[[1, 3, 4]] = 0x7F800001, 0xFFC00000, 0xFFA00000
    OneOperator(name, [feed(x), const(i32([0]))], [result("float32")]).expect(np.float32(expected))


@pytest.mark.parametrize("type", ["int8", "int16"])
def test_sums_past_32_bits_do_not_wrap(type):
    depth, lowest = 2**18, np.iinfo(type).min
    scale = -float(lowest) * 127 * depth / 100
    x, weights = feed(np.full((1, depth), lowest), type, scale=1), np.full((2, depth), 127) * [[1], [-1]]
    inputs = [x, const(weights, "int8", scale=1)]
    expected = np.array([[-100, 100]], type)
    if scale > 2**31:  # no multiplier is that small
        scale, expected = scale / 256, expected * 256
    OneOperator("FULLY_CONNECTED", inputs, [result(type, scale=scale)]).expect(expected, atol=1)


@pytest.mark.parametrize("type", ["int32", "int64"])
@pytest.mark.parametrize(("name", "expected"), [("DIV", 1), ("FLOOR_DIV", 1), ("FLOOR_MOD", 0)])
def test_division_raises_no_signal(name, expected, type):
    lowest = np.full(33, np.iinfo(type).min, type)

    def divide(divisors):
        return OneOperator(name, [feed(lowest), feed(divisors, type)], [result(type)])

    divide([-1] * 33).expect(lowest * expected)  # it wraps
    divide([1] * 32 + [0]).fails(InputError, rf"node 0 \({name}\).*'in1'")


@pytest.mark.parametrize("index", [-41, 41, 2**31 - 1, -(2**31), 2**32 + 1, -(2**63)])
@pytest.mark.parametrize("name", ["GATHER", "GATHER_ND", "SLICE", "SCATTER_ND", "EMBEDDING_LOOKUP"])
def test_an_index_from_data_is_checked(name, index):
    type = "int32" if -(2**31) <= index < 2**31 else "int64"
    if type == "int64" and name in ("SCATTER_ND", "EMBEDDING_LOOKUP"):
        type, index = "int32", 40
    indices = np.array([*range(39), index], type)
    inputs = {
        "GATHER": [feed(ROWS), feed(indices)],
        "GATHER_ND": [feed(ROWS), feed(indices[:, None])],
        "SLICE": [feed(ROWS), feed([index, 0], type), const([1, 3], type)],
        "SCATTER_ND": [feed(indices[:, None]), feed(ROWS), const(i32(ROWS.shape))],
        "EMBEDDING_LOOKUP": [feed(indices), feed(ROWS)],
    }
    OneOperator(name, inputs[name], [result("int32")]).fails(InputError, rf"node 0 \({name}\).*'in\d'")


def test_a_product_that_the_reference_cuts_up_keeps_its_rows_in_order(monkeypatch):
    rng = seeded("blocks")
    inputs = [feed(random_values(rng, "float32", (5, 4, 3, 2))), const(np.ones((1, 1, 1, 2), np.float32))]
    model = OneOperator("CONV_2D", inputs, [result("float32")], padding="SAME", stride_w=1, stride_h=1)
    for size in range(1, 120, 7):
        monkeypatch.setattr("circlet.pal.reference.evaluate._BLOCK_ELEMENTS", size)
        assert_same(model.run(), [inputs[0].values.sum(-1, keepdims=True)])


def test_a_power_of_one_half_follows_the_c_standard_at_minus_infinity():
    inputs = [feed([-np.inf, 4], "float32"), feed(0.5, "float32")]
    OneOperator("POW", inputs, [result("float32")]).expect(np.float32([np.inf, 2]))
