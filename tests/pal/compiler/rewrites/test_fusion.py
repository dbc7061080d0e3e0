"""Steps and copies vanish, unless that would repeat work, skip a check or read state too late."""

import numpy as np

from circlet.pal.compiler.rewrites.fusion import fuse
from circlet.pal.formula import check_range, load, maximum
from circlet.pal.ir.views import constant, state
from tests.support.programs import VNNI, Draft, assert_prints, assert_same_results, assert_untouched


def test_a_map_joins_its_one_reader_and_wraps_as_its_buffer_did():
    pal = Draft()
    tripled = pal.computed("uint8", [8], load(pal.input("uint8", 8)) * 3)
    pal.map(pal.output("int32", 8), load(tripled) + 1)
    assert_prints(pal.program, "t0[8]: uint8 = in0[8] * 3\nout0[8]: int32 = t0[8] + 1")
    after = fuse(pal.program, VNNI)
    assert_prints(after, "out0[8]: int32 = ((in0[8] * 3) & 255) + 1")
    assert_same_results(pal.program, after)


def test_a_map_becomes_the_epilogue_of_a_dot():
    pal = Draft()
    sums = pal.temporary("int32", [2, 4])
    pal.dot(sums, pal.input("int8", 2, 3), constant(np.arange(12, dtype=np.int8).reshape(3, 4)))
    pal.map(pal.output("int32", 2, 4), maximum(sums, 0))
    after = fuse(pal.program, VNNI)
    assert_prints(after, "out0[2,4]: int32 =\n  acc = Dot(in0[2,3], c0[3,4])\n  max(acc, 0)")
    assert_same_results(pal.program, after)


def test_the_parts_of_a_concatenation_are_computed_in_place():
    pal = Draft()
    x, out = pal.input("int8", 4), pal.output("int32", 8)
    parts = [pal.temporary("int32", [4]) for _ in range(2)]
    for part, how in zip(parts, ("sum", "maximum"), strict=True):
        pal.reduce(part, how, x, [4])
    for number, part in enumerate(parts):
        pal.map(out.slice(0, 4 * number, 4), part)
    after = fuse(pal.program, VNNI)
    assert [(step.out.buffer, step.out.offset) for step in after.steps] == [(out.buffer, 0), (out.buffer, 4)]
    assert_same_results(pal.program, after)


def test_a_map_that_is_broadcast_is_still_computed_once():
    pal = Draft()
    row = pal.computed("int32", [8], load(pal.input("int8", 8)) * 3)
    pal.map(pal.output("int32", 5, 8), load(row) + pal.input("int8", 5, 8))
    assert_untouched(fuse, pal.program)


def test_a_check_that_nothing_reads_still_runs():
    pal = Draft()
    pal.computed("int32", [2], check_range(load(pal.input("int32", 2)), 0, 9, "out of range"))
    assert_untouched(fuse, pal.program)


def test_state_is_read_before_it_is_overwritten():
    pal = Draft()
    memory = state(np.zeros(4, np.int32))
    before = pal.computed("int32", [4], load(memory) + 1)
    pal.map(memory, pal.input("int32", 4))
    pal.map(pal.output("int32", 4), load(before) * 2)
    assert_untouched(fuse, pal.program)
