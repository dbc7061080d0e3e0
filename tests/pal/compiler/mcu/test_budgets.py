"""A budget buys the fastest code that fits it, and results stay the same."""

from functools import partial

import numpy as np
import pytest

import circlet
from benchmarks.device_nets import tiny_net
from circlet.pal.compiler.mcu.budgets import Budgets
from circlet.pal.device import objects, pal
from circlet.workbench.device.estimating import estimate

MODEL, X = tiny_net("odd_channels")


@pytest.fixture
def build(monkeypatch):
    """Gives the object for some budgets and its cycles, once it has matched the reference."""
    (expected,) = circlet.Interpreter(MODEL, "reference").run(X)

    def compiled(seen, budgets, *args, **named):
        seen.append(objects.compile_object(*args, **named | {"budgets": budgets}))
        return seen[-1]

    def build(**budgets):
        seen = []
        monkeypatch.setattr(pal, "compile_object", partial(compiled, seen, Budgets(**budgets)))
        device = circlet.Interpreter(MODEL, "cortex-m4")
        np.testing.assert_array_equal(device.run(X)[0], expected)
        return seen[-1], estimate(device, [X]).estimated_cycles

    return build


def test_a_larger_arena_buys_time_and_a_smaller_one_costs_it(build):
    (usual, cycles), (roomy, fewer), (least, more) = build(), build(arena_bytes=10**6), build(arena_bytes=1)
    assert roomy.arena_bytes > usual.arena_bytes >= least.arena_bytes
    assert fewer < cycles <= more
    assert build(arena_bytes=least.arena_bytes)[0].arena_bytes == least.arena_bytes
    assert build(arena_bytes=roomy.arena_bytes - 1)[0].arena_bytes < roomy.arena_bytes


def test_a_flash_budget_shortens_the_code_only_as_far_as_it_must(build):
    usual, _ = build()
    assert build(flash_bytes=usual.flash_bytes)[0].code == usual.code
    least, slowest = build(arena_bytes=usual.arena_bytes, flash_bytes=1)
    assert least.flash_bytes < usual.flash_bytes - 4000
    tighter, cycles = build(arena_bytes=usual.arena_bytes, flash_bytes=usual.flash_bytes - 1000)
    assert tighter.flash_bytes <= usual.flash_bytes - 1000
    assert tighter.arena_bytes <= usual.arena_bytes
    assert cycles < 0.8 * slowest
