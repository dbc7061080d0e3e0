"""The builds of TFLite Micro that circlet knows: a library with a set of kernels, compiled for a target."""

from typing import Literal, NamedTuple, TypeAlias, get_args

from circlet.errors import InputError
from circlet.workbench.tflite_micro.versions import CURRENT, ESP_NN_VERSIONS, LIBRARIES, KernelSet, Library

Kernels: TypeAlias = Literal["any", "reference", "cmsis-nn", "esp-nn"]
"""A set of kernels, or "any": what is said must then hold for each that the target may link."""


class Cpu(NamedTuple):
    kernels: KernelSet
    """The optimized kernels for this CPU. Others run on it as portable C."""
    vectors: Literal["dsp", "helium", "mac16", "esp32-s3"] | None = None
    pointer_bytes: int = 4


TARGETS = {
    "cortex-m0": Cpu("cmsis-nn"),
    "cortex-m0plus": Cpu("cmsis-nn"),
    "cortex-m3": Cpu("cmsis-nn"),
    "cortex-m4": Cpu("cmsis-nn", "dsp"),
    "cortex-m7": Cpu("cmsis-nn", "dsp"),
    "cortex-m33": Cpu("cmsis-nn", "dsp"),
    "cortex-m55": Cpu("cmsis-nn", "helium"),
    "cortex-m85": Cpu("cmsis-nn", "helium"),
    "esp32": Cpu("esp-nn", "mac16"),
    "esp32-c3": Cpu("esp-nn"),
    "esp32-s3": Cpu("esp-nn", "esp32-s3"),
    "riscv32": Cpu("reference"),
    "host": Cpu("reference", pointer_bytes=8),
}
_USUAL_TARGETS: dict[KernelSet, str] = {"reference": "host", "cmsis-nn": "cortex-m4", "esp-nn": "esp32"}
"""The reference kernels need most with 64-bit pointers, so that figure holds everywhere."""


class Build(NamedTuple):
    kernels: KernelSet
    target: str
    library: Library = CURRENT
    esp_nn: tuple[str, ...] = ESP_NN_VERSIONS
    """The versions of ESP-NN that it may get."""

    @property
    def vectors(self) -> str | None:
        return TARGETS[self.target].vectors

    @property
    def pointer_bytes(self) -> int:
        return TARGETS[self.target].pointer_bytes

    def sized(self, narrow: int, wide: int) -> int:
        """The size of a structure, given with 32-bit and with 64-bit pointers."""
        return narrow if self.pointer_bytes == 4 else wide


def builds(
    kernels: Kernels = "any", target: str | None = None, library: str = "current", esp_nn: str | None = None
) -> tuple[Build, ...]:
    """The builds that a choice stands for. Without a target, each set of kernels has its usual one."""
    for name, value, choices in (
        ("kernels", kernels, get_args(Kernels)),
        ("target", target, (*TARGETS, None)),
        ("library", library, (*LIBRARIES,)),
        ("esp_nn", esp_nn, (*ESP_NN_VERSIONS, None)),
    ):
        if value not in choices:
            raise InputError(f"{name} is one of {', '.join(filter(None, choices))}, not {value!r}")
    chosen = LIBRARIES[library]
    if chosen.kernels and kernels not in ("any", chosen.kernels):
        raise InputError(f"the library {library} always links the {chosen.kernels} kernels, not {kernels}")
    if not is_available(chosen, target):
        raise InputError(f"the library {library} is not made for {target}")
    linkable = _USUAL_TARGETS if target is None else ("reference", TARGETS[target].kernels)
    kernels = chosen.kernels or kernels
    sets = [name for name in _USUAL_TARGETS if name in linkable] if kernels == "any" else [kernels]
    if esp_nn is not None and "esp-nn" not in sets:
        raise InputError("a version of ESP-NN would have no effect, since no such build links it")
    versions = ESP_NN_VERSIONS if esp_nn is None else (esp_nn,)
    return tuple(Build(name, target or _USUAL_TARGETS[name], chosen, versions) for name in sets)


def is_available(library: Library, target: str | None) -> bool:
    if target is None or library.kernels is None:
        return True
    return TARGETS[target].kernels == "esp-nn" if library.kernels == "esp-nn" else target != "host"
