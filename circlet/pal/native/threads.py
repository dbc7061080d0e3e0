"""The threads of one interpreter. The caller always works too, and never waits for one to start."""

from __future__ import annotations

import os
import queue
import threading
import weakref
from collections.abc import Callable

from circlet.pal.native.abi import MAX_THREADS

Job = Callable[[], object]


def usable_threads(wanted: int) -> int:
    """Helpers spin while they wait, so more of them than cores would only get in the way."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(wanted, cores, MAX_THREADS)


class Helpers:
    """`count` threads that start on first use, again after a fork, and end with this object."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._process = 0
        self._inboxes: list[queue.SimpleQueue[Job | None]] = []
        weakref.finalize(self, _dismiss, self._inboxes)

    def post(self, helper: int, job: Job) -> None:
        if self._process != os.getpid():
            self._process = os.getpid()
            self._inboxes[:] = [queue.SimpleQueue() for _ in range(self.count)]
            for inbox in self._inboxes:
                threading.Thread(target=_serve, args=(inbox,), name="circlet", daemon=True).start()
        self._inboxes[helper].put(job)


def _serve(inbox: queue.SimpleQueue[Job | None]) -> None:
    while (job := inbox.get()) is not None:
        job()
        del job  # or it would keep its program alive until the next one


def _dismiss(inboxes: list[queue.SimpleQueue[Job | None]]) -> None:
    for inbox in inboxes:
        inbox.put(None)
