"""Requantization in float32 gives the very codes that the 64-bit product does."""

import numpy as np
import pytest

from circlet.limits import Limits
from circlet.pal.compiler.cpu.float_rescaling import rescale_in_floats
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.simplify import simplify
from circlet.pal.formula import clamp, load
from circlet.pal.math.fixedpoint import Multiplier, requantize
from circlet.pal.native import NativePal
from circlet.pal.reference import ReferencePal
from tests.support.programs import (
    TARGETS,
    VNNI,
    Draft,
    assert_prints,
    assert_same_results,
    assert_untouched,
    body,
)

CHANNELS, ROWS = 16, 7 * 260


def requantizing(ratios, bias, zero=-128, dtype="int8", largest=2**21):
    pal, limits = Draft(), np.iinfo(dtype)
    total = clamp(load(pal.input("int32", ROWS, CHANNELS)), -largest, largest) + bias
    codes = requantize(total, Multiplier.of(ratios), zero, int(limits.min), int(limits.max))
    pal.map(pal.output(dtype, ROWS, CHANNELS), codes)
    return simplify(pal.program, VNNI)


def near_every_threshold(ratios, bias, zero):
    """Seven sums around the beginning of each code, for each channel."""
    codes = np.arange(-130, 130)[:, None, None] - zero
    sums = np.rint((codes - 0.5) / ratios) - bias + np.arange(-3, 4)[:, None]
    return [
        np.broadcast_to(sums, (260, 7, CHANNELS)).clip(-(2**30), 2**30).astype(np.int32).reshape(ROWS, -1)
    ]


def test_a_layer_with_relu_takes_two_multiply_adds():
    after = rescale_in_floats(requantizing(np.linspace(0.001, 0.003, CHANNELS), np.arange(CHANNELS)), VNNI)
    assert_prints(
        after,
        """
        out0[1820,16]: int8 =
          v1 = min(max(in0[1820,16], -2097152), 2097152) + c0[16]
          v2 = float32(v1)
          v3 = fma_down(v2, c1[16], fma_down(v2, c2[16], c3[16]))
          min(max(truncate(floor(v3)), -128), 127)
        """,
    )


@pytest.mark.parametrize("zero", [-128, -7, 127])
@pytest.mark.parametrize("exponents", [(-12, -2), (-17, -12), (-30, -8)])
def test_every_code_begins_where_it_did(zero, exponents):
    rng, changed = np.random.default_rng(zero + 128), 0
    for trial in range(6):
        ratios = 2.0 ** rng.uniform(*exponents, CHANNELS)
        # Scales that are float32, or powers of two, make exact ties.
        ratios = [ratios, ratios.astype(np.float32), 2.0 ** np.rint(np.log2(ratios))][trial % 3]
        bias = (rng.uniform(-100, 100, CHANNELS) / ratios).clip(-(2**29), 2**29).astype(np.int64)
        before, inputs = requantizing(ratios, bias, zero), near_every_threshold(ratios, bias, zero)
        after = rescale_in_floats(before, VNNI)
        changed += "fma_down" in body(after)
        assert_same_results(before, after, inputs)
        ours, theirs = (
            pal.compiler(1, Limits())(before).run(tuple(inputs)) for pal in (NativePal(), ReferencePal())
        )
        np.testing.assert_array_equal(ours, theirs)
    assert changed >= 5


def test_a_code_that_begins_within_the_addends_rounding_keeps_the_integers():
    factor, count = 1518500249, 40

    def just_short_of_code_9(by):
        pal = Draft()
        x = clamp(load(pal.input("int32", 600)), -(2**21), 2**21)
        addend = (9 << count) - 6000 * factor - by
        pal.map(pal.output("uint8", 600), clamp((x * factor + addend) >> count, 0, 255))
        return pal.program

    assert_untouched(rescale_in_floats, just_short_of_code_9(by=1))
    assert "fma_down" in body(rescale_in_floats(just_short_of_code_9(by=100_000), VNNI))


def test_wide_codes_sums_beyond_24_bits_and_other_targets_are_left():
    assert_untouched(rescale_in_floats, requantizing(0.0013, 5, dtype="int16"))
    assert_untouched(rescale_in_floats, requantizing(1.3e-6, 5, largest=2**28))
    assert_untouched(rescale_in_floats, requantizing(0.0013, 5), Options(TARGETS["avx2"]))
