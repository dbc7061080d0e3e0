"""Writes a stream of outputs to .npy, .npz, raw, CSV or JSON files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import BinaryIO, TypeAlias

import numpy as np

from circlet.errors import InputError, printable, quoted
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.ir.views import Array
from circlet.workbench.files import Path, atomic_output, npy, strict_json
from circlet.workbench.inputs import Batch, Samples

Write: TypeAlias = Callable[[Batch], None]
TEXT_EXTENSIONS = (".csv", ".json", ".jsonl")


def output_names(infos: Sequence[TensorInfo]) -> list[str]:
    """The tensors' names where they can tell them apart, else "output_0", "output_1"..."""
    names = [printable(info.name) for info in infos]
    is_usable = all(0 < len(name) < 1000 for name in names) and len(set(names)) == len(names)
    return names if is_usable else [f"output_{position}" for position in range(len(names))]


def dequantized(infos: Sequence[TensorInfo], batch: Batch) -> Batch:
    return Batch(batch.size, tuple(map(TensorInfo.dequantize, infos, batch.arrays)))


@contextmanager
def open_outputs(
    path: Path,
    names: Sequence[str],
    is_stack: bool,
    protect: Iterable[Path] = (),
    named: Samples | None = None,
) -> Iterator[Write]:
    """Gives a function to call with each batch of outputs. The extension of `path` picks the format.

    Args:
        names: one for each output, such as `output_names` gives.
        is_stack: whether the file gets an axis of samples. If not, there must be one sample.
        protect: files that must not be replaced; see `atomic_output`.
        named: the samples being run, for a CSV or JSON file that gives each one's file and any time.
    """
    extension = os.path.splitext(path)[1].lower()
    if extension not in _WRITERS:
        raise InputError(
            f"the name of an output file ends in one of {', '.join(_WRITERS)}, unlike {quoted(str(path))}"
        )
    if extension in (".npy", ".bin", ".raw") and len(names) != 1:
        raise InputError(
            f"a {extension} file holds one array, but the model has {len(names)} outputs; "
            "write .npz, .csv or .json, or raw files with --output-prefix"
        )
    if named is not None and extension not in TEXT_EXTENSIONS:
        raise InputError(f"a {extension} file cannot carry names; write {', '.join(TEXT_EXTENSIONS)}")
    leading = [] if named is None else ["name", "time"] if named.are_recordings else ["name"]
    leading = [f"sample {key}" if key in names else key for key in leading]
    writer = partial(_csv, leading=len(leading)) if extension == ".csv" else _WRITERS[extension]
    with atomic_output(path, protect) as file, writer(file, [*leading, *names], is_stack) as write:
        write = write if extension in (".json", ".jsonl") else _requiring_one_shape(write)
        yield write if named is None else _with_origins(write, named)


@contextmanager
def open_prefixed(prefix: str, count: int, protect: Sequence[Path] = ()) -> Iterator[Write]:
    """As `open_outputs`, for raw files named PREFIX0, PREFIX1..., which is ONE's convention."""
    with ExitStack() as stack:
        files = [stack.enter_context(atomic_output(f"{prefix}{n}", protect)) for n in range(count)]

        def write(batch: Batch) -> None:
            for file, array in zip(files, batch.arrays, strict=True):
                file.write(array.tobytes())

        yield _requiring_one_shape(write)
        for file in files:  # so that a full disk shows before any file is in place
            file.flush()


def json_records(names: Sequence[str], batch: Batch) -> list[str]:
    """Each sample as a JSON object, by output name."""
    template = "{" + ", ".join(strict_json.dumps(name).replace("%", "%%") + ": %s" for name in names) + "}"
    columns = [strict_json.dumps_rows(array) for array in batch.arrays]
    return [template % row for row in zip(*columns, strict=True)] if columns else ["{}"] * batch.size


def _with_origins(write: Write, samples: Samples) -> Write:
    count = 0

    def write_named(batch: Batch) -> None:
        nonlocal count
        numbers, count = range(count, count + batch.size), count + batch.size
        columns = [np.array([samples.file_name(number) for number in numbers], object)]
        if samples.are_recordings:
            columns.append(np.array([samples.origin(number).seconds for number in numbers], object))
        write(Batch(batch.size, (*columns, *batch.arrays)))

    return write_named


def _requiring_one_shape(write: Write) -> Write:
    seen: set[tuple[tuple[int, ...], ...]] = set()

    def checked(batch: Batch) -> None:
        seen.add(tuple(array.shape[1:] for array in batch.arrays))
        if len(seen) > 1:
            raise InputError(
                "the samples' outputs differ in shape, so they do not stack; write .json or .jsonl"
            )
        write(batch)

    return checked


@contextmanager
def _raw(file: BinaryIO, names: Sequence[str], is_stack: bool) -> Iterator[Write]:
    yield lambda batch: file.writelines([batch.arrays[0].tobytes()])


@contextmanager
def _npy(file: BinaryIO, names: Sequence[str], is_stack: bool) -> Iterator[Write]:
    count = 0

    def write(batch: Batch) -> None:
        nonlocal count
        count += batch.size
        (stack,) = batch.arrays
        file.seek(0)
        file.write(npy.header(stack.dtype, (count, *stack.shape[1:]) if is_stack else stack.shape[1:]))
        file.seek(0, os.SEEK_END)
        file.write(stack.tobytes())

    yield write


@contextmanager
def _npz(file: BinaryIO, names: Sequence[str], is_stack: bool) -> Iterator[Write]:
    # A member's name is a path to whatever unpacks the archive.
    are_safe = not any(re.search(r"^/|^.:|\\|(^|/)\.\.(/|$)", name) for name in names)
    keys = names if are_safe else [f"output_{position}" for position in range(len(names))]
    with npy.create_npz(file) as archive:

        def write(batch: Batch) -> None:
            for key, stack in zip(keys, batch.arrays, strict=True):
                if is_stack:
                    archive.append(key, stack)
                else:
                    archive.write(key, stack[0, ...])

        yield write


@contextmanager
def _csv(file: BinaryIO, names: Sequence[str], is_stack: bool, leading: int = 0) -> Iterator[Write]:
    """A header, then a row for each sample, or for each index of a lone sample's first axis.

    The `leading` arrays are no outputs, and hold one string or number for each sample.
    """

    def write(batch: Batch) -> None:
        stacks: Sequence[Array] = batch.arrays
        if any(stack.dtype.kind == "c" for stack in stacks):
            raise InputError("a CSV file cannot hold complex numbers; write .npy or .npz")
        has_rows = all(s.ndim > 2 and s.size for s in stacks) and len({s.shape[1] for s in stacks}) == 1
        if has_rows and not is_stack:
            stacks = [stack[0] for stack in stacks]
        tables = [stack.reshape(len(stack), stack.size // len(stack)) for stack in stacks]
        if not file.tell():
            outputs = list(zip(names, tables, strict=True))[leading:]
            headings = [*names[:leading], *(f"{name}[{n}]" for name, t in outputs for n in range(t.shape[1]))]
            file.write(f"{','.join(map(_cell, headings))}\n".encode())
        tables[:leading] = [np.vectorize(_cell, [object])(table) for table in tables[:leading]]
        if tables := [table for table in tables if table.size]:
            row = ",".join(_PRINTF.get(t.dtype.name, "%d") for t in tables for _ in range(t.shape[1]))
            values = np.hstack([table.astype(object) for table in tables])
            file.write((f"{row}\n" * len(values) % tuple(values.flat)).encode())

    yield write


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = printable(value)
    # Spreadsheets take a cell that starts like this for a formula.
    guard = "'" if text.lstrip().startswith(("=", "+", "-", "@")) else ""
    return '"' + guard + text.replace('"', '""') + '"'


@contextmanager
def _json(file: BinaryIO, names: Sequence[str], is_stack: bool) -> Iterator[Write]:
    """An object by output name or, for a stack, a list of them."""

    def write(batch: Batch) -> None:
        opening = "" if not is_stack else ",\n" if file.tell() else "[\n"
        file.write((opening + ",\n".join(json_records(names, batch))).encode())

    yield write
    file.write(b"\n]\n" if is_stack else b"\n")


@contextmanager
def _jsonl(file: BinaryIO, names: Sequence[str], is_stack: bool) -> Iterator[Write]:
    yield lambda batch: file.writelines(f"{record}\n".encode() for record in json_records(names, batch))


_PRINTF = {"float16": "%.5g", "float32": "%.9g", "float64": "%.17g", "object": "%s"}
"""Enough digits to read the same value back."""

_WRITERS: dict[str, Callable[[BinaryIO, Sequence[str], bool], AbstractContextManager[Write]]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".bin": _raw,
    ".raw": _raw,
    ".csv": _csv,
    ".json": _json,
    ".jsonl": _jsonl,
}
