"""A long function of one byte becomes a table."""

from circlet.pal.compiler.rewrites.lookup_tables import use_lookup_tables
from circlet.pal.formula import load, to_float
from circlet.pal.math import floatmath
from tests.support.programs import VNNI, Draft, assert_prints, assert_same_results, assert_untouched


def function_of(dtype, size, function):
    pal = Draft()
    pal.map(pal.output("float32", size), function(to_float(load(pal.input(dtype, size))) * 0.05))
    return pal.program


def test_a_logistic_of_bytes():
    before = function_of("int8", 4096, floatmath.logistic)
    after = use_lookup_tables(before, VNNI)
    assert_prints(after, "out0[4096]: float32 = c0[at (in0[4096] + 128)]")
    assert_same_results(before, after)


def test_a_wide_input_a_short_formula_and_a_small_tensor_are_left():
    assert_untouched(use_lookup_tables, function_of("int16", 4096, floatmath.logistic))
    assert_untouched(use_lookup_tables, function_of("int8", 4096, abs))
    assert_untouched(use_lookup_tables, function_of("int8", 100, floatmath.logistic))
