"""Compile a model for a microcontroller, as an object file or as C, with a header. It needs no C compiler.

Add NAME.o or NAME.c to your firmware; NAME.h says how to call it. --pal TARGET in other commands runs the
same code without a board.
"""

from __future__ import annotations

import argparse
import os

from circlet.cli import display, options
from circlet.cli.shapes import add_shape, shapes_from
from circlet.interpreter.interpreter import Interpreter
from circlet.pal import device
from circlet.schema import load
from circlet.workbench.device.compiling import CompiledModel, compile_model
from circlet.workbench.running import entry_point

EXAMPLES = """
  circlet compile model.tflite --target cortex-m4 -o build
  circlet compile model.tflite --target cortex-m4 --float-abi softfp --name kws --arena-budget 16384 -o build
  circlet compile model.tflite --target esp32 -o main
  circlet compile model.circle --target cortex-m55 --self-test golden.npz -o build
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--target", required=True, choices=device.TARGETS, metavar="CORE", help=", ".join(device.TARGETS))
    add("-o", "--output", required=True, metavar="DIR", help="the folder for the files")
    add(
        "--float-abi",
        choices=("soft", "softfp", "hard"),
        help="as the firmware is built; hard is RISC-V's ilp32f (default: hard if the core has an FPU)",
    )
    add("--emit", choices=("object", "c"), help="(default: c for esp32, esp32-s3 and portable, else object)")
    add("--reserve-r9", action="store_true", help="leave r9 alone, for firmware built with -ffixed-r9")
    add("--name", default="net", help="of the files, and the prefix of the C names (default: net)")
    add_shape(parser)
    add("--self-test", metavar="GOLDEN", help="also write a C function that checks a golden's samples")
    add(
        "--arena-budget",
        type=options.whole_number(0),
        metavar="BYTES",
        help="exit with 1, and write nothing, if the arena is larger",
    )
    add("--signature", metavar="KEY", help="compile this entry point of the model")
    add(
        "--numerics",
        choices=options.NUMERICS,
        help="whose integers to reproduce (default: tflm, or the golden's)",
    )


def execute(args: argparse.Namespace) -> int:
    limits = options.limits_from(args)
    model = load(args.model, limits)
    shapes: dict[str | int, tuple[int, ...]] = {}
    if args.shape:
        inputs = entry_point(Interpreter(model, "reference", limits=limits), args.signature).inputs
        shapes.update(enumerate(shapes_from(args, [(info.name, info.tensor) for info in inputs])))
    settings = {
        name: getattr(args, name)
        for name in ("float_abi", "emit", "reserve_r9", "name", "self_test", "numerics", "signature")
    }
    compiled = compile_model(model, args.target, shapes=shapes, limits=limits, **settings)
    fits = args.arena_budget is None or compiled.arena_bytes <= args.arena_budget
    if fits:
        compiled.write(args.output, protect=filter(None, [args.model, args.self_test]))
    paths = [os.path.join(args.output, name) for name in compiled.files] if fits else []
    if args.json:
        display.print_json(
            {**vars(compiled), "ram_bytes": compiled.ram_bytes, "files": paths, "within_budget": fits}
        )
    else:
        _print(compiled, paths, args.arena_budget)
    return 0 if fits else 1


def _print(compiled: CompiledModel, paths: list[str], budget: int | None) -> None:
    abi = f", {compiled.float_abi} float ABI" if compiled.float_abi else ""
    is_c = compiled.emit == "c"
    about = "about " * is_c
    display.print_text(
        f"target  {compiled.target}{abi}{', as C' * is_c}\n"
        f"RAM     {about}{compiled.ram_bytes:,} bytes: arena {compiled.arena_bytes:,}, "
        f"state {compiled.state_bytes:,}, stack {about}{compiled.stack_bytes:,}\n"
        f"flash   {about}{compiled.flash_bytes:,} bytes of code and weights"
    )
    if compiled.library_calls is not None:
        calls = [*compiled.library_calls, *["what the C compiler needs of its runtime"] * is_c]
        display.print_text(f"calls   {', '.join(calls) or 'no library function'}")
    if paths:
        display.print_text(f"wrote   {', '.join(paths)}")
    else:
        display.print_text(
            f"FAILED: the arena is over its budget of {budget:,} bytes, so nothing was written"
        )
