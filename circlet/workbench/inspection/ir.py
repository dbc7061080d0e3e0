"""What the compiler makes of a model, as text."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.limits import Limits
from circlet.pal.compiler.assembly import Assembly
from circlet.pal.compiler.cpu import pipeline as cpu
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.mcu import pipeline as mcu
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.printer import assembly_text
from circlet.pal.compiler.target import Target
from circlet.pal.device.targets import choose_target
from circlet.pal.interface import Compiler, Executable
from circlet.pal.ir.printer import program_text
from circlet.pal.ir.program import Program
from circlet.pal.native import NativePal
from circlet.pal.reference import ReferencePal


def list_ir(model: ModelSource, limits: Limits | None = None, target: Target | None = None) -> str:
    """Each program as recorded, after the passes and as an assembly, for this CPU unless another is given.

    A model whose shapes depend on data has several. These are those for zeros of the stored shapes.
    """
    pal = _ListingPal(target)
    _run_on_zeros(Interpreter(model, pal, limits=limits or Limits()))
    return "\n\n".join(pal.listings)


def list_device_ir(model: ModelSource, target: str, limits: Limits | None = None) -> str:
    """`list_ir` for a microcontroller, such as "cortex-m4", with the numerics that `compile` defaults to."""
    pal = _DeviceListingPal(target)
    _run_on_zeros(Interpreter(model, pal, "tflm", limits=limits or Limits()))
    return "\n\n".join(pal.listings)


def _run_on_zeros(interpreter: Interpreter) -> None:
    with suppress(InputError):  # zeros may be no valid index or divisor
        interpreter.run(*(np.zeros(info.shape, info.dtype) for info in interpreter.inputs))


def _listing(recorded: Program, optimized: Program, assembly: Assembly, target: Target) -> str:
    return (
        f"# As recorded\n{program_text(recorded)}\n\n"
        f"# After the passes\n{program_text(optimized)}\n\n"
        f"# Lowered for {target.name}\n{assembly_text(assembly)}"
    )


class _ListingPal(NativePal):
    def __init__(self, listed: Target | None) -> None:
        super().__init__()
        self._listed = listed
        self.listings: list[str] = []

    def compiler(self, threads: int, limits: Limits) -> Compiler:
        options, compile_natively = self.options(threads, limits), super().compiler(threads, limits)
        options = replace(options, target=self._listed or options.target)

        def list_and_compile(program: Program) -> Executable:
            optimized = cpu.optimize(program, options)
            assembly = specialize(cpu.lower(optimized, options), options.target)
            self.listings.append(_listing(program, optimized, assembly, options.target))
            return compile_natively(program)

        return list_and_compile


class _DeviceListingPal(ReferencePal):
    def __init__(self, target: str) -> None:
        self._target = choose_target(target)
        self.listings: list[str] = []

    def compiler(self, threads: int, limits: Limits) -> Compiler:
        options, compile_reference = McuOptions(self._target, limits), super().compiler(threads, limits)

        def list_and_compile(program: Program) -> Executable:
            optimized, layout = mcu.optimize(program, options)
            assembly = mcu.lower(optimized, options, layout)
            self.listings.append(_listing(program, optimized, assembly, options.target))
            return compile_reference(program)

        return list_and_compile
