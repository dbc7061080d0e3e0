"""The targets that this machine can run."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import llvmlite.binding as llvm

from circlet.errors import UnsupportedError, quoted
from circlet.pal.compiler.cpu import targets
from circlet.pal.compiler.target import PORTABLE, Target

TARGET_VARIABLE = "CIRCLET_TARGET"
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20  # Linux's word of CPU capabilities, and its bit for sdot
_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE = 43  # what to ask Windows for the same


@cache
def host_targets() -> dict[str, Target]:
    """By name, the quickest first."""
    triple = llvm.get_process_triple()
    architecture = triple.split("-")[0].replace("arm64", "aarch64")
    module = f"{targets.__name__}.{architecture}"
    known = importlib.import_module(module).TARGETS if importlib.util.find_spec(module) else ()
    features = _arm_features() if architecture == "aarch64" else llvm.get_host_cpu_features()
    usable = [each for each in known if all(features.get(name[1:]) for name in each.features.split(","))]
    # The best is tuned for this very CPU. The others use nothing beyond what they name.
    # Not so on Arm, where a core's name implies features that the system may have turned off.
    if architecture == "x86_64":
        usable[0] = replace(
            usable[0], cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten()
        )
    return {target.name: for_system(target, triple) for target in (*usable, PORTABLE)}


def for_system(target: Target, triple: str) -> Target:
    """`target` as a process of that triple can load and call it."""
    if not (triple.startswith("aarch64") and "windows" in triple):
        return replace(target, triple=triple)
    # llvmlite loads only ELF on Windows, and LLVM aborts on Arm code that mixes the two. Linux passes our
    # arguments the same way, so its code does, if it leaves x18 to the system and grows the stack by
    # less than a page at a time.
    return replace(
        target,
        triple="aarch64-unknown-linux-gnu",
        features=",".join(filter(None, (target.features, "+reserve-x18"))),
        attributes=('"probe-stack"="inline-asm"', '"stack-probe-size"="2048"'),
    )


def _arm_features() -> Mapping[str, bool]:
    """LLVM never reports the dot product, so ask the system. Every Apple core has it."""
    has_dot = sys.platform == "darwin"
    if sys.platform == "linux":
        has_dot = bool(ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AT_HWCAP)) & _HWCAP_ASIMDDP)
    elif sys.platform == "win32":
        has_dot = bool(
            ctypes.windll.kernel32.IsProcessorFeaturePresent(_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE)
        )
    return {"neon": True, "dotprod": has_dot}


def choose_target(name: str | None = None) -> Target:
    """The named target; or that of the environment variable; or the best."""
    usable = host_targets()
    name = name or os.environ.get(TARGET_VARIABLE) or next(iter(usable))
    if name not in usable:
        raise UnsupportedError(f"this machine runs the targets {', '.join(usable)}, but not {quoted(name)}")
    return usable[name]
