"""The verifier names each way in which a pass can break a program."""

from dataclasses import replace

import pytest

from circlet.pal.formula import Kind, load
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.verifier import InvalidProgram, verify
from circlet.pal.ir.views import Counter
from tests.support.programs import Draft


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda a, b: [b, a], "read before"),
        (lambda a, b: [a], "never written"),
        (lambda a, b: [a, replace(b, out=b.out._replace(offset=1))], "outside its buffer"),
        (lambda a, b: [a, replace(b, value=load(a.out._replace(strides=(-1,))))], "outside its buffer"),
        (lambda a, b: [a, replace(b, out=b.out.at(0, Counter(8)))], "loop that it is not in"),
        (lambda a, b: [replace(a, out=a.reads[0]), a, b], "input is written"),
        (lambda a, b: [a, replace(b, value=accumulator(Kind.INT, (0, 9)))], "has an accumulator"),
    ],
)
def test_damage_is_found(damage, reason):
    pal = Draft()
    half = pal.computed("int8", (8,), load(pal.input("int8", 8)) >> 1)
    pal.map(pal.output("int8", 8), load(half) + 1)
    verify(pal.program)
    with pytest.raises(InvalidProgram, match=reason):
        verify(pal.program.with_steps(damage(*pal.steps)))
