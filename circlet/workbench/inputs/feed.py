"""Streams one input's sources as stacks of samples in its own type."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.batches import Batch, batch_size
from circlet.workbench.files import blamed
from circlet.workbench.files.npy import require_numbers
from circlet.workbench.inputs.binding import Binding
from circlet.workbench.inputs.blocks import Block, Content, File, Timing, in_memory
from circlet.workbench.inputs.conversion.converter import Conversion, Converter
from circlet.workbench.inputs.conversion.sound import is_sound
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.formats import FORMATS, read_blocks
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.inputs.rows import windowed
from circlet.workbench.inputs.sample_shapes import Partition, partition
from circlet.workbench.inputs.samples import SampleOrigin
from circlet.workbench.inputs.windows import Windows


class _Piece(NamedTuple):
    """A stack of samples from one source, before their conversion."""

    stack: Array
    conversion: Conversion
    source: File | Array
    restarts: bool


class Feed:
    """One input's samples. It opens the first source of each kind at once, to learn which flags apply."""

    def __init__(self, binding: Binding, destination: Destination) -> None:
        self.destination, self._sources = destination, binding.sources
        self._is_many = binding.from_folder or len(binding.sources) > 1
        self._converter, self._itemsize = Converter(destination), destination.info.dtype.itemsize
        self._batch_size = cache(lambda elements: batch_size(destination.runner, elements))
        self._starts: list[int] = []
        """The number of the first sample of each source that has been reached."""
        self._opened: dict[int, Iterator[Block]] = {}
        """By position, the sources that the first pass need not open again."""
        self._timings: dict[int, Timing] = {}
        self.windows: dict[int, Windows] = {}
        self._placements: dict[int, Placement] = {}
        """Timings and windows go by a source's position, and placements by a sample's number."""
        self.obeyed: set[str] = set()
        """The options that have an effect on some source."""
        self.count = 0
        self.are_codes = self.are_recordings = False
        self.splits_rows = False
        """Each row of a sample is to be a sample."""
        kinds = [f"{s.format} files" if isinstance(s, File) else f"{s.dtype} arrays" for s in self._sources]
        self.kinds = list(dict.fromkeys(kinds))
        self.expected, *_ = [self._open(kinds.index(kind)) for kind in self.kinds]
        """The samples of all the sources, reckoned from the first."""

    def batches(self) -> Iterator[Batch]:
        """Start a pass. Small files are gathered first, since converting has a cost for each call."""
        self._converter, self._starts, self.count = Converter(self.destination), [], 0
        gathered: list[_Piece] = []
        gathered_form, room = None, 0
        for piece in self._pieces():
            stack = piece.stack
            form = (stack.shape[1:], stack.dtype, piece.conversion)
            if form != gathered_form or len(stack) > room or piece.restarts:
                if gathered:
                    yield self._convert(gathered)
                gathered, gathered_form, room = [], form, self._batch_size(stack[0].size)
            gathered.append(piece)
            room -= len(stack)
        yield self._convert(gathered)

    def notes(self) -> list[str]:
        return [*self.destination.notes.values(), *self._converter.notes()]

    def name(self, sample: int) -> str:
        position = bisect.bisect_right(self._starts, sample) - 1
        source = self._sources[position]
        if not self._is_many or not isinstance(source, File):
            return str(sample)
        start, end = (*self._starts[position : position + 2], self.count)[:2]
        return source.path if end - start == 1 else f"{source.path}[{sample - start}]"

    def origin(self, sample: int) -> SampleOrigin:
        position = bisect.bisect_right(self._starts, sample) - 1
        source, timing = self._sources[position], self._timings.get(position)
        seconds = timing and round(timing.first + timing.period * (sample - self._starts[position]), 6)
        path = source.path if isinstance(source, File) else None
        return SampleOrigin(path, seconds, self._placements.get(sample), position)

    def _open(self, position: int) -> Partition:
        source = self._sources[position]
        try:
            blocks = self._blocks(source)
            block = next(blocks)
            count, shape, is_stack = partition(block, self.destination)
            units = self._converter.choose(block.content).units
            self.obeyed |= self._options_for(source, block)
            is_quantized = self.destination.info.quantization is not None
            self.are_codes |= units == "own" and is_quantized and not block.timing
            self.are_recordings |= block.timing is not None
        except (InputError, OSError) as error:
            raise _blamed(error, source) from None
        self._opened[position] = itertools.chain([block], blocks)
        is_stack = is_stack or self._is_many or block.siblings > 1
        return Partition(count * block.siblings * len(self._sources), shape, is_stack)

    def _options_for(self, source: File | Array, block: Block) -> set[str]:
        format = block.format or (source.format if isinstance(source, File) else "npy")
        obeyed = {*FORMATS[format].options.split(), *self._converter.obeyed(block.content)}
        if isinstance(source, File):
            obeyed |= {"format", "raw_type"} if source.format in ("raw", "c") else {"format"}
        if block.placement and len(block.shape) == 1:
            obeyed.add("bgr")  # only the reader knows the colours of a flat input
        return obeyed - {"stack"} if block.is_sample and not block.timing else obeyed

    def _pieces(self) -> Iterator[_Piece]:
        converter, has_state = self._converter, bool(self.destination.runner.runtime.state)
        for position, source in enumerate(self._sources):
            self._starts.append(self.count)
            settled: dict[Content, Conversion] = {}
            try:
                for block in self._opened.pop(position, None) or self._blocks(source):
                    if block.timing:
                        self._timings[position] = block.timing
                    if block.windows:
                        self.windows[position] = block.windows
                    if block.placement:
                        self._placements[self.count] = block.placement
                    for stack in self._cut(block):
                        is_recording = bool(block.timing or self.destination.options.hop)
                        restarts = has_state and is_recording and 0 < self.count == self._starts[-1]
                        # Once a file's numbers have shown a fraction, its later whole ones are real too.
                        if block.content not in settled:
                            settled[block.content] = converter.settle(block.content, stack)
                        self.count += len(stack)
                        yield _Piece(stack, settled[block.content], source, restarts)
                if self.count == self._starts[-1]:
                    raise InputError("it holds no samples")
            except (InputError, OSError) as error:
                raise _blamed(error, source) from None

    def _blocks(self, source: File | Array) -> Iterator[Block]:
        if isinstance(source, File):
            blocks = read_blocks(source, self.destination)
        else:
            require_numbers(source.dtype)
            blocks = iter([in_memory(source, source.dtype)])
        if (first := next(blocks, None)) is None:
            raise InputError("it holds no samples")
        if is_sound(first, self.destination):
            from circlet.workbench.inputs.recordings import array_as_sound

            first = array_as_sound(first, self.destination)
        return windowed(first, blocks, self.destination)

    def _cut(self, block: Block) -> Iterator[Array]:
        count, shape, _ = partition(block, self.destination)
        if self.splits_rows:
            count, shape = shape[0], (1, *shape[1:])
        elements = math.prod(shape)
        self.destination.check_size(elements * self._itemsize)
        if not elements:  # nothing in the file bounds their number
            self.destination.check_size(count)
        step = self._batch_size(elements)
        for start in range(0, count, step):
            size = min(step, count - start)
            yield block.read(size * elements).reshape(size, *shape)

    def _convert(self, pieces: list[_Piece]) -> Batch:
        stack = pieces[0].stack if len(pieces) == 1 else np.concatenate([piece.stack for piece in pieces])
        try:
            values = self._converter.convert(stack, pieces[0].conversion)
        except InputError as error:
            if len(pieces) > 1:
                for piece in pieces:
                    self._convert([piece])  # raises for the file at fault
            raise _blamed(error, pieces[0].source) from None
        self._converter.refuse_heavy_clipping()
        return Batch(len(stack), (values,), pieces[0].restarts)


def _blamed(error: InputError | OSError, source: File | Array) -> InputError:
    return blamed(quoted(source.path) if isinstance(source, File) else "an input array", error)
