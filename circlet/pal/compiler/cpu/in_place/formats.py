"""Reads a step of one column's weights as a file stores them, as vectors that are ready to multiply."""

from __future__ import annotations

from circlet.pal.compiler.codegen.nibbles import shifted_nibbles
from circlet.pal.compiler.codegen.operands import Operands, Position, moved
from circlet.pal.compiler.llvm.builder import F16, F32, I8, I16, I32, IR, const, const_lanes, vector
from circlet.pal.compiler.routine import SCALES, SEGMENT_WORDS, WEIGHTS, ZERO_POINTS, Multiply
from circlet.pal.ir.coding import NIBBLE_RANGES


class StoredWeights:
    """Loads weights a step at a time: `Storage.words` vectors, or for 4-bit pairs twice as many."""

    def __init__(self, operands: Operands) -> None:
        routine = operands.routine
        assert routine.multiply is not None
        assert routine.storage is not None
        self._operands, self._builder, self._vectors = operands, operands.builder, operands.vectors
        self._storage, self._multiply, self._lanes = routine.storage, routine.multiply, routine.lanes
        self.per_vector = routine.lanes * routine.multiply.group
        self.per_step = self.per_vector * routine.storage.words
        self.parts = routine.storage.words * (2 if routine.storage.format in NIBBLE_RANGES else 1)
        self.scales_sums = routine.multiply is not Multiply.FLOAT and routine.storage.block > 0

    def step(self, at: Position, length: int) -> list[IR]:
        """The `parts` for `length` elements, and zeros beyond. With `scales_sums`, then each lane's scale."""
        if self._multiply is Multiply.FLOAT:
            return self._floats(at, length)
        words = [self._words(at, start, length) for start in range(0, self.per_step, self.per_vector)]
        words = self._vectors.deal_all(words, span=SEGMENT_WORDS)  # so that a lane sums within one block
        parts = [half for word in words for half in self._halves(word)]
        return [*parts, self._lane_scales(at, length)] if self.scales_sums else parts

    def _read(self, operand: int, at: Position, length: int, lanes: int, start: int = 0) -> IR:
        """`length` elements, and then zeros."""
        kind = vector(self._operands.types[operand], length)
        elements = self._builder.read(self._operands.address(operand, at, start), kind)
        return self._vectors.shuffle(elements, [min(lane, length) for lane in range(lanes)], const(kind, 0))

    def _words(self, at: Position, start: int, length: int) -> IR:
        if start >= length:
            return const(vector(I32, self._lanes), 0)
        codes = self._read(WEIGHTS, at, min(length - start, self.per_vector), self.per_vector, start)
        if self._multiply is Multiply.PAIR:
            codes = self._vectors.resize(codes, I16, signed=self._storage.format != "uint4")
        return self._vectors.cast(codes, I32)

    def _halves(self, words: IR) -> list[IR]:
        builder, format = self._builder, self._storage.format
        if format not in NIBBLE_RANGES:
            return [words]
        lane = I8 if self._multiply is Multiply.QUAD else I16
        if format == "int4":
            return shifted_nibbles(self._vectors, words, lane)
        pairs = self._vectors.cast(words, lane)
        return [builder.pure(op, pairs, const(pairs.type, by)) for op, by in (("and_", 15), ("lshr", 4))]

    def _lane_scales(self, at: Position, length: int) -> IR:
        block, words, lanes = self._storage.block, self._storage.words, self._lanes
        scales = self._numbers(SCALES, at, -(-length // block))
        firsts = [
            source * self.per_vector + (segment + word) * self._multiply.group
            for segment in range(0, lanes, SEGMENT_WORDS)
            for source in range(words)
            for word in range(0, SEGMENT_WORDS, words)
        ]
        return self._vectors.shuffle(scales, [first // block for first in firsts])

    def _floats(self, at: Position, length: int) -> list[IR]:
        builder, vectors, format = self._builder, self._vectors, self._storage.format
        if format == "float24":
            return [self._from_float24(at, length)]
        codes = self._read(WEIGHTS, at, length, self._lanes)
        if format == "float32":
            return [codes]
        if format == "float16":
            return [self._from_float16(codes)]
        codes = vectors.resize(codes, I32, signed=format == "int8")
        if format == "bfloat16":
            return [vectors.cast(builder.pure("shl", codes, const(codes.type, 16)), F32)]
        if format not in NIBBLE_RANGES:
            return [self._real(codes, at)]
        halves, target = (codes, builder.pure("lshr", codes, const(codes.type, 4))), self._operands.target
        if self._lanes == 16 and target.table_types:
            # The sixteen weights that a code can stand for fill one register.
            table = vectors.cast(self._real(self._nibbles(const_lanes(I32, tuple(range(16)))), at), I32)
            return [vectors.cast(target.look_up(vectors, [table] * 2, half), F32) for half in halves]
        return [self._real(self._nibbles(half), at) for half in halves]

    def _nibbles(self, lanes: IR) -> IR:
        """The code in the low bits of each lane."""
        codes = self._builder.pure("and_", lanes, const(lanes.type, 15))
        if self._storage.format == "uint4":
            return codes
        sign = const(lanes.type, 8)
        return self._builder.pure("sub", self._builder.pure("xor", codes, sign), sign)

    def _real(self, codes: IR, at: Position) -> IR:
        def number(operand: int) -> IR:
            return self._vectors.shuffle(self._numbers(operand, at, 1), [0] * self._lanes)

        real = self._builder.pure("sitofp", codes, vector(F32, self._lanes))
        if self._storage.has_zero_points:
            real = self._builder.pure("fsub", real, number(ZERO_POINTS))
        return self._builder.pure("fmul", real, number(SCALES))

    def _numbers(self, operand: int, at: Position, count: int) -> IR:
        """The scales or zero points of `count` blocks."""
        at = moved(at, len(at) - 1, at[-1].over(self._builder, self._storage.block))
        numbers = self._read(operand, at, count, self._lanes)
        return numbers if self._operands.types[operand] is F32 else self._from_float16(numbers)

    def _from_float24(self, at: Position, length: int) -> IR:
        """Widens 3-byte floats. It loads past the last, because whole vectors shuffle far better."""
        size = 4 * self._lanes
        triples, zero = self._read(WEIGHTS, at, size, size), const(vector(I8, size), 0)
        picks = [size if i % 4 == 0 or i >= 4 * length else i - 1 - i // 4 for i in range(size)]
        return self._vectors.cast(self._vectors.shuffle(triples, picks, zero), F32)

    def _from_float16(self, stored: IR) -> IR:
        halves = self._builder.pure("bitcast", stored, vector(F16, self._lanes))
        return self._builder.pure("fpext", halves, vector(F32, self._lanes))
