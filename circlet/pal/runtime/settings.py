"""The settings of the native PAL that the machine or the environment has a say in."""

from __future__ import annotations

import os

from circlet.pal.image.abi import MAX_THREADS

TARGET_VARIABLE = "CIRCLET_TARGET"


def named_target(name: str | None) -> str:
    """`name`, or for None the environment's. An empty name asks for the best."""
    return os.environ.get(TARGET_VARIABLE, "") if name is None else name


def usable_threads(wanted: int) -> int:
    """Helpers spin while they wait, so more of them than cores would only get in the way."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(wanted, cores, MAX_THREADS)
