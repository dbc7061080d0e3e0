"""What the compiler makes of a model, as text."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.limits import Limits
from circlet.pal.compiler.cpu.pipeline import optimize
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.lowering.assembly import assemble
from circlet.pal.compiler.printer import image_text
from circlet.pal.compiler.target import Target
from circlet.pal.interface import Compiler, Executable
from circlet.pal.ir.printer import program_text
from circlet.pal.ir.program import Program
from circlet.pal.native import NativePal


def list_ir(model: ModelSource, limits: Limits | None = None, target: Target | None = None) -> str:
    """Each program as recorded, after the passes and as an image, for this CPU unless another is given.

    A model whose shapes depend on data has several. These are those for zeros of the stored shapes.
    """
    pal = _ListingPal(target)
    interpreter = Interpreter(model, pal, limits=limits or Limits())
    with suppress(InputError):  # zeros may be no valid index or divisor
        interpreter.run(*(np.zeros(info.shape, info.dtype) for info in interpreter.inputs))
    return "\n\n".join(pal.sections)


class _ListingPal(NativePal):
    def __init__(self, listed: Target | None) -> None:
        super().__init__()
        self._listed = listed
        self.sections: list[str] = []

    def compiler(self, threads: int, limits: Limits) -> Compiler:
        options, compile_natively = self.options(threads, limits), super().compiler(threads, limits)
        options = replace(options, target=self._listed or options.target)

        def list_and_compile(program: Program) -> Executable:
            optimized = optimize(program, options)
            image = specialize(assemble(optimized, options), options.target)
            self.sections += [
                f"# As recorded\n{program_text(program)}",
                f"# After the passes\n{program_text(optimized)}",
                f"# Lowered for {options.target.name}\n{image_text(image)}",
            ]
            return compile_natively(program)

        return list_and_compile
