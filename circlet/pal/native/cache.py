"""Compiled code on disk, for one user.

An entry is a checksum and an object file, named by the hash of all that went into it. It appears by
an atomic rename, so readers see all of it or none. The cache is only ever a shortcut: an entry that is
damaged, or a disk that is full or read-only, means compiling again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

DIRECTORY_VARIABLE = "CIRCLET_CACHE_DIR"
CAPACITY_BYTES = 64 * 2**20
_SUFFIXES = (".circlet-code", ".circlet-partial")
_BLOCK_BYTES = 4096
_TRIM_EVERY = 16
"""Listing a full cache takes a while, so only about one write in this many does it."""


def directory() -> Path:
    if chosen := os.environ.get(DIRECTORY_VARIABLE):
        return Path(chosen)
    import platformdirs

    # Without a home directory, some versions of platformdirs raise and others leave the "~" in.
    with contextlib.suppress(RuntimeError):
        if (usual := platformdirs.user_cache_path("circlet")).is_absolute():
            return usual
    raise FileNotFoundError("there is no home directory")


def read(key: str) -> bytes | None:
    try:
        path = directory() / (key + _SUFFIXES[0])
        with path.open("rb") as file:
            if not (_is_private(os.fstat(file.fileno())) and _is_private(path.parent.stat())):
                return None
            checksum, code = file.read(hashlib.sha256().digest_size), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # recently used
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        folder = directory()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            _write_entry(folder, key, code)
            if int(key[:4], 16) % _TRIM_EVERY == 0 or len(code) > CAPACITY_BYTES // 256:
                trim()


def _write_entry(folder: Path, key: str, code: bytes) -> None:
    # Process ids repeat across the containers that may share a cache.
    partial = folder / f"{key}.{os.urandom(8).hex()}{_SUFFIXES[1]}"
    try:
        with open(
            os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600), "wb"
        ) as file:
            file.write(_checksum(key, code) + code)
        partial.replace(folder / (key + _SUFFIXES[0]))
    finally:
        partial.unlink(missing_ok=True)


def trim(capacity: int = CAPACITY_BYTES) -> None:
    """Delete the least recently used entries, and what killed writers left, beyond `capacity` bytes."""
    entries = []
    for path in directory().iterdir():
        if path.suffix in _SUFFIXES:
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size + _BLOCK_BYTES, path))
    for _, size, path in sorted(entries, reverse=True):
        capacity -= size
        if capacity < 0:
            path.unlink(missing_ok=True)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    """Code that someone else could have written is never run."""
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
