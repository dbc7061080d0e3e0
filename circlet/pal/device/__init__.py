"""Writes a program as an object file or as C for a microcontroller, and runs that without a board."""

EMULATED_TARGETS = (
    "cortex-m0plus",
    "cortex-m3",
    "cortex-m4",
    "cortex-m7",
    "cortex-m33",
    "cortex-m33+nodsp",
    "cortex-m55",
    "cortex-m85",
    "rv32imc",
    "esp32-c3",
    "esp32-p4",
)
"""As PALs, these run in an emulator of their core. The others run on this machine's."""

TARGETS = (*EMULATED_TARGETS, "esp32", "esp32-s3", "portable", "host")
"""The names of those in `targets`, for whatever must not wait for the compiler to be imported."""
