"""The cores that code is written for, and the conventions by which firmware calls it."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import llvmlite.binding as llvm

from circlet.errors import InputError, quoted
from circlet.pal.compiler.mcu.targets.cortex_m import Dsp, Helium, Thumb1, Thumb2
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Multiply

FloatAbi: TypeAlias = Literal["soft", "softfp", "hard"]
"""As GCC's -mfloat-abi: no FPU; an FPU, with floats passed in integer registers; or passed in its own."""
Emit: TypeAlias = Literal["object", "c"]

_HARD = "hf"
"""How a triple ends if floats are passed in the FPU's registers. For RISC-V, `backend` makes that ilp32f."""
_NO_FPU = "-fpregs"
_ESP32_CACHE_BYTES = 16 << 10
"""The least of the caches in front of their flash."""


def _cortex(kind: type[Microcontroller], name: str, architecture: str, features: str = "") -> Microcontroller:
    has_fpu = architecture not in ("v6m", "v7m")
    triple = f"thumb{architecture}-unknown-none-eabi{_HARD * has_fpu}"
    core = kind(name, triple, features, cpu=name.partition("+")[0], has_fma=has_fpu)
    return core if "r9" in core.sum_registers else _without_r9(core)  # where that costs nothing


def _riscv(name: str, has_fpu: bool = False, **tuning: int) -> Microcontroller:
    core = Microcontroller(name, "riscv32-unknown-none-eabi", "+m,+c", reads_unaligned=False, dot_tile=(4, 4))
    core = replace(core, **tuning)  # type: ignore[arg-type]
    return with_float_abi(core, "hard") if has_fpu else core


def _xtensa(name: str) -> Microcontroller:
    """LLVM has no back end for it here, so it gets C. Only unsigned bytes load in one instruction."""
    core = Microcontroller(name, "", "", reads_unaligned=False, code_cache_bytes=_ESP32_CACHE_BYTES)
    return replace(core, quad_input="uint8", recodings=(Multiply.UNSIGNED,))


def _with_features(target: Microcontroller, *features: str) -> Microcontroller:
    return replace(target, features=",".join(filter(None, (target.features, *features))))


def with_float_abi(target: Microcontroller, float_abi: FloatAbi) -> Microcontroller:
    # Helium shares its registers with the FPU, so that is always there.
    uses_fpu = float_abi != "soft" or isinstance(target, Helium)
    triple = target.triple.removesuffix(_HARD) + _HARD * (float_abi == "hard")
    target = replace(target, triple=triple, has_fma=uses_fpu)
    if target.is_arm:
        return target if uses_fpu else _with_features(target, _NO_FPU)
    return _with_features(target, "+f" if uses_fpu else "-f")


def _without_r9(target: Microcontroller) -> Microcontroller:
    target = _with_features(target, "+reserve-r9")
    if "r9" not in target.sum_registers:
        return target
    registers = tuple(each for each in target.sum_registers if each != "r9")
    return replace(target, sum_registers=registers, dot_tile=(2, 2), widest_panel=6)


_TARGETS = (
    _cortex(Thumb1, "cortex-m0plus", "v6m", "+strict-align"),
    _cortex(Thumb2, "cortex-m3", "v7m"),
    _cortex(Dsp, "cortex-m4", "v7em"),
    _cortex(Dsp, "cortex-m7", "v7em", "-fp64"),  # many have only single precision
    _cortex(Dsp, "cortex-m33", "v8m.main"),
    _cortex(Thumb2, "cortex-m33+nodsp", "v8m.main", "-dsp"),
    # Helium's own floats flush tiny numbers to zero, so only sums of products turn them on.
    _cortex(Helium, "cortex-m55", "v8.1m.main", "-mve.fp"),
    _cortex(Helium, "cortex-m85", "v8.1m.main", "-mve.fp"),
    _riscv("rv32imc"),
    _riscv("esp32-c3", code_cache_bytes=_ESP32_CACHE_BYTES),
    _riscv("esp32-p4", has_fpu=True, code_cache_bytes=_ESP32_CACHE_BYTES),
    _xtensa("esp32"),
    _xtensa("esp32-s3"),
    Microcontroller("portable", "", "", reads_unaligned=False),
    Microcontroller("host", llvm.get_process_triple(), "", pointer_bits=64),
)
_WITHOUT_FPU = ("cortex-m0plus", "cortex-m3", "esp32-c3")


def choose_target(
    name: str, float_abi: FloatAbi | None = None, emit: Emit | None = None, reserve_r9: bool = False
) -> Microcontroller:
    """The defaults are the hard ABI if the core usually has an FPU, and an object if it can have one."""
    target = next((each for each in _TARGETS if each.name == name), None)
    if target is None:
        known = ", ".join(each.name for each in _TARGETS)
        raise InputError(f"there is no target {quoted(str(name))}; there are: {known}")
    if float_abi not in (None, *get_args(FloatAbi)):
        raise InputError(f"the float ABI is 'soft', 'softfp' or 'hard', not {quoted(str(float_abi))}")
    if emit not in (None, *get_args(Emit)):
        raise InputError(f"what is emitted is 'object' or 'c', not {quoted(str(emit))}")
    if emit == "object" and target.is_source:
        raise InputError(f"{name} is written only as C")
    if float_abi not in (None, float_abi_of(target)):
        assert float_abi is not None
        if float_abi_of(target) is None or name in _WITHOUT_FPU:
            remedy = ", or use cortex-m33+nodsp for an M33 with an FPU" * (name == "cortex-m3")
            raise InputError(f"{name} has no {float_abi} float ABI; leave it out{remedy}")
        target = with_float_abi(target, float_abi)
    if reserve_r9:
        if emit == "c" or not target.is_arm:
            raise InputError("r9 can be reserved only in an object for Cortex-M; C takes -ffixed-r9")
        return _without_r9(target)
    return _as_source(target) if emit == "c" else target


def _as_source(target: Microcontroller) -> Microcontroller:
    """C can name no register, nor the instructions of the DSP extension or of Helium."""
    if isinstance(target, Dsp | Helium):
        target = Microcontroller(target.name, "", "", has_fma=target.has_fma)
    return replace(target, triple="", features="", sum_registers=(), pointer_bits=32, reads_unaligned=False)


def float_abi_of(target: Microcontroller) -> FloatAbi | None:
    """None where the compiler of the rest of the program decides."""
    if target.name == "host" or target.is_source:
        return None
    return "hard" if target.triple.endswith(_HARD) else "softfp" if target.has_fma else "soft"
