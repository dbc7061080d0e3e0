"""Writes an assembly's commands as the words that the driver runs (see `abi`)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from circlet.pal.compiler.assembly import (
    Address,
    Assembly,
    Call,
    Callback,
    Choice,
    Command,
    CountedLoop,
    OpenLoop,
    Parallel,
)
from circlet.pal.compiler.cpu.costs import cycles
from circlet.pal.compiler.cpu.words import Words
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Routine
from circlet.pal.image.abi import Slot
from circlet.pal.image.format import Base, Stop
from circlet.pal.ir.extents import minimum
from circlet.pal.ir.program import Compute
from circlet.pal.ir.views import Buffer, Counter, Role

_JUMP_CYCLES = 10


class Place(NamedTuple):
    """Where an operand starts: at the address in a slot of the frame, plus an offset."""

    slot: int
    offset: int
    base: int | None = None
    """For a constant, the `Base` that makes the offset an address."""


class PlacedStep(NamedTuple):
    """A step that Python runs, and where in the frame it finds its buffers and counters."""

    step: Compute
    places: Mapping[Buffer, Place]
    counter_slots: Mapping[Counter, int]


class CommandWriter:
    def __init__(
        self, words: Words, assembly: Assembly, options: Options, functions: Mapping[Routine | str, int]
    ) -> None:
        """`functions` has the offset in the code of each routine, and of the driver's by name."""
        self._words, self._assembly, self._options, self._functions = words, assembly, options, functions
        arrays = len(assembly.inputs) + len(assembly.outputs)
        self._first_slots = {
            Role.INPUT: Slot.ARRAYS,
            Role.OUTPUT: Slot.ARRAYS + len(assembly.inputs),
            Role.STATE: Slot.ARRAYS + arrays,
        }
        self._counter_slots: dict[Counter, int] = {}
        self.slots = Slot.ARRAYS + arrays + len(assembly.state)
        self.stops: dict[int, Stop] = {}
        self.python_steps: dict[int, PlacedStep] = {}
        self.has_forks = False

    def write(self) -> int:
        """Append the commands, and give the position of the first."""
        assembly, words, start = self._assembly, self._words, len(self._words)
        arrays, samples = assembly.inputs + assembly.outputs, self._options.samples
        self._block(assembly.commands)
        cost = cycles(assembly.commands) + 5 * _JUMP_CYCLES
        self._control("finish", start - len(words), cost, samples, len(arrays), len(assembly.state))
        for array in arrays:
            words.add(array.nbytes // samples, 0)
        for number, initial in enumerate(assembly.state, len(assembly.constants)):
            words.add(initial.nbytes)
            words.add_address(Base.DATA + number, 0)
        return start

    def _block(self, commands: Sequence[Command]) -> None:
        for command in commands:
            match command:
                case Call():
                    self._call(command, list(map(self._operand, command.operands)))
                case Parallel():
                    self._parallel(command.calls)
                case Callback():
                    places = {buffer: self._start_of(at) for buffer, at in command.addresses.items()}
                    position = self._control("python")
                    self.stops[position] = Stop(command.origin)
                    self.python_steps[position] = PlacedStep(command.step, places, self._counter_slots)
                case CountedLoop():
                    self._counted_loop(command)
                case OpenLoop():
                    self._open_loop(command)
                case Choice():
                    self._choice(command)

    def _call(self, call: Call, operands: Sequence[Place]) -> None:
        self.stops[self._control(call.routine)] = Stop(call.origin, call.messages)
        for operand in operands:
            self._add_place(operand)
        self._words.add(*call.parameters, *call.arguments)

    def _parallel(self, calls: Sequence[Call]) -> None:
        self.has_forks = True
        operands = [list(map(self._operand, call.operands)) for call in calls]  # moves come before the fork
        fork = self._control("fork", len(calls), *[0] * (len(calls) + 1))
        self.stops[fork] = Stop(calls[0].origin)
        for number, call in enumerate(calls):
            self._aim_here(fork, 2 + number)
            self._call(call, operands[number])
        self._aim_here(fork, 2 + len(calls))

    def _counted_loop(self, loop: CountedLoop) -> None:
        slot = self._counter_slots[loop.counter] = self._new_slot()
        self._control("start_repeat", slot)
        start = len(self._words)
        self._block(loop.body)
        cost = cycles(loop.body) + _JUMP_CYCLES
        self._control("end_repeat", slot, loop.turns, start - len(self._words), cost)

    def _open_loop(self, loop: OpenLoop) -> None:
        start, limits = len(self._words), self._options.limits
        self._block(loop.test)
        branch = self._branch(loop.flag)
        allowed = min(limits.loop_iterations, 2**61)
        cost = cycles(loop.test) + cycles(loop.body) + _JUMP_CYCLES
        weight = minimum(loop.source.weight(limits), allowed + 1)
        refusal = str(loop.source.endless(limits)).removeprefix(f"{loop.origin.label}: ")
        self.stops[self._control("iterate", allowed, cost, weight)] = Stop(loop.origin, [refusal])
        self._block(loop.body)
        self._control("jump", start - len(self._words))
        self._aim_here(branch, 3)

    def _choice(self, choice: Choice) -> None:
        branch = self._branch(choice.flag)
        self._block(choice.if_true)
        jump = self._control("jump", 0)
        self._aim_here(branch, 3)
        self._block(choice.if_false)
        self._aim_here(jump, 1)

    def _branch(self, flag: Address) -> int:
        place = self._operand(flag)
        position = self._control("branch")
        self._add_place(place)
        self._words.add(0)
        return position

    def _control(self, function: Routine | str, *args: int) -> int:
        """Append an instruction, and give its position."""
        position = self._words.add_address(Base.CODE, self._functions[function])
        self._words.add(*args)
        return position

    def _aim_here(self, instruction: int, argument: int) -> None:
        """Make an earlier instruction's argument the distance to the next word."""
        self._words.values[instruction + argument] = len(self._words) - instruction

    def _add_place(self, place: Place) -> None:
        position = self._words.add(place.slot, place.offset)
        if place.base is not None:
            self._words.bases[position + 1] = place.base

    def _new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def _start_of(self, address: Address) -> Place:
        """The place of an address before any loop has moved it."""
        role, number, offset, _ = address
        if role is Role.CONSTANT:
            return Place(Slot.ZERO, offset, Base.DATA + number)
        if role is Role.TEMPORARY:
            return Place(Slot.WORK, self._assembly.temporaries[number].offset + offset)
        return Place(self._first_slots[role] + number, offset)

    def _operand(self, address: Address) -> Place:
        """An address that moves gets a slot of its own, set just before."""
        place = self._start_of(address)
        for counter, stride in address.moves:
            self._control("move", slot := self._new_slot(), place.slot, self._counter_slots[counter], stride)
            place = place._replace(slot=slot)
        return place
