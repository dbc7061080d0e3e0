"""Xtensa, as in the ESP32 and the ESP32-S3. LLVM has no back end for it here, so it is printed as C."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Multiply


@dataclass(frozen=True)
class Xtensa(Microcontroller):
    """Fourteen registers, and only unsigned bytes load in one instruction."""

    def input_type(self, stored: np.dtype[Any], multiply: Multiply) -> np.dtype[Any]:
        is_bytes = stored.itemsize == 1 and multiply is Multiply.QUAD
        return np.dtype(np.uint8) if is_bytes else super().input_type(stored, multiply)

    def recodings(self) -> tuple[Multiply, ...]:
        return (Multiply.UNSIGNED,)
