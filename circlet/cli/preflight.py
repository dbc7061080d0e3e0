"""Check a model against TFLite Micro before flashing it, and size its arena.

Exits with 1 if the firmware would refuse the model, give other values than circlet, or pass the budget.
"""

from __future__ import annotations

import argparse
import os
from collections import defaultdict
from collections.abc import Sequence

from circlet.cli import builds, display, options
from circlet.errors import InputError, printable
from circlet.schema import load
from circlet.schema.source import split_key
from circlet.workbench.preflight import preflight
from circlet.workbench.tflite_micro.findings import Finding
from circlet.workbench.tflite_micro.versions import ESP_NN_VERSIONS, LIBRARIES

EXAMPLES = """
  circlet preflight model.tflite
  circlet preflight model.tflite --kernels cmsis-nn --target cortex-m4 --arena-budget 65536
  circlet preflight model.tflite --kernels esp-nn --target esp32-s3 -o firmware/model
  circlet preflight model.tflite --library arduino --self-test golden.npz -o sketch
"""
_MOST_PLACES = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--arena-budget", type=options.whole_number(0), metavar="BYTES", help="fail if the arena is larger")
    add("-o", "--output", metavar="DIR", help="write C++ with the model, its arena's size and its resolver")
    add("--self-test", metavar="GOLDEN", help="with -o, also write a function that checks a golden's samples")
    add("--all", action="store_true", help=f"name every node of a finding, not the first {_MOST_PLACES}")
    add = builds.add_build(parser).add_argument
    add(
        "--library",
        choices=LIBRARIES,
        default="current",
        metavar="NAME",
        help=f"its distribution: {', '.join(LIBRARIES)} (default: current)",
    )
    add("--esp-nn", choices=ESP_NN_VERSIONS, help="the version that it pins (default: answers hold for both)")


def execute(args: argparse.Namespace) -> int:
    limits = options.limits_from(args)
    if args.self_test is not None and args.output is None:
        raise InputError("--self-test would have no effect without -o DIR")
    model = load(args.model, limits)
    # The file shows how a C array is aligned, but a pipe can be read only once.
    source = args.model if os.path.isfile(split_key(args.model)[0]) else model
    report = preflight(
        source,
        args.kernels,
        args.target,
        args.arena_budget,
        limits,
        library=args.library,
        esp_nn=args.esp_nn,
    )
    written = []
    if args.output is not None:
        from circlet.workbench.preflight.firmware_source import write_sources

        written = write_sources(model, report, args.model, args.output, args.self_test, limits)
    if args.json:
        display.print_json(report)
    else:
        _print_findings(report.findings, args.all)
        builds.print_arenas(report.arenas, args)
        size = f"kTensorArenaSize = {report.arena_bytes}"
        display.print_text("\n".join(["", *report.scope, "", size, report.verdict]))
    if model.format == "circle":
        display.print_notes(
            ["a circle file has schema version 0, which fails the usual check of model->version()"]
        )
    display.print_notes([f"wrote {', '.join(written)}"] if written else [])
    return 0 if report.passed else 1


def _print_findings(findings: Sequence[Finding], shows_all: bool) -> None:
    """Nodes with the same fault share a paragraph. Risks come last."""
    places = defaultdict(list)
    for found in sorted(findings, key=lambda found: not found.fails):
        places[found.kind, found.kernels, found.message, found.remedy].append(found.label)
    for (kind, kernels, message, remedy), labels in places.items():
        if len(labels) > _MOST_PLACES and not shows_all:
            labels[_MOST_PLACES:] = [f"and {len(labels) - _MOST_PLACES} more (see --all)"]
        lines = [
            f"{kind} with {', '.join(kernels)}: {', '.join(labels)}",
            f"  {message}",
            f"  remedy: {remedy}",
        ]
        display.print_text("\n".join(map(printable, lines)) + "\n")
