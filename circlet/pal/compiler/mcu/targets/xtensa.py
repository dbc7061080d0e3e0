"""Xtensa, as in the ESP32 and the ESP32-S3. LLVM has no back end for it here, so it is printed as C."""

from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.compiler.routine import Multiply


class Xtensa(Microcontroller):
    """Fourteen registers, and only unsigned bytes load in one instruction."""

    byte_input = "uint8"
    recodings = (Multiply.UNSIGNED,)
