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


class LeftOut:
    """What the folders of a data set hold besides samples."""

    def __init__(self, truth: str | None = None) -> None:
        self.truth = truth
        """The file of true answers, which may lie among the samples."""
        self.unread: list[str] = []
        """Files of no known format."""
        self.hidden: list[str] = []

    def notes(self) -> list[str]:
        kinds = {
            "file(s) of no known format": self.unread,
            "hidden file(s) or folder(s)": sorted(self.hidden),
        }
        return [
            f"left out {len(paths)} {kind}, such as {quoted(paths[0])}"
            for kind, paths in kinds.items()
            if paths
        ]


def files_under(folder: str, hidden: list[str]) -> list[str]:
    """The paths of all files at any depth, also behind links. Hidden ones are added to `hidden` instead."""
    try:
        return in_numeric_order(_walk(folder, (), hidden))
    except OSError as error:
        raise InputError(f"cannot read {quoted(error.filename)}: {error.strerror}") from None


def folder_files(folder: str, format: str | None, left_out: LeftOut) -> list[File]:
    """The data files at any depth. The rest are added to `left_out`."""
    paths = files_under(folder, left_out.hidden)
    if (truth := left_out.truth) is not None and len(paths) > 1:
        name = os.path.basename(truth)
        paths = [path for path in paths if not (path.endswith(name) and os.path.samefile(path, truth))]
    files = [File(path, found) for path in paths if (found := format or format_of(path))]
    formats = sorted({file.format for file in files})
    if len(formats) != 1:
        raise InputError(
            f"{quoted(folder)} mixes {' and '.join(formats)} files; name those to read, as in FOLDER/*.png"
            if formats
            else f"{quoted(folder)} has no file with a known extension; pass --format"
        )
    if len(files) < len(paths):
        left_out.unread += [path for path in paths if format_of(path) is None]
    return files


def in_numeric_order(paths: Iterable[str]) -> list[str]:
    """The paths sorted with their digits as numbers: "9.png" comes before "10.png"."""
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
