"""The loops of a routine: over the tiles of its output, and over the depth that it accumulates."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from circlet.pal.compiler.codegen.operands import Index, Lanes, Operands, Point, Position, moved
from circlet.pal.compiler.llvm.builder import IR, const
from circlet.pal.compiler.routine import TILED_AXES, WEIGHTS, Method


class Stretch(NamedTuple):
    """Part of one axis."""

    start: Index
    length: int
    live: IR | None = None
    """At the end of an axis whose extent is an argument: how many of `length` are left, or more."""


class Patch(NamedTuple):
    """One tile of the output, perhaps cut short by an edge."""

    at: Position
    size: Point
    register: tuple[int, int]
    live: IR | None
    column_axis: int

    def lanes(self, points: Sequence[Point | None]) -> Lanes:
        return Lanes(self.at, tuple(points), self.column_axis, self.live)


def even_share(extent: int, most: int) -> int:
    """The longest stretch that makes at most `most` copies of a loop's body, with those for what is left."""
    return max([1, *(size for size in range(1, min(most, extent) + 1) if size + extent % size <= most)])


class Loops:
    def __init__(self, operands: Operands) -> None:
        self.operands, self.builder, self.routine = operands, operands.builder, operands.routine
        self.column_axis = self.routine.kept - 1

    def stretches(
        self, axis: int, size: int, masked: int = 1, carry: list[IR] | None = None, extent: Any = None
    ) -> Iterator[Stretch]:
        """Cover an axis, or its first `extent` positions, with stretches of `size`, then what is left.

        If the extent is an argument, what is left goes `masked` positions at a time.
        """
        builder, extent = self.builder, self.operands.extents[axis] if extent is None else extent
        if isinstance(extent, int):
            whole = extent - extent % size
            if whole == size:
                yield Stretch(Index(), size)
            elif whole:
                yield from (Stretch(Index(index), size) for index in builder.loop(whole, size, carry=carry))
            if whole < extent:
                yield Stretch(Index(None, whole), extent - whole)
            return
        whole = extent
        if size > 1:
            whole = builder.pure("sub", extent, builder.pure("urem", extent, const(builder.index, size)))
        yield from (Stretch(Index(index), size) for index in builder.loop(whole, size, carry=carry))
        if size > 1:
            for index in builder.loop(extent, masked, start=whole, carry=carry):
                live = builder.pure("sub", extent, index) if masked > 1 else None
                yield Stretch(Index(index), masked, live)

    def steps(
        self, at: Position, axis: int, unroll: int, carry: list[IR], extent: Any = None
    ) -> Iterator[Position]:
        """Each position that `stretches` covers, in a loop whose body has `unroll` of them."""
        for start, length, _ in self.stretches(axis, unroll, carry=carry, extent=extent):
            yield from (moved(at, axis, start.plus(step)) for step in range(length))

    def tiles(self, columns: Stretch | None = None) -> Iterator[Patch]:
        """Loops over all the tiles of the output, or over those of some `columns`."""
        order = list(range(self.column_axis))
        if columns is not None:
            return self._tiles(order, {self.column_axis: columns})
        order.insert(self.routine.tile.column_level, self.column_axis)
        return self._tiles(order, {})

    def registers(self, patch: Patch, lanes: int) -> list[Lanes]:
        """Cut a tile into vectors of `lanes` lanes."""
        height, width = patch.register
        planes, rows, columns = patch.size
        corners = itertools.product(range(planes), range(0, rows, height), range(0, columns, width))
        registers = []
        for plane, top, left in corners:
            points = [
                (plane, row, column) if row < rows and column < columns else None
                for row in range(top, top + height)
                for column in range(left, left + width)
            ]
            registers.append(patch.lanes(points + [None] * (lanes - len(points))))
        return registers

    def depths(self, at: Position, axes: Sequence[int], carry: list[IR], budget: int) -> Iterator[Position]:
        """Every position along `axes`, in order. The inner ones unroll, into at most `budget` copies."""
        if not axes:
            yield at
            return
        copies = math.prod(self.routine.extents[axis] or budget + 1 for axis in axes)
        extent, unroll = self.routine.extents[axes[0]], 1
        if extent and copies <= budget:
            unroll = extent
        elif extent and self.routine.tile.unroll and 2 * copies // extent <= budget:
            unroll = even_share(extent, budget * extent // copies)
        for position in self.steps(at, axes[0], unroll, carry):
            yield from self.depths(position, axes[1:], carry, budget)

    def unroll_budget(self, patch: Patch) -> int:
        """The most steps of depth to unroll: fewer at an edge, which is a further copy of the code."""
        tile = self.routine.tile
        edges = sum(length < whole for length, whole in zip(patch.size, tile.size, strict=True))
        return -(-tile.unroll // (1 + edges * edges))

    @property
    def depth_axes(self) -> range:
        return range(self.routine.kept, len(self.routine.extents))

    def _tiles(self, order: Sequence[int], chosen: dict[int, Stretch]) -> Iterator[Patch]:
        tile, first_tiled = self.routine.tile, self.routine.kept - TILED_AXES
        columns = chosen.get(self.column_axis)
        is_edge = tile.edge_rows > 1 and columns is not None and columns.length < tile.size[2]
        if not order:
            starts = [chosen[axis].start for axis in range(self.routine.kept)]
            at = (*starts, *(Index() for _ in self.depth_axes))
            planes, rows, columns = (chosen[first_tiled + i] for i in range(TILED_AXES))
            register = (1, columns.length) if columns.live is not None else tile.register
            if is_edge:
                register = tile.edge_rows, columns.length
            lengths = planes.length, rows.length, columns.length
            yield Patch(at, lengths, register, columns.live, self.column_axis)
            return
        axis = order[0]
        size = tile.size[axis - first_tiled] if axis >= first_tiled else 1
        if is_edge and axis == self.column_axis - 1:
            size = tile.edge_rows
        for stretch in self.stretches(axis, size, self._masked_columns() if axis == self.column_axis else 1):
            yield from self._tiles(order[1:], {**chosen, axis: stretch})

    def _masked_columns(self) -> int:
        """How many leftover columns go together: a masked vector if they are contiguous, or else one."""
        routine = self.routine
        is_contiguous = routine.operands[0].strides[self.column_axis] == 1 and all(
            operand.strides[self.column_axis] in (0, 1)
            or (routine.method is Method.DOT and number == WEIGHTS)
            for number, operand in enumerate(routine.operands)
        )
        return routine.lanes if is_contiguous and self.operands.target.lanes > 1 else 1
