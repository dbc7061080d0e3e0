"""An object for this machine, loaded into this process."""

from __future__ import annotations

import ctypes

import llvmlite.binding as llvm

from circlet.pal.device.emulation.board import Board, Costs
from circlet.pal.device.objects import DeviceObject
from circlet.pal.ir.constants import address_of, aligned_bytes, round_up
from circlet.pal.memory.overlap import BLOCK_ALIGNMENT


class HostBoard(Board):
    def __init__(self, built: DeviceObject) -> None:
        self._ram = aligned_bytes(round_up(self.ram_bytes(built), BLOCK_ALIGNMENT))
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

    def _execute(self, costs: Costs | None) -> int:
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
        run = prototype(self._engine.get_function_address(f"{self.built.name}_run"))
        return int(run(self.arena, self.state))
