"""Time a model on this machine, and show where the time goes.

Latency is one call from Python, with arrays in and out. Without an INPUT, the sample is random.
With a device as --pal, it counts instructions in an emulator and estimates cycles.
"""

from __future__ import annotations

import argparse

from circlet.cli import display, options
from circlet.cli.views.names import shortened_apart
from circlet.pal import device
from circlet.workbench.bench import Benchmark, bench

EXAMPLES = """
  circlet bench model.tflite
  circlet bench model.tflite photo.jpg --seconds 5 --threads 2
  circlet bench model.tflite --pal reference --runs 20 --json
  circlet bench model.tflite --pal cortex-m4
  circlet bench model.circle --shape input_ids=1,128 --all
"""
_MOST_NODES = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    length = parser.add_mutually_exclusive_group().add_argument
    length("--seconds", type=options.finite_number, metavar="S", help="how long to time (default: 1)")
    length("--runs", type=options.whole_number(1), metavar="N", help="time this many runs instead")
    parser.add_argument("--signature", metavar="KEY", help="call this entry point of the model")
    parser.add_argument("--all", action="store_true", help=f"list every node, not the slowest {_MOST_NODES}")
    options.add_runtime(parser)
    options.add_inputs(parser)


def execute(args: argparse.Namespace) -> int:
    runner = options.runner_from(args)
    samples = options.samples_from(args, runner, default_random=1)
    sample = next(iter(samples))
    display.print_notes(samples.notes())
    if samples.expected > 1:
        display.print_notes(["only the first sample is timed"])
    if args.pal in device.TARGETS and args.pal not in ("host", "portable"):
        from circlet.cli.device_bench import bench_device

        return bench_device(runner, sample, args)
    with display.progress("timing", 100) as advance:
        result = bench(runner, sample, 1.0 if args.seconds is None else args.seconds, args.runs, advance)
    if args.json:
        display.print_json(result)
    else:
        _print(result, args)
    return 0


def _print(result: Benchmark, args: argparse.Namespace) -> None:
    display.print_table(
        ["operator", "nodes", "time", "share"],
        [(use.operator, use.nodes, _duration(use.seconds), f"{use.share:.1%}") for use in result.operators],
        align="<>>>",
    )
    nodes = list(result.nodes)
    if len(nodes) > _MOST_NODES and not args.all:
        display.print_text(
            f"\nThe slowest {_MOST_NODES} of {len(nodes):,} nodes (--all lists them in order):"
        )
        nodes = sorted(nodes, key=lambda node: -node.seconds)[:_MOST_NODES]
    else:
        display.print_text()
    names = shortened_apart(node.name for node in nodes)
    display.print_table(
        ["node", "time", "share", "multiply-adds", "G/s", "name"],
        [
            (
                node.label,
                _duration(node.seconds),
                f"{node.share:.1%}",
                f"{node.multiply_adds:,}" if node.multiply_adds else "",
                # A subgraph's node may have run any number of times.
                _rate(node.multiply_adds, node.seconds) if node.subgraph == result.nodes[0].subgraph else "",
                names[node.name],
            )
            for node in nodes
        ],
        align="<>>>>",
    )
    rate = _rate(result.multiply_adds, result.median)
    display.print_text(
        "Fused nodes count under one of them; nodes that cost nothing or run in Python are not listed.\n\n"
        f"latency     {_duration(result.median)} (median of {result.runs:,} runs, {args.pal} PAL, "
        f"{args.threads} thread{'s' * (args.threads > 1)})\n"
        f"spread      fastest {_duration(result.fastest)}, 90% within {_duration(result.p90)}, "
        f"99% within {_duration(result.p99)}\n"
        f"throughput  {1 / result.median:,.1f} runs/s{rate and f', {rate} G multiply-adds/s'}\n"
        f"first run   {_duration(result.first_run)}, with compiling or loading its code"
    )


def _rate(multiply_adds: int, seconds: float) -> str:
    return f"{multiply_adds / seconds / 1e9:.2f}" if multiply_adds and seconds else ""


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.2f} {unit}"
