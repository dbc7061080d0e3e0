"""A chain of layers that runs a band of rows at a time, and an estimate of what that costs.

Each band of the last layer asks the layers before it for the rows that it reads. What lies between two layers
is a line buffer: a window that slides along the tensor, by moving what is still wanted to its front. A border
is what the window is filled with before rows are written into it.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from circlet.pal.compiler.mcu.rows import domains, row_axis, with_rows
from circlet.pal.compiler.mcu.state_shifts import Slide
from circlet.pal.compiler.steps import PackedProduct
from circlet.pal.formula import load, walk
from circlet.pal.ir.intervals import Interval
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import Compute, Dot, Map, Product, Repeat, Step, all_steps, views_of
from circlet.pal.ir.views import Buffer, Counter, Role, View, allocate

# In cycles.
_CALL_COST, _SUM_CALL_COST = 80, 250
"""The cost of a call, with filling the cache for its code."""
_COLUMN_COST = 40
"""Fetching a channel's constants, in each call."""
_MOVE_COST = 0.8
_DOT_COSTS = (5.0, 3.95)
"""The cycles for a dot's step of four depths, on bytes and on int16."""
_TERM_COST, _OUTPUT_COST = 1.8, 9


def estimated_cycles(step: Compute) -> float:
    if not step.depth:
        return step.out.size * (len(step.nodes) + 1.5)
    per_term = _DOT_COSTS[step.x.dtype.itemsize > 1] if isinstance(step, Dot) else _TERM_COST
    return step.operations * per_term + step.out.size * _OUTPUT_COST


class _Reach(NamedTuple):
    """The elements of a buffer that a step's first row touches, and how far they move for each row."""

    buffer: Buffer
    itemsize: int
    low: int
    high: int
    stride: int

    def start(self, row: int) -> int:
        return self.low + row * self.stride

    def end(self, rows: int) -> int:
        """The element after the last that so many rows touch."""
        return self.high + 1 + (rows - 1) * self.stride


class RowStep:
    """A top-level step, seen as rows, with the steps that fill the border of its output."""

    def __init__(self, step: Step, borders: Sequence[Map]) -> None:
        self.step, self.borders = step, borders
        self.buffers = list(dict.fromkeys(v.buffer for each in all_steps([step]) for v in views_of(each)))
        self.axis = self.rows = 0
        self.reads: list[_Reach] = []
        self.unordered: set[Buffer] = set()
        """The buffers that it does not read from front to back."""
        if isinstance(step, Compute) and (axis := row_axis(step)) is not None:
            self.axis, self.rows = axis, step.out.shape[axis]
            self.out = self._reach(step.out)
            over_read = step.layout.read if isinstance(step, PackedProduct) else 0
            self.reads = [self._reach(step.x, (0, over_read))] if isinstance(step, Product) else []
            for formula, domain in domains(step):
                for node in walk([formula]):
                    if node.op is Op.LOAD:
                        offsets = (node.args[0].low, node.args[0].high) if node.args else (0, 0)
                        self.reads.append(self._reach(node.detail.broadcast(domain), offsets))
            self.unordered |= {reach.buffer for reach in self.reads if reach.stride <= 0}
            self.unordered |= {step.weights.buffer} if isinstance(step, Product) else set()

    def _reach(self, view: View, offsets: Interval = (0, 0)) -> _Reach:
        """Of a view whose elements are each moved by one of `offsets`, as in a gather."""
        low, high = map(operator.add, view.slice(self.axis, 0, 1).span(), offsets)
        return _Reach(view.buffer, view.dtype.itemsize, low, high, view.strides[self.axis])

    def steps(self) -> list[Step]:
        return [self.step, *self.borders]


def layers_of(steps: Sequence[Step]) -> list[RowStep]:
    """The steps as layers. A fill of a buffer's border joins the one other step that writes the buffer."""
    users: dict[Buffer, list[Step]] = defaultdict(list)
    for step in all_steps(steps):
        for buffer in dict.fromkeys(view.buffer for view in views_of(step)):
            users[buffer].append(step)
    top = set(steps)
    borders: dict[Step, list[Map]] = {}
    for buffer, using in users.items():
        writers = [step for step in using if isinstance(step, Compute) and step.out.buffer is buffer]
        fills = [s for s in writers if isinstance(s, Map) and s.value.op is Op.LITERAL and s.offset is None]
        others = [step for step in writers if step not in fills]
        is_uniform = len({(repr(fill.value.detail), fill.out.dtype) for fill in fills}) == 1
        is_early = using[: len(writers)] == writers and top.issuperset(writers)
        if buffer.role is Role.TEMPORARY and is_uniform and is_early and len(others) == 1:
            borders[others[0]] = fills
    moved = {fill for fills in borders.values() for fill in fills}
    return [RowStep(step, borders.get(step, ())) for step in steps if step not in moved]


class _Window(NamedTuple):
    """How one band slides a line buffer before its steps run, in elements."""

    dropped: int
    kept: int
    added: int


class _Band(NamedTuple):
    starts: tuple[int, ...]
    counts: tuple[int, ...]
    """Each layer's first row in this band, and its number of rows."""
    bases: tuple[int, ...]
    """The element of its tensor that each line buffer starts with."""
    windows: tuple[_Window, ...]


class Chain:
    """Layers whose outputs are all read within the chain, but for the last one's."""

    def __init__(self, layers: Sequence[RowStep], height: int) -> None:
        self.layers, self._height = layers, height
        self._steps = [layer.step for layer in layers if isinstance(layer.step, Compute)]
        self._inner = {layer.out.buffer: number for number, layer in enumerate(layers[:-1])}
        self._users = [[(number, layer.out)] for number, layer in enumerate(layers[:-1])]
        """For each line buffer: its writer and then its readers, by their number in the chain."""
        for number, layer in enumerate(layers):
            for reach in layer.reads:
                if reach.buffer in self._inner:
                    self._users[self._inner[reach.buffer]].append((number, reach))

    def _wanted(self, last_rows: int) -> list[int]:
        """How many rows of each layer the first rows of the last one need. Both may be out of range."""
        wanted = [last_rows] * len(self.layers)
        for (number, out), *readers in reversed(self._users):
            end = max(reach.end(wanted[k]) for k, reach in readers)
            wanted[number] = -((out.low - end) // out.stride)
        return wanted

    def _bands(self) -> Iterator[_Band]:
        # Bands before the first row let the early layers run ahead, at the pace that they will keep.
        first, height = 0, self._height
        while max(self._wanted(first)) > 0:
            first -= height
        done, bases, ends = [0] * len(self.layers), [0] * len(self._users), [0] * len(self._users)
        for last_rows in range(first + height, self.layers[-1].rows + height, height):
            pairs = zip(self._wanted(last_rows), self.layers, strict=True)
            stops = [min(max(rows, 0), layer.rows) for rows, layer in pairs]
            windows = []
            for number, users in enumerate(self._users):
                lows = [reach.start(done[k]) for k, reach in users if done[k] < self.layers[k].rows]
                highs = [reach.end(stops[k]) for k, reach in users if stops[k] > done[k]]
                base = min(lows) if highs else bases[number]
                end, kept = max([ends[number], *highs]), max(ends[number] - base, 0)
                windows.append(_Window(base - bases[number], kept, max(end - base, 0) - kept))
                bases[number], ends[number] = base, end
            counts = tuple(stop - start for stop, start in zip(stops, done, strict=True))
            yield _Band(tuple(done), counts, tuple(bases), tuple(windows))
            done = stops

    def estimate(self) -> tuple[int, float]:
        """The bytes of the line buffers, and the cycles that bands add, from one band that meets no edge."""
        before, after = self._wanted(0), self._wanted(self._height)
        line_bytes, cycles = 0, 0.0
        for number, layer in enumerate(self.layers):
            step, count = self._steps[number], max(after[number] - before[number], 1)
            each: float = _SUM_CALL_COST + _COLUMN_COST * step.out.shape[-1] if step.depth else _CALL_COST
            width = math.prod(step.out.shape[layer.axis + 1 : -1])
            if isinstance(step, Dot) and count * width % 2:  # a position that is left over takes longer
                each += estimated_cycles(step) / (4 * width * layer.rows)
            if number < len(self._users):
                users, item = self._users[number], step.out.dtype.itemsize
                base = min(reach.start(before[k]) for k, reach in users)
                kept, size = (
                    max(reach.end(rows[k]) for k, reach in users) - base for rows in (before, after)
                )
                line_bytes += min(size * item, step.out.buffer.nbytes)
                for moved in (max(kept, 0), (size - kept) * bool(layer.borders) / 2):
                    each += moved and _CALL_COST + moved * item * _MOVE_COST
            cycles += (-(-layer.rows // count) - 1) * each
        return line_bytes, cycles

    def lead(self, source: Buffer) -> int:
        """About how many bytes before `source` the output must start, so as never to catch up with it."""
        last, lead = self.layers[-1], 0
        for stop in (min(self._height, last.rows), last.rows):
            rows = [*self._wanted(stop)[:-1], stop - self._height]
            lows = [
                reach.start(max(row, 0)) * reach.itemsize if reach.stride > 0 else 0
                for row, layer in zip(rows, self.layers, strict=True)
                for reach in layer.reads
                if reach.buffer is source
            ]
            lead = max(lead, last.out.end(stop) * last.out.itemsize - min(lows))
        return lead

    def steps(self) -> list[Step]:
        """The chain's steps, band by band. Bands that slide the line buffers alike become a loop."""
        bands = list(self._bands())
        lines = [
            allocate(step.out.dtype, [max(window.kept + window.added for window in windows)], Role.MUTABLE)
            for step, *windows in zip(self._steps, *(band.windows for band in bands), strict=False)
        ]
        steps: list[Step] = []
        for _, alike in itertools.groupby(bands, self._pattern):
            first, *others = alike
            counter = Counter(len(others) + 1) if others else None
            body = list(self._band_steps(first, lines, counter))
            steps += [Repeat(counter, body)] if counter else body
        return [*steps, *self.layers[-1].borders]

    def _pattern(self, band: _Band) -> object:
        places = [
            (band.starts[k] * reach.stride - base) * bool(band.counts[k])
            for users, base in zip(self._users, band.bases, strict=True)
            for k, reach in users
        ]
        return band.counts, band.windows, places

    def _band_steps(self, band: _Band, lines: list[View], counter: Counter | None) -> Iterator[Step]:
        for number, layer in enumerate(self.layers):
            step, start, count = self._steps[number], band.starts[number], band.counts[number]
            if number < len(lines):
                yield from _slide(lines[number], band.windows[number], step, layer.borders)

            def cut(view: View, axis: int = layer.axis, start: int = start, count: int = count) -> View:
                rows = view.slice(axis, start, count)
                if (inner := self._inner.get(view.buffer)) is not None:
                    return rows._replace(buffer=lines[inner].buffer, offset=rows.offset - band.bases[inner])
                if counter and view.strides[axis]:
                    return rows._replace(moves=((counter, count * view.strides[axis]),))
                return rows

            if count:
                yield with_rows(step, cut)


def _slide(line: View, window: _Window, writer: Compute, borders: Sequence[Map]) -> Iterator[Map]:
    dropped, kept, added = window
    if dropped and kept:
        yield Slide(writer.origin, line.slice(0, 0, kept), load(line.slice(0, dropped, kept)))
    if borders and added:
        yield Map(borders[0].origin, line.slice(0, kept, added), borders[0].value)
