"""Program to image, for the CPU: the pipeline, then machine code, then the words that call it."""

from __future__ import annotations

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from circlet.errors import LimitError
from circlet.pal.compiler.assembly import Assembly, calls_in
from circlet.pal.compiler.cpu import linker, pipeline
from circlet.pal.compiler.cpu.batching import cycles_saved, most_samples
from circlet.pal.compiler.cpu.command_words import CommandWriter, PlacedStep
from circlet.pal.compiler.cpu.costs import code_size, cycles
from circlet.pal.compiler.cpu.generic_routines import make_generic
from circlet.pal.compiler.cpu.machine_code import Unit, machine_code
from circlet.pal.compiler.cpu.resize_script import write_resize_script
from circlet.pal.compiler.cpu.specialization import specialize
from circlet.pal.compiler.cpu.words import Words
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.routine import Routine
from circlet.pal.image.abi import BLOCKS, Entry
from circlet.pal.image.format import Image, PythonStep
from circlet.pal.ir.extents import hint, is_symbolic
from circlet.pal.ir.program import Program

_ENTRY_CYCLES = 1000
"""What a call from Python costs, however little it computes."""
_UNOPTIMIZED_SHARE = 1 / 4
"""The share of generic code's cycles that LLVM does not optimize. Most routines of a network fit into it."""
_MOST_UNOPTIMIZED_CYCLES = 1_200_000
"""So many then take about 5 ms in each call."""
_LEAST_SAVING = 1 / 16
"""The share of a sample's time that blocks must save."""
_MOST_BLOCK_STATE_BYTES = 1 << 20
"""A block holds a copy of the state for each sample."""


def provisional_assembly(program: Program, options: Options) -> Assembly:
    """An assembly that is quick to compile: of generic routines, or with symbols as arguments."""
    if program.symbols is not None:
        return specialize(_assembly(program, options), options.target)
    return make_generic(_assembly(program, options, pipeline.QUICK_REWRITES), options.target)


def exact_assembly(program: Program, options: Options, sizes: Sequence[int] = ()) -> Assembly:
    """An assembly that is quick to run, for these sizes of the open axes. Generic, if no other fits."""
    assembly = specialize(_assembly(program, options).at(sizes), options.target)
    if options.samples > 1 or sum(map(code_size, assembly.routines)) <= options.limits.code_size:
        return assembly
    return make_generic(_assembly(program, options, pipeline.QUICK_REWRITES).at(sizes), options.target)


def _assembly(
    program: Program, options: Options, rewrites: pipeline.Rewrites = pipeline.REWRITES
) -> Assembly:
    try:
        return pipeline.compile_program(program, options, rewrites)
    except LimitError:
        return pipeline.compile_program(program, options, pipeline.LEAN_REWRITES)


def largest_block(program: Program, options: Options, assembly: Assembly) -> int:
    """The most samples that are worth computing together. `assembly` computes one."""
    state_bytes = sum(buffer.nbytes for buffer in program.state)
    if program.symbols is not None or options.opaque or state_bytes > _MOST_BLOCK_STATE_BYTES:
        return 1
    steps = pipeline.preview_for_batching(program, options).steps
    is_worthwhile = cycles_saved(steps) > cycles(assembly.commands) * _LEAST_SAVING
    return max(most_samples(steps, options.target.caches), min(BLOCKS)) if is_worthwhile else 1


def link(
    assembly: Assembly,
    program: Program,
    options: Options,
    python_step: Callable[[PlacedStep], PythonStep],
    is_generic: bool = False,
) -> Image:
    """The provisional image of an assembly of `program`. The caller says if it is exact."""
    routines, target = assembly.routines, options.target
    size = sum(map(code_size, routines))
    options.limits.check("code_size", size, "the estimated number of instructions to generate")
    light = {None, *_light_routines(assembly)} if is_generic else set()
    parts = machine_code([Unit(routine, routine not in light) for routine in (None, *routines)], target)
    code, starts = linker.join(parts, linker.ALIGNMENTS[target.triple.split("-")[0]])
    functions = dict[Routine | str, int](code.exports.items())
    for routine, part, start in zip(routines, parts[1:], starts[1:], strict=True):
        (functions[routine],) = (start + offset for offset in part.exports.values())

    words = Words()
    open_axes = _write_entry(words, assembly)
    writer = CommandWriter(words, assembly, options, functions)
    words.point_at(Entry.COMMANDS, writer.write())
    if assembly.symbols is not None:
        words.point_at(Entry.SCRIPT, write_resize_script(words, assembly.symbols, open_axes))
    assert options.samples > 1 or [*map(id, assembly.state)] == [id(each.initial) for each in program.state]
    return Image(
        code,
        np.array(list(map(hint, words.values)), np.int64),
        np.array(list(words.bases.items()), np.int64),
        assembly.constants,
        assembly.state,
        [array.dtype.name for array in assembly.inputs + assembly.outputs],
        writer.stops,
        writer.slots,
        options.samples,
        largest_block=1,
        is_exact=False,
        has_forks=writer.has_forks,
        can_fail=program.can_fail,
        python_steps={position: python_step(step) for position, step in writer.python_steps.items()},
    )


def _light_routines(assembly: Assembly) -> list[Routine]:
    """The routines that take so little of the time that optimizing them would not pay in a short run."""
    costs: Counter[Routine] = Counter()
    for command in assembly.commands:
        for call in calls_in([command]):
            # Inside a loop or a branch, each routine is rated as the whole of it.
            costs[call.routine] += cycles([command])
    lightest = sorted(costs, key=costs.__getitem__)
    budget = min(cycles(assembly.commands) * _UNOPTIMIZED_SHARE, _MOST_UNOPTIMIZED_CYCLES)
    return lightest[: bisect(list(accumulate(costs[each] for each in lightest)), budget)]


def _write_entry(words: Words, assembly: Assembly) -> list[int]:
    """Write what is known now of `abi.Entry`, and give the positions of the open axes' sizes."""
    fields = {
        Entry.INPUTS: len(assembly.inputs),
        Entry.OUTPUTS: len(assembly.outputs),
        Entry.CYCLES: cycles(assembly.commands) + _ENTRY_CYCLES,
        Entry.WORK_BYTES: assembly.work_bytes,
    }
    words.add(*(fields.get(Entry(position), 0) for position in range(Entry.ARRAYS)))
    positions = []
    for number, array in enumerate(assembly.inputs + assembly.outputs):
        is_input = number < len(assembly.inputs)
        open_axes = [axis for axis, extent in enumerate(array.shape) if is_input and is_symbolic(extent)]
        words.add(0, sum(1 << axis for axis in open_axes), len(array.shape))
        positions += [len(words) + axis for axis in open_axes]
        words.add(*array.shape)
    return positions
