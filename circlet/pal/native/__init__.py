"""The PAL that generates machine code."""

from circlet.pal.reference import ReferencePal as NativePal

__all__ = ["NativePal"]
