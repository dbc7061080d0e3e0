"""Weights that stay in place are read in the narrowest type that holds them, and not too deep at once."""

import numpy as np
import pytest

from circlet.pal.compiler.cpu.in_place.expansion import expand_in_registers
from circlet.pal.compiler.steps import OrderedDot, SumOrder
from circlet.pal.ir.views import constant
from tests.support.programs import VNNI, assert_prints, assert_untouched, dense


def expanded(weights, rows=1):
    (dot,) = (program := dense(weights, rows)).steps
    marked = OrderedDot.of(dot, SumOrder.IN_PLACE)
    return expand_in_registers(program.with_steps([marked]), VNNI)


@pytest.mark.parametrize(
    ("last", "format"),
    [(1.5, "bfloat16"), (1 + 2**-10, "float16"), (1 + 2**-15, "float24"), (0.1, "float32")],
)
def test_every_weight_must_fit_the_narrower_type(last, format):
    weights = np.ones((600, 256), np.float32)
    weights[-1, -1] = last
    assert expanded(constant(weights)).steps[-1].storage.format == format


def test_one_row_goes_through_all_the_pieces_of_a_column():
    (_, dot) = expanded(constant(np.full((8, 2048), 0.1, "f"))).steps
    assert (dot.depth, dot.storage.has_scratch) == ((2, 1024), False)


def test_many_rows_go_through_one_piece_of_all_the_columns():
    assert_prints(
        expanded(constant(np.full((8, 2048), 0.1, "f")), rows=8),
        """
        t0[8,2,64,1,1,4,1,4,1 by 1040,8320,16,16,16,4,4,1,1]: float32 = in0[8,2,64,1,1,4,1,4,1]
        t1[8,8 by 1,8]: float32 =
          acc = StoredDot(t0[8,1,1024 by 1040,8320,1], c0[1,1024,8 by 1024,1,2048])
          acc
        out0[8,8]: float32 =
          acc = StoredDot(t0[8,1,1024 by 1040,8320,1 at 8320], c0[1,1024,8 by 1024,1,2048 at 1024])
          acc + t1[8,8 by 1,8]
        """,
    )


@pytest.mark.parametrize(
    ("dtype", "depth", "columns_per_vector"), [("b", 4096, 1), ("b", 2048, 2), ("b", 256, 4), ("f", 256, 1)]
)
def test_shallow_integer_columns_go_abreast(dtype, depth, columns_per_vector):
    assert (
        expanded(constant(np.ones((8, depth), dtype)), rows=8).steps[-1].storage.columns_per_vector
        == columns_per_vector
    )


def test_other_dots_are_left():
    assert_untouched(expand_in_registers, dense(constant(np.zeros((600, 256), "f"))))
