"""Runs numbered trials in child processes, so that a crash or a hang is a finding like any other."""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from tests.support.children import cap_time, ending, start_child

_TIMEOUT_SECONDS = 20
_MEMORY_BYTES = 3 * 2**29


@dataclass
class Results:
    counts: Counter = field(default_factory=Counter)
    findings: dict = field(default_factory=dict)
    """What went wrong, by trial number."""


def campaign(trial, numbers, seconds=float("inf"), found=lambda number, finding: None):
    """Call `trial(number, counts)` for each of a range of numbers, or until the time is up."""
    results, deadline = Results(), time.monotonic() + seconds
    while numbers and time.monotonic() < deadline:
        reader, writer = os.pipe()
        child = start_child(partial(_work, trial, numbers, deadline, writer), _MEMORY_BYTES)
        os.close(writer)
        with open(reader) as lines:
            for counts, finding in map(json.loads, lines):
                results.counts.update(counts, trials=1)
                if finding:
                    results.findings[numbers[0]] = finding
                    found(numbers[0], finding)
                numbers = numbers[1:]
        if (finding := ending(child)) and numbers:
            results.findings[numbers[0]] = finding
            found(numbers[0], finding)
            numbers = numbers[1:]
    return results


def _work(trial, numbers, deadline, writer):
    warnings.simplefilter("error")
    for number in numbers:
        if time.monotonic() > deadline:
            return
        cap_time(_TIMEOUT_SECONDS)
        counts, finding = Counter(), None
        try:
            trial(number, counts)
        except Exception as error:  # noqa: BLE001 - any exception is the finding
            place = traceback.extract_tb(error.__traceback__)[-1]
            finding = f"{os.path.relpath(place.filename)}:{place.lineno}: {error!r}"[:400]
        os.write(writer, json.dumps([counts, finding]).encode() + b"\n")


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--first", type=int, default=0, help="the first trial's number")
    arguments.add_argument("--trials", type=int, default=1000)
    arguments.add_argument("--seconds", type=float, default=float("inf"), help="stop early after this long")
    arguments.add_argument("--replay", type=int, metavar="N", help="run trial N alone, in this process")
    return arguments


def main(trial, options):
    with tempfile.TemporaryDirectory(prefix="circlet-fuzz-") as cache:
        os.environ.setdefault("CIRCLET_CACHE_DIR", cache)
        if options.replay is not None:
            warnings.simplefilter("error")
            return trial(options.replay, Counter())
        numbers, start = range(options.first, options.first + options.trials), time.monotonic()
        results = campaign(trial, numbers, options.seconds, lambda *finding: print(*finding, flush=True))
    for name, count in sorted(results.counts.items()):
        print(f"{count:>9,} {name}")
    print(f"{len(results.findings):>9,} findings in {time.monotonic() - start:.0f} s")
    sys.exit(bool(results.findings))
