"""Programs and assemblies print as short text."""

import numpy as np

from circlet.pal.compiler.cpu.pipeline import compile_program
from circlet.pal.compiler.printer import assembly_text
from circlet.pal.formula import load
from circlet.pal.ir.program import Branch, While
from circlet.pal.ir.views import state
from tests.support.commands import MODELS, call
from tests.support.programs import VNNI, Draft, assert_prints


def steered():
    pal = Draft()
    x, flag, total = pal.input("int32", 3, 2), pal.input("bool"), state(np.zeros(2, np.int32))
    with pal.repeat(3) as counter:
        shared = load(x.at(0, counter)) - 1
        pal.map(total, shared * shared + total)
    with pal.block() as copy:
        pal.map(pal.output("int32", 2, 3), x.transpose(1, 0))
    pal.steps.append(While(pal.origin, [], flag, [Branch(flag, copy, [])]))
    return pal.program


def test_a_program_with_loops_shared_values_and_strides():
    assert_prints(
        steered(),
        """
        repeat i0 < 3:
          s0[2]: int32 =
            v1 = in0[2 at 2*i0] - 1
            (v1 * v1) + s0[2]
        loop:
          break unless in1[]
          if in1[]:
            out0[2,3]: int32 = in0[2,3 by 1,2]
          else:
        """,
    )


def test_its_assembly():
    lines = [
        line.split("  #")[0].strip() for line in assembly_text(compile_program(steered(), VNNI)).splitlines()
    ]
    assert lines[1:6] == [
        "repeat i0 < 3:",
        "r0(s0, in0+8*i0, s0, 1, 1, 2)",
        "loop:",
        "break unless in1",
        "if in1:",
    ]
    assert "v0: i32 = a1 - 1" in lines


def test_inspect_shows_all_three_stages(capsys):
    result = call(capsys, "inspect", MODELS / "add_int8.circle", "--ir")
    headings = [line.split()[1] for line in result.out.splitlines() if line.startswith("#")]
    assert headings == ["As", "After", "Lowered"]


def test_inspect_shows_the_program_of_a_device(capsys):
    result = call(capsys, "inspect", MODELS / "digits_int8.circle", "--ir", "--target", "cortex-m4")
    assert "# Lowered for cortex-m4" in result.out
    assert "summed_columns" in result.out  # a form of weights that only that core's pipeline makes
