"""What the runtime asks of a PAL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from circlet.errors import Origin
from circlet.limits import Limits
from circlet.pal.ir.views import Array, Buffer

if TYPE_CHECKING:
    from circlet.pal.ir.program import Program

Arrays: TypeAlias = tuple[Array, ...]
Shortcut: TypeAlias = Callable[[tuple[Any, ...]], Arrays | None]
"""A quicker `run` that takes a caller's own objects, and gives None unless they suit exactly."""


class LeftOff(Exception):
    """A shortcut could not finish a call. Its argument is the tensors that it has computed, by index."""


class Executable(ABC):
    """A compiled program. The executables of one compiler are never called at the same time."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @abstractmethod
    def run(self, inputs: Arrays) -> Arrays:
        """New output arrays, from dense, aligned inputs of exactly the program's types and shapes."""

    @abstractmethod
    def profile(self, inputs: Arrays) -> dict[Origin, float]:
        """Run once, and give the seconds that the steps of each origin took."""

    def run_batch(self, inputs: Arrays, count: int) -> Arrays:
        """`run` for each of `count` samples along a leading axis, each from fresh state."""
        results = run_each(self.run, inputs, count, lambda: self.state)
        if not results:
            return tuple(np.empty((0, *view.shape), view.dtype) for view in self.program.outputs)
        return tuple(map(np.stack, zip(*results, strict=True)))

    @property
    def state(self) -> Sequence[Buffer]:
        """The state that it reads or writes."""
        return self.program.state

    @property
    def iterations(self) -> int:
        """How many of `Limits.loop_iterations` the last `run` used up."""
        return 0

    @property
    def may_stop_early(self) -> bool:
        """Whether a shortcut can raise, or be interrupted, with state half written."""
        return self.program.can_fail

    @property
    def shortcuts(self) -> list[Shortcut]:
        """To try in turn."""
        return []

    def batch_shortcut(self, inputs: Arrays, count: int) -> Shortcut | None:
        """One for a `run_batch` of stacks like these."""
        return None

    def accepts(self, inputs: Arrays) -> bool:
        """Whether the sizes of the inputs' open axes pass the guards of a program with symbols."""
        return True

    def wait_for_exact_code(self) -> None:  # noqa: B027 - most PALs have only one kind of code
        """Return once the shapes of its latest calls run at full speed."""


Compiler: TypeAlias = Callable[["Program"], Executable]


class Pal(ABC):
    """A platform abstraction layer: the inner loops."""

    @property
    def takes_symbols(self) -> bool:
        """Whether its programs may have symbolic extents. If not, each new shape is recorded anew."""
        return False

    @abstractmethod
    def compiler(self, threads: int, limits: Limits) -> Compiler:
        """What turns the programs of one interpreter into executables."""


def reset(state: Sequence[Buffer]) -> None:
    for buffer in state:
        assert buffer.data is not None
        buffer.data[...] = buffer.initial


@contextmanager
def restoring(state: Callable[[], Sequence[Buffer]], always: bool) -> Iterator[None]:
    """Put state back as it is now if the block fails, or `always`. State made meanwhile is reset."""
    saved = [(buffer.data, buffer.data.copy()) for buffer in state() if buffer.data is not None]
    failed = True
    try:
        yield
        failed = False
    finally:
        if failed or always:
            reset(state())
            for data, copy in saved:
                data[...] = copy


def run_each(
    run: Callable[[Arrays], Arrays], inputs: Arrays, count: int, state: Callable[[], Sequence[Buffer]]
) -> list[Arrays]:
    """The outputs for each sample from fresh state, leaving the state as it was."""
    results = []
    with restoring(state, always=True):
        for index in range(count):
            reset(state())
            results.append(run(tuple(stack[index, ...] for stack in inputs)))
    return results
