"""Large 3x3 convolutions of bytes go through Winograd's transforms, and give the same sums."""

from dataclasses import replace

import numpy as np
import pytest

from circlet.limits import Limits
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.compiler.cpu.pipeline import LEAN_REWRITES, compile_program
from circlet.pal.compiler.cpu.winograd import use_winograd
from circlet.pal.formula import load, saturate
from circlet.pal.ir.views import constant
from circlet.pal.native import NativePal
from circlet.pal.reference import ReferencePal
from tests.support.guarded import GuardedPal
from tests.support.programs import VNNI, Draft, assert_prints, assert_same_results, assert_untouched, body


def convolution(shape, depth, weights=None, dtype="int8", stride=1, has_residual=False):
    """`shape` is the output's."""
    pal, (images, height, width, columns) = Draft(), shape
    if weights is None:
        weights = np.random.default_rng(0).integers(-128, 128, (3, 3, depth, columns), np.int8)
    x = pal.input(dtype, images, height * stride + 2, width * stride + 2, depth)
    image, row, column, _ = x.strides
    windows = x.strided((*shape[:3], 3, 3, depth), (image, stride * row, stride * column, row, column, 1))
    if has_residual:
        extra = load(pal.input("int8", *shape)) + np.arange(columns)
        pal.dot(
            pal.output("int8", *shape),
            windows,
            constant(weights),
            lambda total: saturate((total >> 11) + extra, "int8"),
        )
    else:
        pal.dot(pal.output("int32", *shape), windows, constant(weights))
    return pal.program


def assert_native_agrees(pal, program, inputs, threads=1):
    expected = ReferencePal().compiler(1, Limits())(program).run(inputs)
    np.testing.assert_array_equal(pal.compiler(threads, Limits())(program).run(inputs), expected)


def random_inputs(program):
    rng = np.random.default_rng(1)
    return tuple(rng.integers(0, 256, view.shape).astype(view.dtype) for view in program.inputs)


def test_bands_of_tiles_are_transformed_multiplied_and_transformed_back():
    before = convolution((1, 16, 64, 32), 32)
    after = use_winograd(before, VNNI)
    assert_prints(
        after,
        """
        repeat i0 < 2:
          t0[1,1,2,16,6,6,32]: int16 =
            acc = sum(in0[1,1,2,16,1,1,32,6,6 by 33792,38016,8448,128,0,0,1,2112,32 at 16896*i0] * c0[6,6,1,6,6]) over [6,6]
            acc
          t1[1,36,32,32 by 36864,32,1152,1]: int32 =
            acc = Dot(t0[1,36,32,32 by 36864,32,1152,1], c1[1,36,32,32 by 0,1024,1,32])
            acc
          out0[1,1,2,16,4,4,32 by 32768,32768,8192,128,2048,32,1 at 16384*i0]: int32 =
            acc = sum(t1[1,1,2,16,1,1,32,6,6 by 36864,36864,18432,1152,0,0,1,192,32] * c2[4,4,1,6,6]) over [6,6]
            v1 = ((acc * 954437177) + 2147483648) & 4294967295
            (v1 - 2147483648) >> 6
        """,  # noqa: E501
    )
    assert_same_results(before, after)


@pytest.mark.parametrize("target", host_targets())
def test_every_target_agrees_with_edges_odd_channels_and_a_residual(target):
    program = convolution((2, 27, 30, 43), 37, dtype="uint8", has_residual=True)
    is_used = "[6,6]" in body(use_winograd(program, NativePal(target).options(1, Limits())))
    assert is_used == (
        target not in ("neon-dot", "neon-i8mm")
    )  # their bytes are four times as quick as int16
    assert_native_agrees(GuardedPal(target), program, random_inputs(program))


def test_generic_routines_and_threads_agree(monkeypatch):
    monkeypatch.setattr("circlet.pal.compiler.cpu.parallelize.WORTH_A_THREAD_CYCLES", 0)
    monkeypatch.setattr("circlet.pal.compiler.cpu.parallelize._SMALLEST_PART_CYCLES", 10)
    monkeypatch.setattr("circlet.pal.native.usable_threads", lambda wanted: wanted)
    program = convolution((1, 4, 16, 64), 64, has_residual=True)
    assert "[6,6]" in body(use_winograd(program, VNNI))
    assert_native_agrees(GuardedPal(is_generic=True), program, random_inputs(program))
    assert_native_agrees(NativePal(), program, random_inputs(program), threads=2)


def test_the_largest_sums_that_fit_26_bits_are_exact_and_larger_ones_are_left():
    def extreme(depth):
        return convolution((1, 16, 16, 32), depth, np.full((3, 3, depth, 32), -128, np.int8))

    assert "[6,6]" in body(use_winograd(extreme(227), VNNI))
    assert_native_agrees(NativePal(), extreme(227), (np.full((1, 18, 18, 227), -128, np.int8),))
    assert_untouched(use_winograd, extreme(228))


def test_strides_few_channels_few_positions_and_wider_factors_are_left():
    assert_untouched(use_winograd, convolution((1, 16, 64, 32), 32, stride=2))
    assert_untouched(use_winograd, convolution((1, 64, 64, 16), 16))
    assert_untouched(use_winograd, convolution((1, 4, 4, 128), 128))
    assert_untouched(use_winograd, convolution((1, 16, 64, 32), 32, dtype="int16"))
    assert_untouched(use_winograd, convolution((1, 16, 64, 32), 32, np.full((3, 3, 32, 32), 228, np.int16)))


def test_a_limit_that_only_the_transforms_would_pass_refuses_nothing():
    program = convolution((1, 16, 64, 32), 32)
    inputs, pal = random_inputs(program), NativePal()
    plain = compile_program(program, pal.options(1, Limits()), LEAN_REWRITES)
    executable = pal.compiler(1, Limits(arena_bytes=max(plain.work_bytes, 1)))(program)
    executable.wait_for_exact_code()
    expected = ReferencePal().compiler(1, Limits())(program).run(inputs)
    np.testing.assert_array_equal(executable.run(inputs), expected)


def test_a_tight_limit_on_weights_keeps_the_smaller_ones():
    tight = replace(VNNI, limits=Limits(weight_bytes=100_000))
    assert_untouched(use_winograd, convolution((1, 16, 64, 32), 32), tight)
