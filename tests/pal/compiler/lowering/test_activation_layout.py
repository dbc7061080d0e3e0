"""A product's input is stored as its instruction wants it."""

import numpy as np

from circlet.pal.compiler.cpu.packing import pack_weights
from circlet.pal.compiler.lowering.activation_layout import lay_out_activations
from circlet.pal.formula import load, maximum
from circlet.pal.ir.views import constant
from tests.support.programs import VNNI, Draft, assert_untouched, body

WEIGHTS = constant(np.random.default_rng(0).integers(-127, 128, (8, 16), np.int8))


def packed(pal, x):
    pal.dot(pal.output("int32", 3, 16), x, WEIGHTS)
    return pack_weights(pal.program, VNNI)


def test_a_temporary_changes_type_where_it_is_and_other_readers_follow():
    pal = Draft()
    x = pal.computed("int8", [3, 8], maximum(pal.input("int8", 3, 8), -5))
    pal.map(pal.output("int8", 3, 8), load(x))
    lines = body(lay_out_activations(packed(pal, x), VNNI)).splitlines()
    assert lines[:2] == ["t0[3,8]: uint8 = max(in0[3,8], -5) + 128", "out0[3,8]: int8 = t0[3,8] - 128"]
    assert "PackedDot(t0[" in lines[3]


def test_a_callers_array_is_copied():
    pal = Draft()
    lines = body(lay_out_activations(packed(pal, pal.input("int8", 3, 8)), VNNI)).splitlines()
    assert lines[0].endswith("uint8 = in0[24] + 128")
    assert "PackedDot(t0[" in lines[2]


def test_an_input_that_suits_is_left():
    pal = Draft()
    assert_untouched(lay_out_activations, packed(pal, pal.input("uint8", 3, 8)))
