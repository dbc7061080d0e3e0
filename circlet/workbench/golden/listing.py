"""A golden as text that suits a line-by-line comparison, such as git's, or as plain data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from circlet.errors import printable
from circlet.pal.ir.views import Array
from circlet.workbench.files import Path
from circlet.workbench.golden.format import checksum, open_golden

_VALUES_PER_LINE = 10
_DIGITS = 12
"""How many digits of a checksum are shown."""


def list_golden(path: Path, everything: bool = False) -> Iterator[str]:
    """The lines. Inputs and layers appear as checksums, unless `everything` is asked for."""
    with open_golden(path) as golden:
        header = golden.header
        yield f"model: sha256 {printable(header.model_sha256)}"
        yield f"numerics: {header.numerics}"
        if header.signature is not None:
            yield f"signature: {printable(header.signature)}"
        yield f"samples: {header.samples}" + ", in sequence" * header.sequence
        for group in header.restarts:
            yield f"fresh state: at sample {sum(header.groups[:group])}"
        for kind, entries in header.entries.items():
            for position, entry in enumerate(entries):
                yield f"{kind} {position}: '{printable(entry.name)}', {printable(entry.encoding)}"
        tensors = [(kind, n) for kind, entries in header.entries.items() for n in range(len(entries))]
        for number, sample in enumerate(golden.samples(list(header.entries))):
            layers = []
            for (kind, position), array in zip(tensors, sample, strict=True):
                label = f"sample {number} {kind} {position} {list(array.shape)}"
                if everything or kind == "output":
                    yield from _value_lines(label, array)
                elif kind == "input":
                    yield f"{label}: checksum {checksum(array)[:_DIGITS]}"
                else:
                    layers.append(array)
            if layers:
                yield f"sample {number} layers: checksum {checksum(*layers)[:_DIGITS]}"


def golden_document(path: Path, everything: bool = False) -> dict[str, Any]:
    """The header, and each sample's outputs; with `everything`, its inputs and layers too."""
    with open_golden(path) as golden:
        samples: list[dict[str, Any]] = [{} for _ in range(golden.header.samples)]
        for kind in golden.header.entries if everything else ["output"]:
            for sample, arrays in zip(samples, golden.samples([kind]), strict=True):
                sample[f"{kind}s"] = arrays
        return {**vars(golden.header), "count": len(samples), "samples": samples}


def _value_lines(label: str, array: Array) -> Iterator[str]:
    """An array as labelled lines. A float has the fewest digits that tell it from its neighbours."""
    flat = array.ravel()
    words = list(map(str, flat if flat.dtype.kind == "f" else flat.tolist()))
    if len(words) <= _VALUES_PER_LINE:
        yield " ".join([f"{label}:", *words])
        return
    for start in range(0, len(words), _VALUES_PER_LINE):
        yield " ".join([f"{label} from {start}:", *words[start : start + _VALUES_PER_LINE]])
