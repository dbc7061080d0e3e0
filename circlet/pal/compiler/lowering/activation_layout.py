"""Stores the inputs of each packed product in the type that its instruction takes.

A temporary changes type where it is: whatever writes it adds the shift, and formulas that read it take
the shift off, both of which fold into constants that are there already. Anything else is copied first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import InputLayout, PackedProduct
from circlet.pal.formula import Value, load, wrap
from circlet.pal.ir.program import Compute, Map, Opaque, Product, Program, Step, all_steps, views_of
from circlet.pal.ir.rewriting import same_as, with_loads
from circlet.pal.ir.views import Buffer, Role, View, allocate


def lay_out_activations(program: Program, options: Options) -> Program:
    homes = _convertible(program.steps)

    def stored(view: View) -> View:
        buffer, layout = homes[view.buffer]
        return view._replace(buffer=buffer, dtype=layout.dtype)

    def read(node: Value) -> Value:
        if node.detail.buffer not in homes:
            return node
        raw = load(stored(node.detail), *node.args)
        shift = homes[node.detail.buffer][1].shift
        return same_as(raw, node + shift) - shift if shift else same_as(raw, node)

    def converted(step: Compute) -> Compute:
        if any(view.buffer in homes for view in step.reads):
            step = with_loads(step, read)
        if step.out.buffer not in homes:
            return step
        shift = homes[step.out.buffer][1].shift
        return replace(step, out=stored(step.out), value=_shifted(wrap(step.value, step.out.dtype), shift))

    def change(step: Compute) -> list[Step]:
        if isinstance(step, PackedProduct) and step.x.buffer in homes:
            step = replace(step, x=stored(step.x))
        elif isinstance(step, PackedProduct) and not step.layout.suits(step.x):
            copy, x = copied_inputs(step)
            return [converted(copy), converted(replace(step, x=x))]
        return [converted(step)]

    return program.transformed(change)


def _shifted(value: Value, shift: int) -> Value:
    return value + shift if shift else value


def _convertible(steps: Sequence[Step]) -> dict[Buffer, tuple[Buffer, InputLayout]]:
    """Each temporary that can change its type in place, with its new buffer and layout."""
    wishes: dict[Buffer, list[tuple[View, InputLayout]]] = {}
    types: dict[Buffer, set[np.dtype[Any]]] = {}
    fixed: set[Buffer] = set()
    for step in all_steps(steps):
        for view in views_of(step):
            types.setdefault(view.buffer, set()).add(view.dtype)
        if isinstance(step, Product):
            fixed.add(step.weights.buffer)
            if isinstance(step, PackedProduct):
                wishes.setdefault(step.x.buffer, []).append((step.x, step.layout))
            else:
                fixed.add(step.x.buffer)
        elif isinstance(step, Opaque):
            fixed.update(view.buffer for view in views_of(step))
    homes = {}
    for buffer, wanted in wishes.items():
        x, layout = wanted[0]
        is_agreed = len({each[:2] for _, each in wanted}) == 1 and len(types[buffer]) == 1
        is_free = buffer.role in (Role.TEMPORARY, Role.MUTABLE) and buffer not in fixed
        if is_agreed and is_free and not all(each.suits(view) for view, each in wanted):
            ends = (view.span()[1] + each.read + 1 for view, each in wanted)
            count = max(buffer.nbytes // x.dtype.itemsize, *ends)
            homes[buffer] = Buffer(buffer.role, count * layout.dtype.itemsize), layout
    return homes


def copied_inputs(step: PackedProduct) -> tuple[Map, View]:
    """A step that copies the range of memory which `x` spans, and `x` in that copy."""
    x, layout = step.x, step.layout
    low, high = x._replace(moves=()).span()
    count = high - low + 1
    copy = allocate(layout.dtype, [count + layout.read])
    source = load(x.strided([count + layout.used], [1], low - x.offset))
    copying = Map(step.origin, copy.slice(0, 0, count + layout.used), _shifted(source, layout.shift))
    return copying, copy.strided(x.shape, x.strides, x.offset - low)
