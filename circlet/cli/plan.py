"""Show where a model's arena goes in TFLite Micro, or write a smaller plan into the model."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from circlet.cli import builds, display, options
from circlet.cli.views.names import shortened
from circlet.errors import InputError
from circlet.schema import load
from circlet.schema.shapes import show
from circlet.workbench.files import atomic_output
from circlet.workbench.memory import MemoryPlan, PlannedBuffer, plan_memory, write_plan

EXAMPLES = """
  circlet plan model.tflite
  circlet plan model.tflite --all --plot arena.png
  circlet plan model.tflite -o planned.tflite --kernels cmsis-nn --target cortex-m4
  circlet plan model.circle -o planned.circle
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--all", action="store_true", help="list every buffer, not only those that are live at the peak")
    options.add_plot(parser, "offsets against time")
    add(
        "-o",
        "--output",
        metavar="OUT",
        help="write the model with a plan: TFLite Micro's, or ONE's if it is circle",
    )
    builds.add_build(parser)


def execute(args: argparse.Namespace) -> int:
    if (args.output or "").lower().endswith((".c", ".cc", ".cpp", ".h", ".hpp")):
        raise InputError("-o writes a binary model, not C; `circlet preflight -o` turns that into C++")
    limits = options.limits_from(args)
    model = load(args.model, limits)
    given = model, args.kernels, limits, args.target
    plan, planned = (plan_memory(*given), None) if args.output is None else write_plan(*given)
    if args.plot is not None:
        from circlet.workbench import figures, memory_plot

        figures.save(memory_plot.plot_memory(plan), args.plot, protect=[args.model])
    if planned is not None:
        with atomic_output(args.output, protect=filter(None, [args.model, args.plot])) as file:
            file.write(planned)
    if args.json:
        display.print_json(plan)
    else:
        _print(plan, args)
    display.print_notes(_notes(plan, is_copy=planned == model.source))
    return 0


def _print(plan: MemoryPlan, args: argparse.Namespace) -> None:
    carried = "" if plan.carried_size is None else f", which carries a plan of {plan.carried_size:,} bytes"
    display.print_text(f"arena  {plan.arena_bytes:,} bytes in TFLite Micro, for this file{carried}")
    if firmware := plan.tflite_micro:
        saved = plan.arena_bytes - firmware.planned_arena_bytes
        source = "the plan that -o writes" if args.output is None else f"the plan now in {args.output}"
        gain = f"{firmware.planned_arena_bytes:,} bytes ({saved / plan.arena_bytes:.0%} less) with {source}"
        display.print_text(f"       {gain if saved else 'no plan was found that makes it smaller'}")
    if (size := plan.execution_plan_bytes) is not None:
        display.print_text(f"buffer {size:,} bytes, weights included, by the execution plan in {args.output}")
    display.print_text()
    builds.print_arenas(plan.arenas, args)
    at_peak = [buffer for buffer in plan.buffers if buffer.first_use <= plan.peak.time <= buffer.last_use]
    display.print_text(
        f"\nThe lower bound on activations is {plan.lower_bound:,} bytes, reached at {plan.peak.label}.\n"
        f"{'All buffers' if args.all else 'Live there'}, in the smallest layout found ({plan.size:,} bytes):"
    )
    _print_buffers(plan, plan.buffers if args.all else at_peak)
    if plan.state:
        display.print_text("\nState:")
        display.print_table(["bytes", "name"], [(f"{s.size:,}", s.name) for s in plan.state], ">")


def _print_buffers(plan: MemoryPlan, buffers: Sequence[PlannedBuffer]) -> None:
    rows = []
    for buffer in buffers:
        span = [plan.timeline[time].place for time in (buffer.first_use, buffer.last_use)]
        place = [f"{buffer.offset:,}", f"{buffer.size:,}", *span]
        for tensor in buffer.tensors:
            number = f"{tensor.subgraph}:{tensor.index}" if tensor.subgraph else tensor.index
            rows.append([*place, number, f"{tensor.type} {show(tensor.shape)}", shortened(tensor.name)])
            place = [""] * len(place)
    display.print_table(["offset", "bytes", "from", "to", "tensor", "shape", "name"], rows, ">>>>>")


def _notes(plan: MemoryPlan, is_copy: bool) -> list[str]:
    notes = []
    if plan.is_dynamic:
        notes.append("the model takes inputs of several shapes; this plan is for those that the file stores")
    if plan.execution_plan_bytes is not None:
        notes.append(
            "the plan is for luci-interpreter's static memory manager with its mcu kernels; "
            "onert-micro itself allocates as it runs, and ignores it"
        )
    elif is_copy:
        notes.append("no plan does better, so the model was written as it is")
    if plan.assumed:
        notes.append(
            f"{len(plan.assumed)} tensor(s) count at the size that the file declares, such as tensor "
            f"{plan.assumed[0].index}: data decides their shapes, or circlet cannot run their nodes"
        )
    return notes
