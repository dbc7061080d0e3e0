"""A program as an object file or as C, with all that a caller must know of it."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from circlet.errors import CircletError, LimitError, Origin
from circlet.limits import Limits
from circlet.pal.compiler.llvm import internals
from circlet.pal.compiler.llvm.builder import I32, POINTER
from circlet.pal.compiler.mcu.budgets import Budgets, Candidate, plans_within
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.pipeline import lower
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.device.c_source.files import source_code
from circlet.pal.device.machine_code import machine_code
from circlet.pal.device.module import ModuleWriter, Placed, Places
from circlet.pal.device.streaming import FrontEndProgram, Stage, plan_queues, write_push
from circlet.pal.ir.constants import round_up
from circlet.pal.ir.program import Program
from circlet.pal.ir.views import Buffer, Role
from circlet.pal.memory.overlap import ALIGNMENT, BLOCK_ALIGNMENT

_MOST_BYTES = 2**30
"""Offsets are signed 32-bit numbers."""


@dataclass(frozen=True, eq=False)
class DeviceObject:
    name: str
    """The prefix of its symbols."""
    target: Microcontroller
    code: bytes
    """An object file or, if the target `is_source`, C. Its stack and flash are then estimates."""
    arena_bytes: int
    state_bytes: int
    stack_bytes: int
    """Without what the compiler's runtime, libm and a hook take, if it calls them."""
    flash_bytes: int
    library_calls: tuple[str, ...] | None
    """What the code calls but does not define, if that is known. C also calls its compiler's runtime."""
    stamp: str | None
    """No other build has it. It ends the names by which its header calls the run and push functions."""
    places: Places
    state: tuple[Buffer, ...]
    """In the order of their places."""
    origins: tuple[Origin, ...]
    """By the number that is a routine's first argument."""
    failures: tuple[CircletError, ...]
    """By the code that the run function returns, less one."""


def compile_object(
    program: Program,
    target: Microcontroller,
    limits: Limits,
    name: str = "net",
    budgets: Budgets = Budgets(),  # noqa: B008 - immutable
    interface: str | None = None,
    front_end: FrontEndProgram | None = None,
) -> DeviceObject:
    """The fastest object that fits `budgets` or, if none does, the smallest.

    If it is to have a header, `interface` stands for whatever that says beyond the program. With a
    `front_end`, it also has a function that takes sound.
    """
    internals.check()
    options, front_plans, tried = McuOptions(target, limits), [], []
    if front_end is not None:
        front_plans = plans_within(front_end.program, options, Budgets(budgets.arena_bytes))[:1]
        if budgets.arena_bytes is not None:  # the model gains nothing by being the smaller of the two
            budgets = budgets._replace(arena_bytes=max(budgets.arena_bytes, front_plans[0].arena_bytes))
    for plan in plans_within(program, options, budgets):
        plans = [each._replace(unrolling=plan.unrolling) for each in (plan, *front_plans)]
        built = _build(plans, options, name, interface, front_end)
        if budgets.flash_bytes is None or built.flash_bytes <= budgets.flash_bytes:
            return built
        tried.append(built)
    return min(tried, key=lambda each: each.flash_bytes)


def _placed(plan: Candidate, options: McuOptions, state_start: int) -> tuple[Placed, int]:
    """The plan's assembly with its state from that offset on, and the offset at which the state ends."""
    program, layout, unrolling = plan
    assembly = lower(program, options, layout, unrolling)
    options.limits.check("arena_bytes", layout.size, "the byte size of the working memory")
    sizes = [round_up(initial.nbytes, ALIGNMENT) for initial in assembly.state]
    *state_offsets, state_end = itertools.accumulate(sizes, initial=state_start)
    places = {
        Role.INPUT: [layout.offsets[view.buffer] for view in program.inputs],
        Role.OUTPUT: [layout.offsets[view.buffer] for view in program.outputs],
        Role.TEMPORARY: [temporary.offset for temporary in assembly.temporaries],
        Role.STATE: state_offsets,
    }
    return Placed(assembly, places), state_end


def _build(
    plans: Sequence[Candidate],
    options: McuOptions,
    name: str,
    interface: str | None,
    front_end: FrontEndProgram | None,
) -> DeviceObject:
    """`plans` are the model's, and then any front end's."""
    target, program = options.target, plans[0].program
    placed, state_end = [], 0
    for plan in plans:
        each, state_end = _placed(plan, options, state_end)
        placed.append(each)
    queues = plan_queues(front_end, program, state_end) if front_end else ()
    state_end = max([state_end, *(queue.end for queue in queues)])
    arena_bytes = max(plan.arena_bytes for plan in plans)
    state_bytes = state_end and round_up(state_end + max(p.spare_bytes for p in plans), BLOCK_ALIGNMENT)
    constant_bytes = sum(constant.nbytes for each in placed for constant in each.assembly.constants)
    if max(arena_bytes, state_bytes, constant_bytes, *(q.dropped_bytes for q in queues)) > _MOST_BYTES:
        raise LimitError(f"the model needs more memory than {target.name} can address")

    writer, names = ModuleWriter(target, name, options.limits), (f"{name}_run", f"{name}_front_end")
    runs = [writer.write_run(function, each) for function, each in zip(names, placed, strict=False)]
    initial = [
        pair for each in placed for pair in zip(each.assembly.state, each.places[Role.STATE], strict=True)
    ]
    writer.write_reset([*initial, *((np.zeros(ALIGNMENT, np.uint8), queue.offset) for queue in queues)])
    writer.write_accessors(placed[0].places)
    stamp = None if interface is None else _stamp(writer, interface, target, arena_bytes, state_bytes, queues)
    if queues:
        runs[1].linkage = "internal"
        (_, model), (_, front), (samples, frames) = *placed, queues
        write_push(
            writer.builder(f"{name}_push_sample_{stamp}", I32, [POINTER, POINTER, I32]),
            Stage(runs[1], samples, front[Role.INPUT][0]),
            front[Role.OUTPUT][0],
            Stage(runs[0], frames, model[Role.INPUT][0]),
        )
    alias = stamp and f"{name}_run_{stamp}"
    code = source_code(writer, alias, program) if target.is_source else machine_code(writer, alias)
    calls = code.library_calls and tuple(call for call in code.library_calls if call != f"{name}_hook")
    return DeviceObject(
        name,
        target,
        code.content,
        arena_bytes,
        state_bytes,
        writer.stack_bytes(code.frames),
        code.flash_bytes,
        calls,
        stamp,
        placed[0].places,
        tuple(program.state),
        tuple(writer.origins),
        tuple(writer.failures),
    )


def _stamp(writer: ModuleWriter, *facts: object) -> str:
    """Differs between any two builds that a header describes differently."""
    digest = hashlib.sha256(repr(facts).encode())
    for value in writer.module.global_values:
        is_constant = isinstance(value, ir.GlobalVariable)
        digest.update(value.initializer.constant if is_constant else str(value).encode())
    return digest.hexdigest()[:12]
