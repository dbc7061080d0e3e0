"""Added constants move inward until they meet."""

from circlet.pal.compiler.rewrites.simplify import simplify
from circlet.pal.formula import load, maximum
from tests.support.programs import VNNI, Draft, assert_prints, assert_same_results, assert_untouched


def program_of(formula, dtype="int16"):
    pal = Draft()
    pal.map(pal.output("int64", 999), formula(load(pal.input(dtype, 999))))
    return pal.program


def test_a_bias_a_rounding_and_a_zero_point_become_one_addend():
    before = program_of(lambda x: maximum(((x + 5) * 3 + 8) >> 4, 0) - 2)
    after = simplify(before, VNNI)
    assert_prints(before, "out0[999]: int64 = max(((((in0[999] + 5) * 3) + 8) >> 4), 0) - 2")
    assert_prints(after, "out0[999]: int64 = max((((in0[999] * 3) - 9) >> 4), -2)")
    assert_same_results(before, after)


def test_nothing_moves_where_it_would_widen_a_lane_or_might_wrap():
    assert_untouched(simplify, program_of(lambda x: ((x + 5) >> 20) + 2**20))
    assert_untouched(simplify, program_of(lambda x: maximum(x, 0) + 1, "int64"))
