"""What the tests of device code share.

DEVICE_TESTS=all runs every corpus case on the M4, and far more of everything on the other targets.
"""

import os
import shutil
import subprocess

import numpy as np
import pytest

from circlet import DevicePal, Limits, ModelBuilder, ReferencePal
from circlet.pal.device import TARGETS
from tests.support.toolchains import BuiltBy

EVERYTHING = os.environ.get("DEVICE_TESTS") == "all"
VARIANTS = [*TARGETS, "cortex-m4:soft", "cortex-m4:softfp", "cortex-m55:soft", "rv32imc:softfp"]
"""Each target, and float ABIs that are not the default."""
DISTINCT = ["cortex-m0plus", "cortex-m4", "cortex-m55", "rv32imc"]
"""One of each kind of inner loop."""


def require(*programs):
    """Skips the calling test if one is absent, but never in CI."""
    for program in programs:
        if shutil.which(program) is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def device_pal(variant):
    if isinstance(variant, DevicePal):
        return variant
    if variant in ("portable", "esp32", "esp32-s3"):
        require("cc")
    if variant.startswith(("cortex-m55", "cortex-m85")):
        require("qemu-system-arm")
    return DevicePal(*variant.split(":"))


def built_by(target, toolchain, *options):
    pal = BuiltBy(target, toolchain, *options)
    require(pal.toolchain.build[0], *pal.toolchain.emulator[:1])
    return pal


def gatherer(name="indices"):
    """Picks two of five numbers, and fails if an index is out of range."""
    builder = ModelBuilder()
    graph = builder.subgraph()
    picked = graph.tensor("int32", [2], name="picked")
    graph.operator(
        "GATHER",
        [graph.constant(np.arange(10, 15, dtype=np.int32)), graph.input(name, "int32", [2])],
        [picked],
    )
    graph.outputs(picked)
    return builder.build("tflite")


def run_on_host(folder, main, *compiled, compiler="gcc", options=(), given=b""):
    """The words that a C or C++ `main` prints for the input `given`, linked with models for the host."""
    require(compiler)
    for model in compiled:
        model.write(folder)
    (folder / "main.c").write_text(main)
    standard = "-std=c99" if compiler == "gcc" else "-std=c++11"
    sources = [*folder.glob("*.c"), *folder.glob("*.o")]
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs", "-Wl,--fatal-warnings", *options]
    subprocess.run([compiler, standard, *strict, *sources, "-lm", "-o", folder / "main"], check=True)
    return subprocess.check_output([folder / "main"], input=given).decode().split()


def assert_same_on_device(variant, program, *inputs):
    expected, found = (
        pal.compiler(1, Limits())(program).run(inputs) for pal in (ReferencePal(), device_pal(variant))
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
