"""The CPU's pipeline: required stages in a fixed order, with optional rewrites between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from circlet.pal.compiler.assembly import Assembly
from circlet.pal.compiler.cpu.batching import batch_samples
from circlet.pal.compiler.cpu.block_products import multiply_blocks_as_integers
from circlet.pal.compiler.cpu.byte_weights import narrow_weights
from circlet.pal.compiler.cpu.float_rescaling import rescale_in_floats
from circlet.pal.compiler.cpu.float_winograd import choose_float_winograd, expand_float_winograd
from circlet.pal.compiler.cpu.in_place.expansion import expand_in_registers
from circlet.pal.compiler.cpu.in_place.selection import keep_weights_in_place
from circlet.pal.compiler.cpu.packing import pack_weights
from circlet.pal.compiler.cpu.parallelize import parallelize
from circlet.pal.compiler.cpu.shared_inputs import multiply_shared_inputs_once
from circlet.pal.compiler.cpu.sparse import choose_sparse, skip_zero_weights
from circlet.pal.compiler.cpu.winograd import use_winograd
from circlet.pal.compiler.cpu.zero_inputs import skip_zero_inputs
from circlet.pal.compiler.lowering.activation_layout import lay_out_activations
from circlet.pal.compiler.lowering.assembler import assemble
from circlet.pal.compiler.lowering.float_order import settle_float_order
from circlet.pal.compiler.lowering.rescales import spell_out_rescales
from circlet.pal.compiler.options import Options
from circlet.pal.compiler.passes import Pass, run_passes
from circlet.pal.compiler.rewrites.dead_channels import remove_dead_channels
from circlet.pal.compiler.rewrites.fusion import fuse
from circlet.pal.compiler.rewrites.linear_fit import fit_linear
from circlet.pal.compiler.rewrites.lookup_tables import use_lookup_tables
from circlet.pal.compiler.rewrites.simplify import simplify
from circlet.pal.ir.program import Opaque, Program


class Rewrites(NamedTuple):
    """The rewrites to run at each point. Any may be left out, and their order affects only speed."""

    before_batching: Sequence[Pass[Options]] = ()
    before_packing: Sequence[Pass[Options]] = ()
    after_packing: Sequence[Pass[Options]] = ()
    """Only rewrites that change no step's views can run here."""


REWRITES = Rewrites(
    before_batching=(
        fit_linear,  # while an ADD is still a step of its own
        fuse,
        remove_dead_channels,  # once padding and residuals are no longer steps between
    ),
    before_packing=(use_winograd, skip_zero_weights, narrow_weights),
    after_packing=(
        use_lookup_tables,  # for what fusion has put together
        simplify,  # since every pass above adds constants
        rescale_in_floats,  # once those have all met in one addend
        skip_zero_inputs,  # which needs to know how a dot is packed
    ),
)
QUICK_REWRITES = Rewrites(after_packing=(simplify,))
"""For code that may run only once. Without fusion, layers are more alike and share more routines."""
LEAN_REWRITES = Rewrites(before_batching=(fuse,), after_packing=(simplify,))
"""For a program that would otherwise pass a limit, since the other rewrites buy speed with memory."""


def wrap_python_steps(program: Program, options: Options) -> Program:
    """Hides the steps that Python will run from all later passes."""
    if not options.opaque:
        return program
    return program.transformed(
        lambda step: [Opaque.around(step) if isinstance(step, options.opaque) else step]
    )


def settle_sums(program: Program, options: Options) -> Program:
    """Makes every choice that affects how a float sum rounds, so that no rewrite can change a result."""
    choices = (
        multiply_blocks_as_integers,
        keep_weights_in_place,
        multiply_shared_inputs_once,
        settle_float_order,
        choose_float_winograd,
        choose_sparse,
    )
    return run_passes(program, options, choices)


def passes(rewrites: Rewrites = REWRITES) -> list[Pass[Options]]:
    return [
        wrap_python_steps,
        settle_sums,
        *rewrites.before_batching,
        batch_samples,
        *rewrites.before_packing,
        expand_in_registers,
        expand_float_winograd,
        pack_weights,
        lay_out_activations,
        *rewrites.after_packing,
        spell_out_rescales,
    ]


def optimize(program: Program, options: Options, rewrites: Rewrites = REWRITES) -> Program:
    """`program` after all passes, ready for `lower`."""
    return run_passes(program, options, passes(rewrites))


def lower(optimized: Program, options: Options) -> Assembly:
    """An assembly whose routines still need `specialize` or `make_generic`."""
    return parallelize(assemble(optimized, options), options.threads)


def compile_program(program: Program, options: Options, rewrites: Rewrites = REWRITES) -> Assembly:
    return lower(optimize(program, options, rewrites), options)


def preview_for_batching(program: Program, options: Options) -> Program:
    """`program` after just the passes that decide which steps a block of samples would share."""
    return run_passes(program, options, (multiply_blocks_as_integers, keep_weights_in_place, fuse))
