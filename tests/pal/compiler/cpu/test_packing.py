"""Products take the widest multiplication that their values allow."""

from dataclasses import replace

import numpy as np
import pytest

from circlet import LimitError, Limits
from circlet.pal.compiler.cpu.packing import pack_weights
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Multiply
from circlet.pal.ir.program import Reduce
from circlet.pal.ir.views import constant
from tests.support.programs import TARGETS, VNNI, Draft, assert_prints

WEIGHTS = np.random.default_rng(0).integers(-127, 128, (8, 16), np.int8)


def dense(dtype, weights=WEIGHTS):
    pal = Draft()
    pal.dot(pal.output("int64", 3, 16), pal.input(dtype, 3, len(weights)), constant(weights))
    return pal.program


def test_four_depths_share_a_word_and_the_shift_of_the_inputs_comes_off():
    after = pack_weights(dense("int8"), VNNI)
    assert_prints(
        after, "out0[3,16]: int64 =\n  acc = PackedDot(in0[3,2 by 8,4], c0[2,16 by 16,2])\n  acc + c1[1,16]"
    )
    (step,) = after.steps
    words = step.weights.buffer.data.view(np.int8).reshape(2, 16, 4)
    np.testing.assert_array_equal(words.transpose(0, 2, 1).reshape(8, 16), WEIGHTS)
    np.testing.assert_array_equal(step.value.args[1].known[0], -128 * WEIGHTS.sum(0))


@pytest.mark.parametrize(
    ("dtype", "target", "multiply", "stored", "shift"),
    [
        ("int8", "avx512-vnni", Multiply.QUAD, "uint8", 128),
        ("uint8", "neon-dot", Multiply.QUAD, "int8", -128),
        ("int8", "avx2", Multiply.PAIR, "int16", 0),
        ("int16", "avx512-vnni", Multiply.PAIR, "int16", 0),
    ],
)
def test_the_instruction_follows_the_types_and_the_target(dtype, target, multiply, stored, shift):
    (step,) = pack_weights(dense(dtype), Options(TARGETS[target])).steps
    assert (step.multiply, step.layout.dtype, step.layout.shift) == (multiply, stored, shift)


def test_sums_beyond_32_bits_go_in_pieces_and_wide_factors_are_not_packed():
    assert len(pack_weights(dense("int16", np.full((1024, 16), 127, np.int8)), VNNI).steps) > 1
    assert [type(step) for step in pack_weights(dense("int32"), VNNI).steps] == [Reduce]


def test_packed_weights_count_against_a_limit():
    pack_weights(dense("int8"), replace(VNNI, limits=Limits(weight_bytes=128)))
    with pytest.raises(LimitError, match=r"packed weights is 256.*Limits\(weight_bytes"):
        pack_weights(dense("int16"), replace(VNNI, limits=Limits(weight_bytes=128)))
