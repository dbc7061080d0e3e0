"""Score a model against the truth about a data set.

A classifier's truth is each file's folder, as in data/cat/1.jpg, unless --truth gives it.
The exit status is 1 if a metric misses a mark that --min or --max sets.
"""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from circlet.cli import display, options
from circlet.errors import CircletError, InputError

if TYPE_CHECKING:
    from circlet.workbench.evaluation import Evaluation, Report
    from circlet.workbench.evaluation.metrics import PassMark

EXAMPLES = """
  circlet eval model.tflite photos/ --labels labels.txt --plot confusion.png
  circlet eval model.tflite data.npz:x --truth data.npz:y --min-accuracy 0.9
  circlet eval model.tflite table.csv --truth label --threshold 0.8
  circlet eval int8.tflite test.npy --truth answers.txt --against float.tflite
  circlet eval sine.tflite table.csv --task regression --truth y --max mae=0.1
  circlet eval detector.tflite photos/ --task yolo --truth coco.json --min map_50=0.6
"""
_LISTED = 10
_PASSED_ON = (
    "task labels scores top threshold average iou anchors match partial truth_as window_truth sequence"
)
"""The flags that `evaluate` takes as they are."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add(
        "--truth",
        metavar="SOURCE",
        help="a column or key of the data, a file, FILE:KEY, or a folder of masks",
    )
    add("--match", metavar="COLUMN", help="the column of the truth that names the files, or 'order'")
    add("--partial", action="store_true", help="accept truth without a file, and files of no known format")
    add("--truth-as", choices=("labels", "indices"), help="what the truth's numbers are, if that is in doubt")
    add(
        "--window-truth",
        choices=("last", "majority"),
        help="the answer for rows that --hop or --stack joins, if theirs differ; of a tie, the lowest",
    )
    add("--against", metavar="OTHER", help="score another model too, and list where the two differ")
    marks: dict[str, Any] = {"action": "append", "dest": "marks", "default": [], "metavar": "METRIC=X"}
    add("--min", **marks, type=partial(_mark, "--min"), help="exit with 1 below this, as in map=0.3")
    add("--max", **marks, type=partial(_mark, "--max"), help="exit with 1 above this, as in mae=0.1")
    add("--min-accuracy", type=_fraction, metavar="SHARE", help="the same as --min accuracy=SHARE")
    options.add_plot(parser, "the confusion matrix, or the task's errors")
    add("--all", action="store_true", help="show every class, mistake and difference")
    options.add_task(
        parser, "the k of top-k accuracy (default: 5)", "for a single score, an object or an anomaly"
    )
    options.add_calls(parser)
    options.add_files(parser)
    options.add_runtime(parser)


def execute(args: argparse.Namespace) -> int:
    from circlet.workbench.evaluation import evaluate
    from circlet.workbench.evaluation.metrics import PassMark

    runner = options.runner_from(args)
    try:
        other = None if args.against is None else options.runner_from(args, model=args.against)
    except CircletError as error:
        raise InputError(f"--against: {error}") from None
    with ExitStack() as stack:
        bar = cache(lambda total: stack.enter_context(display.progress("evaluating", total)))
        found = evaluate(
            runner,
            args.inputs,
            args.truth,
            **{flag: value for flag in _PASSED_ON.split() if (value := getattr(args, flag)) is not None},
            options=options.reading_from(args),
            against=other,
            progress=lambda done, total: bar(total)(done),
        )
    marks = args.marks + [PassMark("accuracy", args.min_accuracy)] * (args.min_accuracy is not None)
    failures = [failure for mark in marks if (failure := mark.failure(found.metrics))]
    display.print_notes(found.notes)
    _show(found, args, failures)
    if args.plot is not None:
        from circlet.workbench import figures
        from circlet.workbench.evaluation.plot import plot

        figures.save(plot(found), args.plot, protect=[args.model, *found.paths, *filter(None, [args.truth])])
    return int(bool(failures))


def _show(found: Evaluation | Report, args: argparse.Namespace, failures: list[str]) -> None:
    from circlet.cli.views import eval as classes
    from circlet.cli.views import report
    from circlet.workbench.evaluation import Report

    listed = None if args.all else _LISTED
    view: Any = report if isinstance(found, Report) else classes
    if args.json:
        display.print_json(view.document(found, listed) | {"passed": not failures})
        return
    view.show(found, listed)
    if failures:
        display.print_text(f"\nFailed: {', and '.join(failures)}.")


def _mark(flag: str, text: str) -> PassMark:
    from circlet.workbench.evaluation.metrics import ERRORS, MERITS, PassMark

    metric, _, limit = text.lower().partition("=")
    if metric not in (known := ERRORS if flag == "--max" else MERITS) or not limit:
        raise argparse.ArgumentTypeError(f"takes METRIC=X for one of {', '.join(known)}, not {text!r}")
    return PassMark(metric, options.finite_number(limit) if metric in (*ERRORS, "r2") else _fraction(limit))


def _fraction(text: str) -> float:
    if not 0 <= (share := options.finite_number(text)) <= 1:
        raise argparse.ArgumentTypeError(f"takes a fraction from 0 to 1, such as 0.9, not {text!r}")
    return share
