"""Compiling needs no process to run in, and an image is plain data."""

import pickle
import re
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

import circlet
from circlet.limits import Limits
from circlet.pal.compiler.cpu.pipeline import REWRITES, compile_program
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.printer import image_text
from circlet.pal.native import NativePal
from circlet.pal.native.codegen.writers import compile_routines
from circlet.pal.native.command_buffer import CommandBuffer
from circlet.pal.native.entry import EntryPoint
from circlet.pal.native.frame import Frame
from circlet.pal.native.resources import Resources
from circlet.pal.reference import ReferencePal
from circlet.workbench.inspection.ir import list_ir
from tests.support.programs import TARGETS
from tests.support.random_programs import RECIPES, convolutions, random_program


def image_of(program, options):
    return specialize(compile_program(program, options), options.target)


@pytest.mark.parametrize("recipe", RECIPES)
def test_an_image_still_runs_after_pickling(recipe):
    program, inputs = random_program(recipe, 5)
    pal = NativePal()
    options = pal.options(1, Limits())
    image = image_of(program, options)
    twin = pickle.loads(pickle.dumps(image))
    assert image_text(twin) == image_text(image)
    found = EntryPoint(Frame(CommandBuffer(twin, options), Resources(options, pal), 0)).run(inputs)
    for ours, theirs in zip(found, ReferencePal().compiler(1, Limits())(program).run(inputs), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(("name", "elf_machine"), [("neon-dot", 183), ("avx512-vnni", 62)])
def test_any_machine_compiles_for_any_target(name, elf_machine):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = TARGETS[name]
    machine = llvm.Target.from_triple(target.triple).create_target_machine(features=target.features)
    image = image_of(random_program(convolutions, 3)[0], Options(target))
    assert {code[18] for code in compile_routines(image.routines, target, machine)} == {elf_machine}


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
