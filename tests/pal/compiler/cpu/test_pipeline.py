"""Compiling needs no process to run in, and an image is plain data."""

import re
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

import circlet
from circlet.limits import Limits
from circlet.pal.compiler.cpu.machine_code import Unit, machine_code
from circlet.pal.compiler.cpu.pipeline import REWRITES, compile_program
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.options import Options
from circlet.pal.image import file
from circlet.pal.image.format import from_document, to_document
from circlet.pal.ir.constants import aligned_copy
from circlet.pal.native import NativePal
from circlet.pal.reference import ReferencePal
from circlet.pal.runtime.entry import EntryPoint
from circlet.pal.runtime.frame import Frame
from circlet.pal.runtime.loader import LoadedImage
from circlet.pal.runtime.resources import Resources
from circlet.workbench.inspection.ir import list_ir
from tests.support.programs import TARGETS
from tests.support.random_programs import RECIPES, convolutions, random_program


def assembly_of(program, options):
    return specialize(compile_program(program, options), options.target)


@pytest.mark.parametrize("recipe", RECIPES)
def test_an_image_runs_the_same_from_its_bytes(recipe):
    program, inputs = random_program(recipe, 5)
    image = NativePal().image_compiler(1, Limits()).first_image(program, 1)
    data = aligned_copy(np.frombuffer(b"".join(file.dump("key", to_document(image))), np.uint8))
    frame = Frame(LoadedImage(from_document(file.load("key", data))), Resources(1, Limits()))
    found = EntryPoint(frame, []).run(inputs)
    for ours, theirs in zip(found, ReferencePal().compiler(1, Limits())(program).run(inputs), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("name", ["neon-dot", "avx512-vnni"])
def test_any_machine_compiles_for_any_target(name):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = TARGETS[name]
    routines = assembly_of(random_program(convolutions, 3)[0], Options(target)).routines
    returns = bytes.fromhex("c0035fd6" if "neon" in name else "c3")
    assert all(returns in code.bytes.tobytes() for code in machine_code([*map(Unit, routines)], target))


def test_every_rewrite_has_tests_of_its_own():
    tested = {path.stem.removeprefix("test_") for path in Path(__file__).parents[1].rglob("*.py")}
    assert {run_pass.__module__.rpartition(".")[2] for point in REWRITES for run_pass in point} <= tested


def test_the_architecture_page_shows_what_the_compiler_prints():
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    a = graph.input("a", "int8", [64, 64], scale=0.5, zero_point=-10)
    b = graph.input("b", "int8", [64, 64], scale=0.3, zero_point=5)
    graph.operator("ADD", [a, b], [out := graph.tensor("int8", [64, 64], scale=0.7, zero_point=-3)])
    graph.outputs(out)
    printed = list_ir(builder.build("tflite"), target=TARGETS["avx2"])
    page = (Path(__file__).parents[4] / "docs" / "architecture.md").read_text(encoding="utf-8")
    _, *blocks = re.findall(r"```text\n(.*?)\n```", page, re.DOTALL)
    assert len(blocks) == 3
    for block in blocks:
        assert block in printed
