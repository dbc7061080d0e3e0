"""The PAL whose executables are object files that run in an emulator, or C that this machine builds."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from circlet.errors import Origin, UnsupportedError
from circlet.limits import Limits
from circlet.pal.compiler.mcu.targets.cortex_m import Helium
from circlet.pal.device.emulation.board import Board, Costs
from circlet.pal.device.objects import DeviceObject, compile_object
from circlet.pal.device.targets import Emit, FloatAbi, choose_target, float_abi_of
from circlet.pal.interface import Arrays, Compiler, Executable, Pal
from circlet.pal.ir.program import Program
from circlet.pal.ir.views import Role

if TYPE_CHECKING:
    from functools import _lru_cache_wrapper

_KEPT_BOARDS = 8
"""Each shape has an object of its own, and a board may be a process."""
NOMINAL_HERTZ = 100e6
"""The clock at which `profile` turns cycles into seconds."""


class DevicePal(Pal):
    """Compiles each program as `circlet compile` does, and runs that code.

    Args:
        target: such as "cortex-m4".
        float_abi, emit, reserve_r9: as for `compile_model`. C is built with the compiler that the
            environment variable CC names, or else `cc`, and with any CFLAGS.
    """

    def __init__(
        self,
        target: str,
        float_abi: FloatAbi | None = None,
        *,
        emit: Emit | None = None,
        reserve_r9: bool = False,
    ) -> None:
        self.target = choose_target(target, float_abi, emit, reserve_r9)
        if "windows" in self.target.triple:  # its linkers take COFF, but llvmlite loads only ELF there
            self.target = replace(self.target, triple=f"{self.target.triple}-elf")
        self.costs: Costs | None = None
        """While this is set, it gains what the steps of each origin take. That slows the emulator."""

    @property
    def is_emulated(self) -> bool:
        """If not, the code runs on this machine's core, and nothing counts its instructions."""
        return float_abi_of(self.target) is not None

    def new_board(self, built: DeviceObject) -> Board:
        try:
            if built.target.is_source:
                from circlet.pal.device.emulation.process_board import ProcessBoard, host_toolchain

                return ProcessBoard(built, host_toolchain())
            if built.target.name == "host":
                from circlet.pal.device.emulation.host_board import HostBoard

                return HostBoard(built)
            if isinstance(built.target, Helium):
                from circlet.pal.device.emulation.qemu_board import QemuBoard

                return QemuBoard(built)
            from circlet.pal.device.emulation.unicorn_board import UnicornBoard

            return UnicornBoard(built)
        except ModuleNotFoundError as error:
            raise UnsupportedError(
                f"running device code needs {error.name}: install circlet with its `device` extra"
            ) from None

    def compiler(self, threads: int, limits: Limits) -> Compiler:
        boards = lru_cache(_KEPT_BOARDS)(self.new_board)
        return lambda program: DeviceExecutable(
            program, compile_object(program, self.target, limits), self, boards
        )


class DeviceExecutable(Executable):
    """Each call finds junk in the arena, as it may on a board."""

    def __init__(
        self, program: Program, built: DeviceObject, pal: DevicePal, boards: _lru_cache_wrapper[Board]
    ) -> None:
        super().__init__(program)
        self.built, self._pal, self._boards = built, pal, boards

    def run(self, inputs: Arrays) -> Arrays:
        return self._run(inputs, self._pal.costs)

    def _run(self, inputs: Arrays, costs: Costs | None) -> Arrays:
        try:
            return self._run_on(self._boards(self.built), inputs, costs)
        except KeyboardInterrupt:  # which leaves a board in the middle of something
            self._boards.cache_clear()
            raise

    def _run_on(self, board: Board, inputs: Arrays, costs: Costs | None) -> Arrays:
        built = self.built
        board.write(board.arena, np.random.default_rng(0).bytes(built.arena_bytes))
        for offset, array in zip(built.places[Role.INPUT], inputs, strict=True):
            board.write(board.arena + offset, array.tobytes())
        pairs = zip(built.places[Role.STATE], built.state, strict=True)
        state = [(board.state + offset, buffer.data) for offset, buffer in pairs if buffer.data is not None]
        for address, data in state:
            board.write(address, data.tobytes())
        if status := board.run(costs):
            failure = built.failures[status - 1]
            raise failure.as_kind(type(failure))
        for address, data in state:
            data[...] = np.frombuffer(board.read(address, data.nbytes), np.uint8)
        return tuple(
            np.frombuffer(board.read(board.arena + offset, view.buffer.nbytes), view.dtype)
            .reshape(view.shape)
            .copy()
            for offset, view in zip(built.places[Role.OUTPUT], self.program.outputs, strict=True)
        )

    def profile(self, inputs: Arrays) -> dict[Origin, float]:
        costs: Costs = {}
        self._run(inputs, costs)
        return {at: (cost.cycles or cost.instructions) / NOMINAL_HERTZ for at, cost in costs.items()}
