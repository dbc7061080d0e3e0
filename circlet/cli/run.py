"""Run a model on files, and show or save its outputs."""

from __future__ import annotations

import argparse
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from circlet.cli import options
from circlet.cli.display import print_notes, progress
from circlet.errors import InputError

if TYPE_CHECKING:
    from circlet.interpreter.runner import Runner
    from circlet.workbench.inputs import Samples
    from circlet.workbench.outputs.writers import Write

EXAMPLES = """
  circlet run model.tflite photo.jpg --top 3 --labels labels.txt
  circlet run detector.tflite photos/ --task yolo --resize letterbox --draw drawn/
  circlet run model.circle a=left.npy b=right.csv --dequantize
  circlet run model.tflite recordings/ -o scores.csv
  circlet run stream.tflite speech.wav --stack --sequence -o scores.npz
  circlet run wake.tflite day.wav --front-end features.tflite --hop 160 --threshold 0.9
  circlet run Add.circle --input-prefix Add.circle.input --output-prefix Add.circle.output
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_inputs(parser)
    options.add_calls(parser)
    parser.add_argument("--input-prefix", metavar="PREFIX", help="read the raw files PREFIX0, PREFIX1, ...")
    add = parser.add_argument_group("outputs").add_argument
    add("-o", "--output", metavar="FILE", help="write a .npy, .npz, .bin, .raw, .csv, .json or .jsonl file")
    add("--output-prefix", metavar="PREFIX", help="write the raw files PREFIX0, PREFIX1, ...")
    add("--dequantize", action="store_true", help="give real values instead of codes")
    add("--draw", metavar="FILE", help="draw the result on the picture: a .png, or a folder for several")
    add("--all", action="store_true", help="show every line, even in a terminal")
    add("--names", action="store_true", help="put each sample's file name in a CSV or JSON output file")
    options.add_task(parser, "show the K best classes or objects", "show only what scores above T", "none")
    options.add_runtime(parser)


def execute(args: argparse.Namespace) -> int:
    from circlet.cli.views.run import JsonView, TextView
    from circlet.workbench.outputs.writers import dequantized
    from circlet.workbench.running import run_paired

    runner = options.runner_from(args)
    if args.input_prefix is not None:
        _expand_input_prefix(args, runner)
    samples = options.samples_from(args, runner)
    view = (JsonView if args.json else TextView)(args, runner, samples)
    with ExitStack() as stack:
        writers = _open_files(args, runner, samples, stack)
        advance = stack.enter_context(progress("running", samples.expected))
        for inputs, outputs in run_paired(runner, samples.batches(), args.sequence):
            batch = outputs
            if samples.is_split:
                batch = batch._replace(arrays=tuple(array[:, 0] for array in batch.arrays))
            wanted = dequantized(runner.outputs, batch) if args.dequantize else batch
            for write in writers:
                write(wanted)
            view.add(inputs, outputs, wanted)
            advance(batch.size)
    sys.stdout.flush()
    print_notes(view.notes())
    view.finish()
    return 0


def _expand_input_prefix(args: argparse.Namespace, runner: Runner) -> None:
    """Set the inputs and flags that --input-prefix stands for."""
    from circlet.workbench.inputs import ReadOptions

    if args.inputs or args.random:
        raise InputError("give input files, --random or --input-prefix, not several of them")
    args.inputs = [f"{args.input_prefix}{position}" for position in range(len(runner.inputs))]
    args.format = args.format or "raw"
    is_plain = options.reading_from(args) == ReadOptions(format="raw")
    if is_plain and any(info.dtype == "int8" for info in runner.inputs):
        args.values = "codes"  # ONE's files hold tensors, never pixels


def _open_files(args: argparse.Namespace, runner: Runner, samples: Samples, stack: ExitStack) -> list[Write]:
    from circlet.workbench.outputs.writers import TEXT_EXTENSIONS, open_outputs, open_prefixed, output_names

    names, files = output_names(runner.outputs), []
    protect = [args.model, *samples.paths, *filter(None, [args.labels])]
    if args.names and args.output is None:
        raise InputError("--names would have no effect without -o FILE")
    if args.output is not None:
        is_named = args.names or (samples.is_sliding and args.output.lower().endswith(TEXT_EXTENSIONS))
        files.append(
            open_outputs(args.output, names, samples.is_stack, protect, samples if is_named else None)
        )
    if args.output_prefix is not None:
        files.append(open_prefixed(args.output_prefix, len(names), protect))
    return [stack.enter_context(file) for file in files]
