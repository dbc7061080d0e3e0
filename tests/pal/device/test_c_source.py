"""Printed C is strict C99, and gives the expected outputs under sanitizers and on other processors."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from llvmlite import ir

import circlet
from benchmarks import esp32
from circlet.pal.compiler.llvm.builder import I32, VOID, Builder, const
from circlet.pal.device.c_source.functions import print_body
from circlet.pal.formula import load, multiply_add
from tests.support import corpus
from tests.support.checks import assert_case_passes
from tests.support.devices import EVERYTHING, assert_same_on_device, built_by, gatherer, require
from tests.support.programs import Draft
from tests.support.random_programs import RECIPES, random_program

DIGITS = Path(__file__).parents[3] / "models" / "digits_int8.circle"
VALID = [case for case in corpus.cases() + corpus.cases(root=corpus.PUBLIC_ROOT) if not case.refuse]
SMALL = [case for case in VALID if sum(file.stat().st_size for file in case.path.iterdir()) < 30_000]
INTEGER = ["converter/residual_int8", "tinyml/keyword_scrambled", "converter/lstm_fused_int8", "okay_nabu"]
"""Debian's Xtensa compiler is for a chip that has its float functions in ROM, so it runs only these."""
BUILDS = [
    ("esp32-c3", "riscv", "-O2"),
    ("esp32-p4", "riscv-fpu", "-Os"),
    ("portable", "clang-riscv", "-O2"),
    ("esp32", "xtensa", "-Os"),
]
SLICES = [
    pytest.param(case, build, id=f"{case}-{build[0]}-{build[1]}")
    for turn, build in enumerate(BUILDS)
    for case in [case for case in VALID if case.name in INTEGER[:: 1 if EVERYTHING or turn == 3 else 4]]
    + (SMALL[turn :: 3 if EVERYTHING else 61] if build[1] != "xtensa" else [])
]


@pytest.mark.parametrize("case", VALID if EVERYTHING else SMALL[::9], ids=str)
def test_the_corpus_is_right_under_the_sanitizers(case):
    pal = built_by("portable", "sanitizers")
    assert_case_passes(case, circlet.Interpreter(case.model_path, pal, case.numerics))


@pytest.mark.parametrize(("case", "build"), SLICES)
def test_a_slice_is_right_on_other_processors(case, build):
    assert_case_passes(case, circlet.Interpreter(case.model_path, built_by(*build), case.numerics))


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(("target", "toolchain"), [("portable", "sanitizers"), ("esp32", "clang")])
def test_random_programs_give_the_same_bits(target, toolchain, recipe):
    for seed in range(12 if EVERYTHING else 1):
        program, inputs = random_program(recipe, seed + 50 * (target == "esp32"))
        assert_same_on_device(built_by(target, toolchain), program, *inputs)


def test_it_needs_no_extension_of_gcc():
    pal = built_by("portable", "clang", "-U__GNUC__", "-U__clang__")
    case = corpus.case("converter/residual_int8")
    assert_case_passes(case, circlet.Interpreter(case.model_path, pal, case.numerics))


@pytest.mark.parametrize(
    "build",
    [("portable", "sanitizers"), ("esp32-c3", "riscv", "-O2"), "cortex-m0plus", "cortex-m4:soft", "rv32imc"],
)
def test_a_multiply_add_rounds_once_where_doubles_would_round_twice(build):
    pal = Draft()
    a, b, c = (load(pal.input("float32", 4)) for _ in range(3))
    pal.map(pal.output("float32", 4), multiply_add(a, b, c))
    tie = np.full(4, 1 + 2.0**-12, np.float32)  # its square is halfway between two floats
    signs, nudges = np.float32([1, 1, -1, -1]), np.float32([2.0**-80, -(2.0**-80)] * 2)
    device = build if isinstance(build, str) else built_by(*build)
    assert_same_on_device(device, pal.program, tie * signs, tie, nudges)


def test_the_sanitizers_catch_code_that_leaves_its_arena():
    pal = built_by("portable", "sanitizers")
    new_board = pal.new_board
    pal.new_board = lambda built: new_board(replace(built, arena_bytes=built.arena_bytes - 32))
    with pytest.raises(circlet.UnsupportedError, match="global-buffer-overflow"):
        circlet.Interpreter(DIGITS, pal).run(np.zeros((1, 8, 8, 1), np.int8))


def test_each_routine_has_a_comment_that_names_its_nodes():
    text = circlet.compile_model(DIGITS, "portable").files["net.c"].decode()
    comments = re.findall(r"/\* (node \d+ \(\w+\)[^/]*) \*/\nROUTINE", text)
    assert len(comments) == text.count("\nROUTINE ")
    assert "node 0 (CONV_2D)" in comments


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda b: b.intrinsic("llvm.arm.sxtb16.i32", I32, b.args[0]), "intrinsic arm.sxtb16"),
        (lambda b: b.effect("asm", ir.FunctionType(VOID, []), "nop", "", [], True), "assembly 'nop'"),
        (lambda b: b.effect("fence", "seq_cst"), "instruction fence"),
        (lambda b: b.pure("add", *[const(ir.IntType(128), 1)] * 2), "type i128"),
    ],
)
def test_what_the_printer_does_not_know_is_refused(write, message):
    builder = Builder(ir.Module(), "odd", VOID, [I32])
    write(builder)
    builder.effect("ret_void")
    with pytest.raises(circlet.UnsupportedError, match=f"cannot write the {message}"):
        print_body(builder.function, "void")


def test_doubles_keep_their_precision_where_literals_are_single():
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    graph.outputs(y := graph.tensor("float32", [3]))
    graph.operator("SIN", [graph.input("x", "float32", [3])], [y])
    pal, x = (
        built_by("portable", "sanitizers", "-fsingle-precision-constant"),
        np.float32([3.14159, 1e4, 1e7]),
    )
    np.testing.assert_allclose(circlet.Interpreter(builder.build(), pal).run(x)[0], np.sin(x), rtol=1e-6)


@pytest.mark.parametrize("option", ["-ffast-math", "-funsafe-math-optimizations"])
def test_floats_refuse_fast_math(tmp_path, option):
    require("gcc")
    circlet.compile_model(DIGITS.with_name("digits_float32.circle"), "portable").write(tmp_path)
    done = subprocess.run(
        ["gcc", option, "-fsyntax-only", tmp_path / "net.c"], capture_output=True, check=False
    )
    assert done.returncode
    assert b"-fno-fast-math" in done.stderr


def test_the_estimates_of_stack_and_flash_hold_for_gcc(tmp_path):
    require("riscv64-unknown-elf-gcc")
    compiled = circlet.compile_model(DIGITS, "esp32-c3", emit="c")
    compiled.write(tmp_path)
    options = ["-march=rv32imc", "-mabi=ilp32", "-O2", "-ffreestanding", "-fstack-usage", "-c"]
    subprocess.run(["riscv64-unknown-elf-gcc", *options, "net.c"], cwd=tmp_path, check=True)
    frames = dict(re.findall(r"(\w+)\t(\d+)\tstatic", (tmp_path / "net.su").read_text()))
    assert int(frames.pop("net_run")) + max(map(int, frames.values())) <= compiled.stack_bytes
    sizes = subprocess.check_output(["riscv64-unknown-elf-size", tmp_path / "net.o"], text=True)
    assert int(sizes.splitlines()[1].split()[0]) == pytest.approx(compiled.flash_bytes, rel=0.25)


@pytest.mark.parametrize(
    ("variables", "message"),
    [({"CC": "no-such-cc"}, "there is no no-such-cc"), ({"CFLAGS": "--no-such-flag"}, "no-such-flag")],
)
def test_a_compiler_that_is_absent_or_fails_is_an_error(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(circlet.UnsupportedError, match=message):
        circlet.Interpreter(gatherer(), "portable").run(np.zeros(2, np.int32))


@pytest.mark.parametrize("name", esp32.PEERS if EVERYTHING else ["tinyml/micro_speech_quantized"])
def test_printed_c_is_faster_and_smaller_than_esp_nn(tmp_path, name):
    require("cc", "riscv64-unknown-elf-gcc", "xtensa-lx106-elf-gcc", "qemu-riscv32", "qemu-xtensa")
    _, (c3, c3_small, xtensa, ram, _) = esp32.compare(name, esp32.build_counter(tmp_path))
    assert min(c3, c3_small) >= 1.9
    assert xtensa >= 1.8
    assert ram < 0.8
