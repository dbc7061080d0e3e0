"""The file formats. Each has a reader, which is imported only when a file needs it."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from circlet.errors import InputError
from circlet.workbench.inputs.blocks import Block, File
from circlet.workbench.inputs.destination import Destination


class Format(NamedTuple):
    module: str
    """The module that has `read_<format>`."""
    extensions: str
    options: str
    """The fields of `ReadOptions` that it obeys, as "name" or "name=value". See also `Converter.obeyed`."""
    has_names: bool = False
    """One file can hold several named arrays, and so every input."""
    library: str = "numpy"


_ARRAY_OPTIONS = "stack hop"
_TEXT_OPTIONS = f"{_ARRAY_OPTIONS} skip_rows columns decimal=point decimal=comma"
_IMAGE_OPTIONS = (
    "resize=stretch resize=crop resize=letterbox interpolation=pillow interpolation=tensorflow "
    "raw_type=int8 raw_type=uint8"
)
_SOUND_OPTIONS = "stack hop front_end rate full_scale resize=crop"
_IMAGE_EXTENSIONS = ".png .jpg .jpeg .jpe .jfif .bmp .gif .pgm .ppm .pbm .pnm .tif .tiff .webp"

FORMATS = {
    "npy": Format("arrays", ".npy", _ARRAY_OPTIONS),
    "npz": Format("arrays", ".npz", _ARRAY_OPTIONS, has_names=True),
    "raw": Format("arrays", ".bin .raw", f"{_ARRAY_OPTIONS} raw_type"),
    "text": Format("text", ".csv .tsv .txt", _TEXT_OPTIONS, has_names=True),
    "json": Format("json_documents", ".json", _ARRAY_OPTIONS, has_names=True),
    "jsonl": Format("json_documents", ".jsonl .ndjson", _ARRAY_OPTIONS, has_names=True),
    "hdf5": Format("hdf5", ".h5 .hdf5", f"{_ARRAY_OPTIONS} raw_type", has_names=True, library="h5py"),
    "c": Format("c_source", ".c .cc .cpp .h .hpp .inc", f"{_ARRAY_OPTIONS} raw_type", has_names=True),
    "image": Format("images", _IMAGE_EXTENSIONS, _IMAGE_OPTIONS, library="pillow"),
    "audio": Format("audio", ".wav .flac .ogg", _SOUND_OPTIONS, library="soundfile"),
}
_BY_EXTENSION = {
    extension: name for name, format in FORMATS.items() for extension in format.extensions.split()
}


def format_of(path: str) -> str | None:
    if format := _BY_EXTENSION.get(path[path.rfind(".") :].lower()):
        return format
    extension = os.path.splitext(path)[1].lower()
    # ONE's tools number their raw files: "Add.circle.input0".
    is_numbered = path[-1].isdigit() and (not extension or "input" in extension or "output" in extension)
    return "raw" if is_numbered else None


def read_blocks(file: File, destination: Destination) -> Iterator[Block]:
    return _reader(file.format)(file, destination)


@cache
def _reader(format: str) -> Callable[[File, Destination], Iterator[Block]]:
    try:
        module = importlib.import_module(f"{__name__}.{FORMATS[format].module}")
    except (ImportError, OSError) as error:  # a library may have no wheel for this Python
        library = FORMATS[format].library
        raise InputError(
            f"{format} files need the package {library}, which cannot be loaded ({error}); "
            f"run `pip install {library}`, or save the data in another format"
        ) from None
    reader: Callable[[File, Destination], Iterator[Block]] = getattr(module, f"read_{format}")
    return reader
