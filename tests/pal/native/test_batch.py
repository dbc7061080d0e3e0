"""Each sample of a batch has the bytes that it has alone, however the batch is cut into blocks."""

import os
from dataclasses import replace

import numpy as np
import pytest

from circlet import InputError
from circlet.limits import Limits
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.formula import check, load
from circlet.pal.interface import reset
from circlet.pal.ir.views import constant, state
from circlet.pal.native import NativePal
from tests.support.guarded import GuardedPal
from tests.support.programs import Draft
from tests.support.random_programs import RECIPES, random_program

SEEDS = int(os.environ.get("PROGRAM_SEEDS", "4"))


@pytest.fixture(autouse=True)
def _blocks_at_once(monkeypatch):
    monkeypatch.setattr("circlet.pal.runtime.executable.WORTH_WAITING_CYCLES", 0)


class BlocksOfThree(GuardedPal):
    def options(self, threads, limits):
        return replace(super().options(threads, limits), samples=3)


def assert_like_runs(executable, stacks, found):
    for sample in range(len(found[0])):
        reset(executable.state)
        alone = executable.run(tuple(stack[sample, ...] for stack in stacks))
        assert [each[sample].tobytes() for each in found] == [each.tobytes() for each in alone], sample


def dense_layers(*widths):
    """With state, and floats whose sums round."""
    pal, rng = Draft(), np.random.default_rng(0)
    x = state(np.ones((1, widths[0]), np.float32))
    pal.map(x, load(x) + pal.input("float32", 1, widths[0]))
    for width in widths[1:]:
        weights = constant(rng.standard_normal((width, x.shape[1]), np.float32)).transpose(1, 0)
        pal.dot(out := pal.output("float32", 1, width), x, weights)
        x = out
    return pal.program


def samples(count, width):
    return (np.random.default_rng(count).standard_normal((count, 1, width), np.float32),)


@pytest.mark.parametrize("recipe", RECIPES)
def test_blocks_of_random_programs_stay_inside_their_buffers(recipe):
    targets, rng = list(host_targets()), np.random.default_rng(0)
    for seed in range(SEEDS):
        target = targets[seed % len(targets)]
        program, inputs = random_program(recipe, 2000 + seed, 0)
        stacks = tuple(
            np.stack([rng.permutation(x.ravel()).reshape(x.shape) for _ in range(3)]) for x in inputs
        )
        found = BlocksOfThree(target, at_start=seed % 2).compiler(1, Limits())(program).run(stacks)
        assert_like_runs(NativePal(target).compiler(1, Limits())(program), stacks, found)


@pytest.mark.parametrize("target", host_targets())
def test_float_sums_keep_their_order(target):
    executable = NativePal(target).compiler(1, Limits())(dense_layers(70, 100, 64, 24, 3))
    assert_like_runs(executable, samples(16, 70), executable.run_batch(samples(16, 70), 16))


@pytest.mark.parametrize("threads", [1, 3])
def test_any_count_divides_into_blocks(threads, monkeypatch):
    monkeypatch.setattr("circlet.pal.runtime.batch.WORTH_A_THREAD_CYCLES", 1)
    monkeypatch.setattr("circlet.pal.native.usable_threads", lambda wanted: wanted)
    executable = NativePal().compiler(threads, Limits())(dense_layers(20, 9))
    for count in (0, 1, 15, 16, 17, 47, 63, 64, 125, 256, 500):
        assert_like_runs(executable, samples(count, 20), executable.run_batch(samples(count, 20), count))
        executable.wait_for_exact_code()
        assert_like_runs(executable, samples(count, 20), executable.run_batch(samples(count, 20), count))


def test_without_a_child_batches_get_their_blocks_in_the_end(monkeypatch):
    monkeypatch.setattr("circlet.pal.runtime.executable.WORTH_WAITING_CYCLES", 10**6)
    executable = NativePal().compiler(1, Limits())(dense_layers(20, 9))
    executable.run(tuple(stack[0] for stack in samples(1, 20)))
    found = [executable.run_batch(samples(64, 20), 64) for _ in range(20)]
    assert executable.batch_shortcut(samples(64, 20), 64)
    assert_like_runs(executable, samples(64, 20), found[-1])


def test_the_error_is_that_of_the_first_bad_sample():
    pal = Draft()
    x = load(pal.input("int32", 1))
    pal.map(pal.output("int32", 1), check(x, x < 5, "too large"))
    pal.map(pal.output("int32", 1), check(x, x >= 0, "negative"))
    stack = np.zeros((32, 1), np.int32)
    stack[17], stack[20] = -1, 9
    with pytest.raises(InputError, match="negative"):
        NativePal().compiler(1, Limits())(pal.program).run_batch((stack,), 32)


def test_blocks_that_pass_a_limit_give_way_to_single_samples():
    executable = NativePal().compiler(1, Limits(arena_bytes=256))(dense_layers(20, 9))
    assert_like_runs(executable, samples(20, 20), executable.run_batch(samples(20, 20), 20))
