"""Every form of weights gives the reference's sums, and the compact ones stay compact in flash."""

import numpy as np
import pytest

import circlet
from benchmarks.device_layers import FLOAT_MODELS, checked_estimate, flash_beyond_code, layer
from circlet.pal.compiler.mcu.codes import as_codes
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.pipeline import lower, optimize
from circlet.pal.device.targets import choose_target
from circlet.pal.formula import clamp, load
from circlet.pal.ir.views import bits, constant
from tests.support.devices import DISTINCT, assert_same_on_device, require
from tests.support.programs import Draft

VARIANTS = [*DISTINCT, "cortex-m4:soft", "portable"]
M4 = McuOptions(choose_target("cortex-m4"))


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


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("3x3", "uint4"),
        ("dense", "blockwise"),
        ("dense", "uint8"),
        ("depthwise", "uint4"),
        ("depthwise", "float16"),
        ("embedding", "uint4"),
        ("embedding", "float16"),
    ],
)
def test_so_do_those_that_are_multiplied_or_picked_as_floats(name, kind):
    model, x = FLOAT_MODELS[name](kind)
    checked_estimate(model, [x], "cortex-m4")
    assert flash_beyond_code(model)[0] <= 1.2 * len(model)


def quantized(rng, kind, groups, size):
    """Floats as a kernel expands them from a file, with a scale for each row."""
    if kind == "float16":
        codes = rng.integers(0, 0x4C00, (groups, size)) | rng.integers(0, 2, (groups, size)) << 15
        return codes.astype(np.uint16).view(np.float16).astype(np.float32)
    count, scales = 2 ** int(kind[-1]), rng.uniform(0.001, 0.1, (groups, 1)).astype(np.float32)
    zero_points = rng.integers(0, count, (groups, 1)) if kind.startswith("u") else count // 2
    return (rng.integers(0, count, (groups, size)) - zero_points).astype(np.float32) * scales


def assert_exact_and_compact(variant, program, inputs, weights, kind):
    """The constants take the weights' own bits, and a little for scales and for padding."""
    assert_same_on_device(variant, program, *inputs)
    optimized, layout = optimize(program, M4)
    stored = sum(each.nbytes for each in lower(optimized, M4, layout).constants)
    each_bits = 16 if kind == "float16" else int(kind[-1])
    assert stored <= 1.2 * weights.size * each_bits / 8 + 8 * weights.shape[-1]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("kind", "depth", "block", "columns"),
    [("uint4", 71, 71, 23), ("uint8", 35, 35, 11), ("int4", 96, 32, 15)],
)
def test_float_weights_come_back_whole_from_their_codes(variant, kind, depth, block, columns):
    rng, pal = np.random.default_rng(0), Draft()
    weights = quantized(rng, kind, columns * depth // block, block)
    if block < depth:
        weights *= rng.choice([-1, 1], (len(weights), 1))
    weights = weights.reshape(columns, depth).T
    pal.dot(pal.output(np.float32, depth, columns), pal.input(np.float32, depth, depth), constant(weights))
    assert_exact_and_compact(variant, pal.program, [np.eye(depth, dtype=np.float32)], weights, kind)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["float16", "uint4", "int8", "integers4"])
def test_depthwise_weights_stay_compact(variant, kind):
    rng, pal, (height, width, channels) = np.random.default_rng(0), Draft(), (5, 5, 43)
    taps = height * width
    if kind == "integers4":
        weights = (rng.integers(0, 16, (taps, channels)) - rng.integers(0, 16, channels)).astype(np.int8)
        x = extremes(rng, "int8", taps, height, width, channels)
    else:
        weights = quantized(rng, kind, channels, taps).T
        x = np.eye(taps, dtype=np.float32).repeat(channels).reshape(taps, height, width, channels)
    out = pal.output(np.float32 if x.dtype.kind == "f" else np.int32, taps, channels)
    pal.depthwise(out, pal.input(x.dtype, *x.shape), constant(weights.reshape(height, width, channels)))
    assert_exact_and_compact(variant, pal.program, [x], weights, kind)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["float16", "uint4", "int8", "integers4"])
def test_embedding_tables_stay_compact(variant, kind):
    rng, shape = np.random.default_rng(0), (21, 37)
    table = rng.integers(-8, 8, shape, np.int8) if kind == "integers4" else quantized(rng, kind, *shape)
    assert_exact_and_compact(variant, *picking_each_row(table), table, kind)


@pytest.mark.parametrize(
    "words",
    [[0], [-1, -5, 3], [0, -(2**31), 0x3F80_0000], [0x7F80_0001, 0x7F80_0000, 0], [0, -(2**31), 0x3DCC_CCCD]],
    ids=["zeros", "small", "float16", "not finite", "negative zero"],
)
def test_a_table_of_integers_keeps_its_bits_whatever_floats_they_look_like(words):
    program, inputs = picking_each_row(np.resize(np.array(words, np.int32), (20, 31)))
    assert_same_on_device("cortex-m4", program, *inputs)


def test_weights_further_apart_than_int64_holds_are_no_codes():
    pal, weights = Draft(), np.resize(np.int64([-1, 2**63 - 1, 3]), (24, 4))
    pal.reduce(pal.output(np.int64, 24), "sum", load(pal.input(np.int8, 24, 4)) * constant(weights), [4])
    first_taps = np.int8([[1, 0, 0, 0]] * 24)
    (found,) = circlet.DevicePal("cortex-m4").compiler(1, circlet.Limits())(pal.program).run((first_taps,))
    np.testing.assert_array_equal(found, weights[:, 0])


def picking_each_row(table):
    pal, (rows, width) = Draft(), table.shape
    row = clamp(load(pal.input(np.int32, rows, 1)), 0, rows - 1)
    pal.map(bits(pal.output(table.dtype, rows, width)), load(bits(constant(table)).at(0, 0), row * width))
    return pal.program, [np.arange(rows, dtype=np.int32)[::-1].reshape(rows, 1).copy()]


def test_a_weight_that_is_one_place_off_its_code_is_not_rounded():
    weights = quantized(np.random.default_rng(0), "uint4", 16, 128)
    assert as_codes(weights).has_nibbles
    weights[-1, -1] = np.nextafter(weights[-1, -1], np.float32(9))
    assert as_codes(weights) is None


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
