"""The function that takes one sample of sound, and runs a front end and then the model when each is due.

Both run in the one arena, so what waits between calls is in the state: a window's samples, and an input's
frames. Each is a queue that hands over its whole content when full, and then drops its oldest part.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from circlet.pal.compiler.llvm.builder import I8, I16, I32, IR, SCALARS, Builder, const
from circlet.pal.ir.constants import round_up
from circlet.pal.ir.program import Program
from circlet.pal.memory.overlap import ALIGNMENT

_SAMPLE_BYTES = 2


class FrontEndProgram(NamedTuple):
    """A program from a window of int16 samples to one frame of the model's input, in that input's type."""

    program: Program
    hop: int
    """The samples from one window to the next."""
    stride: int
    """The frames from one input of the model to the next."""


class Queue(NamedTuple):
    """In the state at `offset`: a count of bytes, and then those. A negative count is yet to be skipped."""

    offset: int
    item_bytes: int
    full_bytes: int
    dropped_bytes: int

    @property
    def end(self) -> int:
        return self.offset + ALIGNMENT + round_up(self.full_bytes, ALIGNMENT)


class Stage(NamedTuple):
    """A run function, the queue that feeds it, and where in the arena its input is."""

    run: IR
    queue: Queue
    input: int


def plan_queues(front_end: FrontEndProgram, model: Program, offset: int) -> tuple[Queue, Queue]:
    """Those of the samples and of the frames, from `offset` in the state."""
    (window,), (frame,), (frames,) = front_end.program.inputs, front_end.program.outputs, model.inputs
    samples = Queue(offset, _SAMPLE_BYTES, window.buffer.nbytes, front_end.hop * _SAMPLE_BYTES)
    size = frame.buffer.nbytes
    return samples, Queue(samples.end, size, frames.buffer.nbytes, front_end.stride * size)


def write_push(builder: Builder, front_end: Stage, frame: int, model: Stage) -> None:
    """The body of `int (arena, state, sample)`: 1 if the model ran, 0 if not, or minus a failure's code.

    The front end leaves its output at the offset `frame` in the arena.
    """
    arena, _, sample = builder.args
    with _appending(builder, front_end) as end:
        builder.write(builder.effect("trunc", sample, I16), end)
    with _appending(builder, model) as end:
        _copy(builder, end, builder.advance(arena, I8, frame), model.queue.item_bytes)
    builder.effect("ret", const(I32, 1))


@contextmanager
def _appending(builder: Builder, stage: Stage) -> Iterator[IR]:
    """The block writes one item at the address. The function then returns, unless that let `stage` run."""
    do, queue, (arena, state, _) = builder.effect, stage.queue, builder.args
    count, items = (builder.advance(state, I8, queue.offset + at) for at in (0, ALIGNMENT))
    held = builder.fetch(count, I32, ALIGNMENT)
    with builder.when(do("icmp_signed", ">=", held, const(I32, 0))):
        yield builder.advance(items, I8, held)
    held = do("add", held, const(I32, queue.item_bytes))
    builder.write(held, count)
    with builder.when(do("icmp_signed", "<", held, const(I32, queue.full_bytes))):
        do("ret", const(I32, 0))
    kept = queue.full_bytes - queue.dropped_bytes
    _copy(builder, builder.advance(arena, I8, stage.input), items, queue.full_bytes)
    if kept > 0:
        _copy(builder, items, builder.advance(items, I8, queue.dropped_bytes), kept, queue.dropped_bytes)
    builder.write(const(I32, kept), count)
    status = do("call", stage.run, [arena, state])
    with builder.when(do("icmp_signed", "!=", status, const(I32, 0))):
        do("ret", do("sub", const(I32, 0), status))


def _copy(builder: Builder, to: IR, source: IR, size: int, offset: int = 0) -> None:
    """Front to back, in wide words. Each address is aligned, but for `offset` or a multiple of `size`."""
    width = math.gcd(4, size, offset)
    word = SCALARS[f"i{8 * width}"]
    for index in builder.loop(size // width):
        value = builder.fetch(builder.advance_by(source, word, index, 1), word, width)
        builder.write(value, builder.advance_by(to, word, index, 1))
