"""The PAL that generates machine code. `compiler` lists its passes, and `abi` says how the code runs."""

from circlet.pal.native.compiler import NativePal

__all__ = ["NativePal"]
