"""The targets that this machine can run."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import llvmlite.binding as llvm

from circlet.errors import UnsupportedError, quoted
from circlet.pal import processor
from circlet.pal.compiler.cpu.targets import aarch64, x86_64
from circlet.pal.compiler.target import PORTABLE, Target


@cache
def host_targets() -> dict[str, Target]:
    """The targets that this machine runs, by name, the quickest first."""
    architecture = processor.architecture()
    if architecture == "x86_64":
        features = llvm.get_host_cpu_features()
        best, *others = _usable(x86_64.TARGETS, {name for name, is_on in features.items() if is_on})
        # The best is tuned for this very CPU. The others use nothing beyond what they name.
        usable = [replace(best, cpu=llvm.get_host_cpu_name(), features=features.flatten()), *others]
    elif architecture == "aarch64":
        # Here a core's name would imply features that the system may have turned off.
        usable = _usable(aarch64.TARGETS, {"neon", *processor.arm_features()})
    else:
        raise UnsupportedError(f"the native PAL has no target for {architecture}; use the reference PAL")
    return {target.name: for_system(target, llvm.get_process_triple()) for target in (*usable, PORTABLE)}


def _usable(targets: tuple[Target, ...], features: set[str]) -> list[Target]:
    return [each for each in targets if all(name[1:] in features for name in each.features.split(","))]


def for_system(target: Target, triple: str) -> Target:
    """`target` as a process of that triple can call it, in ELF, which is what the linker reads."""
    if triple.startswith("x86_64"):
        system = "pc-windows-msvc-elf" if "windows" in triple else "unknown-linux-gnu"
        return replace(target, triple=f"x86_64-{system}")
    target = replace(target, triple="aarch64-unknown-linux-gnu")
    if "linux" in triple:
        return target
    # Windows and macOS pass our arguments as Linux does. So its code serves, if it leaves x18 to the system
    # and grows the stack by less than a page at a time.
    return replace(
        target,
        features=",".join(filter(None, (target.features, "+reserve-x18"))),
        attributes=('"probe-stack"="inline-asm"', '"stack-probe-size"="2048"'),
    )


def choose_target(name: str | None = None) -> Target:
    """The named target, or else the best."""
    usable = host_targets()
    if name and name not in usable:
        raise UnsupportedError(f"this machine runs the targets {', '.join(usable)}, but not {quoted(name)}")
    return usable[name or next(iter(usable))]
