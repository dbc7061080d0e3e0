"""What a program is compiled for, when that is a microcontroller."""

from __future__ import annotations

from dataclasses import dataclass

from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.options import Options


@dataclass(frozen=True)
class McuOptions(Options):
    target: Microcontroller
