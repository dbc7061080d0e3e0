"""The NumPy PAL, which defines what a program means."""

from circlet.pal.reference.primitives import ReferencePal

__all__ = ["ReferencePal"]
