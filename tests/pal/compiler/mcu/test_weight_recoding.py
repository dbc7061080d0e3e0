"""Every form of weights gives the reference's sums, and the compact ones stay compact in flash."""

import numpy as np
import pytest

import circlet
from benchmarks.device_layers import checked_estimate, flash_beyond_code, layer
from circlet.pal.formula import load
from circlet.pal.ir.views import constant
from tests.support.devices import DISTINCT, assert_same_on_device, require
from tests.support.programs import Draft

VARIANTS = [*DISTINCT, "cortex-m4:soft", "portable"]


def assert_dot_is_exact(variant, x, weights):
    pal = Draft()
    out = pal.output(np.float32 if x.dtype.kind == "f" else np.int32, len(x), weights.shape[1])
    pal.dot(out, pal.input(x.dtype, *x.shape), constant(weights))
    assert_same_on_device(variant, pal.program, x)


def extremes(rng, dtype, *shape):
    """Random values, of which many are the type's least or greatest."""
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return np.clip(rng.integers(2 * low - high // 2, 2 * high, shape), low, high).astype(dtype)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("dtype", "rows", "columns"), [("int8", 1, 13), ("uint8", 5, 41), ("int16", 3, 9)])
def test_nibbles_with_a_zero_point_for_each_column(variant, dtype, rows, columns):
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 16, (71, columns)) - rng.integers(0, 16, columns)
    assert_dot_is_exact(variant, extremes(rng, dtype, rows, 71), weights.astype(np.int8))


@pytest.mark.parametrize("variant", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize(("dtype", "rows", "columns"), [("uint8", 1, 11), ("int8", 4, 9), ("uint8", 3, 50)])
def test_weights_of_every_byte(variant, dtype, rows, columns):
    rng = np.random.default_rng(0)
    weights = extremes(rng, "uint8", 83, columns).astype(np.int16) - 100
    assert_dot_is_exact(variant, extremes(rng, dtype, rows, 83), weights)


@pytest.mark.parametrize("variant", VARIANTS)
def test_float16_of_every_exponent_comes_back_whole(variant):
    codes = np.random.default_rng(0).integers(0, 0x7C00, (2, 300), np.uint16)
    codes[0, :4], codes[1] = [0, 1, 0x03FF, 0x7BFF], codes[1] | 0x8000
    assert_dot_is_exact(variant, np.eye(2, dtype=np.float32), codes.view(np.float16).astype(np.float32))


@pytest.mark.parametrize("kinds", [("int8", "int4"), ("int16", "uint4"), ("float32", "float16")])
@pytest.mark.parametrize("name", ["3x3, 16 to 32 channels", "dense, 256 to 128"])
def test_compact_weights_take_about_as_much_flash_as_the_file(name, kinds):
    model, x, _ = layer(name, *kinds)
    checked_estimate(model, [x], "cortex-m4")
    assert flash_beyond_code(model)[0] <= 1.2 * len(model)


def test_helium_flushes_subnormal_numbers_in_products_alone():
    require("qemu-system-arm")
    pal, tiny = Draft(), np.full((1, 8), 1e-40, np.float32)
    x = pal.input(np.float32, 1, 8)
    pal.dot(pal.output(np.float32, 1, 8), x, constant(np.eye(8, dtype=np.float32)))
    pal.map(pal.output(np.float32, 1, 8), load(x) * 2.0)
    products, doubled = (
        circlet.DevicePal("cortex-m55").compiler(1, circlet.Limits())(pal.program).run((tiny,))
    )
    assert not products.any()
    np.testing.assert_array_equal(doubled, 2 * tiny)
