"""A blockwise layer multiplies its quantized inputs as bytes, and sheds their zero point in its epilogue."""

from dataclasses import replace

import numpy as np
import pytest

from circlet.pal.compiler.cpu.block_products import multiply_blocks_as_integers
from circlet.pal.compiler.steps import is_blockwise
from circlet.pal.formula import load, to_float
from circlet.pal.ir.coding import Coding, coded
from circlet.pal.ir.views import constant
from tests.support.programs import TARGETS, VNNI, Draft, assert_untouched


def layer(dtype="int8", zero_points=1, block=32):
    pal, codes = Draft(), np.arange(-64, 64, dtype=np.int8)
    coding = Coding("int8", constant(codes), block, constant(np.ones(128 // block, "f")))
    weights = coded(np.float32, (2, 64), coding, lambda: np.float32(codes))
    real = to_float(load(pal.input(dtype, 3, 64)) - pal.input("int8", 3, zero_points))
    pal.dot(pal.output("float32", 3, 2), pal.computed(np.float32, (3, 64), real), weights.transpose(1, 0))
    return pal.program


@pytest.mark.parametrize(("target", "dtype"), [("avx512-vnni", "B"), ("avx2", "b"), ("neon-dot", "b")])
def test_the_inputs_are_the_bytes_that_the_target_multiplies(target, dtype):
    dot = multiply_blocks_as_integers(layer(), replace(VNNI, target=TARGETS[target])).steps[-1]
    assert (is_blockwise(dot), dot.x.dtype) == (True, dtype)


def test_other_dots_are_left():
    for program in (layer("int16"), layer(zero_points=64), layer(block=2)):
        assert_untouched(multiply_blocks_as_integers, program)
