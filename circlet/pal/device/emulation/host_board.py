"""An object for this machine, loaded into this process."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING

import llvmlite.binding as llvm

from circlet.errors import Origin
from circlet.pal.device.emulation.board import Board
from circlet.pal.device.objects import DeviceObject
from circlet.pal.memory.overlap import BLOCK_ALIGNMENT
from circlet.pal.ir.constants import address_of, aligned_bytes, round_up

if TYPE_CHECKING:
    from circlet.pal.device.emulation.timing import Cost


class HostBoard(Board):
    def __init__(self, built: DeviceObject) -> None:
        size = self.ram_bytes(built)
        self._ram = aligned_bytes(round_up(size, BLOCK_ALIGNMENT))
        super().__init__(built, address_of(self._ram) + self._ram.nbytes)
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(built.code))
        self._engine.finalize_object()

    def read(self, address: int, count: int) -> bytes:
        return ctypes.string_at(address, count)

    def write(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))

    def _execute(self, function: str, arguments: tuple[int, ...], costs: dict[Origin, Cost] | None) -> int:
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * len(arguments))
        return int(prototype(self._engine.get_function_address(function))(*arguments))
