"""Where a model's input lies in the picture that it was made from."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from circlet.pal.ir.views import Array

Size = tuple[int, int]
"""A width and a height, in pixels."""


class Placement(NamedTuple):
    size: Size
    """The size of the picture, once it is upright."""
    box: tuple[float, float, float, float]
    """The input's left, top, right and bottom in the picture's pixels. A letterbox reaches beyond them."""
    frame: int = 0
    """Which of its file's frames or pages the picture is."""

    def to_picture(self, points: ArrayLike) -> Array:
        """The picture's pixels for fractions of the input. The last axis runs x, y, x, y and so on."""
        fractions, (start, end) = np.asarray(points, np.float64), np.reshape(self.box, (2, 2))
        pixels: Array = start + fractions.reshape(-1, 2) * (end - start)
        return pixels.reshape(fractions.shape)


@lru_cache(maxsize=64)
def place(picture: Size, wanted: Size, resize: str | None, frame: int) -> Placement:
    """Where an input of the `wanted` size lies in the picture, by the value of --resize."""
    (width, height), scales = picture, (wanted[0] / picture[0], wanted[1] / picture[1])
    left = top = 0.0
    if resize == "crop":
        width_seen, height_seen = (
            min(side / max(scales), own) for side, own in zip(wanted, picture, strict=True)
        )
        left, top = (width - width_seen) / 2, (height - height_seen) / 2
    elif resize == "letterbox":
        (x, y), inner = letterbox(picture, wanted)
        left, top = -x * width / inner[0], -y * height / inner[1]
        width_seen, height_seen = wanted[0] * width / inner[0], wanted[1] * height / inner[1]
    else:
        width_seen, height_seen = picture
    return Placement(picture, (left, top, left + width_seen, top + height_seen), frame)


def letterbox(picture: Size, wanted: Size) -> tuple[Size, Size]:
    """The offset and size of the whole picture when it is centred in the input, in the input's pixels."""
    scale = min(wanted[0] / picture[0], wanted[1] / picture[1])
    width, height = (max(round(side * scale), 1) for side in picture)
    return ((wanted[0] - width) // 2, (wanted[1] - height) // 2), (width, height)
