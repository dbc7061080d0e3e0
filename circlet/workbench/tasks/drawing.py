"""Draws results on the user's own pictures."""

from __future__ import annotations

import colorsys
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from circlet.errors import InputError, printable, quoted
from circlet.workbench.files import Path, atomic_output, blaming
from circlet.workbench.inputs import Samples
from circlet.workbench.inputs.formats.images import open_picture
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.tasks.keypoints import BONES
from circlet.workbench.tasks.masks import over_picture
from circlet.workbench.tasks.task import Outcome

Colour = tuple[int, int, int]
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_GOLDEN_RATIO = 0.618034
_SURE_POINT = 0.2
"""A point that scores less is drawn hollow and without its bones: the model puts hidden points anywhere."""


class DrawingWriter:
    """Writes the pictures of --draw: to one file, or to a folder that mirrors those of the inputs."""

    def __init__(self, target: str, samples: Samples, protect: Sequence[Path]) -> None:
        if not samples.files or any(file.format != "image" for file in samples.files):
            raise InputError("--draw needs pictures as the inputs")
        extension = os.path.splitext(target)[1].lower()
        self._is_file = bool(extension) and not os.path.isdir(target)
        if self._is_file and extension not in _FORMATS:
            raise InputError(f"--draw takes a .png or .jpg file, or a folder, not {quoted(target)}")
        if self._is_file and samples.expected > 1:
            raise InputError(f"--draw needs a folder for several pictures, and not {quoted(target)}")
        self._target, self._samples = target, samples
        paths = {os.path.abspath(file.path) for file in samples.files}
        self._root = os.path.commonpath(list(map(os.path.dirname, paths)))
        self._stems = Counter(os.path.splitext(path)[0].casefold() for path in paths)
        # By identity, so that no file has to be compared with all the inputs.
        self._read = {_identity(path): path for path in protect if os.path.exists(path)}

    def add(self, sample: int, result: Outcome) -> None:
        origin = self._samples.origin(sample)
        assert origin.path is not None
        assert origin.placement is not None
        path = self._target if self._is_file else self._path_for(origin.path, origin.placement.frame)
        picture = drawn(open_picture(origin.path, origin.placement.frame), result, origin.placement)
        read = self._read.get(_identity(path)) if os.path.exists(path) else None
        with atomic_output(path, [read] if read else []) as file:
            picture.save(file, _FORMATS[os.path.splitext(path)[1].lower()], compress_level=1, quality=90)

    def _path_for(self, source: str, frame: int) -> str:
        source = os.path.abspath(source)
        stem = os.path.splitext(source)[0]
        is_unique = self._stems[stem.casefold()] == 1 and not frame
        name = os.path.relpath(stem if is_unique else source, self._root)
        path = os.path.join(self._target, f"{name}.{frame}.png" if frame else f"{name}.png")
        with blaming(f"cannot make the folder {quoted(os.path.dirname(path))}"):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        return path


def drawn(picture: Image.Image, result: Outcome, placement: Placement) -> Image.Image:
    """The RGB picture with the result's boxes, mask or points on it, or else with its summary."""
    if result.mask is not None:
        classes = over_picture(result.mask, placement)
        palette = np.array([_colour(number) for number in range(result.mask.max() + 1)], np.uint8)
        cover = Image.fromarray(np.where(classes > 0, 140, 0).astype(np.uint8))
        picture = Image.composite(Image.fromarray(palette[classes]), picture, cover)
    pen = _Pen(picture := picture.copy())
    if "objects" in result.fields:
        for row in reversed(result.rows):
            pen.box(row["box"], f"{_title(row)} {row['score']:.2f}", _colour(row["class"]))
    elif "keypoints" in result.fields:
        pen.pose(result.rows)
    elif "shares" in result.fields:
        for line, row in enumerate(result.rows):
            colour = _colour(row["class"]) if row["class"] else (255, 255, 255)
            pen.caption(0, line * pen.line_height, f"{_title(row)} {row['share']:.1%}", colour)
    else:
        pen.caption(0, 0, result.summary, (255, 255, 255))
    return picture


class _Pen:
    """Draws boxes, captions and poses, with lines and letters in proportion to the picture."""

    def __init__(self, picture: Image.Image) -> None:
        self._draw, self._size = ImageDraw.Draw(picture), picture.size
        self._width = max(round(max(picture.size) / 300), 1)
        letters = max(round(max(picture.size) / 36), 10)
        self._font, self.line_height = ImageFont.load_default(letters), round(1.3 * letters)

    def box(self, box: Sequence[float], text: str, colour: Colour) -> None:
        (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
        self._draw.rectangle((left, top, right, bottom), outline=colour, width=self._width)
        self.caption(left, top - self.line_height, text, colour)

    def caption(self, left: float, top: float, text: str, colour: Colour) -> None:
        text = f" {printable(text[:80])} "
        length = self._draw.textlength(text, self._font)
        left, top = max(min(left, self._size[0] - length), 0), max(top, 0)
        self._draw.rectangle((left, top, left + length, top + self.line_height), colour)
        self._draw.text((left, top), text, "black", self._font)

    def pose(self, points: Sequence[dict[str, Any]]) -> None:
        sure = {row["label"]: (row["x"], row["y"]) for row in points if row["score"] > _SURE_POINT}
        for start, end in BONES:
            if start in sure and end in sure:
                self._draw.line([sure[start], sure[end]], _colour(0), self._width)
        for row in points:
            x, y, radius, colour = row["x"], row["y"], 2 * self._width, _colour(1 + row["index"] % 2)
            fill = colour if row["score"] > _SURE_POINT else None
            self._draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill, colour)


def _title(row: dict[str, Any]) -> str:
    return str(row["label"] or row["class"])


def _colour(number: int) -> Colour:
    """Light colours whose hues lie far apart for neighbouring numbers."""
    red, green, blue = colorsys.hsv_to_rgb((0.3 + number * _GOLDEN_RATIO) % 1, 0.7, 255)
    return round(red), round(green), round(blue)


def _identity(path: Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
