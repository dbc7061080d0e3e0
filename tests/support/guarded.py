"""A native PAL on which a stray access is a fault, and a read of unwritten memory a wrong result.

Each buffer gets pages of its own between two inaccessible ones. It lies against the one after it, or with
`at_start` the one before. Working memory is filled with junk.
"""

import ctypes
import mmap
import os
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.assembly import Temporary
from circlet.pal.compiler.cpu.generic_routines import make_generic
from circlet.pal.compiler.cpu.pipeline import QUICK_REWRITES, REWRITES, compile_program
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.image.abi import Slot
from circlet.pal.interface import Executable
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.native import NativePal
from circlet.pal.runtime.frame import Frame
from circlet.pal.runtime.loader import LoadedImage
from circlet.pal.runtime.resources import Resources

PAGE = mmap.PAGESIZE
_PROT_NONE, _PAGE_NOACCESS = 0, 1


def _forbid(address):
    """Make a page inaccessible."""
    page = ctypes.c_void_p(address), ctypes.c_size_t(PAGE)
    if os.name == "nt":
        assert ctypes.windll.kernel32.VirtualProtect(*page, _PAGE_NOACCESS, ctypes.byref(ctypes.c_ulong()))
    else:
        assert ctypes.pythonapi.mprotect(*page, _PROT_NONE) == 0


def _place(sizes, at_start):
    """Offsets for buffers of `sizes`, the offsets of the guard pages, and the total size."""
    offsets, guards, end = [], [0], PAGE
    for size in sizes:
        room = -(-size // PAGE) * PAGE
        offsets.append(end if at_start else end + room - size)
        guards.append(end + room)
        end += room + PAGE
    return offsets, guards, end


def _memory(guards, size):
    memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    memory[:] = 0xFF  # NaN as a float
    memory[::3] = 0xA5
    for guard in guards:
        _forbid(memory.ctypes.data + guard)
    return memory


def guarded_copy(array, at_start=False):
    (offset,), guards, size = _place([array.nbytes], at_start)
    copy = _memory(guards, size)[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class GuardedPal(NativePal):
    """Inputs, outputs and state are moved between guard pages for each call, too."""

    def __init__(self, target=None, at_start=False, is_generic=False):
        super().__init__(target)
        self.at_start = at_start
        self.passes, self.finish = (QUICK_REWRITES, make_generic) if is_generic else (REWRITES, specialize)

    def compiler(self, threads, limits):
        return lambda program: _GuardedExecutable(program, self, self.image_compiler(threads, limits))


class _GuardedExecutable(Executable):
    """With symbolic extents it runs the provisional code, resized by its own script."""

    def __init__(self, program, pal, compiler):
        super().__init__(program)
        options, self.at_start = compiler.options, pal.at_start
        assembly = pal.finish(compile_program(program, options, pal.passes), options.target)
        sizes = [temporary.nbytes for temporary in assembly.temporaries]
        offsets, self.guards, self.size = _place(sizes, pal.at_start)
        self.assembly = replace(
            assembly,
            temporaries=tuple(map(Temporary, offsets, sizes)),
            constants=tuple(guarded_copy(constant, pal.at_start) for constant in assembly.constants),
        )
        loaded = LoadedImage(compiler.link(self.assembly, program, options, pal.finish is make_generic))
        self.frame = Frame(loaded, Resources(options.threads, options.limits))

    @property
    def iterations(self):
        return self.frame.iterations

    def accepts(self, inputs):
        return self.frame.loaded.resize([x.shape for x in inputs])

    def _sizes(self, inputs):
        pairs = zip(self.assembly.inputs, inputs, strict=True)
        return [
            n for v, x in pairs for extent, n in zip(v.shape, x.shape, strict=True) if is_symbolic(extent)
        ]

    def run(self, inputs):
        frame, assembly = self.frame, self.assembly
        assert self.accepts(inputs)
        value = assembly.symbols.at(self._sizes(inputs)) if assembly.symbols else int
        work = _memory(map(value, self.guards), value(self.size))
        frame.words[Slot.WORK] = work.ctypes.data
        outputs = [
            np.frombuffer(b"\xa5" * value(v.nbytes), v.dtype).reshape([*map(value, v.shape)])
            for v in assembly.outputs
        ]
        state = [buffer.data for buffer in self.program.state] if assembly.state else []
        arrays = [guarded_copy(array, self.at_start) for array in (*inputs, *outputs, *state)]
        frame.bind(0, arrays)
        frame.start(1)
        frame.finish()
        for before, after in zip(inputs, arrays, strict=False):
            assert before.tobytes() == after.tobytes(), "an input was written"
        for data, after in zip(state, arrays[len(inputs) + len(outputs) :], strict=True):
            data[...] = after
        return tuple(array.copy() for array in arrays[len(inputs) : len(inputs) + len(outputs)])

    def profile(self, inputs):
        raise NotImplementedError
