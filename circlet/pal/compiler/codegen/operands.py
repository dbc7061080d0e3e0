"""Loads and stores of a routine's operands.

The lanes of a vector may stand for any positions of a tile. Their addresses are sorted into
contiguous runs, and a shuffle goes between runs and lanes. That one rule covers broadcasts,
narrow rows, strides and transposes, and it never touches a byte beyond the operand's own span.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from circlet.pal.compiler.codegen.convention import Convention
from circlet.pal.compiler.llvm.builder import (
    F32,
    F64,
    I1,
    I32,
    I64,
    IR,
    SCALARS,
    VOID,
    Builder,
    Type,
    bits,
    const,
    const_lanes,
    poison,
    suffix,
    vector,
)
from circlet.pal.compiler.llvm.vectors import Vectors, power_of_two_from
from circlet.pal.compiler.routine import TILED_AXES, Number, Routine
from circlet.pal.compiler.target import Target

Point: TypeAlias = tuple[int, int, int]


class Index(NamedTuple):
    """A position along an axis: a loop variable, if any, plus a constant."""

    variable: IR | None = None
    constant: int = 0

    def plus(self, count: int) -> Index:
        return Index(self.variable, self.constant + count)

    def add(self, builder: Builder, other: Index) -> Index:
        if self.variable is None or other.variable is None:
            return other.plus(self.constant) if self.variable is None else self.plus(other.constant)
        return Index(builder.pure("add", self.variable, other.variable), self.constant + other.constant)

    def times(self, builder: Builder, factor: int) -> Index:
        if self.variable is None:
            return Index(None, self.constant * factor)
        return Index(builder.pure("mul", self.variable, const(builder.index, factor)), self.constant * factor)

    def over(self, builder: Builder, divisor: int) -> Index:
        """Rounded down."""
        if self.variable is None:
            return Index(None, self.constant // divisor)
        whole = builder.pure("add", self.variable, const(builder.index, self.constant))
        return Index(builder.pure("udiv", whole, const(builder.index, divisor)))

    def modulo(self, builder: Builder, divisor: int) -> Index:
        return self.add(builder, self.over(builder, divisor).times(builder, -divisor))

    def address_in(self, builder: Builder, array: IR, kind: Type) -> IR:
        """The address of the element at this index."""
        start = array if self.variable is None else builder.advance(array, kind, self.variable)
        return builder.advance(start, kind, self.constant)


Position: TypeAlias = tuple[Index, ...]


def moved(at: Position, axis: int, index: Index) -> Position:
    return (*at[:axis], index, *at[axis + 1 :])


class Lanes(NamedTuple):
    """The positions that the lanes of a vector stand for."""

    at: Position
    points: tuple[Point | None, ...]
    """Steps from `at` along the three axes that end with `last_axis`; None for an unused lane."""
    last_axis: int
    live: IR | None = None
    """Where an extent is an argument: how many leading lanes are in use, at least one."""

    def first(self) -> Lanes:
        return Lanes(self.at, self.points[:1], self.last_axis)


def row_points(first: int, lanes: int, end: int) -> tuple[Point | None, ...]:
    """The points of a vector that lies along one row from column `first`. Those from `end` on are unused."""
    return tuple((0, 0, column) if column < end else None for column in range(first, first + lanes))


class _Run(NamedTuple):
    steps: Point
    """Along the axes whose stride is an argument."""
    start: int
    length: int


@lru_cache(4096)
def _find_runs(
    points: tuple[Point | None, ...], strides: tuple[Number, ...], gapless_from: int
) -> tuple[list[_Run], list[tuple[int, int] | None]]:
    """The runs, and each lane's run and place in it. Pieces under `gapless_from` long may span gaps."""
    a, b, c = (stride or 0 for stride in strides)
    x, y, z = (int(stride is None) for stride in strides)
    places = [p and ((p[0] * x, p[1] * y, p[2] * z), p[0] * a + p[1] * b + p[2] * c) for p in points]
    starts: list[tuple[Point, int]] = []
    lengths: list[int] = []
    found: dict[object, tuple[int, int]] = {}
    piece = 0
    for steps, offset in sorted(set(filter(None, places))):
        gap = offset - starts[-1][1] - lengths[-1] if starts and starts[-1][0] == steps else None
        if gap is not None and (gap == 0 or (piece < gapless_from and gap <= 3 * piece)):
            lengths[-1] += gap + 1
        else:
            starts.append((steps, offset))
            lengths.append(1)
        piece = piece + 1 if gap == 0 else 1
        found[steps, offset] = len(starts) - 1, lengths[-1] - 1
    runs = [_Run(*start, length) for start, length in zip(starts, lengths, strict=True)]
    return runs, [found.get(place) for place in places]


def storage_type(dtype: str) -> Type:
    return {"float32": F32, "float64": F64}.get(dtype) or SCALARS[f"i{np.dtype(dtype).itemsize * 8}"]


class Operands:
    """Reads a call's arguments, and from them reaches its operands."""

    def __init__(self, routine: Routine, target: Target, convention: Convention) -> None:
        self.routine, self.target, self.convention = routine, target, convention
        self.builder, self.vectors = convention.builder, Vectors(convention.builder)
        self.types = [storage_type(operand.dtype) for operand in routine.operands]
        self.bases = [convention.operand(number) for number in range(len(routine.operands))]
        arguments = map(convention.argument, itertools.count())
        filled = routine.with_numbers([next(arguments) if n is None else n for n in routine.numbers])
        self.extents: Sequence[IR | int] = filled.extents
        self.strides: list[Sequence[IR | int]] = [operand.strides for operand in filled.operands]

    def address(self, operand: int, at: Position, shift: int = 0) -> IR:
        builder, pointer, scalar = self.builder, self.bases[operand], self.types[operand]
        terms = []
        for index, stride in zip(at, self.strides[operand], strict=True):
            if isinstance(stride, int):
                shift += index.constant * stride
            elif index.constant:
                terms.append((const(builder.index, index.constant), stride))
            if stride != 0 and index.variable is not None:
                terms.append((index.variable, stride))
        for count, stride in sorted(terms, key=lambda term: getattr(term[0], "level", 0)):
            pointer = builder.advance_by(pointer, scalar, count, stride)
        return builder.advance(pointer, scalar, shift)

    def at_point(self, at: Position, point: Point) -> Position:
        """The position of a `point` in the tile that starts `at`."""
        for axis, steps in enumerate(point, self.routine.kept - TILED_AXES):
            at = moved(at, axis, at[axis].plus(steps))
        return at

    def prefetch(self, operand: int, at: Position, shift: int = 0, is_soon: bool = False) -> None:
        """Ask for a line in the outer caches, or the first if `is_soon`. It may lie beyond the operand."""
        for_reading, locality, of_data = (const(I32, flag) for flag in (0, 3 if is_soon else 1, 1))
        self.builder.call(
            "llvm.prefetch.p0", VOID, self.address(operand, at, shift), for_reading, locality, of_data
        )

    def is_uniform(self, operand: int, lanes: Lanes) -> bool:
        runs, _ = self._runs(operand, lanes, 0)
        return len(runs) == 1 and runs[0].length == 1

    def load(self, operand: int, lanes: Lanes, offset: IR | None = None, pinned: bool = False) -> IR:
        """The elements at `lanes`, all moved by the one number `offset`."""
        vectors, scalar = self.vectors, self.types[operand]
        runs, places = self._runs(operand, lanes, 128 // bits(scalar))
        pointers = [self._run_address(operand, lanes, run, offset) for run in runs]
        longest = max(run.length for run in runs)
        if longest == 1 and len(runs) == 1:
            return vectors.splat(self.builder.read(pointers[0], scalar, pinned), len(places))
        if longest == 1:
            elements = [self.builder.read(pointer, scalar, pinned) for pointer in pointers]
            return self.assemble(scalar, [place and elements[place[0]] for place in places])
        if lanes.live is not None:
            return self._load_masked(pointers[0], scalar, self.used(lanes), pinned)
        size = power_of_two_from(longest)
        pieces = [
            self._load_run(p, scalar, run.length, size, pinned) for p, run in zip(pointers, runs, strict=True)
        ]
        picks = [place and place[0] * size + place[1] for place in places]
        return vectors.shuffle(vectors.join(pieces), picks)

    def gather(self, operand: int, lanes: Lanes, offsets: IR) -> IR:
        """The elements at `lanes`, each moved by its own offset."""
        builder, vectors, scalar = self.builder, self.vectors, self.types[operand]
        runs, places = self._runs(operand, lanes, 0)
        if lanes.live is not None:
            steps = const_lanes(I64, tuple(place and place[1] for place in places))
            offsets = builder.pure("add", vectors.resize(offsets, I64), steps)
            is_used = self.used(lanes)
            offsets = builder.pure("select", is_used, offsets, vectors.shuffle(offsets, [0] * len(places)))
            places = [(0, 0)] * len(places)

        def element(lane: int, run: int, step: int) -> IR:
            start = builder.advance(self._run_address(operand, lanes, runs[run]), scalar, step)
            return builder.read(builder.advance(start, scalar, vectors.lane(offsets, lane)), scalar)

        return self.assemble(scalar, [place and element(lane, *place) for lane, place in enumerate(places)])

    def store(self, operand: int, lanes: Lanes, value: IR, offset: IR | None = None) -> None:
        runs, places = self._runs(operand, lanes, 0)
        lane_of = {place: lane for lane, place in enumerate(places)}
        for number, run in enumerate(runs):
            pointer = self._run_address(operand, lanes, run, offset)
            picks: list[int | None] = [lane_of[number, step] for step in range(run.length)]
            if lanes.live is not None:
                mask = self.used(lanes)
            elif self._wants_mask(run.length):
                picks += [None] * (power_of_two_from(run.length) - run.length)
                mask = _leading(run.length, len(picks))
            else:
                self.builder.write(self.vectors.shuffle(value, picks), pointer)
                continue
            piece = self.vectors.shuffle(value, picks)
            self.builder.call(f"llvm.masked.store.{suffix(piece.type)}.p0", VOID, piece, pointer, mask)

    def used(self, lanes: Lanes) -> IR | None:
        """The mask of the lanes in use, or None if all are."""
        count = len(lanes.points)
        if lanes.live is not None:
            live = self.vectors.splat(self.builder.pure("trunc", lanes.live, I32), count)
            return self.builder.pure("icmp_signed", "<", const_lanes(I32, tuple(range(count))), live)
        if None in lanes.points:
            return const_lanes(I1, tuple(int(point is not None) for point in lanes.points))
        return None

    def only_used(self, lanes: Lanes, value: IR, otherwise: IR) -> IR:
        mask = self.used(lanes)
        return value if mask is None else self.builder.pure("select", mask, value, otherwise)

    def _runs(
        self, operand: int, lanes: Lanes, gapless_from: int
    ) -> tuple[list[_Run], list[tuple[int, int] | None]]:
        strides = self.routine.operands[operand].strides[lanes.last_axis - 2 : lanes.last_axis + 1]
        return _find_runs(lanes.points, strides, gapless_from)

    def _run_address(self, operand: int, lanes: Lanes, run: _Run, offset: IR | None = None) -> IR:
        at = lanes.at
        for axis, step in enumerate(run.steps, lanes.last_axis - 2):
            if step:
                at = moved(at, axis, at[axis].plus(step))
        pointer = self.address(operand, at, run.start)
        return pointer if offset is None else self.builder.advance(pointer, self.types[operand], offset)

    def _wants_mask(self, length: int) -> bool:
        return self.target.has_masks and length != power_of_two_from(length)

    def _load_run(self, pointer: IR, scalar: Type, length: int, size: int, pinned: bool) -> IR:
        if self._wants_mask(length):
            piece = self._load_masked(pointer, scalar, _leading(length, power_of_two_from(length)), pinned)
        else:
            piece = self.builder.read(pointer, vector(scalar, length), pinned)
        return self.vectors.extend(piece, size)

    def _load_masked(self, pointer: IR, scalar: Type, mask: IR, pinned: bool) -> IR:
        kind = vector(scalar, mask.type.count)
        name = f"llvm.masked.load.{suffix(kind)}.p0"
        return self.builder.intrinsic(name, kind, pointer, mask, const(kind, 0), pinned=pinned)

    def assemble(self, scalar: Type, elements: Sequence[IR | None]) -> IR:
        result = poison(vector(scalar, len(elements)))
        for lane, value in enumerate(elements):
            if value is not None:
                result = self.builder.pure("insert_element", result, value, const(I32, lane))
        return result


def _leading(count: int, lanes: int) -> IR:
    return const_lanes(I1, (1,) * count + (0,) * (lanes - count))
