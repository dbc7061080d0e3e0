"""Depthwise layers on a core that multiplies two pairs of int16 at once.

A word of weights holds two taps of one channel, and their two inputs are packed to match. Where it can, a
pair is a tap and the one below it, so that the neighbouring outputs of a tile share the packed inputs.
Each channel's words lie together, in the order of `tap_pairs`.

With 4-bit weights, a channel's first word has its zero point in each half. Each further word has four pairs,
the first in the lowest nibble of each half.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from circlet.pal.compiler.codegen.emitter import Emitter
from circlet.pal.compiler.codegen.loops import Patch
from circlet.pal.compiler.codegen.operands import Operands
from circlet.pal.compiler.llvm.builder import I32, IR, const
from circlet.pal.compiler.mcu.codes import Codes, smallest_form
from circlet.pal.compiler.mcu.targets.cortex_m import Dsp
from circlet.pal.compiler.mcu.targets.microcontroller import fetch_integer
from circlet.pal.compiler.routine import WEIGHTS, Multiply, X
from circlet.pal.compiler.steps import InputLayout, PairedDepthwise
from circlet.pal.ir.constants import derived, round_up
from circlet.pal.ir.program import Depthwise
from circlet.pal.ir.views import Array

_MOST_TAPS = 25
"""All taps are unrolled, and more would not fit the code cache."""
_PAIRS_OF_NIBBLES = 4
_POINTERS = 4
"""To the inputs, the channel's constants and the output."""

Tap = tuple[int, int]


def tap_pairs(height: int, width: int) -> list[tuple[Tap, ...]]:
    """A window's taps in twos. If their number is odd, the last is alone."""
    above = [((row, column), (row + 1, column)) for row in range(0, height - 1, 2) for column in range(width)]
    last = [(height - 1, column) for column in range(width * (height % 2))]
    return [*above, *(tuple(last[start : start + 2]) for start in range(0, len(last), 2))]


def can_pair(step: Depthwise) -> bool:
    is_small = len(step.depth) == 2 and 1 < step.depth[0] * step.depth[1] <= _MOST_TAPS
    return is_small and step.weights.is_constant and step.x.dtype.itemsize <= 2


def paired(step: Depthwise) -> PairedDepthwise:
    weights, pairs = step.weights, tap_pairs(*step.depth)

    form = smallest_form(weights.array.reshape(-1, weights.shape[-1]).T.astype(np.int16))
    codes = form if isinstance(form, Codes) and form.has_nibbles else None

    def arrange() -> Array:
        taps = weights.array if codes is None else codes.codes.T.reshape(weights.shape)
        count = len(pairs) if codes is None else round_up(len(pairs), _PAIRS_OF_NIBBLES)
        halves = np.zeros((weights.shape[-1], 2 * count), np.int16)
        for position, tap in enumerate(itertools.chain(*pairs)):
            halves[:, position] = taps[tap]
        if codes is None:
            return halves.view(np.int32)
        fours = halves.view(np.int32).reshape(len(halves), -1, _PAIRS_OF_NIBBLES)
        zero_points = np.resize(codes.zero_points, len(halves)).repeat(2).view(np.int32)
        words = np.bitwise_or.reduce(fours << np.arange(0, 16, 4, dtype=np.int32), axis=-1)
        return np.column_stack([zero_points, words])

    words = derived(weights, "paired", arrange).at(1, 0).broadcast(weights.shape)
    multiply = Multiply.PAIR if codes is None else Multiply.NIBBLES
    layout = InputLayout(step.x.dtype, shift=0, used=0, read=0)
    return PairedDepthwise(step.origin, step.out, step.value, step.x, words, multiply, layout)


class _Product(NamedTuple):
    """One multiply-add of a tile."""

    inputs: tuple[int, ...]
    """The offsets of its one or two inputs."""
    word: int
    output: int

    @property
    def loads(self) -> list[tuple[int, int]]:
        """Each as an operand and an offset."""
        return [(WEIGHTS, self.word), *((X, offset) for offset in self.inputs)]


class PairedDepthwiseEmitter(Emitter):
    target: Dsp

    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.bias = self.bias or self.formulas.take_bias()  # these nibbles need no correction

    def tile(self, patch: Patch) -> None:
        builder, registers = self.builder, self.loops.registers(patch, 1)
        starts = {operand: self.operands.address(operand, patch.at) for operand in (X, WEIGHTS)}
        totals = [self.vectors.lane(self.start(lanes), 0) for lanes in registers]
        values: dict[Hashable, IR] = {}
        products = self._products([lanes.points[0] or () for lanes in registers])
        for product, batch in zip(products, _load_batches(products, self.target.free_registers), strict=True):
            values |= {load: self._load(load[0], starts[load[0]], load[1]) for load in batch}
            if len(batch) > 1:
                builder.touch([values[load] for load in batch])
            weights, *inputs = (values[load] for load in product.loads)
            totals[product.output] = self.target.add_taps(builder, totals[product.output], inputs, weights)
        self.formulas.load_together(self.formulas.value, registers)
        for lanes, total in zip(registers, totals, strict=True):
            self.formulas.store([(lanes, self.operands.assemble(I32, [total]))])

    def _products(self, points: Sequence[Sequence[int]]) -> list[_Product]:
        """A row of pairs at a time, and within that from left to right, so that few values are alive."""
        kept, (height, width) = self.routine.kept, self.routine.extents[-2:]
        assert height is not None
        assert width is not None
        strides = self.operands.strides[X][kept - len(points[0]) :]
        found = [
            (pair[0][0], _Product(tuple(int(np.dot((*point, *tap), strides)) for tap in pair), word, output))
            for word, pair in enumerate(tap_pairs(height, width))
            for output, point in enumerate(points)
        ]
        return [product for _, product in sorted(found, key=lambda each: (each[0], each[1].inputs[-1]))]

    def _load(self, operand: int, start: IR, offset: int) -> IR:
        if operand == WEIGHTS and self.routine.multiply is Multiply.NIBBLES:
            return self._pair_of_nibbles(start, offset)
        return fetch_integer(self.builder, start, np.dtype(self.routine.operands[operand].dtype), offset)

    def _pair_of_nibbles(self, start: IR, pair: int) -> IR:
        builder, (word, place) = self.builder, divmod(pair, _PAIRS_OF_NIBBLES)
        zero_points, four = (builder.fetch(builder.advance(start, I32, i), I32, 4) for i in (0, 1 + word))
        codes = builder.pure(
            "and_", builder.pure("lshr", four, const(I32, 4 * place)), const(I32, 0x000F_000F)
        )
        return builder.intrinsic("llvm.arm.qsub16", I32, codes, zero_points)


def _load_batches(products: Sequence[_Product], registers: int) -> list[list[tuple[int, int]]]:
    """What to load before each product. Adjacent loads are quicker, so each goes as early as it can."""
    uses: dict[Hashable, list[int]] = defaultdict(list)
    for time, product in enumerate(products):
        is_packed = ("pair", product.inputs) in uses
        for load in product.loads[: 1 if is_packed else None]:
            uses[load].append(time)
        if len(product.inputs) == 2:  # at first it takes over the register of an input
            uses["pair", product.inputs] += [time] if is_packed else [time + 1, time]
        uses["sum", product.output] += [time, len(products)]
    alive = [sum(each[0] <= time <= each[-1] for each in uses.values()) for time in range(len(products))]
    batches: list[list[tuple[int, int]]] = [[] for _ in products]
    start, done = 0, set()
    for time, product in enumerate(products):
        new = [load for load in product.loads if load not in done]
        if new and max(alive[start:time], default=0) + len(new) > registers - _POINTERS:
            start = time
        for earlier in range(start, time):
            alive[earlier] += len(new)
        batches[start] += new
        done.update(new)
    return batches
