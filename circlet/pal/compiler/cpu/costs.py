"""Rough costs, for deciding about threads, pauses and limits. Nothing here changes a result."""

from __future__ import annotations

import math
from collections.abc import Sequence

from circlet.pal.compiler.assembly import Call, Callback, Choice, Command, CountedLoop, OpenLoop, Parallel
from circlet.pal.compiler.routine import Method, Routine
from circlet.pal.ir.extents import maximum
from circlet.pal.ir.operations import C_LIBRARY

_CALL_CYCLES = 10
_LIBRARY_CYCLES = 50
_CALLBACK_CYCLES = 10_000
_OPEN_LOOP_CYCLES = 20_000
"""The assumed cost of a loop whose iterations cannot be counted beforehand."""
_INSTRUCTIONS_PER_CYCLE = 3
_PRODUCT_INSTRUCTIONS = {
    Method.DOT: 1.5,
    Method.STORED_DOT: 3,
    Method.SPARSE_DOT: 1,
    Method.DEPTHWISE: 2,
    Method.TRANSFORM: 1,
}
"""For each multiply-add instruction: itself, and its share of the loads and shuffles.

A transform is rated high, so that it is shared out with the dot between them and stays in each core's cache.
"""


def routine_cycles(routine: Routine, extents: Sequence[int]) -> int:
    outputs, terms = math.prod(extents[: routine.kept]), math.prod(extents)
    per_output = len(routine.value) + 2  # with its address and its store
    per_term = _PRODUCT_INSTRUCTIONS.get(routine.method, len(routine.inner)) * routine.split_k
    library = sum(node.op in C_LIBRARY for node in routine.value) * _LIBRARY_CYCLES * outputs
    half_instructions = 2 * outputs * per_output + terms * int(2 * per_term)  # extents may be symbolic
    return _CALL_CYCLES + library + half_instructions // (2 * _INSTRUCTIONS_PER_CYCLE * routine.lanes)


def cycles(commands: Sequence[Command]) -> int:
    """The estimated cycles of one run on one thread."""
    total = 0
    for command in commands:
        match command:
            case Call():
                total += routine_cycles(command.routine, command.extents)
            case Parallel():
                total += cycles(command.calls)
            case Callback():
                total += _CALLBACK_CYCLES
            case CountedLoop():
                total += command.turns * cycles(command.body)
            case OpenLoop():
                total += cycles(command.test) + cycles(command.body) + _OPEN_LOOP_CYCLES
            case Choice():
                total += maximum(cycles(command.if_true), cycles(command.if_false))
    return min(total, 2**60)


def code_size(routine: Routine) -> int:
    """Estimated LLVM instructions: arguments and loops, three copies of a tile for edges, and any sums."""
    registers = -(-math.prod(routine.tile.size) // routine.lanes)
    formulas = registers * (len(routine.value) + len(routine.inner))
    return 50 + 3 * formulas + 150 * (routine.method is not Method.MAP)
