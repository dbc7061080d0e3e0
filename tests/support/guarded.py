"""A native PAL on which a stray access is a fault, and a read of unwritten memory a wrong result.

Each buffer gets pages of its own between two inaccessible ones. It lies against the one after it, or with
`at_start` the one before. Working memory is filled with junk.
"""

import ctypes
import mmap
import os
from dataclasses import replace

import numpy as np

from circlet.pal.compiler.cpu.generic_routines import make_generic
from circlet.pal.compiler.cpu.pipeline import QUICK_REWRITES, REWRITES, compile_program
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.image import Temporary
from circlet.pal.interface import Executable
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.native import NativePal
from circlet.pal.native.abi import Slot
from circlet.pal.native.command_buffer import CommandBuffer
from circlet.pal.native.entry import EntryPoint
from circlet.pal.native.frame import Frame
from circlet.pal.native.resources import Resources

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
        options = self.options(threads, limits)
        resources = Resources(options, self)
        return lambda program: _GuardedExecutable(
            program,
            self.finish(compile_program(program, options, self.passes), options.target),
            resources,
            self.at_start,
        )


class _GuardedExecutable(Executable):
    """With symbolic extents it runs the general code, resized by its own script."""

    def __init__(self, program, image, resources, at_start):
        super().__init__(program)
        self.at_start = at_start
        sizes = [temporary.nbytes for temporary in image.temporaries]
        offsets, self.guards, self.size = _place(sizes, at_start)
        image = replace(
            image,
            temporaries=tuple(map(Temporary, offsets, sizes)),
            constants=tuple(guarded_copy(constant, at_start) for constant in image.constants),
        )
        self.frame = Frame(CommandBuffer(image, resources.options), resources, 0)
        self.entry = EntryPoint(self.frame)

    @property
    def iterations(self):
        return int(self.frame.words[Slot.ITERATIONS])

    def accepts(self, inputs):
        return self.entry.resize(self._sizes(inputs))

    def _sizes(self, inputs):
        pairs = zip(self.frame.commands.image.inputs, inputs, strict=True)
        return [
            n for v, x in pairs for extent, n in zip(v.shape, x.shape, strict=True) if is_symbolic(extent)
        ]

    def run(self, inputs):
        frame, image = self.frame, self.frame.commands.image
        assert self.accepts(inputs)
        value = image.symbols.at(self._sizes(inputs)) if image.symbols else int
        work = _memory(map(value, self.guards), value(self.size))
        frame.words[Slot.WORK] = work.ctypes.data
        outputs = [
            np.frombuffer(b"\xa5" * value(v.nbytes), v.dtype).reshape([*map(value, v.shape)])
            for v in image.outputs
        ]
        state = [buffer.data for buffer in self.program.state] if image.state else []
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
