"""What every emulator offers: memory with guards around it, and a way to run a model and count its cost."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

from circlet.errors import Origin, UnsupportedError
from circlet.pal.device.objects import DeviceObject

GUARD_BYTES = 1024
_PAINT = b"\xa5"
OUTSIDE_LAYERS = Origin("calls and loops")


@dataclass
class Cost:
    instructions: int = 0
    cycles: int | None = 0
    """None for a core whose timing is not modelled."""


Costs: TypeAlias = dict[Origin, Cost]


class Board(ABC):
    """RAM is, in order: a guard, the stack, a guard, the state, a guard and the arena."""

    def __init__(self, built: DeviceObject, ram_end: int) -> None:
        self.built = built
        self.arena = ram_end - built.arena_bytes
        self.state = self.arena - GUARD_BYTES - built.state_bytes
        self.stack_top = self.state - GUARD_BYTES

    @staticmethod
    def ram_bytes(built: DeviceObject) -> int:
        return built.arena_bytes + built.state_bytes + built.stack_bytes + 3 * GUARD_BYTES

    @abstractmethod
    def read(self, address: int, count: int) -> bytes: ...

    @abstractmethod
    def write(self, address: int, data: bytes) -> None: ...

    @abstractmethod
    def _execute(self, costs: Costs | None) -> int:
        """Call the run function on the arena and the state, give its status, and add to any `costs`."""

    def run(self, costs: Costs | None) -> int:
        """`_execute`, and see that the code kept to its memory."""
        guards = {
            "stack": self.stack_top - self.built.stack_bytes - GUARD_BYTES,
            "state": self.stack_top,
            "state or arena": self.arena - GUARD_BYTES,
        }
        for address in guards.values():
            self.write(address, _PAINT * GUARD_BYTES)
        status = self._execute(costs)
        for region, address in guards.items():
            if self.read(address, GUARD_BYTES) != _PAINT * GUARD_BYTES:
                raise self.fault(f"it wrote outside its {region}")
        return status

    def fault(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"the code for {self.built.target.name} is faulty, which is circlet's bug: {what}"
        )
