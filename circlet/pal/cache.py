"""Images and machine code on disk, for one user.

An entry is a document of `image.file`, named by a hash of all that went into it. It appears by an atomic
rename, so readers see all of it or none. The cache is only ever a shortcut: an entry that is damaged, or a
disk that is full or read-only, means compiling again.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import llvmlite
import numpy as np

from circlet.pal.image import file
from circlet.pal.ir.constants import aligned_bytes

DIRECTORY_VARIABLE = "CIRCLET_CACHE_DIR"
CAPACITY_BYTES = 512 * 2**20
_SUFFIXES = (".circlet-code", ".circlet-partial")
_LEAST_CHARGE = 2**16
"""A small entry counts as so many bytes, which bounds the number of files."""
_TRIMS_PER_CAPACITY = 16
"""Listing a full cache takes a while, so it is trimmed only about so often while it fills once."""


def key(*facts: object) -> str:
    """The name for what follows from `facts` and from this installation. They are JSON, or numbers."""
    return hashlib.sha256(json.dumps([_installation(), facts], default=int).encode()).hexdigest()


def read(key: str, model: bytes = b"") -> Any:
    """The entry's document, or None."""
    try:
        folder = directory()
        with open(path := os.path.join(folder, key + _SUFFIXES[0]), "rb") as stream:
            status = os.fstat(stream.fileno())
            if not (_is_private(status) and _is_private(os.stat(folder))):
                return None
            stream.readinto((data := aligned_bytes(status.st_size)).data)
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # recently used
    return file.load(key, data, model)


def write(key: str, pieces: file.Pieces) -> None:
    """Store what `file.dump` gave, unless it would push out too much else."""
    size = sum(map(len, pieces))
    with suppress(OSError):
        os.makedirs(folder := directory(), 0o700, exist_ok=True)
        if size <= CAPACITY_BYTES // 4 and _is_private(os.stat(folder)):
            _write_entry(os.path.join(folder, key), pieces)
            chance = max(size, _LEAST_CHARGE) * _TRIMS_PER_CAPACITY / CAPACITY_BYTES
            if int(key[:4], 16) < chance * 16**4:
                _trim(folder)


def directory() -> str:
    """Each system's usual place. Importing `platformdirs` for it would add a tenth to a short process."""
    if chosen := os.environ.get(DIRECTORY_VARIABLE):
        return chosen
    if sys.platform == "win32":
        usual = os.path.join(os.environ.get("LOCALAPPDATA", ""), "circlet", "circlet", "Cache")
    else:
        base = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
        usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(base), "circlet")
    if not os.path.isabs(usual):
        raise FileNotFoundError("there is no home directory")
    return usual


def _write_entry(stem: str, pieces: file.Pieces) -> None:
    # Process ids repeat across the containers that may share a cache.
    partial = f"{stem}.{os.urandom(8).hex()}{_SUFFIXES[1]}"
    try:
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            stream.writelines(pieces)
        os.replace(partial, stem + _SUFFIXES[0])
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def _trim(folder: str) -> None:
    """Delete the least recently used entries, and what killed writers left, beyond the capacity."""
    entries, room = [], CAPACITY_BYTES
    for name in os.listdir(folder):
        if name.endswith(_SUFFIXES):
            with suppress(FileNotFoundError):
                status = os.stat(path := os.path.join(folder, name))
                entries.append((status.st_mtime, max(status.st_size, _LEAST_CHARGE), path))
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            with suppress(FileNotFoundError):
                os.remove(path)


def _is_private(status: os.stat_result) -> bool:
    """Code that someone else could have written is never run."""
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


@cache
def _installation() -> str:
    """A hash of all of circlet's source, and of the versions that it works with."""
    versions = sys.platform, sys.version, np.__version__, llvmlite.__version__
    digest = hashlib.sha256(repr(versions).encode())
    if __file__.endswith(".py") and os.path.exists(__file__):
        _hash_sources(os.path.dirname(os.path.dirname(__file__)), digest)
    else:  # a frozen application has no source, so it is known by its executable
        digest.update(f"{sys.executable} {os.path.getmtime(sys.executable)}".encode())
    return digest.hexdigest()


def _hash_sources(folder: str, digest: Any) -> None:
    for name in sorted(os.listdir(folder)):
        if name.endswith(".py"):
            source = os.open(f"{folder}/{name}", os.O_RDONLY)  # `open` takes twice as long
            digest.update(name.encode())
            while chunk := os.read(source, 2**16):
                digest.update(chunk)
            os.close(source)
        elif name.isidentifier() and name != "__pycache__" and os.path.isdir(f"{folder}/{name}"):
            _hash_sources(f"{folder}/{name}", digest)
