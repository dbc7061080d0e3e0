"""Arm's dots take their inputs by lane, or two rows at a time. They are read anywhere, and run on Arm."""

import re

import numpy as np
import pytest

from circlet.limits import Limits
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.compiler.cpu.pipeline import compile_program
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.options import Options
from circlet.pal.ir.views import constant
from tests.support.guarded import GuardedPal
from tests.support.programs import TARGETS, Draft, assembler_text


def dense(dtype, rows, weights):
    pal = Draft()
    out = pal.output("float32" if dtype == "float32" else "int32", rows, weights.shape[1])
    pal.dot(out, pal.input(dtype, rows, len(weights)), constant(weights))
    return pal.program


@pytest.mark.parametrize(
    ("target", "dtype", "lowest", "instruction"),
    [
        ("neon", "float32", -127, r"fmla\s.*\.s\[3\]"),
        ("neon", "int8", -127, r"sadalp\s"),
        ("neon", "int8", -128, r"smlal2\s.*\.h\[7\]"),
        ("neon-dot", "int16", -127, r"smlal2\s.*\.h\[7\]"),
        ("neon-dot", "int8", -128, r"sdot\s.*\.4b\[3\]"),
        ("neon-i8mm", "int8", -128, r"smmla\s"),
    ],
)
def test_the_inner_loop_has_its_instruction_and_keeps_its_sums_in_registers(
    target, dtype, lowest, instruction
):
    weights = np.random.default_rng(0).integers(lowest, 128, (256, 32))
    program = dense(dtype, 20, weights.astype("float32" if dtype == "float32" else "int8"))
    target = TARGETS[target]
    text = assembler_text(specialize(compile_program(program, Options(target)), target).routines[-1:], target)
    loop = re.search(r"(\.LBB\w+):(?:(?!\.LBB).)*b\.lt\s+\1\n", text, re.DOTALL)
    assert re.search(instruction, loop[0])
    assert loop[0].count("[sp") <= 2  # at most one vector of inputs or weights passes through the stack


@pytest.mark.parametrize(
    ("dtype", "rows", "depth", "columns", "lowest"),
    [
        (
            "int8",
            7,
            155,
            19,
            -127,
        ),  # a loop, then loads of four, two and one word; an odd row; a ragged panel
        ("int8", 3, 24, 6, -128),
        ("int8", 1, 132, 8, -127),  # chains
        ("int16", 6, 14, 5, -128),
        ("float32", 6, 39, 12, -8),
    ],
)
@pytest.mark.parametrize("target", host_targets())
def test_tile_edges_and_the_largest_products_are_exact(target, dtype, rows, depth, columns, lowest):
    rng = np.random.default_rng(depth)
    x, weights = rng.integers(-128, 128, (rows, depth)), rng.integers(lowest, 128, (depth, columns))
    x[-1], weights[:, 0], weights[:, -1] = -128, lowest, 127
    program = dense(dtype, rows, weights.astype("float32" if dtype == "float32" else "int8"))
    for is_generic in (False, True):
        (sums,) = (
            GuardedPal(target, is_generic=is_generic).compiler(1, Limits())(program).run((x.astype(dtype),))
        )
        np.testing.assert_array_equal(sums, x @ weights)
