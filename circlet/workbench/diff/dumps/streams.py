"""Finds the numbers of each layer in a dump. They run from one sample to the next, in whatever shape."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.schema import Tensor
from circlet.workbench.diff.dumps.log import read_log
from circlet.workbench.diff.dumps.names import NAMING, DumpNames
from circlet.workbench.diff.dumps.numbers import (
    count_numbers,
    is_hexadecimal,
    parse_lines,
    printed_rounding,
    read_text,
    require_one_reading,
    spaced,
)
from circlet.workbench.diff.dumps.unread import unread_values
from circlet.workbench.files import Path, blaming
from circlet.workbench.files.npy import ArrayReader, NpzReader, open_npz, read_elements, require_numbers
from circlet.workbench.inputs.blocks import flat_reader
from circlet.workbench.inputs.folders import files_under

LOG_EXTENSIONS = (".log", ".txt")
_RAW, _TEXT = (".bin", ".raw"), (*LOG_EXTENSIONS, ".csv")
_PROSE = (*_TEXT, ".md", ".json")
_NO_TENSORS = (".tflite", ".circle", ".elf", ".png", ".svg", ".pdf", ".py", ".sh")


@dataclass
class Stream:
    """One tensor's elements, from first to last."""

    name: str
    size: int
    read: Callable[[int], Array]
    is_text: bool = False
    rounding: float = 0.0
    """How far printing a fixed number of decimals may have moved each value."""
    entries: Sequence[tuple[str, int]] = ()
    """The place and the length of each sample, in a log that has one entry for each."""
    taken: int = 0


_Found: TypeAlias = tuple[dict[int, Stream], list[str]]
"""The streams by tensor, and a message for each place that may hold values but was not read."""


@contextmanager
def open_streams(
    path: Path, runner: Runner, sizes: Mapping[int, int], samples: int, inputs: Collection[str]
) -> Iterator[_Found]:
    """Open a dump. `sizes` are the layers' element counts; `inputs` are files in it that are no layers."""
    place, names = os.fspath(path), DumpNames(runner)
    if os.path.isdir(place):
        yield _from_folder(place, names, inputs)
    elif place.lower().endswith(LOG_EXTENSIONS):
        yield _from_log(place, names, sizes, samples)
    else:
        with ExitStack() as stack:
            with blaming(quoted(place)):
                archive = stack.enter_context(open_npz(place))
            yield _named({name: name for name in archive.members}, partial(_from_archive, archive), names)


def _from_folder(folder: str, names: DumpNames, inputs: Collection[str]) -> _Found:
    read = set(map(os.path.realpath, inputs))
    stems = {}
    for path in files_under(folder, hidden=[]):
        if path.endswith(_NO_TENSORS) or os.path.realpath(path) in read:
            continue
        name = os.path.relpath(path, folder)
        stem = os.path.splitext(name)[0]
        with blaming(f"{quoted(name)} in the dump"):
            if names.layer(stem) is not None or not _is_prose(path):
                stems[name] = stem
    return _named(stems, partial(_from_file, folder), names)


def _is_prose(path: str) -> bool:
    """Whether a file is text without values, such as a README."""
    if not path.lower().endswith(_PROSE):
        return False
    text = read_text(path)
    return not count_numbers(spaced(text)) and not any(unread_values(enumerate(text.splitlines(), 1), (), ()))


def _named(
    stems: Mapping[str, str], open_stream: Callable[[str, Tensor], Stream], names: DumpNames
) -> _Found:
    """A stream for each file or array. `stems` has the part of each name that may name a layer."""
    streams: dict[int, Stream] = {}
    unread = []
    for name, stem in stems.items():
        with blaming(f"{quoted(name)} in the dump"):
            if (index := names.layer(stem)) is None:
                unread.append(f"{quoted(name)} in the dump is no layer of the model; {NAMING}")
            elif index in streams:
                raise InputError(f"it and {streams[index].name} are both tensor {index}")
            else:
                streams[index] = open_stream(name, names.tensors[index])
    return streams, unread


def _from_log(path: str, names: DumpNames, sizes: Mapping[int, int], samples: int) -> _Found:
    """A log's streams. A tensor has one entry for each sample, or else its entries are joined."""
    with blaming(quoted(path)):
        found, unread = read_log(read_text(path), names, sizes)
    texts = {index: [values for _, values in entries] for index, entries in found.items()}
    is_all_hex = is_hexadecimal([text for each in texts.values() for text in each])
    lettered = {
        names.tensors[i].type for i in found if is_all_hex and re.search("(?i)[a-fx]", "".join(texts[i]))
    }
    streams = {}
    for index, entries in found.items():
        places, tensor = [place for place, _ in entries], names.tensors[index]
        with blaming(f"{places[0]} in the dump"):
            if lettered and tensor.type not in lettered:  # firmware may print each type in its own way
                require_one_reading(texts[index])
            stream, lengths = _from_text(places[0], texts[index], tensor, is_all_hex)
        stream.entries = list(zip(places, lengths, strict=True)) if len(entries) == samples else ()
        streams[index] = stream
    advice = "print them as 'node3: 12 -4 ...'"
    return streams, [f"line {line} has numbers that no layer claims; {advice}" for line in unread]


def _from_text(name: str, texts: Sequence[str], tensor: Tensor, is_hex: bool) -> tuple[Stream, list[int]]:
    """The texts' numbers, and how many each has. Without `is_hex`, their own form shows their base."""
    is_hex = is_hex or is_hexadecimal(texts)
    values, lengths = parse_lines(texts, tensor.type.dtype, is_hex)
    rounding = printed_rounding(texts) if values.dtype.kind == "f" and not is_hex else 0.0
    return Stream(name, values.size, flat_reader(iter([values])), True, rounding), lengths


def _from_archive(archive: NpzReader, name: str, tensor: Tensor) -> Stream:
    reader = _checked(archive.open(name))
    return Stream(quoted(name), math.prod(reader.shape), reader.read)


def _from_file(folder: str, name: str, tensor: Tensor) -> Stream:
    path, extension = os.path.join(folder, name), os.path.splitext(name)[1].lower()
    if not os.path.isfile(path):
        raise InputError("it is not a regular file")
    if extension not in (".npy", *_RAW, *_TEXT):
        raise InputError("its format is unknown; end its name in .bin for raw bytes, .txt for text, or .npy")
    if extension in _TEXT:
        return _from_text(quoted(name), [spaced(read_text(path))], tensor, is_hex=False)[0]
    nbytes = os.path.getsize(path)
    with open(path, "rb") as file:
        dtype = tensor.type.dtype if extension in _RAW else _checked(ArrayReader(file, nbytes)).dtype
        position = file.tell()
    if (nbytes - position) % dtype.itemsize:
        raise InputError(f"its {nbytes:,} bytes are no whole number of {dtype} values")

    def read(count: int) -> Array:
        # Opened for each read, because a model can have more layers than a process can have open files.
        nonlocal position
        with open(path, "rb") as file:
            file.seek(position)
            position += count * dtype.itemsize
            return read_elements(file, dtype, count)

    return Stream(quoted(name), (nbytes - position) // dtype.itemsize, read)


def _checked(reader: ArrayReader) -> ArrayReader:
    require_numbers(reader.dtype)
    if reader.is_transposed:
        raise InputError("it is stored in column-major order; save numpy.ascontiguousarray of it")
    return reader
