"""Matrix products that skip weights of zero. `sparse` describes the table that lists the others."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial, reduce

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.operands import Index, Lanes, Operands, Position, moved, row_points
from circlet.pal.compiler.llvm.builder import F32, I1, I8, I32, I64, IR, const, suffix, vector
from circlet.pal.compiler.routine import SEGMENT_WORDS, WEIGHTS, X

_TABLE = 3
"""Its position among the operands."""


class SparseDotEmitter(Emitter):
    """Emits a `SparseDot`, a block of rows at a time.

    Inputs are transposed onto the stack, where each depth has a few vectors whose lanes are the block's rows.
    The sums lie likewise, and are transposed back for the epilogue. A skipped zero would have turned an
    infinity into NaN, so a block with an input that is not finite takes the dense sum after all.
    """

    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        assert self.routine.sparsity is not None
        self._sparsity, self._lanes = self.routine.sparsity, self.routine.lanes
        self._kind, self._axis = vector(F32, self._lanes), self.loops.column_axis
        self._columns, self._depth = operands.extents[self._axis :]
        self._row_extents = [_as_index(extent) for extent in operands.extents[: self._axis]]
        self._rows = reduce(partial(self.builder.pure, "mul"), self._row_extents)
        self._places = self._sparsity.sum_places(self._columns, self._lanes)
        self._inputs, self._sums = (
            self.builder.reserve(self._kind, count * self._sparsity.vectors)
            for count in (self._sparsity.piece, self._places)
        )

    def emit(self) -> None:
        builder, (vectors, piece, _), zero = self.builder, self._sparsity, const(self._kind, 0)
        for position in builder.loop((self._places - 1) * vectors, start=self._columns * vectors):
            builder.write(zero, builder.advance(self._sums, self._kind, position))
        for block in builder.loop(self._rows, vectors * self._lanes):
            carry = [self.operands.bases[_TABLE], zero]
            for start in builder.loop(self._depth, piece, carry=carry):
                input_sum = self._transpose_inputs(block, self._at_most(start, self._depth - piece), carry[1])
                carry[:] = self._accumulate(carry[0]), input_sum
            is_nan = builder.pure("fcmp_unordered", "!=", builder.pure("fsub", carry[1], carry[1]), zero)
            self._finish(block, builder.intrinsic(f"llvm.vector.reduce.or.{suffix(is_nan.type)}", I1, is_nan))

    def _transpose_inputs(self, block: IR, first_depth: IR, input_sum: IR) -> IR:
        """Fills the inputs of a piece. Gives `input_sum` plus them all, finite only if they are."""
        builder, lanes, piece, carry = self.builder, self._lanes, self._sparsity.piece, [input_sum]
        for number in builder.loop(self._sparsity.vectors, carry=carry):
            first_row = Index(number).times(builder, lanes).add(builder, Index(block)).variable
            last_row = builder.pure("sub", self._rows, const(I64, 1))
            rows = (builder.pure("add", first_row, const(I64, i)) for i in range(lanes))
            positions = (self._position(self._at_most(row, last_row)) for row in rows)
            starts = [self.operands.address(X, (*at[:-1], Index(first_depth))) for at in positions]
            for start in builder.loop(piece, lanes, carry=carry):
                depth = self._at_most(start, piece - lanes)
                square = [builder.read(builder.advance(row, F32, depth), self._kind, True) for row in starts]
                carry[0] = builder.pure("fadd", carry[0], reduce(partial(builder.pure, "fadd"), square))
                for i, value in enumerate(self._transposed(square)):
                    builder.write(value, self._place(self._inputs, Index(depth, i), number))
        return carry[0]

    def _accumulate(self, table: IR) -> IR:
        """Adds the products of one piece to the sums, and gives the rest of the table."""
        builder, (vectors, _, group), cursor = self.builder, self._sparsity, [table]

        def places(scratch: IR, words: IR, position: int) -> list[IR]:
            offset = builder.pure("zext", builder.read(builder.advance(words, I32, position), I32), I64)
            first = builder.advance(scratch, I8, offset)
            return [builder.advance(first, self._kind, i) for i in range(vectors)]

        for _ in builder.loop(self._columns, group, carry=cursor):
            head, entries = cursor[0], builder.advance(cursor[0], I32, 1 + 2 * group)
            steps = builder.pure("zext", builder.read(head, I32), I64)
            words = builder.pure("mul", steps, const(I64, 2 * group))
            sums = [self._read(at) for i in range(group) for at in places(self._sums, head, 1 + i)]
            for position in builder.loop(words, 2 * group, carry=sums):
                step = builder.advance(entries, I32, position)
                for column in range(group):
                    weight = builder.read(builder.advance(step, I32, 2 * column + 1), F32)
                    weights = self.vectors.splat(weight, self._lanes)
                    for i, at in enumerate(places(self._inputs, step, 2 * column), column * vectors):
                        sums[i] = self.multiply_add(sums[i], self._read(at), weights)
            targets = (at for i in range(group) for at in places(self._sums, head, 1 + group + i))
            for total, at in zip(sums, targets, strict=True):
                builder.write(total, at)
            cursor[0] = builder.advance(entries, I32, words)
        return cursor[0]

    def _finish(self, block: IR, needs_dense: IR) -> None:
        builder, lanes = self.builder, self._lanes
        for number in builder.loop(self._sparsity.vectors):
            for column in builder.loop(self._columns, lanes):
                places = [self._place(self._sums, Index(column, i), number) for i in range(lanes)]
                for value, at in zip(self._transposed(list(map(self._read, places))), places, strict=True):
                    builder.write(value, at)
            with builder.when(needs_dense):
                for outputs, place in self._outputs(block, number):
                    total = [const(self._kind, 0)]
                    for at in self.loops.depths(outputs.at, self.loops.depth_axes, total, 1):
                        factors = (self.operands.load(each, outputs._replace(at=at)) for each in (X, WEIGHTS))
                        total[0] = self.multiply_add(total[0], *factors)
                    builder.write(total[0], place)
            for outputs, place in self._outputs(block, number):
                self.formulas.store([(outputs, self._read(place))])

    def _outputs(self, block: IR, number: IR) -> Iterator[tuple[Lanes, IR]]:
        """Each vector of columns, for the rows that are the lanes of the block's vector `number`."""
        builder, lanes = self.builder, self._lanes
        first = builder.pure("add", block, builder.pure("mul", number, const(I64, lanes)))
        for lane in builder.loop(self._at_most(builder.pure("sub", self._rows, first), lanes)):
            at = self._position(builder.pure("add", first, lane))
            for columns in self.loops.stretches(self._axis, lanes):
                points = row_points(0, lanes, columns.length)
                place = self._place(self._sums, columns.start.add(builder, Index(lane)), number)
                yield Lanes(moved(at, self._axis, columns.start), points, self._axis), place

    def _position(self, row: IR) -> Position:
        """The position of a row's first column and depth, where rows are counted over all their axes."""
        at = [Index(), Index()]
        for extent in reversed(self._row_extents[1:]):
            at.insert(0, Index(self.builder.pure("urem", row, extent)))
            row = self.builder.pure("udiv", row, extent)
        return (Index(row), *at)

    def _place(self, scratch: IR, index: Index, number: IR) -> IR:
        """Where the vector `number` of a depth or a column lies."""
        start = index.times(self.builder, self._sparsity.vectors).add(self.builder, Index(number))
        return start.address_in(self.builder, scratch, self._kind)

    def _read(self, place: IR) -> IR:
        """A load from the stack, which is never moved or shared, since what lies there changes."""
        return self.builder.effect("load", place, typ=self._kind)

    def _at_most(self, index: IR, most: IR | int) -> IR:
        return self.builder.intrinsic("llvm.smin.i64", I64, index, _as_index(most))

    def _transposed(self, square: Sequence[IR]) -> list[IR]:
        """Transposes within each segment of the vectors, where shuffles are cheapest, and then among them."""
        size, deal = SEGMENT_WORDS, self.vectors.deal_all
        inner = [deal(list(square[i : i + size]), 1, size) for i in range(0, len(square), size)]
        outer = [deal(list(alike), size) for alike in zip(*inner, strict=True)]
        return list(itertools.chain.from_iterable(zip(*outer, strict=True)))


def _as_index(number: IR | int) -> IR:
    return const(I64, number) if isinstance(number, int) else number
