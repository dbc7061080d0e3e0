"""Lists the data files under a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from circlet.errors import InputError, quoted
from circlet.workbench.inputs.blocks import File
from circlet.workbench.inputs.formats import format_of

_DIGITS = re.compile(r"\d+")
_LITTER = ("._", ".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini")
"""What macOS and Windows leave in folders."""
_UNREAD_MEDIA = {
    "image": (".avif", ".heic", ".heif", ".jp2", ".jxl", ".dng", ".tga"),
    "audio": (".aac", ".aif", ".aiff", ".m4a", ".mp3", ".opus", ".wma"),
}
"""Beside files of their kind these are samples too, so a result without them would be of part of the data."""


def folder_files(folder: str, format: str | None, notes: list[str]) -> list[File]:
    """The data files at any depth. What is left out is added to `notes`."""
    hidden: list[str] = []
    try:
        paths = in_numeric_order(_walk(folder, (), hidden))
    except OSError as error:
        raise InputError(f"cannot read {quoted(error.filename)}: {error.strerror}") from None
    files = [File(path, found) for path in paths if (found := format or format_of(path))]
    formats = sorted({file.format for file in files})
    if len(formats) != 1:
        raise InputError(
            f"{quoted(folder)} mixes {' and '.join(formats)} files; name those to read, as in FOLDER/*.png"
            if formats
            else f"{quoted(folder)} has no file with a known extension; pass --format"
        )
    if len(files) < len(paths):
        if lost := [path for path in paths if path.lower().endswith(_UNREAD_MEDIA.get(formats[0], ()))]:
            raise InputError(
                f"{len(lost)} {formats[0]} file(s), such as {quoted(lost[0])}, are in an unknown format; "
                "convert them, or move them out of the folder"
            )
        other = next(path for path in paths if format_of(path) is None)
        notes.append(
            f"left out {len(paths) - len(files)} file(s) of no known format, such as {quoted(other)}"
        )
    if hidden:
        notes.append(f"left out {len(hidden)} hidden file(s) or folder(s), such as {quoted(min(hidden))}")
    return files


def in_numeric_order(paths: Iterable[str]) -> list[str]:
    """With "9.png" before "10.png"."""
    return sorted(paths, key=lambda path: (_DIGITS.sub(lambda digits: digits[0].zfill(20), path), path))


def _walk(folder: str, ancestors: tuple[str, ...], hidden: list[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up, to files that are listed anyway
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(_LITTER):
            continue
        if entry.name.startswith("."):
            hidden.append(entry.path)
        elif entry.is_dir():
            yield from _walk(entry.path, (*ancestors, real), hidden)
        elif entry.is_file():
            yield entry.path
        else:
            raise InputError(f"cannot read {quoted(entry.path)}: it is a broken link, or not a regular file")
