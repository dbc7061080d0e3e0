"""Interleaves an epilogue's per-channel constants into one table, so that one register points to them all.

A scalar core has no registers to spare for a pointer each to the biases, the multipliers and the shifts.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from circlet.pal.compiler.mcu.rows import with_other_views
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.steps import PairedDepthwise
from circlet.pal.formula import Kind, Value, walk
from circlet.pal.ir.program import Compute, Program
from circlet.pal.ir.views import Array, constant


def interleave_constants(program: Program, options: Options) -> Program:
    def interleave(step: Compute) -> list[Compute]:
        loads = {node.detail: node for node in walk([step.value]) if _is_per_channel(node)}
        words = _weight_words(step)
        if not step.depth or len(loads) + len(words) < 2:
            return [step]
        columns = [*words, *(node.known.ravel() for node in loads.values())]
        table = constant(np.stack(columns, -1).astype(np.int32))
        moved = {view: table.at(1, number) for number, view in enumerate(loads, len(words))}
        if isinstance(step, PairedDepthwise):
            step = replace(step, weights=table.at(1, 0).broadcast(step.weights.shape))
        return [replace(step, value=with_other_views(step.value, lambda view: moved.get(view, view)))]

    return program if options.target.has_vectors else program.transformed(interleave)


def _weight_words(step: Compute) -> list[Array]:
    """A depthwise step's own table, by column, which then leads the joint one."""
    if not isinstance(step, PairedDepthwise):
        return []
    channels, count = step.weights.shape[-1], step.weights.buffer.nbytes // 4
    return list(step.weights.strided((count // channels, channels), (1, count // channels)).array)


def _is_per_channel(node: Value) -> bool:
    """Whether it loads int32 constants that vary along the last axis alone."""
    if not node.is_known or node.kind is not Kind.INT or not node.fits(np.int32):
        return False
    return node.known.size > 1 and node.known.size == node.known.shape[-1]
