"""The CPUs that code is generated for. A target is data; the emitters are the same for all."""

from __future__ import annotations

import ctypes
import os
import sys
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from circlet.errors import UnsupportedError, quoted

TARGET_VARIABLE = "CIRCLET_TARGET"
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20  # Linux's word of CPU capabilities, and its bit for sdot


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    """How LLVM's triples for it begin; empty for any."""
    needs: str
    """The CPU features that it uses, in LLVM's names."""
    vector_bytes: int
    registers: int
    quad_dot: str = ""
    """The intrinsic that adds four products of bytes to each 32-bit lane."""
    quad_input: str = "uint8"
    """The type that `quad_dot` wants activations in. Weights are int8."""
    pair_dot: str = ""
    """The intrinsic that adds two products of int16 to each 32-bit lane."""
    pair_multiply: str = ""
    """Like `pair_dot`, but without the accumulator."""
    pack: str = ""
    """The saturating packs, which work within each 16 bytes; `{}` stands for "packssdw" and so on."""
    has_fma: bool = True
    has_masks: bool = False
    """Masked loads and stores are cheap, and so are permutes of two registers."""
    cpu: str = ""
    features: str = ""

    @property
    def lanes(self) -> int:
        """32-bit lanes in a vector."""
        return self.vector_bytes // 4

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


_SSE2 = Target(
    "x86-64",
    "x86_64",
    "sse2",
    vector_bytes=16,
    registers=16,
    pair_multiply="llvm.x86.sse2.pmadd.wd",
    pack="llvm.x86.sse2.{}.128",
    has_fma=False,
)
# vpmaddubsw saturates, so without VNNI bytes are widened and multiplied in pairs.
_AVX2 = Target(
    "avx2",
    "x86_64",
    "avx2 fma",
    vector_bytes=32,
    registers=16,
    pair_multiply="llvm.x86.avx2.pmadd.wd",
    pack="llvm.x86.avx2.{}",
)
_AVX512 = Target(
    "avx512",
    "x86_64",
    "avx512f avx512bw avx512dq avx512vl",
    vector_bytes=64,
    registers=32,
    pair_multiply="llvm.x86.avx512.pmaddw.d.512",
    pack="llvm.x86.avx512.{}.512",
    has_masks=True,
)
_NEON = Target("neon", "aarch64", "neon", vector_bytes=16, registers=32)


def _with_vnni(base: Target, name: str, feature: str) -> Target:
    bits = base.vector_bytes * 8
    return replace(
        base,
        name=name,
        needs=f"{base.needs} {feature}",
        quad_dot=f"llvm.x86.avx512.vpdpbusd.{bits}",
        pair_dot=f"llvm.x86.avx512.vpdpwssd.{bits}",
    )


TARGETS = (
    _with_vnni(_AVX512, "avx512-vnni", "avx512vnni"),
    _AVX512,
    _with_vnni(_AVX2, "avx-vnni", "avxvnni"),
    _AVX2,
    _SSE2,
    replace(
        _NEON,
        name="neon-dot",
        needs="neon dotprod",
        quad_dot="llvm.aarch64.neon.sdot.v4i32.v16i8",
        quad_input="int8",
    ),
    _NEON,
    Target("generic", "", "", vector_bytes=16, registers=16, has_fma=False),
)
"""The quickest first."""


@cache
def host_targets() -> dict[str, Target]:
    """The targets that this machine can run, by name, the quickest first."""
    triple = llvm.get_process_triple().replace("arm64", "aarch64")
    is_arm = triple.startswith("aarch64")
    features = _arm_features() if is_arm else llvm.get_host_cpu_features()
    usable = [
        replace(target, features=",".join(f"+{need}" for need in target.needs.split()))
        for target in TARGETS
        if triple.startswith(target.architecture) and all(map(features.get, target.needs.split()))
    ]
    # The best is tuned for this very CPU. The others use nothing beyond what they name.
    # Not so on Arm, where a core's name implies features that the system may have turned off.
    if not is_arm:
        usable[0] = replace(usable[0], cpu=llvm.get_host_cpu_name(), features=features.flatten())
    return {target.name: target for target in usable}


def _arm_features() -> Any:
    """LLVM never reports the dot product, so ask the system. Every Apple core has it."""
    has_dot = sys.platform == "darwin"
    if sys.platform == "linux":
        has_dot = bool(ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AT_HWCAP)) & _HWCAP_ASIMDDP)
    return {"neon": True, "dotprod": has_dot}


def choose_target(name: str | None = None) -> Target:
    """The named target; or that of the environment variable; or the best."""
    targets = host_targets()
    name = name or os.environ.get(TARGET_VARIABLE) or next(iter(targets))
    if name not in targets:
        raise UnsupportedError(f"this machine runs the targets {', '.join(targets)}, but not {quoted(name)}")
    return targets[name]
