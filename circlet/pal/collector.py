"""Keeps Python's cycle collector out of the way while a program is built."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes many small objects, whose full collections would take a third of its time."""
    was_enabled = gc.isenabled()
    if was_enabled:  # else another thread might enable it first, and nobody would again
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
