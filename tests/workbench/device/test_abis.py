"""Objects link with GCC into firmware of each float ABI, and pass their self-tests there."""

import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import circlet
from circlet.pal.device import TARGETS
from tests.support import commands
from tests.support.devices import require, run_on_host
from tests.support.toolchains import TOOLCHAINS

ROOT = Path(__file__).parents[3]
FIRMWARE = ROOT / "examples" / "firmware"
MAIN = """
    #include "net.h"
    static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(16)));
    int main(void) { return net_self_test(arena, 0); }
"""
BOARDS = {"cortex-m4": "mps2-an386", "cortex-m55": "mps3-an547", "cortex-m33+nodsp": "mps3-an547"}
"""An M55 runs all that an M33 does."""


@cache
def digits(dtype, target, **settings):
    model = ROOT / "models" / f"digits_{dtype}.circle"
    return circlet.compile_model(model, target, self_test=model.with_suffix(".golden.npz"), **settings)


def link(folder, compiled, command, libraries):
    require(command[0])
    compiled.write(folder)
    (folder / "main.c").write_text(MAIN)
    sources = ["main.c", *(name for name in compiled.files if not name.endswith(".h"))]
    command = [*command, "-O2", "-Wl,--fatal-warnings", *sources, *libraries, "-o", "firmware"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def link_for_arm(folder, compiled, core, abi, *options):
    start_up = ["--specs=rdimon.specs", "-nostartfiles", "-T", FIRMWARE / "board.ld", FIRMWARE / "startup.c"]
    command = ["arm-none-eabi-gcc", f"-mcpu={core}", "-mthumb", f"-mfloat-abi={abi}", *options, *start_up]
    return link(folder, compiled, command, ["-lm"])


def assert_passes_on_arm(folder, compiled, core, abi, *options):
    require("qemu-system-arm")
    linked = link_for_arm(folder, compiled, core, abi, *options)
    assert linked.returncode == 0, linked.stderr
    board = ["-M", BOARDS[core], "-display", "none", "-serial", "none", "-monitor", "none", "-semihosting"]
    subprocess.run(["qemu-system-arm", *board, "-kernel", folder / "firmware"], check=True, timeout=120)


def disassembly(folder, compiled):
    require("arm-none-eabi-objdump")
    compiled.write(folder)
    return subprocess.check_output(["arm-none-eabi-objdump", "-d", folder / "net.o"], text=True)


@pytest.mark.parametrize(
    ("core", "abi"), [("cortex-m4", "softfp"), ("cortex-m33+nodsp", "hard"), ("cortex-m33+nodsp", "softfp")]
)
def test_floats_use_the_fpu(tmp_path, core, abi):
    compiled = digits("float32", core, float_abi=abi)
    assert compiled.float_abi == abi
    assert not {"__aeabi_fadd", "__aeabi_fmul", "fmaf"} & set(compiled.library_calls)
    assert_passes_on_arm(tmp_path, compiled, core, abi)


def test_the_library_calls_are_those_that_the_linker_must_find(tmp_path):
    require("arm-none-eabi-nm")
    compiled = digits("float32", "cortex-m4", float_abi="soft")
    compiled.write(tmp_path)
    undefined = subprocess.check_output(["arm-none-eabi-nm", "-uj", tmp_path / "net.o"], text=True).split()
    assert "__aeabi_fmul" in undefined
    assert compiled.library_calls == tuple(sorted(undefined))


def test_an_m33_without_dsp_gets_none_of_its_instructions(tmp_path):
    dsp = re.compile(r"\t(smlad|[su]xtb16|smmul|smmla|sm(ul|la)[bt][bt]|[su]xta[bh])")
    assert dsp.search(disassembly(tmp_path, digits("int8", "cortex-m33")))
    assert not dsp.search(disassembly(tmp_path, digits("int8", "cortex-m33+nodsp")))


@pytest.mark.parametrize("abi", ["soft", "softfp", "hard"])
@pytest.mark.parametrize(
    ("target", "core"),
    [("cortex-m4", "cortex-m4"), ("cortex-m55", "cortex-m55"), ("cortex-m3", "cortex-m33+nodsp")],
)
def test_an_integer_model_links_whatever_the_float_abi(tmp_path, target, core, abi):
    assert_passes_on_arm(tmp_path, digits("int8", target), core, abi)


def test_an_integer_model_leaves_the_fpu_alone(tmp_path):
    assert not re.search(r"\tv[a-z]+", disassembly(tmp_path, digits("int8", "cortex-m4")))


@pytest.mark.parametrize(("ours", "theirs"), [("hard", "softfp"), ("softfp", "hard")])
def test_a_float_model_does_not_link_into_the_other_abi(tmp_path, ours, theirs):
    linked = link_for_arm(tmp_path, digits("float32", "cortex-m4", float_abi=ours), "cortex-m4", theirs)
    assert linked.returncode
    assert "uses VFP register arguments" in linked.stderr


@pytest.mark.parametrize(
    ("target", "core", "is_asked"),
    [("cortex-m0plus", "cortex-m4", False), ("cortex-m55", "cortex-m55", False)]
    + [(target, "cortex-m4", True) for target in ("cortex-m3", "cortex-m4")],
)
def test_r9_is_left_alone_where_that_is_free_or_asked_for(tmp_path, target, core, is_asked):
    compiled = digits("int8", target, reserve_r9=is_asked)
    assert not re.search(r"\br9\b", disassembly(tmp_path, compiled))
    assert_passes_on_arm(tmp_path, compiled, core, "hard", "-ffixed-r9")


@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m55"])
def test_cortex_m_takes_c_too(tmp_path, core):
    assert_passes_on_arm(tmp_path, digits("float32", core, emit="c"), core, "hard")


@pytest.mark.parametrize(
    ("dtype", "target", "abi", "toolchain"),
    [
        ("int8", "esp32-c3", None, "riscv"),
        ("int8", "esp32-p4", None, "riscv-fpu"),
        ("float32", "esp32-c3", None, "riscv"),
        ("float32", "esp32-p4", None, "riscv-fpu"),
        ("float32", "rv32imc", "hard", "riscv-fpu"),
        ("float32", "rv32imc", "softfp", "riscv"),
    ],
)
def test_riscv_links_into_ilp32_and_ilp32f(tmp_path, dtype, target, abi, toolchain):
    build, emulator, libraries = TOOLCHAINS[toolchain]
    require(*emulator)
    linked = link(
        tmp_path, digits(dtype, target, float_abi=abi), [*build, "-Wl,--no-warn-rwx-segments"], libraries
    )
    assert linked.returncode == 0, linked.stderr
    subprocess.run([*emulator, tmp_path / "firmware"], check=True, timeout=120)


@pytest.mark.parametrize("target", ["host", "portable"])
@pytest.mark.parametrize(
    "other", [{"shape": (2, 300)}, {"scale": 0.2}], ids=["with a larger arena", "with the same code"]
)
def test_a_header_from_another_compilation_fails_to_link(tmp_path, capfd, target, other):
    settings = {"type": "int8", "shape": (2, 3), "scale": 0.1, "zero_point": 0}
    first, second = (
        circlet.compile_model(commands.identity(**settings | more), target) for more in ({}, other)
    )
    main = '#include "net.h"\nuint64_t arena[999];\nint main(void) { return net_run(arena, 0); }\n'
    assert run_on_host(tmp_path, main, second) == []
    (tmp_path / "net.h").write_bytes(first.files["net.h"])
    with pytest.raises(subprocess.CalledProcessError):
        run_on_host(tmp_path, main)
    assert "undefined reference to `net_run_" in capfd.readouterr().err


@pytest.mark.parametrize("target", TARGETS)
def test_every_command_takes_the_same_targets(tmp_path, capsys, target):
    model = tmp_path / "model.tflite"
    model.write_bytes(commands.affine())
    np.save(tmp_path / "x.npy", np.ones((1, 3), np.float32))
    for words in (
        ["compile", model, "--target", target, "-o", tmp_path],
        ["inspect", model, "--ir", "--target", target],
        ["run", model, tmp_path / "x.npy", "--pal", target],
    ):
        result = commands.call(capsys, *words)
        assert result.status == 0, result.err
