"""How commands choose builds of TFLite Micro, and show their arenas."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import get_args

from circlet.cli import display
from circlet.workbench.tflite_micro.allocator import TensorArena, arena_table
from circlet.workbench.tflite_micro.builds import TARGETS, Kernels


def add_build(parser: argparse.ArgumentParser, other_targets: Sequence[str] = ()) -> argparse._ArgumentGroup:
    """Add `--kernels` and `--target`, and give their group. The command itself handles `other_targets`."""
    group = parser.add_argument_group("the firmware's TFLite Micro")
    add = group.add_argument
    add(
        "--kernels",
        choices=get_args(Kernels),
        default="any",
        help="the kernels that it links (default: answers hold for any that suits the target)",
    )
    add(
        "--target",
        choices=dict.fromkeys([*TARGETS, *other_targets]),
        metavar="CPU",
        help=f"what it is compiled for: {', '.join(TARGETS)} (default: host for the reference kernels, "
        "cortex-m4 for CMSIS-NN, esp32 for ESP-NN)",
    )
    return group


def print_arenas(arenas: Sequence[TensorArena], args: argparse.Namespace) -> None:
    display.print_table(*arena_table(arenas), align="<<>>>>>")
    if args.target is None and args.kernels != "reference":
        display.print_text("Helium and the ESP32-S3 can need more: name yours with --target.")
