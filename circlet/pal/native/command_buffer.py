"""Loads an image: its commands become the words that the driver runs (see `abi`), with live addresses."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.compiler.cpu.costs import cycles
from circlet.pal.compiler.image import (
    Address,
    Call,
    Callback,
    Choice,
    Command,
    CountedLoop,
    Image,
    OpenLoop,
    Parallel,
)
from circlet.pal.compiler.options import Options
from circlet.pal.ir.constants import address_of
from circlet.pal.ir.extents import minimum
from circlet.pal.ir.views import Counter, Role
from circlet.pal.native import jit
from circlet.pal.native.abi import WORD, Slot
from circlet.pal.native.resizing import Words

_JUMP_CYCLES = 10


class CommandBuffer:
    """The words, with what Python needs to know when a run stops at one of them."""

    def __init__(self, image: Image, options: Options) -> None:
        self.image, self._limits = image, options.limits
        self.samples = options.samples
        self._functions = jit.functions(image.routines, options.target)
        self._controls = jit.driver()
        arrays = image.inputs + image.outputs
        self._first_slots = {
            Role.INPUT: Slot.ARRAYS,
            Role.OUTPUT: Slot.ARRAYS + len(image.inputs),
            Role.STATE: Slot.ARRAYS + len(arrays),
        }
        self._constant_addresses = list(map(address_of, image.constants))
        self.slot_count = Slot.ARRAYS + len(arrays) + len(image.state)
        self.counter_slots: dict[Counter, int] = {}
        self.sources: dict[int, Call | Callback | OpenLoop] = {}
        """What starts at each position where a run may stop."""
        self.has_forks = False
        self.cycles = cycles(image.commands)
        self._words: list[int] = []
        self._block(image.commands)
        sizes = [word for array in arrays for word in (array.nbytes // self.samples, 0)]
        sizes += [word for initial in image.state for word in (initial.nbytes, address_of(initial))]
        cost = self.cycles + 5 * _JUMP_CYCLES
        self._control("finish", -len(self._words), cost, self.samples, len(arrays), len(image.state), *sizes)
        self.words = Words(self._words)
        self.address = self.words.address

    def source_at(self, address: int) -> Call | Callback | OpenLoop | None:
        return self.sources.get((address - self.address) // WORD)

    def start_of(self, address: Address) -> tuple[int, int]:
        """A slot of the frame and a byte offset from it, before any loop has moved."""
        role, number, offset, _ = address
        if role is Role.CONSTANT:
            return Slot.ZERO, self._constant_addresses[number] + offset
        if role is Role.TEMPORARY:
            return Slot.WORK, self.image.temporaries[number].offset + offset
        return self._first_slots[role] + number, offset

    def _block(self, commands: Sequence[Command]) -> None:
        for command in commands:
            match command:
                case Call():
                    self._call(command, self._operands(command))
                case Parallel():
                    self._parallel(command.calls)
                case Callback():
                    self.sources[self._control("python")] = command
                case CountedLoop():
                    self._counted_loop(command)
                case OpenLoop():
                    self._open_loop(command)
                case Choice():
                    self._choice(command)

    def _operands(self, call: Call) -> list[int]:
        return [word for address in call.operands for word in self._operand(address)]

    def _call(self, call: Call, operands: list[int]) -> None:
        self.sources[len(self._words)] = call
        self._words += [self._functions[call.routine].address, *operands, *call.parameters, *call.arguments]

    def _parallel(self, calls: Sequence[Call]) -> None:
        self.has_forks = True
        operands = list(map(self._operands, calls))  # all moves come before the fork
        fork = self._control("fork", len(calls), *[0] * (len(calls) + 1))
        self.sources[fork] = calls[0]
        for number, call in enumerate(calls):
            self._words[fork + 2 + number] = len(self._words) - fork
            self._call(call, operands[number])
        self._words[fork + 2 + len(calls)] = len(self._words) - fork

    def _counted_loop(self, loop: CountedLoop) -> None:
        slot = self.counter_slots[loop.counter] = self._new_slot()
        self._control("start_repeat", slot)
        start = len(self._words)
        self._block(loop.body)
        cost = cycles(loop.body) + _JUMP_CYCLES
        self._control("end_repeat", slot, loop.turns, start - len(self._words), cost)

    def _open_loop(self, loop: OpenLoop) -> None:
        start = len(self._words)
        self._block(loop.test)
        branch = self._control("branch", *self._operand(loop.flag), 0)
        allowed = min(self._limits.loop_iterations, 2**61)
        cost = cycles(loop.test) + cycles(loop.body) + _JUMP_CYCLES
        weight = minimum(loop.source.weight(self._limits), allowed + 1)
        self.sources[self._control("iterate", allowed, cost, weight)] = loop
        self._block(loop.body)
        self._control("jump", start - len(self._words))
        self._words[branch + 3] = len(self._words) - branch

    def _choice(self, choice: Choice) -> None:
        branch = self._control("branch", *self._operand(choice.flag), 0)
        self._block(choice.if_true)
        jump = self._control("jump", 0)
        self._words[branch + 3] = len(self._words) - branch
        self._block(choice.if_false)
        self._words[jump + 1] = len(self._words) - jump

    def _control(self, name: str, *args: int) -> int:
        position = len(self._words)
        self._words += [self._controls[name].address, *args]
        return position

    def _new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def _operand(self, address: Address) -> tuple[int, int]:
        """An address that moves gets a slot of its own, set just before."""
        slot, offset = self.start_of(address)
        for counter, stride in address.moves:
            slot, source = self._new_slot(), slot
            self._control("move", slot, source, self.counter_slots[counter], stride)
        return slot, offset
