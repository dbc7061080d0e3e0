"""The cores that objects are written for."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import llvmlite.binding as llvm

from circlet.errors import InputError, quoted
from circlet.pal.compiler.mcu.targets.cortex_m import Dsp, Helium, Thumb1, Thumb2
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller

FloatAbi: TypeAlias = Literal["soft", "hard"]

_HARD = "hf"
"""How a triple ends if floats are passed in the FPU's registers."""


def _cortex(kind: type[Microcontroller], name: str, architecture: str, features: str = "") -> Microcontroller:
    has_fpu = issubclass(kind, Dsp | Helium)
    return kind(name, f"thumb{architecture}-unknown-none-eabi{_HARD * has_fpu}", features, cpu=name)


_TARGETS = (
    _cortex(Thumb1, "cortex-m0plus", "v6m", "+strict-align"),
    _cortex(Thumb2, "cortex-m3", "v7m"),
    _cortex(Dsp, "cortex-m4", "v7em"),
    _cortex(Dsp, "cortex-m7", "v7em", "-fp64"),  # many have only single precision
    _cortex(Dsp, "cortex-m33", "v8m.main"),
    # Helium's own floats flush tiny numbers to zero, so floats are left to the FPU.
    _cortex(Helium, "cortex-m55", "v8.1m.main", "-mve.fp"),
    _cortex(Helium, "cortex-m85", "v8.1m.main", "-mve.fp"),
    Microcontroller(
        "rv32imc", "riscv32-unknown-unknown-elf", "+m,+c", reads_unaligned=False, dot_tile=(4, 4)
    ),
    Microcontroller("host", llvm.get_process_triple(), "", pointer_bits=64),
)


def choose_target(name: str, float_abi: FloatAbi | None = None) -> Microcontroller:
    """Without a `float_abi`, that is hard if the core can have an FPU."""
    target = next((each for each in _TARGETS if each.name == name), None)
    if target is None:
        known = ", ".join(each.name for each in _TARGETS)
        raise InputError(f"there is no target {quoted(str(name))}; there are: {known}")
    if float_abi not in (None, *get_args(FloatAbi)):
        raise InputError(f"the float ABI is 'soft' or 'hard', not {quoted(str(float_abi))}")
    if float_abi in (None, float_abi_of(target)):
        return target
    if float_abi_of(target) != "hard":
        raise InputError(f"{name} has no {float_abi} float ABI; leave it out")
    soft = replace(target, triple=target.triple.removesuffix(_HARD))
    if isinstance(target, Helium):  # it shares its registers with the FPU, so that is there
        return soft
    return replace(soft, features="-fpregs", has_fma=False)


def float_abi_of(target: Microcontroller) -> FloatAbi | None:
    return None if target.name == "host" else "hard" if target.triple.endswith(_HARD) else "soft"
