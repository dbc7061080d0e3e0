"""What an image holds, and the same as a document that `file` can write."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from circlet.errors import Origin
from circlet.pal.ir.views import Array

PythonStep: TypeAlias = Callable[[Array], None]
"""A step that a PAL's own primitive runs, given the words of the frame."""


class Code(NamedTuple):
    """Machine code that runs at any suitably aligned address."""

    bytes: Array
    exports: Mapping[str, int]
    """The offset of each function that is called by name."""
    imports: Sequence[tuple[str, int]]
    """Each library function that it calls, and the offset of a word that must hold its address."""


class Base(enum.IntEnum):
    """What a relocation counts from."""

    WORDS = 0
    CODE = 1
    DATA = 2
    """Plus a position in the constants, followed by the state."""


class Stop(NamedTuple):
    """What Python needs to know of an instruction at which a run may stop, or which it times."""

    origin: Origin
    messages: Sequence[str] = ()
    """The error for each of its checks, or that for a loop which does not end."""


class Image(NamedTuple):
    code: Code
    words: Array
    """The entry, the commands and the resize script that `abi` describes."""
    relocations: Array
    """Rows of a position in `words` and a `Base`, whose address is added to that word."""
    constants: Sequence[Array]
    state: Sequence[Array]
    """The bytes that each state buffer starts from."""
    types: Sequence[str]
    """The NumPy type of each input, then of each output."""
    stops: Mapping[int, Stop]
    """By position in `words`."""
    slots: int
    """The number of words in a frame."""
    samples: int
    """The size of the block of samples that one pass through the commands computes."""
    largest_block: int
    """The most samples that are worth compiling into a block. Only exact code knows it."""
    is_exact: bool
    """It is the fastest code for one set of shapes. If not, it is provisional: see `runtime.executable`."""
    has_forks: bool
    can_fail: bool
    python_steps: Mapping[int, PythonStep] = {}
    """By position in `words`. An image that has any cannot be written."""


def to_document(image: Image) -> dict[str, Any]:
    assert not image.python_steps
    return image._asdict() | {"stops": list(image.stops.items())}


def from_document(document: dict[str, Any]) -> Image:
    stops = {position: Stop(Origin(*at), messages) for position, (at, messages) in document["stops"]}
    return Image(**document)._replace(code=Code(*document["code"]), stops=stops)
