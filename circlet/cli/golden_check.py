"""Run a golden's inputs through a model, and compare the outputs. Exits with 1 if they differ.

Integers must be equal, and floats may differ as they do between CPUs, unless a tolerance says otherwise.
"""

from __future__ import annotations

import argparse

from circlet.cli import options
from circlet.cli.display import print_json, print_text, progress

EXAMPLES = """
  circlet golden check model.tflite golden.npz
  circlet golden check model.tflite golden.npz --numerics litert --steps 1
  circlet golden check model.circle golden.npz --atol 1e-3 --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("golden", metavar="FILE", help="a file from 'circlet golden record'")
    add = parser.add_argument_group("tolerance").add_argument
    add("--steps", type=options.whole_number(0), default=0, metavar="N", help="allow N quantization steps")
    add("--atol", type=options.finite_number, metavar="X", help="allow real values to be off by X")
    add("--rtol", type=options.finite_number, metavar="X", help="and by X times the stored value")
    options.add_runtime(parser, numerics=None)


def execute(args: argparse.Namespace) -> int:
    from circlet.workbench.golden import Tolerance, check_golden
    from circlet.workbench.golden.format import read_header

    tolerance = Tolerance(args.steps, args.atol, args.rtol)
    header = read_header(args.golden)
    interpreter = options.interpreter_from(args, numerics=args.numerics or header.numerics)
    with progress("checking", header.samples) as advance:
        report = check_golden(interpreter, args.golden, tolerance, progress=advance)
    if args.json:
        print_json({"passed": report.passed, **vars(report)})
    else:
        print_text(str(report))
    return 0 if report.passed else 1
