"""What every emulator offers: memory with guards around it, and calls of an object's functions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from circlet.errors import Origin, UnsupportedError
from circlet.pal.device.objects import DeviceObject

if TYPE_CHECKING:  # it needs the `device` extra, and code for this machine does not
    from circlet.pal.device.emulation.timing import Cost

GUARD_BYTES = 1024
_PAINT = b"\xa5"
OUTSIDE_LAYERS = Origin("calls and loops")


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
    def _execute(self, function: str, arguments: tuple[int, ...], costs: dict[Origin, Cost] | None) -> int:
        """Call a function, give its result, and add to any `costs`."""

    def call(self, function: str, *arguments: int, costs: dict[Origin, Cost] | None = None) -> int:
        """Call the object's function whose name ends so, and see that it kept to its memory."""
        guards = {
            "stack": self.stack_top - self.built.stack_bytes - GUARD_BYTES,
            "state": self.stack_top,
            "state or arena": self.arena - GUARD_BYTES,
        }
        for address in guards.values():
            self.write(address, _PAINT * GUARD_BYTES)
        result = self._execute(f"{self.built.name}_{function}", arguments, costs)
        for region, address in guards.items():
            if self.read(address, GUARD_BYTES) != _PAINT * GUARD_BYTES:
                raise self.fault(f"it wrote outside its {region}")
        return result

    def fault(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"the code for {self.built.target.name} is faulty, which is circlet's bug: {what}"
        )
