"""The way from Python into a loaded image, which the driver's `enter` provides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from circlet.pal import cpython
from circlet.pal.image.abi import FUEL, Entry
from circlet.pal.interface import Arrays, Shortcut
from circlet.pal.ir.views import Array
from circlet.pal.runtime.frame import Frame
from circlet.pal.runtime.team import with_team

_ENDLESS_CREDIT = 2**62


class _Description(np.ndarray[Any, np.dtype[np.int64]]):
    """The words of `abi.Entry`, and the function whose address they hold, which keeps all else alive."""

    resume: object


class EntryPoint:
    """`enter` runs one call on a tuple of arrays.

    It gives None if they do not suit, or if Python is needed: for more working memory, or for `credit`.
    """

    def __init__(self, frame: Frame, state: Sequence[Array]) -> None:
        self.frame, self.loaded = frame, frame.loaded
        frame.bind(len(self.loaded.image.types), state)
        self.enter = _builtin(frame, self.loaded.words)
        if self.loaded.image.has_forks:
            self.enter = with_team(self.enter, frame)

    @property
    def credit(self) -> int:
        """The cycles that calls may still take."""
        return int(self.loaded.words[Entry.CREDIT])

    @credit.setter
    def credit(self, cycles: int) -> None:
        self.loaded.words[Entry.CREDIT] = cycles

    def run(self, inputs: Arrays) -> Arrays:
        """For inputs whose shapes the image has taken on, and with credit for the call."""
        self.frame.reserve()
        self.loaded.words[Entry.CAPACITY] = self.frame.capacity
        outputs = self.enter(inputs)
        assert outputs is not None, "the runtime checks types and shapes"
        return outputs


def enter_with_stacks(frame: Frame, count: int) -> Shortcut:
    """`EntryPoint.enter` for stacks of `count` samples, for an image without open axes."""
    loaded, block = frame.loaded, frame.loaded.image.samples
    words = loaded.words[: Entry.ARRAYS].tolist()
    words[Entry.CYCLES] = min(loaded.cycles * count // block, FUEL)
    for argument in loaded.inputs + loaded.outputs:
        shape = (count, *argument.shape[block > 1 :])
        words += [id(argument.dtype), 0, len(shape), *shape]
    return _builtin(frame, np.array(words, np.int64), count)


def _builtin(frame: Frame, words: Array, samples: int = 1) -> Shortcut:
    description = words.view(_Description)
    description.resume = frame.finish
    fields = {
        Entry.FRAME: frame.address,
        Entry.ARRAY_TYPE: id(np.ndarray),
        Entry.NONE: id(None),
        Entry.RESUME: id(description.resume),
        Entry.CREDIT: _ENDLESS_CREDIT,
        Entry.CAPACITY: frame.capacity,
        Entry.SAMPLES: samples,
    }
    words[list(fields)] = list(fields.values())
    return cpython.builtin(frame.loaded.address_of("enter"), description)
