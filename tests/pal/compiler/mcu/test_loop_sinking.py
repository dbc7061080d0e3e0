import numpy as np
import pytest

from circlet.pal.compiler.mcu.loop_sinking import sink_into_loops
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.device.targets import choose_target
from circlet.pal.formula import load
from circlet.pal.ir.program import Repeat
from circlet.pal.ir.views import constant
from tests.support.programs import Draft, assert_same_results, assert_untouched

M4 = McuOptions(choose_target("cortex-m4"))


def recurrent(backwards=False, looks_ahead=False):
    """A projection of six steps, and a loop that reads it."""
    pal = Draft()
    projected, out = pal.temporary(np.int32, (6, 8)), pal.output(np.int32, 6, 8)
    pal.dot(projected, pal.input(np.int8, 6, 3), constant(np.arange(24, dtype=np.int8).reshape(3, 8)))
    with pal.repeat(6) as step:
        row = load(projected.at(0, step, backwards))
        pal.map(out.at(0, step), row + projected.at(0, 5) if looks_ahead else row + 1)
    return pal.program


@pytest.mark.parametrize("backwards", [False, True])
def test_each_turn_projects_its_own_row(backwards):
    program = recurrent(backwards)
    sunk = sink_into_loops(program, M4)
    (loop,) = sunk.steps
    assert isinstance(loop, Repeat)
    assert loop.body[0].out.buffer.nbytes == 8 * 4
    assert_same_results(program, sunk)


def test_it_stays_outside_if_the_loop_reads_another_row():
    assert_untouched(sink_into_loops, recurrent(looks_ahead=True), M4)
