"""Options that several commands share. Each `add_*` has a `*_from` that turns them into objects."""

from __future__ import annotations

import argparse
import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from circlet.cli.display import print_notes
from circlet.cli.shapes import add_shape, shapes_from
from circlet.errors import InputError
from circlet.limits import Limits
from circlet.pal import device

if TYPE_CHECKING:
    from circlet.interpreter.interpreter import Interpreter
    from circlet.interpreter.runner import Runner
    from circlet.workbench.inputs import ReadOptions, Samples

PALS = ("native", "reference", *device.TARGETS)
NUMERICS = ("tflm", "litert")
_TASKS = ("classes", "regression", "reconstruction", "ssd", "yolo", "fomo", "mask", "keypoints")
_LIMITS = [field.name for field in dataclasses.fields(Limits)]


class _StoreOnce(argparse.Action):
    """argparse's own action would silently drop all but the last value of a repeated flag."""

    is_given = False

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        if flag and self.is_given and getattr(args, self.dest) != value:
            parser.error(f"{flag} is given twice, with different values")
        self.is_given = True
        setattr(args, self.dest, value)


def add_json(parser: argparse.ArgumentParser) -> None:
    """`--json`, which every command adds first. From here on, a flag that is given twice must agree."""
    parser.register("action", None, _StoreOnce)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def add_model(parser: argparse.ArgumentParser, metavar: str = "MODEL") -> None:
    """`model`, `--json` and `--limit`, for a command that reads a model."""
    add_json(parser)
    parser.add_argument(
        "model",
        metavar=metavar,
        help="a .circle or .tflite file, C source (FILE:ARRAY picks one), or an nnpackage",
    )
    parser.add_argument(
        "--limit",
        action="append",
        default=[],
        type=_limit,
        metavar="NAME=N",
        help=f"change one of the limits on a model: {', '.join(_LIMITS)}",
    )


def limits_from(args: argparse.Namespace) -> Limits:
    return Limits(**dict(args.limit))


def add_runtime(parser: argparse.ArgumentParser, numerics: str | None = "tflm") -> None:
    """`--pal`, `--numerics` and `--threads`."""
    group = parser.add_argument_group("runtime")
    group.add_argument(
        "--pal",
        choices=PALS,
        default="native",
        metavar="PAL",
        help=f"native (default), reference, or an emulated device: {', '.join(device.TARGETS)}",
    )
    group.add_argument(
        "--numerics",
        choices=NUMERICS,
        default=numerics,
        help=f"whose integers to reproduce (default: {numerics or 'as recorded'})",
    )
    group.add_argument("--threads", type=whole_number(1), default=1, metavar="N", help="cores to use")


def interpreter_from(args: argparse.Namespace, **overrides: Any) -> Interpreter:
    """The interpreter that `add_model` and `add_runtime` describe; `overrides` are its arguments."""
    from circlet.interpreter.interpreter import Interpreter

    settings = {name: getattr(args, name) for name in ("model", "pal", "numerics", "threads")}
    interpreter = Interpreter(**settings | overrides, limits=limits_from(args))
    if args.threads > 1 and "model" not in overrides:
        print_notes(_thread_notes(args))
    return interpreter


def runner_from(args: argparse.Namespace, **overrides: Any) -> Runner:
    """`interpreter_from`, or its entry point that `--signature` names."""
    from circlet.workbench.running import entry_point

    return entry_point(interpreter_from(args, **overrides), args.signature)


def _thread_notes(args: argparse.Namespace) -> list[str]:
    """Results never depend on threads, and a script may run on any machine, so these are no errors."""
    if "native" not in (args.pal, getattr(args, "pal_b", None)):
        return [f"--threads changes nothing, since the {args.pal} PAL has one thread"]
    from circlet.pal.runtime.settings import usable_threads

    cores = usable_threads(args.threads)
    return [f"--threads {args.threads} gets {cores} here"] if cores < args.threads else []


def add_inputs(parser: argparse.ArgumentParser) -> None:
    """`add_files`, or `--random`, `--seed` and `--shape` in their place."""
    add_files(parser)
    add = parser.add_argument_group("random inputs").add_argument
    add("--random", type=whole_number(1), metavar="N", help="use N random samples instead of files")
    add("--seed", type=whole_number(0), metavar="S", help="the seed of --random (default: 0)")
    add_shape(parser)


def add_files(parser: argparse.ArgumentParser) -> None:
    """`inputs`, and the flags that say how to read them."""
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a .npy, .npz, raw, CSV, text, JSON, HDF5, C, image or WAV file, or a folder of them; "
        "NAME=FILE binds it to an input by name, and FILE:KEY picks one array of several",
    )
    add = parser.add_argument_group("inputs").add_argument
    add("--values", choices=("real", "codes"), help="what the numbers for a quantized input are")
    add("--stack", action="store_true", help="cut each file into consecutive samples, joining rows as needed")
    add(
        "--format",
        choices=("npy", "npz", "raw", "text", "json", "jsonl", "hdf5", "c", "image", "audio"),
        help="the format of the input files (default: by extension)",
    )
    add("--raw-type", metavar="TYPE", help="the element type of raw files, such as int8 or float32")
    add("--skip-rows", type=whole_number(0), metavar="N", help="text: the lines before the first data")
    add("--columns", metavar="LIST", help="text: the columns to read, such as 2-65, 2- or x,y,z")
    add("--decimal", choices=("point", "comma"), help="text: the decimal mark")
    add(
        "--pixel-range",
        nargs=2,
        type=finite_number,
        metavar=("BLACK", "WHITE"),
        help="the real values of pixels 0 and 255, such as 0 1, -1 1 or 0 255",
    )
    add(
        "--mean",
        type=_numbers,
        metavar="R,G,B",
        help="subtract this from each channel, after any --pixel-range",
    )
    add("--std", type=_numbers, metavar="R,G,B", help="then divide them by this")
    add("--bgr", action="store_true", help="swap red and blue")
    add(
        "--resize",
        choices=("stretch", "crop", "letterbox"),
        help="stretch an image to fit (default), keep its centre, or keep all of it between black bars; "
        "crop also cuts or pads audio",
    )
    add(
        "--interpolation",
        choices=("pillow", "tensorflow"),
        help="whose bilinear resize: Pillow's antialiases (default); TensorFlow's, like OpenCV's, does not",
    )
    add(
        "--rate",
        type=whole_number(1),
        metavar="HZ",
        help="sound: resample it to this rate; an array is sound at this rate",
    )
    add("--full-scale", action="store_true", help="sound: scale each recording to a peak of 1")
    add("--front-end", metavar="MODEL", help="sound: the model that turns each window of it into features")
    add(
        "--hop",
        type=whole_number(1),
        metavar="N",
        help="slide a window over each file, N rows or samples of sound at a time",
    )


def reading_from(args: argparse.Namespace) -> ReadOptions:
    from circlet.workbench.inputs import ReadOptions

    return ReadOptions(**{field.name: getattr(args, field.name) for field in dataclasses.fields(ReadOptions)})


def samples_from(args: argparse.Namespace, runner: Runner, default_random: int | None = None) -> Samples:
    """The samples that `add_inputs` describes. With none named, `default_random` random ones.

    Samples that are a sequence by nature turn `args.sequence` on.
    """
    from circlet.workbench.inputs import random_samples, read_samples
    from circlet.workbench.running import state_notes

    reading = reading_from(args)
    if args.inputs and args.random:
        raise InputError("give input files or --random, not both")
    if not args.inputs and (count := args.random or default_random):
        reading.refuse_others((), "random samples")
        shapes = shapes_from(args, [(info.name, info.tensor) for info in runner.inputs])
        samples = random_samples(runner, count, args.seed or 0, shapes)
    elif args.seed is not None:
        raise InputError("--seed would have no effect without --random")
    elif args.shape:
        raise InputError("--shape is for random samples; an input file has its own shape")
    else:
        samples = read_samples(runner, args.inputs, reading)
    if "sequence" not in args:
        return samples
    args.sequence = args.sequence or samples.is_sequence
    return dataclasses.replace(
        samples, notes=lambda: samples.notes() + state_notes(runner, samples, args.sequence)
    )


def add_calls(parser: argparse.ArgumentParser) -> None:
    """`--sequence` and `--signature`."""
    parser.add_argument(
        "--sequence",
        action="store_true",
        help="carry state from each sample to the next (default: each starts from fresh state)",
    )
    parser.add_argument("--signature", metavar="KEY", help="call this entry point of the model")


def add_task(parser: argparse.ArgumentParser, top: str, threshold: str, *other_tasks: str) -> None:
    """The flags that say what the outputs mean. `top` and `threshold` are the help of two of them."""
    add = parser.add_argument_group("what the outputs mean").add_argument
    tasks = (*_TASKS, *other_tasks)
    add("--task", choices=tasks, metavar="TASK", help=f"{', '.join(tasks)} (default: as the model shows)")
    add("--labels", metavar="FILE", help="the classes' names: a text or JSON file, or a list such as no,yes")
    add("--scores", metavar="NAME", help="the output to read, by name or by number from 0")
    add("--top", type=whole_number(1), metavar="K", help=top)
    add("--threshold", type=finite_number, metavar="T", help=threshold)
    add("--average", type=whole_number(1), metavar="N", help="first average the last N scores")
    add("--iou", type=finite_number, metavar="T", help="drop a box that a stronger one overlaps by more")
    add(
        "--anchors",
        type=_sizes,
        metavar="W,H,...",
        help="of a YOLO that gives raw grids, in its input's pixels",
    )


def add_plot(parser: argparse.ArgumentParser, subject: str) -> None:
    parser.add_argument(
        "--plot", type=_figure_path, metavar="FILE", help=f"draw {subject}, as .png, .svg or .pdf"
    )


def whole_number(minimum: int) -> Callable[[str], int]:
    """An argparse type."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"takes a whole number from {minimum} up, not {text!r}")
        return int(text)

    return parse


def finite_number(text: str) -> float:
    """An argparse type."""
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"takes a number, not {text!r}")


def _figure_path(path: str) -> str:
    """Checked before the work, which may be long."""
    from circlet.workbench import figures

    figures.format_of(path)
    return path


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(finite_number, text.split(",")))


def _sizes(text: str) -> list[float]:
    return list(map(finite_number, text.replace(",", " ").split()))


def _limit(text: str) -> tuple[str, int]:
    name, _, number = text.partition("=")
    if name not in _LIMITS:
        raise argparse.ArgumentTypeError(f"there is no limit {name!r}; there are: {', '.join(_LIMITS)}")
    return name, whole_number(0)(number)
