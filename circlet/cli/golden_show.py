"""Print a golden as text that stays the same while the file does, so that git can compare two versions."""

from __future__ import annotations

import argparse

from circlet.cli import options
from circlet.cli.display import Listing, print_json, print_text
from circlet.workbench.golden.listing import golden_document, list_golden
from circlet.workbench.golden.revision import compare_goldens

EXAMPLES = """
  circlet golden show golden.npz
  circlet golden show golden.npz --against old.npz
  git config diff.golden.textconv "circlet golden show"
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)
    parser.add_argument("golden", metavar="FILE", help="a file from 'circlet golden record'")
    views = parser.add_mutually_exclusive_group()
    views.add_argument("--against", metavar="OLD", help="sum up how it differs from an earlier version")
    views.add_argument("--all", action="store_true", help="print inputs and layers too, not their checksums")


def execute(args: argparse.Namespace) -> int:
    if args.against is not None:
        revision = compare_goldens(args.against, args.golden)
        print_json(revision) if args.json else print_text(str(revision))
    elif args.json:
        print_json(golden_document(args.golden, args.all))
    else:
        listing = Listing(args.all)
        for line in list_golden(args.golden, args.all):
            listing.print([line])
        listing.close()
    return 0
