"""Sums up, for a reviewer, how a golden differs from an earlier version of it."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from circlet.errors import printable
from circlet.pal.interface import Arrays
from circlet.pal.ir.views import Array
from circlet.schema.model import Quantization
from circlet.workbench.files import Path
from circlet.workbench.golden.format import (
    Header,
    StoredTensor,
    checksum,
    open_golden,
    read_header,
    tensor_changes,
)
from circlet.workbench.golden.tally import Mismatch, Tally, output_lines, output_tables
from circlet.workbench.golden.tolerance import distance
from circlet.workbench.results import Result, Table

_PAIRS_AT_ONCE = 256


@dataclass(frozen=True)
class Revision(Result):
    """`str` gives what `circlet golden show --against` prints."""

    model_changed: bool
    samples_before: int
    samples: int
    compared: int
    """How many samples both versions have."""
    changes: list[str]
    """The changes to the settings, and to the types and scales of the inputs and outputs."""
    mismatches: list[Mismatch]
    """The outputs that differ, by the samples' new numbers; in real values if their encoding changed."""

    def details(self) -> list[str]:
        lines = list(self.changes)
        if not self.samples_before == self.samples == self.compared:
            counts = f"{self.samples_before:,} before and {self.samples:,} now"
            lines.append(f"{self.compared:,} sample(s) are in both versions, of {counts}")
        return lines + (output_lines(self.mismatches) or ["no output moved"] * bool(self.compared))

    def __str__(self) -> str:
        return "\n  ".join([self._headline(), *self.details()])

    def _headline(self) -> str:
        moved = f"{len(self.mismatches)} output(s) moved in the {self.compared:,} sample(s) compared"
        return f"the model {'has changed' if self.model_changed else 'is the same'}, and {moved}"

    def _tables(self) -> Iterable[Table]:
        return [Table(["change"], [[change] for change in self.changes]), *output_tables(self.mismatches)]


class _Sample(NamedTuple):
    number: int
    inputs: Arrays
    outputs: Arrays


def compare_goldens(before: Path, after: Path) -> Revision:
    """Compare the outputs of the samples whose inputs both goldens have."""
    old, new = read_header(before), read_header(after)
    is_comparable = (len(old.inputs), len(old.outputs)) == (len(new.inputs), len(new.outputs))
    pairs = _pairs(old, new, _samples(before), _samples(after)) if is_comparable else ()
    tallies: dict[int, Tally] = {}
    compared = 0
    for _, alike in itertools.groupby(
        pairs, lambda pair: [y.shape for sample in pair for y in sample.outputs]
    ):
        while chunk := list(itertools.islice(alike, _PAIRS_AT_ONCE)):
            compared += len(chunk)
            numbers, input_shapes = [now.number for _, now in chunk], [x.shape for x in chunk[0][1].inputs]
            for n, (then, now) in enumerate(zip(old.outputs, new.outputs, strict=True)):
                stored, actual = (np.stack([pair[side].outputs[n] for pair in chunk]) for side in (0, 1))
                codes = _codes(now)
                if then.encoding != now.encoding:
                    stored, actual, codes = _real(then, stored), _real(now, actual), None
                tally = tallies.setdefault(n, Tally(now.name, codes, input_shapes))
                if tally.is_comparable(numbers[0], stored, actual):
                    tally.add(numbers, stored, actual, distance(stored, actual) > 0)
    mismatches = [tally.mismatch for tally in tallies.values() if tally.mismatch]
    model_changed = old.model_sha256 != new.model_sha256
    return Revision(model_changed, old.samples, new.samples, compared, list(_changes(old, new)), mismatches)


def _samples(path: Path) -> Iterator[_Sample]:
    with open_golden(path) as golden:
        split = len(golden.header.inputs)
        for number, arrays in enumerate(golden.samples(["input", "output"])):
            yield _Sample(number, arrays[:split], arrays[split:])


def _pairs(
    old: Header, new: Header, befores: Iterable[_Sample], afters: Iterable[_Sample]
) -> Iterator[tuple[_Sample, _Sample]]:
    """Samples with equal inputs. In another encoding, those at one position whose real values agree."""
    if [x.encoding for x in old.inputs] != [x.encoding for x in new.inputs]:
        for then, now in zip(befores, afters, strict=False):
            if all(map(_agree, old.inputs, then.inputs, new.inputs, now.inputs)):
                yield then, now
        return
    earlier: dict[str, deque[_Sample]] = defaultdict(deque)
    for then in befores:
        earlier[checksum(*then.inputs)].append(then._replace(inputs=()))
    for now in afters:
        if same := earlier.get(checksum(*now.inputs)):
            yield same.popleft(), now


def _agree(then: StoredTensor, before: Array, now: StoredTensor, after: Array) -> bool:
    """Whether two inputs could be one, rounded and clipped to each encoding."""
    values, step = [_real(then, before), _real(now, after)], 0.0
    for tensor, array in ((then, before), (now, after)):
        if _codes(tensor) is not None and array.dtype.kind in "iu":
            low, high = _real(tensor, np.array([np.iinfo(array.dtype).min, np.iinfo(array.dtype).max]))
            values, step = [real.clip(low, high) for real in values], max(step, tensor.scale[0])
    return before.shape == after.shape and np.allclose(values[0], values[1], rtol=1e-3, atol=step)


def _changes(old: Header, new: Header) -> Iterator[str]:
    for setting in ("numerics", "signature", "sequence"):
        if (then := getattr(old, setting)) != (now := getattr(new, setting)):
            yield printable(f"{setting} is {now}, but was {then}")
    for side in ("input", "output"):
        yield from map(printable, tensor_changes(side, old.entries[side], new.entries[side]))


def _codes(tensor: StoredTensor) -> Quantization | None:
    """A tensor's quantization, if it has one scale. The file does not store the axis of several."""
    is_usable = len(tensor.scale) == len(tensor.zero_point) == 1
    return (
        Quantization(np.array(tensor.scale, np.float32), np.array(tensor.zero_point)) if is_usable else None
    )


def _real(tensor: StoredTensor, stack: Array) -> Array:
    real = stack.astype(np.float64)
    return real if (codes := _codes(tensor)) is None else (real - codes.zero_point[0]) * codes.scale[0]
