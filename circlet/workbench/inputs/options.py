"""What a user can say about input files."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.interpreter import ModelSource


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. None means: as the file and the model show."""

    values: Literal["real", "codes"] | None = None
    """What the numbers for a quantized input are."""
    stack: bool = False
    """Cut each file into consecutive samples along its first axis, even if it would do as one."""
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
    """Subtracted from real values, after any `pixel_range`: one value, or one for each channel."""
    std: Sequence[float] | None = None
    """What they are then divided by."""
    bgr: bool = False
    resize: Literal["stretch", "crop", "letterbox"] | None = None
    """How an image of another size is made to fit. "crop" also cuts or pads audio."""
    rate: int | None = None
    """The rate in Hz that sound is resampled to."""
    front_end: ModelSource | None = None
    """A model that turns each window of sound into a frame of features."""
    hop: int | None = None
    """The rows, or samples of sound, from the start of one window to the next."""
    interpolation: Literal["pillow", "tensorflow"] | None = None
    """Whose bilinear resize to use. Pillow's, the default, antialiases; TensorFlow's does not."""
    full_scale: bool = False
    """Scale each recording so that its loudest sample is at full scale."""

    def __post_init__(self) -> None:
        for name, least in (("skip_rows", 0), ("rate", 1), ("hop", 1)):
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, int | np.integer) and value >= least
            ):
                raise InputError(f"{name} is a whole number from {least} up, not {value!r}")

    def refuse_others(self, obeyed: Collection[str], data: str) -> None:
        """Raise if an option is set that is not `obeyed`, as "name" or "name=value", for the `data`."""
        ignored = [
            f"--{name.replace('_', '-')}" + (f" {value}" if isinstance(value, str) else "")
            for name, value in vars(self).items()
            if not (value is None or value is False or name in obeyed)
            and not (isinstance(value, str) and f"{name}={value}" in obeyed)
        ]
        if ignored:
            raise InputError(f"{' and '.join(ignored)} would have no effect on {data}")
