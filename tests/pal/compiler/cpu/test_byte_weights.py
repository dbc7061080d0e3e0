"""Weights of nine bits become bytes."""

import numpy as np

from circlet.pal.compiler.cpu.byte_weights import narrow_weights
from circlet.pal.compiler.options import Options
from circlet.pal.ir.views import constant
from tests.support.programs import TARGETS, VNNI, Draft, assert_prints, assert_same_results, assert_untouched


def spanning(low, high, *shape):
    weights = np.random.default_rng(0).integers(low, high, shape, np.int16)
    weights.flat[:2] = low, high
    return weights


def dense(weights, dtype="uint8"):
    pal = Draft()
    pal.dot(pal.output("int32", 5, weights.shape[1]), pal.input(dtype, 5, len(weights)), constant(weights))
    return pal.program


def depthwise(large_tap):
    pal, weights = Draft(), spanning(-100, 100, 3, 8)
    weights[large_tap, 5] = 150
    windows = pal.input("uint8", 7, 8).strided((5, 3, 8), (8, 8, 1))
    pal.depthwise(pal.output("int32", 5, 8), windows, constant(weights))
    return pal.program


def assert_becomes(before, expected):
    after = narrow_weights(before, VNNI)
    assert_prints(after, expected)
    assert after.steps[-1].weights.dtype == np.int8
    assert_same_results(before, after)


def test_a_dot_sums_its_rows():
    assert_becomes(
        dense(spanning(-150, 105, 16, 48)),
        """
        t0[5]: int32 =
          acc = sum(in0[5,16]) over [16]
          acc * -22
        out0[5,48]: int32 =
          acc = Dot(in0[5,16], c0[16,48])
          acc + t0[5,1]
        """,
    )


def test_a_depthwise_reads_only_its_middle_tap_twice_if_that_is_enough():
    assert_becomes(
        depthwise(large_tap=1),
        """
        out0[5,8]: int32 =
          acc = Depthwise(in0[5,2,2,8 by 8,8,8,1], c0[2,2,8])
          acc
        """,
    )
    assert_becomes(
        depthwise(large_tap=2),
        """
        out0[5,8]: int32 =
          acc = Depthwise(in0[5,2,3,8 by 8,0,8,1], c0[2,3,8])
          acc
        """,
    )


def test_small_dots_wider_factors_and_targets_without_byte_products_are_left():
    assert_untouched(narrow_weights, dense(spanning(-150, 105, 8, 8)))
    assert_untouched(narrow_weights, dense(spanning(-150, 106, 16, 48)))
    assert_untouched(narrow_weights, dense(spanning(-150, 105, 16, 48), "int16"))
    assert_untouched(narrow_weights, dense(spanning(-150, 105, 16, 48)), Options(TARGETS["avx2"]))
