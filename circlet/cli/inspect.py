"""Show a model's inputs and outputs, its nodes and their costs, and what it needs to run.

This also works on a model that circlet cannot run, and lists every reason why not.
"""

from __future__ import annotations

import argparse

from circlet.cli import builds, display, options
from circlet.cli.shapes import add_shape, shapes_from
from circlet.cli.views.inspect import print_details, print_summary
from circlet.errors import InputError
from circlet.pal import device
from circlet.schema import load
from circlet.workbench.inspection import inspect_model

EXAMPLES = """
  circlet inspect model.tflite
  circlet inspect model.circle --all --shape input_ids=1,128
  circlet inspect model.circle --node 3
  circlet inspect model.circle --json
  circlet inspect model.tflite --ir --target cortex-m4
"""
_MOST_ROWS = 15
"""Of a list that grows with the model, without --all."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--all", action="store_true", help=f"list every node, not the top {_MOST_ROWS}")
    detail = parser.add_mutually_exclusive_group().add_argument
    detail(
        "--node", action="append", metavar="N", help="show this node's options, scales and weights instead"
    )
    detail("--details", action="store_true", help="add those of every node")
    add_shape(parser)
    parser.add_argument(
        "--ir",
        action="store_true",
        help="show what the compiler makes of it instead, for this CPU or for a --target of `compile`",
    )
    builds.add_build(parser, other_targets=device.TARGETS)


def execute(args: argparse.Namespace) -> int:
    if args.ir:
        if args.all or args.node or args.details or args.shape or args.kernels != "any":
            raise InputError("--all, --node, --details, --shape and --kernels would have no effect with --ir")
        return _print_ir(args)
    limits = options.limits_from(args)
    model = load(args.model, limits)
    inputs = [model.subgraphs[0].tensors[index] for index in model.subgraphs[0].inputs]
    shapes = shapes_from(args, [(tensor.name, tensor) for tensor in inputs]) if args.shape else None
    summary = inspect_model(
        model,
        limits,
        input_shapes=shapes,
        kernels=args.kernels,
        target=args.target,
        details=args.node or args.details,
    )
    if args.json:
        display.print_json(summary)
    elif args.node:
        print_details((node for node in summary.nodes if node.place in args.node), is_whole=True)
    else:
        print_summary(summary, None if args.all else _MOST_ROWS)
        print_details(summary.nodes if args.details else (), args.all)
    if shapes:
        display.print_notes(["the arena is for the stored shapes, which TFLite Micro cannot change"])
    return 0


def _print_ir(args: argparse.Namespace) -> int:
    from circlet.workbench.inspection.ir import list_device_ir, list_ir

    limits = options.limits_from(args)
    text = list_device_ir(args.model, args.target, limits) if args.target else list_ir(args.model, limits)
    if args.json:
        display.print_json({"ir": text})
    else:
        display.print_text(text)
    return 0
