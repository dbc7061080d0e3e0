"""Random programs give the same bits on the reference PAL and on every target that this machine runs.

Generated code runs with each buffer between guard pages. PROGRAM_SEEDS=500 makes a longer hunt of it.
"""

import os

import numpy as np
import pytest

from circlet.limits import Limits
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.ir.views import constant
from circlet.pal.native import NativePal
from circlet.pal.reference import ReferencePal
from tests.support.guarded import GuardedPal
from tests.support.programs import Draft
from tests.support.random_programs import RECIPES, random_program

SEEDS = int(os.environ.get("PROGRAM_SEEDS", "8"))


def assert_agrees(compile_native, recipe, seed, stretch=0):
    program, inputs = random_program(recipe, seed, stretch)
    expected = ReferencePal().compiler(1, Limits())(program).run(inputs)
    for ours, theirs in zip(compile_native(program).run(inputs), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, f"seed {seed}, stretch {stretch}", strict=True)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("target", host_targets())
def test_every_target_stays_inside_its_buffers_and_agrees(target, recipe):
    first = list(host_targets()).index(target) * SEEDS
    for seed in range(first, first + SEEDS):
        assert_agrees(GuardedPal(target, at_start=seed % 4 == 0).compiler(1, Limits()), recipe, seed)


@pytest.mark.parametrize("recipe", RECIPES)
def test_generic_routines_agree(recipe):
    targets = list(host_targets())
    for seed in range(SEEDS):
        compile_native = GuardedPal(targets[seed % 2 * seed % len(targets)], is_generic=True).compiler(
            1, Limits()
        )
        for stretch in (1, 2, 7, 0):
            assert_agrees(compile_native, recipe, seed, stretch)


@pytest.mark.parametrize("recipe", RECIPES)
def test_shared_working_memory_and_threads_agree(recipe, monkeypatch):
    monkeypatch.setattr("circlet.pal.compiler.cpu.parallelize.WORTH_A_THREAD_CYCLES", 0)
    monkeypatch.setattr("circlet.pal.compiler.cpu.parallelize._SMALLEST_PART_CYCLES", 10)
    monkeypatch.setattr("circlet.pal.native.usable_threads", lambda wanted: wanted)
    for seed in range(1000, 1000 + SEEDS):
        compile_native = NativePal().compiler(1 + seed % 3, Limits())
        for _ in ("exact", "provisional"):
            assert_agrees(compile_native, recipe, seed)


@pytest.mark.parametrize("is_generic", [False, True])
def test_a_float_just_past_a_split_window_stays_out_of_its_sum(is_generic):
    pal, x = Draft(), np.ones((3, 20, 3), np.float32)
    x[:, 3] = np.inf
    windows = pal.input("float32", *x.shape).strided((18, 3, 9), (3, 60, 1))
    pal.dot(pal.output("float32", 18, 2), windows, constant(np.ones((3, 9, 2), np.float32)))
    (sums,) = GuardedPal(is_generic=is_generic).compiler(1, Limits())(pal.program).run((x,))
    assert sums[:, 0].tolist() == [27, np.inf, np.inf, np.inf, *[27] * 14]


@pytest.mark.parametrize("target", host_targets())
def test_large_float_windows_agree(target):
    pal, rng = Draft(), np.random.default_rng(0)
    x, weights = (rng.integers(-8, 9, shape).astype(np.float32) for shape in ((11, 15, 160), (5, 5, 160)))
    windows = pal.input("float32", *x.shape).strided((7, 11, 5, 5, 160), (2400, 160, 2400, 160, 1))
    pal.depthwise(pal.output("float32", 7, 11, 160), windows, constant(weights))
    ours, theirs = (
        each.compiler(1, Limits())(pal.program).run((x,)) for each in (GuardedPal(target), ReferencePal())
    )
    np.testing.assert_array_equal(ours, theirs)
