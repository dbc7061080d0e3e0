"""The native PAL: compiles a program to an image for this CPU, which `runtime` runs."""

from __future__ import annotations

import ctypes
from dataclasses import replace
from functools import partial

import numpy as np

from circlet.errors import LimitError, Origin
from circlet.limits import Limits
from circlet.pal.collector import collector_paused
from circlet.pal.compiler.assembly import Assembly
from circlet.pal.compiler.cpu import images
from circlet.pal.compiler.cpu.command_words import PlacedStep
from circlet.pal.compiler.cpu.costs import cycles
from circlet.pal.compiler.cpu.host import choose_target
from circlet.pal.compiler.options import Options
from circlet.pal.image.format import Image, PythonStep
from circlet.pal.interface import Compiler, Executable
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.program import Compute, Depthwise, Dot, Map, Program, Reduce, all_steps
from circlet.pal.ir.views import Array, Buffer, Role
from circlet.pal.reference import ReferencePal
from circlet.pal.reference.evaluate import Memory, prepare
from circlet.pal.runtime.executable import WORTH_WAITING_CYCLES, ImageSource, NativeExecutable, Variant
from circlet.pal.runtime.resources import Resources
from circlet.pal.runtime.settings import named_target, usable_threads

_PRIMITIVES = {"map": Map, "reduce": Reduce, "dot": Dot, "depthwise": Depthwise}


class NativePal(ReferencePal):
    """Generates vector code for this CPU. A primitive that a subclass overrides runs as a Python step.

    Args:
        target: a lower instruction set than the CPU's best, such as "avx2". The environment variable
            CIRCLET_TARGET sets the same.
    """

    target: str | None = None

    def __init__(self, target: str | None = None) -> None:
        self.target = target

    @property
    def takes_symbols(self) -> bool:
        return not self._overridden

    @property
    def _overridden(self) -> tuple[type[Compute], ...]:
        return tuple(
            step
            for name, step in _PRIMITIVES.items()
            if getattr(getattr(self, name), "__func__", None) is not getattr(ReferencePal, name)
        )

    def options(self, threads: int, limits: Limits) -> Options:
        target = choose_target(named_target(self.target))
        return Options(target, limits, usable_threads(threads), self._overridden)

    def image_compiler(self, threads: int, limits: Limits) -> ImageCompiler:
        return ImageCompiler(self, self.options(threads, limits))

    def compiler(self, threads: int, limits: Limits) -> Compiler:
        """For programs that exist in this process alone, so that none can be compiled in the background.

        The first program to start at a node therefore gets exact code at once. Later ones are for new shapes,
        which may never come again.
        """
        compiler = self.image_compiler(threads, limits)
        resources, starts = Resources(compiler.options.threads, limits), set[Origin | None]()

        def executable(program: Program) -> Executable:
            start = next(
                (step.origin for step in all_steps(program.steps) if isinstance(step, Compute)), None
            )
            first = compiler.first_image(program, 1 if start in starts else WORTH_WAITING_CYCLES)
            starts.add(start)
            return NativeExecutable(first, program.state, _HeldProgram(compiler, program), resources)

        return executable


class ImageCompiler:
    """Makes images with one set of options."""

    def __init__(self, pal: NativePal, options: Options) -> None:
        self._pal, self.options = pal, options

    def first_image(self, program: Program, samples: int) -> Image:
        """Provisional, unless its shapes are fixed and `samples` of them are worth waiting for exact code."""
        with collector_paused():
            is_fixed = program.symbols is None
            if not (is_fixed and samples >= WORTH_WAITING_CYCLES):
                assembly = images.provisional_assembly(program, self.options)
                if not (is_fixed and samples * cycles(assembly.commands) >= WORTH_WAITING_CYCLES):
                    return self.link(assembly, program, self.options, is_generic=is_fixed)
            return self.exact_image(program, Variant(tuple(view.shape for view in program.inputs)))

    def exact_image(self, program: Program, variant: Variant) -> Image:
        pairs = zip(program.inputs, variant.shapes, strict=True)
        sizes = [
            n for view, shape in pairs for own, n in zip(view.shape, shape, strict=True) if is_symbolic(own)
        ]
        options = (
            replace(self.options, threads=1, samples=variant.block) if variant.block > 1 else self.options
        )
        try:
            with collector_paused():
                assembly = images.exact_assembly(program, options, sizes)
                largest = images.largest_block(program, options, assembly) if variant.block == 1 else 1
                return self.link(assembly, program, options)._replace(is_exact=True, largest_block=largest)
        except LimitError:
            if variant.block == 1:
                raise
        return self.exact_image(program, variant._replace(block=1))  # a block passes a limit on memory

    def link(self, assembly: Assembly, program: Program, options: Options, is_generic: bool = False) -> Image:
        return images.link(assembly, program, options, self._python_step, is_generic)

    def _python_step(self, placed: PlacedStep) -> PythonStep:
        run = prepare(placed.step, self._pal)

        def bytes_of(frame: Array, buffer: Buffer) -> Array:
            if buffer.role is Role.CONSTANT and buffer.data is not None:
                return buffer.data
            slot, offset, _ = placed.places[buffer]
            return np.asarray((ctypes.c_uint8 * buffer.nbytes).from_address(int(frame[slot]) + offset))

        def step(frame: Array) -> None:
            counters = {counter: int(frame[slot]) for counter, slot in placed.counter_slots.items()}
            with np.errstate(all="ignore"):
                run(Memory(partial(bytes_of, frame), counters))

        return step


class _HeldProgram(ImageSource):
    def __init__(self, compiler: ImageCompiler, program: Program) -> None:
        self._compiler, self._program = compiler, program

    def compile(self, variant: Variant) -> Image:
        return self._compiler.exact_image(self._program, variant)
