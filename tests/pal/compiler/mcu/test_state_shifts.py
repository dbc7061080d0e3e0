"""Two copies become one only where they shift a buffer toward its front."""

from contextlib import nullcontext

import numpy as np
import pytest

from circlet.pal.compiler.mcu.state_shifts import Slide, shift_in_place
from circlet.pal.ir.program import all_steps
from circlet.pal.ir.views import Role, allocate
from tests.support.programs import Draft


@pytest.mark.parametrize(
    ("source", "destination", "repeats", "slides"), [(3, 0, False, 1), (0, 3, False, 0), (3, 0, True, 0)]
)
def test_which_copies_slide(source, destination, repeats, slides):
    pal, line = Draft(), allocate(np.int8, [40], Role.MUTABLE)
    pal.map(line, pal.input(np.int8, 40))
    with pal.repeat(2) if repeats else nullcontext():
        kept = pal.computed(np.int8, [37], line.slice(0, source, 37))
    pal.map(line.slice(0, destination, 37), kept)
    steps = all_steps(shift_in_place(pal.program, None).steps)
    assert sum(isinstance(step, Slide) for step in steps) == slides
