"""A PAL that moves every float sum up or down at random, by somewhat more than rounding could.

It rewrites each program: before a sum comes a second one, of its terms' magnitudes, and the first is then
moved by a few units in the last place of that. The directions are one more input, drawn anew for each call.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from circlet.errors import Origin
from circlet.limits import Limits
from circlet.pal.formula import Kind, rewrite, select, to_float, value_of
from circlet.pal.interface import Arrays, Compiler, Executable, Pal
from circlet.pal.ir.intervals import ANY
from circlet.pal.ir.operations import Op
from circlet.pal.ir.program import (
    Compute,
    Map,
    Product,
    Program,
    Reduce,
    Repeat,
    Step,
    all_steps,
    blocks_of,
    with_blocks,
)
from circlet.pal.ir.recorder import accumulator
from circlet.pal.ir.views import Array, Counter, Role, View, allocate, constant
from circlet.pal.reference import ReferencePal

_JITTER_ULPS = 4
"""How far a sum is moved, in units in the last place of the sum of its terms' magnitudes."""
_FLOATS = (Kind.FLOAT32, Kind.FLOAT64)
_WORTH_COMPILING = 10**8
"""The operations in a program from which compiling it takes less time than a few runs on NumPy."""
_SIGN_STRIDES = (1, 37, 61, 103, 149, 211, 251, 307)
"""The stride in the table of signs for each axis of a step, last first. Neighbours share no entry."""


class JitteredPal(Pal):
    """A PAL with jittered sums. It runs on NumPy, or compiles a large program if the PAL `like` would."""

    def __init__(self, like: str | Pal) -> None:
        self._like = like
        self.draw_signs: Callable[[int], Array] = np.ones
        """Gives a call its directions, each 1 or -1. Larger numbers make the jitter larger."""

    def compiler(self, threads: int, limits: Limits) -> Compiler:
        def executable(program: Program) -> Executable:
            work = sum(step.operations for step in all_steps(program.steps) if isinstance(step, Compute))
            pal = self._for_large_programs() if work >= _WORTH_COMPILING else ReferencePal()
            jittered = _Rewriter().jittered(program)
            return _Jittered(program, pal.compiler(threads, limits)(jittered), jittered.inputs[-1].size, self)

        return executable

    def _for_large_programs(self) -> Pal:
        from circlet.pal.native import NativePal

        if isinstance(self._like, NativePal):
            return NativePal(self._like.target)
        return NativePal() if self._like == "native" else ReferencePal()


class _Jittered(Executable):
    def __init__(self, program: Program, inner: Executable, signs: int, pal: JitteredPal) -> None:
        super().__init__(program)
        self._inner, self._signs, self._pal = inner, signs, pal

    def run(self, inputs: Arrays) -> Arrays:
        return self._inner.run((*inputs, self._pal.draw_signs(self._signs).astype(np.float32)))

    def profile(self, inputs: Arrays) -> dict[Origin, float]:
        return self._inner.profile((*inputs, np.ones(self._signs, np.float32)))

    @property
    def iterations(self) -> int:
        return self._inner.iterations


class _Rewriter:
    def __init__(self) -> None:
        self._signs, self._used = allocate(np.float32, [1], Role.INPUT), 1

    def jittered(self, program: Program) -> Program:
        steps = self._block(program.steps, ())
        self._signs.buffer.nbytes = 4 * self._used
        return replace(program, steps=steps, inputs=(*program.inputs, self._signs.strided([self._used], [1])))

    def _block(self, steps: Sequence[Step], counters: tuple[Counter, ...]) -> list[Step]:
        changed: list[Step] = []
        for step in steps:
            if isinstance(step, Compute):
                changed += self._step(step, counters)
            else:
                inner = (*counters, step.counter) if isinstance(step, Repeat) else counters
                changed.append(with_blocks(step, [self._block(block, inner) for block in blocks_of(step)]))
        return changed

    def _step(self, step: Compute, counters: tuple[Counter, ...]) -> list[Step]:
        before: list[Step] = []
        if isinstance(step, Product) and (kind := Kind.of(step.x.dtype)) in _FLOATS:
            x, weights = (_absolute(factor, step.origin, before) for factor in step.factors)
            of_magnitudes: Compute = replace(step, x=x, weights=weights)
        elif (
            isinstance(step, Reduce)
            and (kind := step.terms.kind) in _FLOATS
            and step.how in ("sum", "product")
        ):
            of_magnitudes = replace(step, terms=abs(step.terms))
        else:
            return [step]
        magnitudes = allocate(kind.value, step.out.shape)
        before.append(replace(of_magnitudes, out=magnitudes, value=accumulator(kind, ANY)))
        size = value_of(magnitudes) * float(_JITTER_ULPS * np.finfo(kind.value).eps)
        move = select(size < math.inf, size * to_float(self._next_signs(step.out.shape, counters), kind), 0.0)
        return [
            *before,
            replace(step, value=rewrite(step.value, lambda total: total + move, only=Op.ACCUMULATOR)),
        ]

    def _next_signs(self, shape: Sequence[int], counters: Sequence[Counter]) -> View:
        """A part of the table that no other step has. Its rows overlap, which keeps the table small."""
        extents = [*(counter.count for counter in counters), *shape]
        strides = [_SIGN_STRIDES[axis % len(_SIGN_STRIDES)] for axis in reversed(range(len(extents)))]
        view = self._signs.strided(extents, strides, self._used)
        self._used += 1 + sum((extent - 1) * stride for extent, stride in zip(extents, strides, strict=True))
        for counter in counters:
            view = view.at(0, counter)
        return view


def _absolute(factor: View, origin: Origin, steps: list[Step]) -> View:
    """The magnitudes of a view's elements. Any step that computes them is added to `steps`."""
    distinct = factor.unbroadcast()
    if factor.is_constant:
        order = np.argsort([-abs(stride) for stride in distinct.strides], kind="stable").tolist()
        stored = constant(np.abs(distinct.transpose(*order).array))
        return stored.transpose(*np.argsort(order).tolist()).broadcast(factor.shape)
    first, last = distinct._replace(moves=()).span()
    if distinct.size <= last - first + 1:
        out = allocate(factor.dtype, distinct.shape)
        steps.append(Map(origin, out, abs(value_of(distinct))))
        return out.broadcast(factor.shape)
    # Overlapping windows, as of a convolution: each element under them is taken once.
    out = allocate(factor.dtype, [last - first + 1])
    steps.append(Map(origin, out, abs(value_of(factor.strided(out.shape, [1], first - factor.offset)))))
    return out.strided(factor.shape, factor.strides, factor.offset - first)
