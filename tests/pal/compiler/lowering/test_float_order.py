"""Float sums get an order of their own. Integer sums, which have none, stay free."""

import numpy as np

from circlet.pal.compiler.lowering.float_order import settle_float_order
from circlet.pal.compiler.steps import OrderedReduce, SumOrder
from circlet.pal.ir.views import constant
from tests.support.programs import VNNI, Draft, assert_prints, assert_untouched


def sum_of(dtype):
    pal = Draft()
    pal.reduce(pal.output(dtype, 2), "sum", pal.input(dtype, 2, 3, 8).transpose(0, 2, 1), (8, 3))
    return pal.program


def test_a_float_sum_goes_in_the_order_of_memory():
    after = settle_float_order(sum_of("float32"), VNNI)
    assert_prints(after, "out0[2]: float32 =\n  acc = sum(in0[2,24]) over [24]\n  acc")
    assert isinstance(after.steps[0], OrderedReduce)
    assert after.steps[0].is_along


def test_an_integer_sum_is_left():
    assert_untouched(settle_float_order, sum_of("int32"))


def test_one_row_by_transposed_data_is_a_sum_but_by_constants_a_dot():
    pal = Draft()
    x, weights = pal.input("float32", 1, 8), pal.input("float32", 4, 8)
    pal.dot(pal.output("float32", 1, 4), x, weights.transpose(1, 0))
    assert_prints(
        settle_float_order(pal.program, VNNI),
        "out0[1,4]: float32 =\n  acc = sum(in0[1,1,8] * in1[1,4,8]) over [8]\n  acc",
    )
    pal = Draft()
    weights = constant(np.ones((4, 8), np.float32))
    pal.dot(pal.output("float32", 1, 4), pal.input("float32", 1, 8), weights.transpose(1, 0))
    assert settle_float_order(pal.program, VNNI).steps[0].order is SumOrder.CHAINED


def test_two_rows_need_no_chains():
    pal = Draft()
    pal.dot(pal.output("float32", 2, 4), pal.input("float32", 2, 8), constant(np.ones((8, 4), np.float32)))
    assert settle_float_order(pal.program, VNNI).steps[0].order is SumOrder.SEQUENTIAL
