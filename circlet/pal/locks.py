"""Locks that survive a fork: the fork waits for calls in other threads, so the child sees whole state."""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import ExitStack

_FIRST_PATIENCE_SECONDS = 0.02

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_inner: list[threading.RLock] = []
_registering = threading.RLock()
_held: list[ExitStack] = []


def fork_safe_lock() -> threading.RLock:
    lock = threading.RLock()
    with _registering:
        _locks.add(lock)
    return lock


def inner_locks(*locks: threading.RLock) -> None:
    """Make forks also wait for lasting locks that calls take, in this order, while they hold their own."""
    with _registering:
        _inner.extend(locks)


def _acquire_all() -> None:
    """A thread may nest the locks in another order, so one that stays busy goes first on the next try."""
    order, patience = [_registering], _FIRST_PATIENCE_SECONDS
    while (busy := _try_all(order, patience)) is not None:
        order, patience = [busy, *order], 2 * patience


def _try_all(first: list[threading.RLock], seconds: float) -> threading.RLock | None:
    """Take every lock; or take none, and give the one that was not free in time."""
    with ExitStack() as taken:
        for group in (first, _locks, _inner):  # no lock is added once `_registering` has been taken
            for lock in list(group):
                if not lock.acquire(timeout=seconds):
                    return lock
                taken.callback(lock.release)
        _held.append(taken.pop_all())
    return None


def _release_all() -> None:
    if _held:  # unless Ctrl-C ended the wait
        _held.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
