"""A stream of samples, whatever their source."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from circlet.pal.interface import Arrays
from circlet.workbench.batches import Batch
from circlet.workbench.inputs.blocks import File
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.inputs.windows import Windows


class SampleOrigin(NamedTuple):
    """Where a sample comes from."""

    path: str | None = None
    seconds: float | None = None
    """In a recording, when the last of it is heard."""
    placement: Placement | None = None
    """For a picture, where the model's input lies in it."""
    source: int = 0
    """The position of its file or array in the data. Two of those share a path in "a.npz:x a.npz:y"."""


@dataclass(frozen=True)
class Samples:
    """Inputs in a model's own types and shapes. Iterating gives each sample as `run` takes it.

    Nothing is held: every pass reads the source again.
    """

    batches: Callable[[], Iterator[Batch]]
    """Starts a pass."""
    expected: int
    """How many there are. For a progress bar only: with several files, it is reckoned from the first."""
    is_stack: bool
    """False for a lone sample that came without an axis of samples."""
    paths: Sequence[str] = ()
    """The files that a pass reads."""
    files: Sequence[File] = ()
    """Those of the first input, in order."""
    notes: Callable[[], list[str]] = list
    """What the latest pass assumed or changed, such as how many values clipped. Show these to the user."""
    name: Callable[[int], str] = str
    """What to call a sample that the latest pass has reached: its file, or its number."""
    origin: Callable[[int], SampleOrigin] = lambda sample: SampleOrigin()
    """Likewise, its file, time and placement."""
    are_recordings: bool = False
    """The samples are stretches of sound, which have times."""
    is_sequence: bool = False
    """They are a front end's frames for a model with state, and make sense only with that carried on."""
    are_codes: bool = False
    """Some input's files hold its quantized codes, which would mean something else to another model."""
    is_split: bool = False
    """The samples are the rows of one large sample, whose outputs are theirs joined along the batch axis."""
    is_sliding: bool = False
    """They are windows that slide over their files by a hop, so their outputs are a series."""
    unread: Sequence[str] = ()
    """The files of no known format that folders hold."""
    windows: Iterable[Windows] = ()
    """How a finished pass cut each table or array whose rows are not whole samples."""

    @property
    def file_paths(self) -> list[str]:
        """The paths of `files`."""
        return [file.path for file in self.files]

    def __repr__(self) -> str:
        return f"<Samples: about {self.expected:,}, from {len(self.paths):,} file(s)>"

    def __iter__(self) -> Iterator[Arrays]:
        for batch in self.batches():
            yield from batch.samples()

    def title(self, sample: int) -> str:
        """Like `name`, but with a time in place of a number for one of a recording's several samples."""
        (path, seconds, *_), name = self.origin(sample), self.name(sample)
        return name if seconds is None or name == path else f"{path} at {seconds:.3f} s"

    def file_name(self, sample: int) -> str:
        """Like `name`, but with the file even if there is only one. A recording's samples all share it."""
        path, seconds, *_ = self.origin(sample)
        if path is not None and (seconds is not None or not self.is_stack):
            return path
        name = self.name(sample)
        return f"{path}[{name}]" if path is not None and name.isdigit() and name != path else name
