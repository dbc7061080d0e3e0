"""Compile a model for a microcontroller, as an object file or as C, with a header. It needs no C compiler.

Add NAME.o or NAME.c to your firmware; NAME.h says how to call it. --pal TARGET in other commands runs the
same code without a board.
"""

from __future__ import annotations

import argparse
import os
from typing import get_args

from circlet.cli import display, options
from circlet.cli.shapes import add_shape, shapes_from
from circlet.interpreter.interpreter import Interpreter
from circlet.pal import device
from circlet.schema import load
from circlet.workbench.device.compiling import BudgetError, CompiledModel, compile_model
from circlet.workbench.device.packages import Package
from circlet.workbench.golden.format import read_header
from circlet.workbench.running import entry_point

EXAMPLES = """
  circlet compile model.tflite --target cortex-m4 -o build
  circlet compile model.tflite --target cortex-m4 --float-abi softfp --package arduino -o ~/Arduino/libraries
  circlet compile model.tflite --target esp32 --package esp-idf -o components
  circlet compile wake.tflite --target esp32-c3 --front-end features.tflite --average 5 --name wake -o main
  circlet compile model.circle --target cortex-m55 --arena-budget 16384 --self-test golden.npz -o build
"""
_SETTINGS = (
    *("float_abi", "emit", "reserve_r9", "name", "package", "front_end", "hop", "stack", "labels", "scores"),
    *("values", "average", "hook", "arena_budget", "flash_budget", "self_test", "numerics", "signature"),
)
"""The flags that `compile_model` takes as they are."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add, count, size = parser.add_argument, options.whole_number(1), options.whole_number(0)
    add("--target", required=True, choices=device.TARGETS, metavar="CORE", help=", ".join(device.TARGETS))
    add("-o", "--output", required=True, metavar="DIR", help="the folder for the files")
    add("--package", choices=get_args(Package), help="write a library with an example, in DIR/NAME")
    add("--name", default="net", help="of the files, and the prefix of the C names (default: net)")
    add_shape(parser)
    add("--signature", metavar="KEY", help="compile this entry point of the model")
    add(
        "--numerics",
        choices=options.NUMERICS,
        help="whose integers to reproduce (default: tflm, or the golden's)",
    )

    add = parser.add_argument_group("fitting the firmware").add_argument
    add(
        "--float-abi",
        choices=("soft", "softfp", "hard"),
        help="as the firmware is built; hard is RISC-V's ilp32f (default: hard if the core has an FPU)",
    )
    add("--emit", choices=("object", "c"), help="(default: c for esp32, esp32-s3 and portable, else object)")
    add(
        "--reserve-r9",
        action="store_true",
        help="leave r9 alone, for -ffixed-r9; it costs an M4 about a tenth",
    )
    add("--arena-budget", type=size, metavar="BYTES", help="take the fastest code that fits, or exit with 1")
    add("--flash-budget", type=size, metavar="BYTES", help="likewise for an object's code and weights")

    add = parser.add_argument_group("sound and scores").add_argument
    add(
        "--front-end",
        metavar="MODEL",
        help="compile this front end too, so that firmware pushes 16-bit sound",
    )
    add("--hop", type=count, metavar="N", help="the samples between its windows, if it does not state them")
    add("--stack", action="store_true", help="run the model on consecutive frames, not after each new one")
    add("--values", choices=("real", "codes"), help="what its numbers are, where their types leave doubt")
    add("--labels", metavar="FILE", help="the classes' names: a text or JSON file, or a list such as no,yes")
    add("--scores", metavar="NAME", help="the output that scores the classes, by name or by number from 0")
    add("--average", type=count, metavar="N", help="make each score the mean of the last N")

    add = parser.add_argument_group("checking on the board").add_argument
    add("--self-test", metavar="GOLDEN", help="also write a C function that checks a golden's samples")
    add("--hook", action="store_true", help="call a function of yours with each layer's values")


def execute(args: argparse.Namespace) -> int:
    limits = options.limits_from(args)
    model = load(args.model, limits)
    shapes: dict[str | int, tuple[int, ...]] = {}
    if args.shape:
        signature = args.signature or (args.self_test and read_header(args.self_test).signature)
        inputs = entry_point(Interpreter(model, "reference", limits=limits), signature).inputs
        shapes.update(enumerate(shapes_from(args, [(info.name, info.tensor) for info in inputs])))
    settings, paths, failure = {name: getattr(args, name) for name in _SETTINGS}, [], None
    try:
        compiled = compile_model(model, args.target, shapes=shapes, limits=limits, **settings)
    except BudgetError as error:
        compiled, failure = error.smallest, str(error)
    else:
        read = filter(None, [args.model, args.self_test, args.front_end, args.labels])
        compiled.write(args.output, protect=read)
        paths = [os.path.join(args.output, name) for name in compiled.files]
    if args.json:
        display.print_json(
            {**vars(compiled), "ram_bytes": compiled.ram_bytes, "files": paths, "within_budget": not failure}
        )
    else:
        _print(compiled)
        written = f"the library {os.path.join(args.output, args.name)}" if args.package else ", ".join(paths)
        display.print_text(f"FAILED: {failure}. Nothing was written" if failure else f"wrote   {written}")
    return 1 if failure else 0


def _print(compiled: CompiledModel) -> None:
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
