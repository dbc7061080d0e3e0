"""What a user can say about input files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. None means: as the file and the model show."""

    values: Literal["real", "codes"] | None = None
    """What the numbers for a quantized input are."""
    stack: bool = False
    """Cut each file into samples along its first axis, even if it would do as one."""
    format: str | None = None
    """The files' format, whatever their extension."""
    raw_type: str | None = None
    """The element type of raw files, as NumPy names it."""
    skip_rows: int | None = None
    """The lines of a text file before its first data."""
    columns: str | None = None
    """The columns of a text file to read: numbers from 1, ranges or names, such as "2-65" or "x,y,z"."""
    decimal: Literal["point", "comma"] | None = None
    pixel_range: Sequence[float] | None = None
    """The real values of pixels 0 and 255."""
    mean: Sequence[float] | None = None
    """Subtracted from pixels after `pixel_range`: one value, or one for each of the model's channels."""
    std: Sequence[float] | None = None
    """What pixels are then divided by."""
    bgr: bool = False
    resize: Literal["stretch", "crop"] | None = None
    """How an image of another size is made to fit. "crop" also cuts or pads audio."""
