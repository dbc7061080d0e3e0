"""Locks that survive a fork: the fork waits for calls in other threads, so the child sees whole state."""

from __future__ import annotations

import os
import threading
import weakref

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_registering = threading.RLock()
_held: list[threading.RLock] = []


def fork_safe_lock() -> threading.RLock:
    lock = threading.RLock()
    with _registering:
        _locks.add(lock)
    return lock


def _acquire_all() -> None:
    """Never waits while holding a lock, since other threads nest them in their own order."""
    busy = _registering
    while True:
        busy.acquire()
        _registering.acquire()
        held = [busy, _registering]
        for busy in list(_locks):
            if not busy.acquire(blocking=False):
                break
            held.append(busy)
        else:
            _held.extend(held)
            return
        for lock in held:
            lock.release()


def _release_all() -> None:
    held, _held[:] = _held[:], []
    for lock in held:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
