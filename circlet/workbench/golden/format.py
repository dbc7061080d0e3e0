"""The golden file, as docs/goldens.md describes it. Every later release must read every version.

It is a .npz archive. "meta" holds a `Header` as JSON. Consecutive samples whose arrays agree in shape
form a group, and "<group>/<input, output or layer>_<position>" stacks one tensor's values for a group.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.limits import Limits
from circlet.numerics import Numerics
from circlet.pal.interface import Arrays
from circlet.pal.ir.views import Array
from circlet.schema.model import Model, Tensor
from circlet.workbench.batches import Batch, batch_size
from circlet.workbench.files import GOLDEN_FORMAT, Path, blamed
from circlet.workbench.files.npy import NpzReader, NpzWriter, open_npz, require_numbers
from circlet.workbench.results import Result, Table

VERSION = 1

_ARRAY_KEY = re.compile(r"\d+/(input|output|layer)_\d+")
_META_BYTES = 2**28
_T = TypeVar("_T")


@dataclass(frozen=True)
class StoredTensor:
    """What a golden says of one input, output or layer."""

    name: str
    type: str
    scale: tuple[float, ...]
    """Empty unless its elements are codes."""
    zero_point: tuple[int, ...]

    @staticmethod
    def of(tensor: Tensor, name: str | None = None) -> StoredTensor:
        coding = tensor.quantization if tensor.type.dtype.kind in "iu" else None
        scale, zero_point = (coding.scale.tolist(), coding.zero_point.tolist()) if coding else ((), ())
        return StoredTensor(
            tensor.name if name is None else name, tensor.type.value, (*scale,), (*zero_point,)
        )

    def change_from(self, then: StoredTensor) -> str | None:
        """Equal codes under another scale are other values, so that is a change. A new name is none."""
        is_same = dataclasses.replace(then, name=self.name) == self
        return None if is_same else f"is {self.encoding}, but was {then.encoding}"

    @property
    def encoding(self) -> str:
        """Its type and quantization, in words."""
        if not self.scale:
            return self.type
        scales = ", ".join(f"{scale:.9g}" for scale in self.scale)
        return f"{self.type} with scale {scales} and zero point {', '.join(map(str, self.zero_point))}"


@dataclass(frozen=True)
class Header(Result):
    """What a golden file says of itself."""

    model_sha256: str
    numerics: Numerics
    signature: str | None
    sequence: bool
    """State carries over from each sample to the next."""
    groups: tuple[int, ...]
    """The number of samples in each."""
    inputs: tuple[StoredTensor, ...]
    outputs: tuple[StoredTensor, ...]
    layers: tuple[StoredTensor, ...]
    """The outputs of every node in order, or none."""
    restarts: tuple[int, ...] = ()
    """The groups that start another recording, where a sequence goes back to fresh state."""

    @property
    def samples(self) -> int:
        return sum(self.groups)

    @property
    def entries(self) -> dict[str, tuple[StoredTensor, ...]]:
        """The stored tensors, by their kind."""
        return {"input": self.inputs, "output": self.outputs, "layer": self.layers}

    def keys(self, group: int, *kinds: str) -> list[str]:
        """The archive's names for a group's arrays of these kinds."""
        return [f"{group}/{kind}_{position}" for kind in kinds for position in range(len(self.entries[kind]))]

    @property
    def contents(self) -> str:
        """What it holds, in words."""
        layers = f" and {len(self.layers):,} layers" if self.layers else ""
        return f"{'a sequence of ' * self.sequence}{self.samples:,} sample(s){layers}"

    def _headline(self) -> str:
        return self.contents

    def _tables(self) -> Iterable[Table]:
        rows = [
            (kind, entry.name, entry.encoding) for kind, entries in self.entries.items() for entry in entries
        ]
        return [Table(["kind", "name", "encoding"], rows)]


def model_hash(model: Model) -> str:
    return hashlib.sha256(model.source).hexdigest()


def tensor_changes(side: str, befores: Sequence[StoredTensor], afters: Sequence[StoredTensor]) -> list[str]:
    """How the inputs or the outputs differ in number, type or quantization."""
    if len(befores) != len(afters):
        return [f"there are {len(afters)} {side}(s), but the golden had {len(befores)}"]
    pairs = zip(befores, afters, strict=True)
    return [f"{side} {quoted(now.name)} {change}" for then, now in pairs if (change := now.change_from(then))]


def checksum(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def write_header(archive: NpzWriter, header: Header) -> None:
    document = {"format": GOLDEN_FORMAT, "version": VERSION, **dataclasses.asdict(header)}
    archive.write("meta", np.array(json.dumps(document).encode()))


def read_header(path: Path) -> Header:
    with open_golden(path) as golden:
        return golden.header


@contextmanager
def open_golden(path: Path) -> Iterator[Golden]:
    """Any InputError in the block is blamed on the file."""
    try:
        with open_npz(os.fspath(path)) as archive:
            yield Golden(archive)
    except (InputError, FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise blamed(f"golden {quoted(os.fspath(path))}", error) from None


class Golden:
    """An open golden file."""

    def __init__(self, archive: NpzReader) -> None:
        self._archive = archive
        self.header = header = _parse_header(archive)
        # A check must cover every stored sample, so the description must account for each array.
        described = 0
        for group in range(len(header.groups)):
            for key in header.keys(group, *header.entries):
                if key not in archive.members:
                    raise InputError(f"it has no array {quoted(key)}")
                described += 1
        if extra := sum(map(bool, map(_ARRAY_KEY.fullmatch, archive.members))) - described:
            raise InputError(f"it holds {extra} array(s) of samples that its description leaves out")

    def samples(self, kinds: Sequence[str]) -> Iterator[Arrays]:
        return (arrays for batch in self.batches(kinds) for arrays in batch.samples())

    def batches(self, kinds: Sequence[str], runner: Runner | None = None) -> Iterator[Batch]:
        """The arrays of these kinds side by side, in batches that suit the runner, or one at a time."""
        limits = runner.runtime.limits if runner else Limits()
        for group, count in enumerate(self.header.groups):
            arrays = [self._archive.open(key) for key in self.header.keys(group, *kinds)]
            for array in arrays:
                require_numbers(array.dtype)
                if array.shape[:1] != (count,) or array.is_transposed:
                    raise InputError(f"an array of group {group} is not a row-major stack of {count} samples")
                limits.check("tensor_bytes", array.nbytes // count, "the byte size of a stored tensor")
            sizes = [math.prod(array.shape[1:]) for array in arrays]
            if not any(sizes):  # nothing in the file bounds their number
                limits.check("loop_iterations", count, "the number of empty samples")
            step = batch_size(runner, sum(sizes)) if runner else 1
            for start in range(0, count, step):
                rows = min(step, count - start)
                stacks = (
                    a.read(rows * n).reshape(rows, *a.shape[1:]) for a, n in zip(arrays, sizes, strict=True)
                )
                yield Batch(rows, tuple(stacks), not start and group in self.header.restarts)


def _parse_header(archive: NpzReader) -> Header:
    meta = archive.open("meta") if "meta" in archive.members else None
    document: Any = None
    if meta is not None and meta.dtype.kind == "S" and not meta.shape and 0 < meta.nbytes <= _META_BYTES:
        try:
            document = json.loads(meta.read(1)[0])
        except (ValueError, RecursionError):
            raise InputError("its description is not valid JSON") from None
    if not isinstance(document, dict) or document.get("format") != GOLDEN_FORMAT:
        raise InputError("it is not a golden file; `circlet golden record` makes one")
    if (version := _field(document, "version", int)) != VERSION:
        raise InputError(
            f"it has format version {version}, but this circlet reads {VERSION}; upgrade circlet"
        )
    inputs, outputs, layers = (
        tuple(map(_entry, _items(document, side, dict))) for side in ("inputs", "outputs", "layers")
    )
    header = Header(
        _field(document, "model_sha256", str),
        document.get("numerics", ""),
        None if document.get("signature") is None else _field(document, "signature", str),
        _field(document, "sequence", bool),
        _items(document, "groups", int),
        inputs,
        outputs,
        layers,
        _items(document, "restarts", int) if "restarts" in document else (),
    )
    if header.numerics not in get_args(Numerics) or min(header.groups, default=0) < 1:
        raise InputError("its description has unknown numerics or no samples")
    if not set(header.restarts) <= set(range(len(header.groups))):
        raise InputError("its description restarts a group that it does not have")
    return header


def _entry(document: dict[str, Any]) -> StoredTensor:
    name, type = _field(document, "name", str), _field(document, "type", str)
    return StoredTensor(name, type, _items(document, "scale", float), _items(document, "zero_point", int))


def _field(document: dict[str, Any], key: str, kind: type[_T]) -> _T:
    if not isinstance(value := document.get(key), kind):
        raise InputError(f"its description has no valid {quoted(key)}")
    return value


def _items(document: dict[str, Any], key: str, kind: type[_T]) -> tuple[_T, ...]:
    return tuple(_field({key: item}, key, kind) for item in _field(document, key, list))
