"""The microcontrollers' pipeline: required stages in a fixed order, with optional rewrites between them.

Winograd's method is left out: it needs about three times the flash for the weights, and larger line buffers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from circlet.pal.compiler.assembly import Assembly
from circlet.pal.compiler.lowering.activation_layout import lay_out_activations
from circlet.pal.compiler.lowering.assembler import assemble
from circlet.pal.compiler.lowering.float_order import settle_float_order
from circlet.pal.compiler.lowering.rescales import spell_out_rescales
from circlet.pal.compiler.mcu.channel_tables import interleave_constants
from circlet.pal.compiler.mcu.compact_loads import compact_tables
from circlet.pal.compiler.mcu.dense_splitting import split_dense_layers
from circlet.pal.compiler.mcu.early_outputs import write_outputs_early
from circlet.pal.compiler.mcu.input_widening import LEAST_USES, widen_inputs
from circlet.pal.compiler.mcu.loop_sinking import sink_into_loops
from circlet.pal.compiler.mcu.nibble_weights import make_nibbles_unsigned
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.packing import pack_weights
from circlet.pal.compiler.mcu.row_fusion import Fusion, row_fusions
from circlet.pal.compiler.mcu.staircases import fit_staircases
from circlet.pal.compiler.mcu.state_shifts import shift_in_place
from circlet.pal.compiler.mcu.tiling import UNROLLINGS, Unrolling, specialize
from circlet.pal.compiler.mcu.weight_recoding import recode_weights
from circlet.pal.compiler.passes import Pass, run_passes
from circlet.pal.compiler.rewrites.byte_weights import narrow_dots
from circlet.pal.compiler.rewrites.dead_channels import remove_dead_channels
from circlet.pal.compiler.rewrites.fusion import fuse
from circlet.pal.compiler.rewrites.linear_fit import fit_linear
from circlet.pal.compiler.rewrites.lookup_tables import use_lookup_tables
from circlet.pal.compiler.rewrites.simplify import simplify
from circlet.pal.ir.program import Program, all_steps
from circlet.pal.memory.layout import Layout, tensor_bytes
from circlet.pal.memory.overlap import lay_out_arena

_TRIED_FUSIONS = 5
"""How many of the most promising fusions are laid out."""
_INTERPRETER_BYTES = 256
"""Less than TFLite Micro's arena takes beyond the tensors, for any model."""


class Rewrites(NamedTuple):
    """The rewrites to run at each point. Any may be left out, and their order affects only speed and size."""

    before_packing: Sequence[Pass[McuOptions]] = ()
    after_packing: Sequence[Pass[McuOptions]] = ()
    """Only those that change nothing but formulas can also run here."""


def fit_linear_eagerly(program: Program, options: McuOptions) -> Program:
    """A device's code is compiled ahead of time, so even a small tensor repays the proof."""
    return fit_linear(program, options, least_elements=16)


REWRITES = Rewrites(
    before_packing=(
        fit_linear_eagerly,  # while an ADD is still a step of its own
        fuse,
        remove_dead_channels,  # once padding and residuals are no longer steps between
        write_outputs_early,
        sink_into_loops,
        make_nibbles_unsigned,
        narrow_dots,
        compact_tables,
        split_dense_layers,  # once sinking has left dots of one row
    ),
    after_packing=(use_lookup_tables, fit_staircases, simplify, interleave_constants),
)


def passes(rewrites: Rewrites = REWRITES) -> list[Pass[McuOptions]]:
    return [
        settle_float_order,
        *rewrites.before_packing,
        pack_weights,
        lay_out_activations,
        *rewrites.after_packing,
        spell_out_rescales,
    ]


def fusions(program: Program, options: McuOptions, rewrites: Rewrites = REWRITES) -> list[Fusion]:
    """`program` after all passes, in each of the ways that row fusion and widened inputs can run it."""
    target, plain = options.target, run_passes(program, options, passes(rewrites))
    plain = shift_in_place(plain, options)  # only now, since passes assume that no step overlaps itself
    widened = [widen_inputs(plain, uses) for uses in LEAST_USES if target.widens_inputs]
    variants = {len(list(all_steps(each.steps))): each for each in (*widened, plain)}  # equal ones once
    return [fusion for each in variants.values() for fusion in row_fusions(recode_weights(each, target))]


def balanced(program: Program, offered: Sequence[Fusion]) -> tuple[Program, Layout]:
    """The fusion of `program` with the best balance of memory and time.

    Whatever that costs in time, it takes no more memory than an interpreter would, if any fusion allows it.
    """
    ceiling = tensor_bytes(program) + _INTERPRETER_BYTES
    tried = [(each, lay_out_arena(each.program)) for each in offered if each.rank < _TRIED_FUSIONS]
    if all(layout.size > ceiling for _, layout in tried):
        tried += [(each, lay_out_arena(each.program)) for each in offered if each.rank >= _TRIED_FUSIONS]
    fusion, layout = min(tried, key=lambda pair: (max(pair[1].size, ceiling), pair[0].cost(pair[1].size)))
    return fusion.program, layout


def optimize(program: Program, options: McuOptions) -> tuple[Program, Layout]:
    """The program and the arena's layout that `lower` takes when there is no budget."""
    return balanced(program, fusions(program, options))


def lower(
    optimized: Program, options: McuOptions, layout: Layout, unrolling: Unrolling = UNROLLINGS[0]
) -> Assembly:
    """An assembly whose routines are specialized and tiled."""
    return specialize(assemble(optimized, options, layout), options.target, unrolling)
