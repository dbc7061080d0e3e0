"""An assembly: a lowered program, as calls to routines with every address an offset.

Its routines have no machine code yet. It becomes an image for the CPU, or an object for a device.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from circlet.errors import Origin
from circlet.pal.compiler.routine import Routine
from circlet.pal.ir.extents import Symbols
from circlet.pal.ir.program import Compute, While
from circlet.pal.ir.views import Array, Buffer, Counter, Extents, Role


class Address(NamedTuple):
    role: Role
    """Which of the assembly's lists `number` counts in. `MUTABLE` buffers are among the temporaries."""
    number: int
    offset: int
    """In bytes, as are the strides of `moves`."""
    moves: tuple[tuple[Counter, int], ...] = ()


class ArrayType(NamedTuple):
    dtype: np.dtype[Any]
    shape: Extents
    nbytes: int


class Temporary(NamedTuple):
    """A buffer's place in working memory."""

    offset: int
    nbytes: int


class Axis(NamedTuple):
    """One loop of a step or a call."""

    extent: int
    strides: tuple[int, ...]
    """Each operand's stride along the axis."""


def numbers_of(axes: Sequence[Axis]) -> tuple[int, ...]:
    """The `numbers` of a call that has these axes."""
    extents, strides = zip(*axes, strict=True)
    return (*extents, *chain(*zip(*strides, strict=True)))


class Call(NamedTuple):
    origin: Origin
    routine: Routine
    operands: tuple[Address, ...]
    parameters: tuple[int, ...]
    """The bits of each of the routine's `Op.PARAMETER`s."""
    numbers: tuple[int, ...]
    """Every extent and stride, in the order of `Routine.numbers`, whether compiled in or not."""
    messages: tuple[str, ...]
    """What each of the routine's checks says when it fails."""

    @property
    def extents(self) -> tuple[int, ...]:
        return self.numbers[: len(self.routine.extents)]

    @property
    def axes(self) -> list[Axis]:
        rank = len(self.routine.extents)
        return [Axis(self.numbers[axis], self.numbers[rank + axis :: rank]) for axis in range(rank)]

    @property
    def arguments(self) -> list[int]:
        """The numbers that are not compiled in."""
        return [n for n, fixed in zip(self.numbers, self.routine.numbers, strict=True) if fixed is None]

    def shifted(self, elements: Sequence[int]) -> Call:
        """The call with each operand so many elements further on."""
        pairs = zip(self.operands, self.routine.operands, elements, strict=True)
        moved = (at._replace(offset=at.offset + n * access.itemsize) for at, access, n in pairs)
        return self._replace(operands=tuple(moved))


class Parallel(NamedTuple):
    """Calls that may run at the same time."""

    calls: Sequence[Call]


class Callback(NamedTuple):
    """A step that Python runs, and where its buffers start."""

    step: Compute
    addresses: Mapping[Buffer, Address]

    @property
    def origin(self) -> Origin:
        return self.step.origin


class CountedLoop(NamedTuple):
    counter: Counter
    turns: int
    body: Sequence[Command]


class OpenLoop(NamedTuple):
    """Run `test`; while the byte at `flag` is not 0, run `body` and test again."""

    test: Sequence[Command]
    flag: Address
    body: Sequence[Command]
    source: While
    """The step without its blocks, which says when to give up."""

    @property
    def origin(self) -> Origin:
        return self.source.origin


class Choice(NamedTuple):
    flag: Address
    if_true: Sequence[Command]
    if_false: Sequence[Command]


Command: TypeAlias = Call | Parallel | Callback | CountedLoop | OpenLoop | Choice


@dataclass(frozen=True, eq=False)
class Assembly:
    inputs: tuple[ArrayType, ...]
    outputs: tuple[ArrayType, ...]
    state: tuple[Array, ...]
    """The bytes that each state buffer starts from."""
    constants: tuple[Array, ...]
    temporaries: tuple[Temporary, ...]
    work_bytes: int
    commands: Sequence[Command]
    symbols: Symbols | None
    """If any number is symbolic: the guards under which it holds."""

    @property
    def calls(self) -> list[Call]:
        return list(calls_in(self.commands))

    @property
    def routines(self) -> list[Routine]:
        return list(dict.fromkeys(call.routine for call in self.calls))

    def with_calls(self, change: Callable[[Call], Command | list[Command]]) -> Assembly:
        """The assembly with each call, however deep, passed through `change` in order."""
        return replace(self, commands=_changed(self.commands, change))

    def at(self, sizes: Sequence[int]) -> Assembly:
        """The assembly with numbers alone, for `sizes` of the open axes that pass the guards."""
        if self.symbols is None:
            return self
        value = self.symbols.at(sizes)

        def evaluated(data: Any) -> Any:
            if isinstance(data, While):
                return replace(data, work=value(data.work))
            if isinstance(data, Routine | Origin):
                return data
            if not isinstance(data, tuple | list):
                return value(data)
            return getattr(data, "_make", tuple)(map(evaluated, data))

        fields = ("inputs", "outputs", "temporaries", "work_bytes", "commands")
        return replace(self, symbols=None, **{name: evaluated(getattr(self, name)) for name in fields})


_BLOCKS: dict[type[Command], tuple[str, ...]] = {
    Parallel: ("calls",),
    CountedLoop: ("body",),
    OpenLoop: ("test", "body"),
    Choice: ("if_true", "if_false"),
}
"""The fields that hold commands."""


def calls_in(commands: Sequence[Command]) -> Iterator[Call]:
    for command in commands:
        if isinstance(command, Call):
            yield command
        for field in _BLOCKS.get(type(command), ()):
            yield from calls_in(getattr(command, field))


def _changed(commands: Sequence[Command], change: Callable[[Call], Command | list[Command]]) -> list[Command]:
    changed: list[Command] = []
    for command in commands:
        if isinstance(command, Call):
            changed += result if isinstance(result := change(command), list) else [result]
            continue
        fields = _BLOCKS.get(type(command), ())
        blocks: dict[str, Any] = {field: _changed(getattr(command, field), change) for field in fields}
        if isinstance(command, Parallel) and len(blocks["calls"]) != len(command.calls):
            changed += blocks["calls"]  # there is no longer one for each thread
        else:
            changed.append(command._replace(**blocks))
    return changed
