"""Estimated cycles follow the Cortex-M4's manual, and what libgcc's functions really take."""

import numpy as np
import pytest

import circlet
from circlet.pal.device.emulation.board import Cost
from circlet.pal.device.emulation.timing import Meter, unaligned_cycles
from circlet.workbench.device.estimating import estimate

MISS, BRANCH = 3, 2


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("0868 0a68 1368", [2, 1, 2]),  # ldr r0, [r1]; ldr r2, [r1]; ldr r3, [r2]
        ("10b5 0130", [3, 1]),  # push {r4, lr}; adds r0, #1
        ("a0ee810a", [3]),  # vfma s0, s1, s2
        ("80ee810a b1eee11a", [14, 14]),  # vdiv s0, s1, s2; vsqrt s2, s3
        ("20ee810a 30ee011a", [1, 2]),  # vmul s0, s1, s2; vadd s2, s0, s2, which waits for it
        ("20ee810a 31ee011a", [1, 1]),  # vmul s0, s1, s2; vadd s2, s2, s2
        ("80ed000a", [2]),  # vstr s0, [r0]
    ],
)
def test_cycles_follow_the_manual(code, cycles):
    code = bytes.fromhex(code)
    meter, cost = Meter(code, 0, False, {}), Cost()
    meter.charge(cost, 0, len(code))
    assert cost == Cost(len(cycles), sum(cycles) + MISS)
    meter.charge(cost, 0, len(code))
    assert cost == Cost(2 * len(cycles), 2 * sum(cycles) + MISS + BRANCH)


def test_an_unaligned_access_pays_for_each_further_piece():
    assert [unaligned_cycles(address, 4) for address in range(4)] == [0, 2, 1, 2]
    assert [unaligned_cycles(address, 2) for address in range(4)] == [0, 1, 0, 1]


def cost_of(operator, dtype, target, count, constants=()):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    values = np.ones(count + 4 * bool(constants), dtype)
    x = graph.input("x", dtype, values.shape)
    others = [graph.constant(np.int32([each])) for each in constants]
    out = graph.tensor(dtype, [count])
    graph.operator(operator, [x, *others], [out])
    graph.outputs(out)
    return estimate(circlet.Interpreter(builder.build("tflite"), target), [values])


def test_a_copy_from_an_odd_address_costs_two_more_cycles_a_word():
    aligned, odd = (cost_of("SLICE", "int8", "cortex-m4", 1024, [start, 1024]) for start in (4, 1))
    assert odd.estimated_cycles - aligned.estimated_cycles == pytest.approx(2 * 256, abs=16)


@pytest.mark.parametrize(("target", "linked"), [("cortex-m0plus", 119), ("cortex-m3", 30), ("rv32imc", 107)])
def test_a_soft_multiply_costs_what_libgcc_takes(target, linked):
    assert linked < cost_of("SQUARE", "float32", target, 100).instructions / 100 < linked + 10
