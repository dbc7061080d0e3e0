"""The flags that say what a model's outputs mean, which `run` and `eval` share."""

from __future__ import annotations

import argparse

from circlet.cli import options

_TASKS = ("classes", "regression", "reconstruction", "ssd", "yolo", "fomo", "mask", "keypoints")


def add_task(parser: argparse.ArgumentParser, top: str, threshold: str, *other_tasks: str) -> None:
    """`top` and `threshold` are the help of those flags."""
    add = parser.add_argument_group("what the outputs mean").add_argument
    tasks = (*_TASKS, *other_tasks)
    add("--task", choices=tasks, metavar="TASK", help=f"{', '.join(tasks)} (default: as the model shows)")
    add("--labels", metavar="FILE", help="the classes' names: a text or JSON file, or a list such as no,yes")
    add("--scores", metavar="NAME", help="the output to read, by name or by number from 0")
    add("--top", type=options.whole_number(1), metavar="K", help=top)
    add("--threshold", type=options.finite_number, metavar="T", help=threshold)
    add("--average", type=options.whole_number(1), metavar="N", help="first average the last N scores")
    add(
        "--iou",
        type=options.finite_number,
        metavar="T",
        help="drop a box that a stronger one overlaps by more",
    )
    add(
        "--anchors",
        type=_sizes,
        metavar="W,H,...",
        help="of a YOLO that gives raw grids, in its input's pixels",
    )


def _sizes(text: str) -> list[float]:
    return list(map(options.finite_number, text.replace(",", " ").split()))
