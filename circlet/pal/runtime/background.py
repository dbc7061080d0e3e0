"""Has a child process make an image, while this one goes on with its calls.

Half of compiling is Python, so a thread would hold the GIL. The child reads a request from its standard
input and writes an image to its standard output. Both are pipes of its own, and it has nothing else of its
parent's. It ends as soon as its input does, which is also what happens if the parent is killed.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from circlet.pal.image.format import Image
from circlet.pal.ir.constants import aligned_bytes
from circlet.pal.ir.views import Array
from circlet.pal.locks import inner_locks

_CHILD = """
import sys
module, sys.path[:] = sys.argv[1], sys.argv[2:]
import importlib, os, threading
# On Windows, a thread that reads the standard input itself can block another that loads a library.
source, sink, nothing = open(os.dup(0), "rb"), open(os.dup(1), "wb"), os.open(os.devnull, os.O_RDWR)
os.dup2(nothing, 0), os.dup2(nothing, 1)
request = [source.read(int(size)) for size in source.readline().split()]
threading.Thread(target=lambda: (source.read(), os._exit(1))).start()
try:
    pieces = importlib.import_module(module).answer(*request)
    sink.writelines([b"%16d" % sum(map(len, pieces)), *pieces]), sink.flush()
finally:
    os._exit(0)
"""
"""It watches its input before it imports anything slow. `module` has `answer(*request) -> Pieces`."""
_SIZE_DIGITS = 16
_CREATE_NO_WINDOW = 0x0800_0000

_lock = threading.RLock()
"""Held while pipes are made or closed, so that a fork finds each of them in `_children`."""
inner_locks(_lock)
_children: set[_Child] = set()


def _new_turns() -> threading.Semaphore:
    """Many models at once get a child for each spare core, up to a few."""
    return threading.Semaphore(min(max((os.cpu_count() or 1) - 1, 1), 4))


_turns = _new_turns()


class Job:
    """An image on its way. Dropping the job ends the child."""

    def __init__(
        self, module: str, request: Sequence[bytes], decode: Callable[[Array], Image | None]
    ) -> None:
        self._child = child = _Child()
        weakref.finalize(self, child.stop)
        thread = threading.Thread(
            target=child.run, args=(module, request, decode), name="circlet", daemon=True
        )
        try:
            _children.add(child)
            thread.start()
        except RuntimeError:  # the process may not start another thread
            child.finish()

    @property
    def is_done(self) -> bool:
        return self._child.done.is_set()

    @property
    def image(self) -> Image | None:
        """Once it is done. None if the child could not start, or died."""
        return self._child.image

    def wait(self) -> None:
        self._child.done.wait()


class _Child:
    """The process, as the thread that talks to it sees it."""

    def __init__(self) -> None:
        self.done = threading.Event()
        self.image: Image | None = None
        self._process: Any = None
        self._is_stopped = False

    def run(self, module: str, request: Sequence[bytes], decode: Callable[[Array], Image | None]) -> None:
        # Writing to a child that has died must not end a program that has reset SIGPIPE.
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        try:
            with _turns, suppress(OSError, ValueError, MemoryError, RuntimeError):
                if process := self._start(module):
                    sizes = " ".join(str(len(part)) for part in request)
                    _write(process.stdin, [f"{sizes}\n".encode(), *request])
                    size = int(_read(process.stdout, _SIZE_DIGITS).tobytes())
                    self.image = decode(_read(process.stdout, size))
        finally:
            self.finish()

    def stop(self) -> None:
        self._is_stopped = True
        if process := self._process:
            process.kill()

    def finish(self) -> None:
        self.stop()
        if process := self._process:
            process.wait()
        with _lock:
            self.disown()

    def disown(self) -> None:
        """Close our ends of the pipes, and forget the process."""
        if process := self._process:
            process.stdin.close()
            process.stdout.close()
            process.returncode = process.returncode or 0  # after a fork, it is not ours to wait for
        self._process, self._is_stopped = None, True
        _children.discard(self)
        self.done.set()

    def _start(self, module: str) -> Any:
        # In a frozen application, or a server that embeds Python, the executable is that program itself.
        if getattr(sys, "frozen", False) or "python" not in os.path.basename(sys.executable or "").lower():
            return None
        with _lock:
            import subprocess  # a process that ends soon should not pay for it

            if not self._is_stopped:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _CHILD, module, *map(os.path.abspath, sys.path)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # out of the reach of Ctrl-C, as is the next on Windows
                    creationflags=_CREATE_NO_WINDOW * (sys.platform == "win32"),
                )
        return None if self._is_stopped else self._process


def _write(pipe: Any, pieces: Sequence[bytes]) -> None:
    for piece in pieces:
        rest = memoryview(piece)
        while rest:
            rest = rest[pipe.write(rest) :]


def _read(pipe: Any, size: int) -> Array:
    data = aligned_bytes(size)
    rest = data.data
    while rest:
        if not (count := pipe.readinto(rest)):
            raise BrokenPipeError
        rest = rest[count:]
    return data


def _after_fork() -> None:
    """A fork must not keep the children's pipes open, and has none of the threads that would finish them."""
    global _turns
    _turns = _new_turns()
    for child in list(_children):
        child.done = threading.Event()
        child.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
