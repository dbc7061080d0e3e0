"""Run a model, and store its inputs and outputs for `circlet golden check` to compare later runs with."""

from __future__ import annotations

import argparse

from circlet.cli import options
from circlet.cli.display import print_json, print_notes, print_text, progress
from circlet.workbench.golden import record_golden
from circlet.workbench.golden.revision import Revision
from circlet.workbench.running import entry_point

EXAMPLES = """
  circlet golden record model.tflite samples.npy -o golden.npz
  circlet golden record model.circle --random 100 --seed 1 --layers -o golden.npz
  circlet golden record stream.tflite speech.wav --stack --sequence -o golden.npz --force
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the golden file to write")
    parser.add_argument(
        "--force", action="store_true", help="replace the file if it exists, and say what changed"
    )
    parser.add_argument(
        "--layers",
        action="store_true",
        help="store every node's outputs, so a failure names the first that differs",
    )
    parser.add_argument(
        "--allow-constant", action="store_true", help="record even if different inputs all give one output"
    )
    options.add_calls(parser)
    options.add_inputs(parser)
    options.add_runtime(parser)


def execute(args: argparse.Namespace) -> int:
    interpreter = options.interpreter_from(args)
    samples = options.samples_from(args, entry_point(interpreter, args.signature))
    notes: list[str] = []
    revisions: list[Revision] = []
    with progress("recording", samples.expected) as advance:
        header = record_golden(
            interpreter,
            samples,
            args.output,
            sequence=args.sequence,
            layers=args.layers,
            signature=args.signature,
            allow_constant=args.allow_constant,
            replace=args.force,
            protect=[args.model],
            progress=advance,
            notify=notes.append,
            review=revisions.append,
        )
    notes = [*samples.notes(), *notes]
    print_notes(notes)
    if args.json:
        print_json(
            {
                "file": args.output,
                "samples": header.samples,
                **vars(header),
                "notes": notes,
                "revision": next(iter(revisions), None),
            }
        )
    else:
        print_text(f"recorded {header.contents} in {args.output}")
        for revision in revisions:
            print_text(str(revision))
    return 0
