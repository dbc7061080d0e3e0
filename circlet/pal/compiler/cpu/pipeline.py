"""The compiler's two stages, and its passes in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from circlet.pal.compiler.cpu.batching import batch_samples
from circlet.pal.compiler.cpu.block_products import multiply_blocks_as_integers
from circlet.pal.compiler.cpu.float_rescaling import rescale_in_floats
from circlet.pal.compiler.cpu.in_place.expansion import expand_in_registers
from circlet.pal.compiler.cpu.in_place.selection import keep_weights_in_place
from circlet.pal.compiler.cpu.winograd import use_winograd
from circlet.pal.compiler.image import Image
from circlet.pal.compiler.lowering.activation_layout import lay_out_activations
from circlet.pal.compiler.lowering.assembly import assemble
from circlet.pal.compiler.lowering.float_order import settle_float_order
from circlet.pal.compiler.lowering.weight_packing import pack_weights
from circlet.pal.compiler.mcu.dense_splitting import split_dense_layers
from circlet.pal.compiler.mcu.loop_sinking import sink_into_loops
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.rewrites.byte_weights import narrow_weights
from circlet.pal.compiler.rewrites.dead_channels import remove_dead_channels
from circlet.pal.compiler.rewrites.fusion import fuse
from circlet.pal.compiler.rewrites.linear_fit import fit_linear
from circlet.pal.compiler.rewrites.lookup_tables import use_lookup_tables
from circlet.pal.compiler.rewrites.simplify import simplify
from circlet.pal.ir.program import Program

Pass: TypeAlias = Callable[[Program, Options], Program]

REWRITES = (
    multiply_blocks_as_integers,
    keep_weights_in_place,
    settle_float_order,  # these three first, so that no later choice can change a float result
    fit_linear,  # while an ADD is still a step of its own
    fuse,
    remove_dead_channels,  # once padding and residuals are no longer steps between
    sink_into_loops,  # before the number of rows decides how weights are packed
    batch_samples,  # after every choice that a single run shares
    expand_in_registers,
    use_winograd,
    narrow_weights,
    split_dense_layers,
    pack_weights,
    lay_out_activations,  # as the packed products want them
    use_lookup_tables,  # for what fusion has put together
    simplify,  # since every pass above adds constants
    rescale_in_floats,  # once those have all met in one addend
)
"""Each takes a program and the options, and gives a program with the same results."""

_REFINEMENTS = (
    fit_linear,
    remove_dead_channels,
    use_winograd,
    narrow_weights,
    use_lookup_tables,
    rescale_in_floats,
)
QUICK_REWRITES = tuple(each for each in REWRITES if each not in _REFINEMENTS)
"""For code that may run only once, which the others would not repay."""


def optimize(program: Program, options: Options, passes: Sequence[Pass] = REWRITES) -> Program:
    for run_pass in passes:
        program = run_pass(program, options)
    return program


def compile_program(program: Program, options: Options, passes: Sequence[Pass] = REWRITES) -> Image:
    return assemble(optimize(program, options, passes), options)


def preview_for_batching(program: Program, options: Options) -> Program:
    """`program` after just the passes that decide which steps a block of samples would share."""
    return optimize(program, options, (multiply_blocks_as_integers, keep_weights_in_place, fuse))
