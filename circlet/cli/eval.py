"""Score a classifier against the true classes of a dataset.

The truth is each file's folder, as in data/cat/1.jpg, unless --truth gives it.
The exit status is 1 if the accuracy is below --min-accuracy.
"""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING

from circlet.cli import display, options
from circlet.errors import CircletError, InputError

if TYPE_CHECKING:
    from circlet.interpreter.runner import Runner

EXAMPLES = """
  circlet eval model.tflite photos/ --labels labels.txt --plot confusion.png
  circlet eval model.tflite data.npz:x --truth data.npz:y --min-accuracy 0.9
  circlet eval model.tflite table.csv --truth label --threshold 0.8
  circlet eval int8.tflite test.npy --truth answers.txt --against float.tflite
"""
_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--truth", metavar="SOURCE", help="a column or key of the data, a file of classes, or FILE:KEY")
    add("--match", metavar="COLUMN", help="the column of the truth that names the files, or 'order'")
    add("--partial", action="store_true", help="accept rows without a file, and files of no known format")
    add("--truth-as", choices=("labels", "indices"), help="what the truth's numbers are, if that is in doubt")
    add("--against", metavar="OTHER", help="list the predictions that differ in another model")
    add("--min-accuracy", type=_fraction, metavar="SHARE", help="exit with 1 below this, such as 0.9")
    add("--top", type=options.whole_number(1), metavar="K", help="the k of top-k accuracy (default: 5)")
    add("--threshold", type=options.finite_number, metavar="T", help="for a single score (default: 0.5)")
    add("--average", type=options.whole_number(1), default=1, metavar="N", help="average the last N scores")
    options.add_plot(parser, "the confusion matrix")
    add("--all", action="store_true", help="show every class, mistake and flip")
    options.add_classes(parser)
    options.add_calls(parser)
    options.add_files(parser)
    options.add_runtime(parser)


def execute(args: argparse.Namespace) -> int:
    from circlet.cli.views.eval import evaluation_document, print_evaluation
    from circlet.workbench.evaluation import evaluate

    runner, other = _runner(args), None if args.against is None else _runner(args, model=args.against)
    with ExitStack() as stack:
        bar = cache(lambda total: stack.enter_context(display.progress("evaluating", total)))
        found = evaluate(
            runner,
            args.inputs,
            args.truth,
            labels=args.labels,
            scores=args.scores,
            options=options.reading_from(args),
            top=args.top,
            threshold=args.threshold,
            average=args.average,
            match=args.match,
            partial=args.partial,
            truth_as=args.truth_as,
            against=other,
            sequence=args.sequence,
            progress=lambda done, total: bar(total)(done),
        )
    passed = args.min_accuracy is None or found.accuracy >= args.min_accuracy
    listed = None if args.all else _LISTED
    display.print_notes(found.notes)
    if args.json:
        display.print_json(evaluation_document(found, listed) | {"passed": passed})
    else:
        print_evaluation(found, listed)
        if not passed:
            display.print_text(
                f"\nFailed: the accuracy of {found.accuracy:.6g} is below {args.min_accuracy:g}."
            )
    if args.plot is not None:
        from circlet.workbench import figures
        from circlet.workbench.evaluation.plot import plot_confusion

        figures.save(plot_confusion(found), args.plot, protect=[args.model, *found.paths])
    return int(not passed)


def _runner(args: argparse.Namespace, **other: str) -> Runner:

    try:
        return options.runner_from(args, **other)
    except CircletError as error:
        raise InputError(f"--against: {error}") if other else error from None


def _fraction(text: str) -> float:
    if not 0 <= (share := options.finite_number(text)) <= 1:
        raise argparse.ArgumentTypeError(f"takes a fraction from 0 to 1, such as 0.9, not {text!r}")
    return share
