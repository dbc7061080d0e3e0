"""The threads of one interpreter. The caller always works too, and never waits for one to start."""

from __future__ import annotations

import os
import queue
import threading
import weakref
from collections.abc import Callable

Task = Callable[[], object]


class Helpers:
    """`count` threads that start on first use, again after a fork, and end with this object."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._process = 0
        self._inboxes: list[queue.SimpleQueue[Task | None]] = []
        weakref.finalize(self, _dismiss, self._inboxes)

    def post(self, helper: int, task: Task) -> None:
        if self._process != os.getpid():
            self._process = os.getpid()
            self._inboxes[:] = [queue.SimpleQueue() for _ in range(self.count)]
            for inbox in self._inboxes:
                threading.Thread(target=_serve, args=(inbox,), name="circlet", daemon=True).start()
        self._inboxes[helper].put(task)


def _serve(inbox: queue.SimpleQueue[Task | None]) -> None:
    while (task := inbox.get()) is not None:
        task()
        del task  # or it would keep its program alive until the next one


def _dismiss(inboxes: list[queue.SimpleQueue[Task | None]]) -> None:
    for inbox in inboxes:
        inbox.put(None)
