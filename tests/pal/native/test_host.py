"""Code suits the system. That for Windows on Arm is read anywhere, and run on Linux with an Arm core."""

import ctypes
import re
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from circlet.limits import Limits
from circlet.pal import cache
from circlet.pal.compiler.cpu import machine_code
from circlet.pal.compiler.cpu.host import choose_target, for_system, host_targets
from circlet.pal.compiler.cpu.pipeline import compile_program
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.cpu.targets import aarch64
from circlet.pal.compiler.llvm.builder import I64, const
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.target import PORTABLE
from circlet.pal.native import NativePal
from circlet.pal.reference import ReferencePal
from circlet.pal.runtime.loader import load_code
from tests.support.programs import assembler_text
from tests.support.random_programs import RECIPES, random_program

WINDOWS_ON_ARM = "aarch64-pc-windows-msvc"


def routines_of(recipe, target):
    program, _ = random_program(recipe, 0, 0)
    return specialize(compile_program(program, Options(target, Limits(), 1, ())), target).routines


@pytest.mark.parametrize("target", [aarch64.TARGETS[0], PORTABLE], ids=lambda target: target.name)
def test_the_system_s_register_is_left_alone(target):
    target = for_system(target, WINDOWS_ON_ARM)
    routines = [routine for recipe in RECIPES for routine in routines_of(recipe, target)]
    text = assembler_text([None, *routines], target)
    assert re.search(r"\b[wx]19\b", text)
    assert not re.search(r"\b[wx]18\b", text)


@pytest.fixture
def large_frames(monkeypatch, tmp_path):
    """Each routine only writes the far end of a frame of 64 pages."""

    def emit(routine, target, convention):
        builder = convention.builder
        builder.effect("store_atomic", const(I64, 1), builder.effect("alloca", I64, 2**15), "release", 8)
        convention.succeed()

    monkeypatch.setattr(machine_code, "emit_routine", emit)
    monkeypatch.setattr(machine_code, "_known", OrderedDict())
    monkeypatch.setenv(cache.DIRECTORY_VARIABLE, str(tmp_path))


def test_a_large_frame_fits_a_new_thread_s_stack(large_frames):
    """Windows grows a stack by one page at a time, so the code must find `__chkstk`."""
    target = choose_target()
    (code,) = machine_code.machine_code(
        [machine_code.Unit(routines_of(next(iter(RECIPES)), target)[0])], target
    )
    function = load_code(code)
    call = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t)(function.address)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(call, 4096, 0).result() > 4096  # the instruction after the one "at" 4096


def test_a_large_frame_touches_each_page(large_frames):
    target = for_system(aarch64.TARGETS[0], WINDOWS_ON_ARM)
    text = assembler_text(routines_of(next(iter(RECIPES)), target)[:1], target)
    assert re.search(r"sub\s+sp, sp, #2048\n(.*\n){0,4}\s*(str|ldr)\s+xzr, \[sp\]", text)


@pytest.mark.skipif("neon" not in host_targets(), reason="it needs an Arm core")
@pytest.mark.parametrize("recipe", RECIPES)
def test_it_agrees_with_the_reference(recipe, monkeypatch):
    target = for_system(next(iter(host_targets().values())), WINDOWS_ON_ARM)
    monkeypatch.setattr("circlet.pal.native.choose_target", lambda name: target)
    program, inputs = random_program(recipe, 0, 0)
    ours, theirs = (pal.compiler(1, Limits())(program).run(inputs) for pal in (NativePal(), ReferencePal()))
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
