"""Compare B with the reference A layer by layer, and name the first layer that diverges.

B is another model, the same model under other settings, or tensors dumped from a device: a serial log
(.log, .txt) with lines such as "node3: 12 -4 ...", a .npz file, or a folder of .npy, .bin or .txt files,
each named after a node (node3), a tensor's index (12) or its name. The exit status is 1 if a layer diverges,
and 2 if none does but a dump is incomplete.
"""

from __future__ import annotations

import argparse
import os
from functools import partial
from typing import get_args

from circlet.cli import display, options
from circlet.cli.views.diff import print_diff
from circlet.errors import CircletError, InputError, ModelError
from circlet.interpreter.runner import Runner
from circlet.schema.packages import MANIFEST
from circlet.workbench.comparing.shared_inputs import choose_samples
from circlet.workbench.diff import Tolerance, diff, diff_dump
from circlet.workbench.diff.dumps.dump import DumpValues
from circlet.workbench.diff.dumps.streams import LOG_EXTENSIONS
from circlet.workbench.diff.report import DEFAULT_MIN_SQNR, DEFAULT_RTOL, DUMP_ATOL

EXAMPLES = """
  circlet diff float.tflite int8.tflite samples.npy --plot layers.png
  circlet diff model.tflite model.circle --random 100
  circlet diff model.tflite model.tflite --numerics-b litert --random 100
  circlet diff model.tflite model.tflite --pal-b reference photo.jpg
  circlet diff model.tflite serial.log input.bin
  circlet diff model.tflite device_dump/ input.bin
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, "MODEL_A")
    add = parser.add_argument
    add("other", metavar="MODEL_B", help="a model, or tensors dumped from a device")
    options.add_plot(parser, "each layer's error")
    add("--all", action="store_true", help="list every layer of a large model")
    options.add_calls(parser)
    options.add_runtime(parser)
    add = parser.add_argument_group("runtime of B, where it is not that of A").add_argument
    add("--pal-b", choices=options.PALS, metavar="PAL")
    add("--numerics-b", choices=options.NUMERICS)
    add = parser.add_argument_group("when a layer diverges").add_argument
    number = options.finite_number
    add("--steps", type=options.whole_number(0), metavar="N", help="codes may differ by N (default: 0)")
    add(
        "--rtol",
        type=number,
        default=DEFAULT_RTOL,
        help="a float may differ by this share of A's, besides rounding (default: %(default)g)",
    )
    add("--atol", type=number, help=f"and by this much more (default: 0, or {DUMP_ATOL:g} for a dump)")
    add(
        "--min-sqnr",
        type=number,
        metavar="DB",
        help=f"judge by SQNR alone (default: {DEFAULT_MIN_SQNR:g} dB where quantization differs)",
    )
    add = parser.add_argument_group("where B is a dump").add_argument
    add(
        "--partial",
        action="store_true",
        help="let it pass although a tensor or its decimals are cut short, or numbers belong to no layer",
    )
    add(
        "--dump-values",
        choices=get_args(DumpValues),
        help="what its numbers for a quantized tensor are, if they could be either",
    )
    options.add_inputs(parser)


def execute(args: argparse.Namespace) -> int:
    tolerance = Tolerance(args.steps, args.rtol, args.atol, args.min_sqnr)
    a = _runner(args, "A")
    if is_dump := _is_dump(args.other):
        if args.pal_b or args.numerics_b:
            raise InputError(
                "B is a dump, so it has no PAL or numerics; choose A's with --pal and --numerics"
            )
        samples = options.samples_from(args, a)
        compare = partial(diff_dump, a, args.other, partial=args.partial, values=args.dump_values)
    elif args.partial or args.dump_values:
        raise InputError("--partial and --dump-values are for a dump, and B is a model")
    else:
        pal, numerics = args.pal_b or args.pal, args.numerics_b or args.numerics
        b = _runner(args, "B", model=args.other, pal=pal, numerics=numerics)
        samples, source = choose_samples(a, b, partial(options.samples_from, args))
        compare = partial(diff, a, b, source=source)
    with display.progress("comparing", samples.expected) as advance:
        found = compare(samples, tolerance=tolerance, sequence=args.sequence, progress=advance)
    if args.plot is not None:
        from circlet.workbench import figures
        from circlet.workbench.diff.plot import plot_diff

        figures.save(plot_diff(found), args.plot, protect=[args.model, args.other, *samples.paths])
    display.print_notes(found.notes)
    if args.json:
        display.print_json(found)
    else:
        print_diff(found, is_dump, args.all)
    return int(not found.passed)


def _runner(args: argparse.Namespace, side: str, **overrides: str) -> Runner:
    try:
        return options.runner_from(args, **overrides)
    except CircletError as error:
        is_forgotten = side == "B" and not args.inputs and not args.random and (args.pal_b or args.numerics_b)
        hint = "; to compare a model with itself, name it twice" if is_forgotten else ""
        if not hint and side == "B" and isinstance(error, ModelError) and os.path.isfile(args.other):
            hint = "; if it is a serial log, end its name in .log"
        error.args = (f"model {side}: {error}{hint}",)
        raise


def _is_dump(path: str) -> bool:
    if os.path.isdir(path):
        return not os.path.exists(os.path.join(path, MANIFEST))
    return path.lower().endswith((".npz", *LOG_EXTENSIONS))
