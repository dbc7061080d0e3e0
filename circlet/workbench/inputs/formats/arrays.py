"""Reads .npy, .npz and raw files."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from circlet.errors import InputError, quoted
from circlet.workbench.files.npy import ArrayReader, open_npz, read_elements, require_numbers
from circlet.workbench.inputs.blocks import Block, Content, File, in_memory
from circlet.workbench.inputs.conversion.pixels import could_be_unsigned_pixels, may_take_camera_bytes
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.sample_shapes import try_partition

_BUFFER_BYTES = 4096
"""Stating a size spares `open` its questions to the system, which count in a folder of small files."""


def read_npy(file: File, destination: Destination) -> Iterator[Block]:
    with open(file.path, "rb", _BUFFER_BYTES) as stream:
        yield _block(ArrayReader(stream, os.fstat(stream.fileno()).st_size), destination)


def read_npz(file: File, destination: Destination) -> Iterator[Block]:
    with open_npz(file.path) as archive:
        yield _block(archive.open(destination.choose(list(archive.members), file.key)), destination)


def read_raw(file: File, destination: Destination) -> Iterator[Block]:
    with open(file.path, "rb", _BUFFER_BYTES) as stream:
        dtype, shape = raw_form(os.fstat(stream.fileno()).st_size, destination)
        options = destination.options
        is_stated = options.raw_type or options.values or ".input" in os.path.basename(file.path)
        if is_stated or dtype != np.int8 or not may_take_camera_bytes(destination):
            yield Block(shape, raw_content(dtype, destination), partial(read_elements, stream, dtype))
            return
        codes = read_elements(stream, dtype, math.prod(shape)).reshape(shape)
    if could_be_unsigned_pixels(codes):
        raise InputError(
            f"its bytes could be a camera's pixels of 0 to 255, or the int8 codes of {destination.label}; "
            "pass --raw-type uint8 for pixels, or --raw-type int8 for codes"
        )
    destination.note("raw", "read raw bytes as int8 codes; for a camera's pixels, pass --raw-type uint8")
    yield in_memory(codes, dtype)


def raw_form(nbytes: int, destination: Destination) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type and shape of bare bytes. Only a stated type tells four int8 samples from one in float32."""
    info, options = destination.info, destination.options
    stated = options.raw_type
    if stated is None and info.quantization is not None:
        if options.values == "real":
            stated = "float32"
        elif options.values == "codes":
            stated = info.dtype.name
        elif options.pixel_range is not None and info.dtype == np.int8:
            stated = "uint8"
    dtype = _named_type(stated) if stated else info.dtype
    size, (count, odd) = math.prod(info.shape), divmod(nbytes, dtype.itemsize)
    is_stack = options.stack
    if not odd and count == size:
        return dtype, (1, *info.shape) if is_stack else info.shape
    if stated and not odd and count:
        if options.hop or options.front_end is not None or options.rate:  # a recording, of any length
            return dtype, (count,)
        if not is_stack and (sample := try_partition((count,), destination, is_sample=True)):
            return dtype, sample.shape
        if size and count % size == 0:
            return dtype, (count // size, *info.shape)
    advice = f"; for several samples or another type, pass --raw-type, as in --raw-type {dtype}"
    raise InputError(
        f"it has {nbytes:,} bytes, but one {dtype} sample of shape {list(info.shape)} for "
        f"{destination.label} has {size * dtype.itemsize:,}{'' if stated else advice}"
    )


def raw_content(dtype: np.dtype[Any], destination: Destination) -> Content:
    """Unsigned bytes for a signed input that takes pictures are pixels."""
    are_pixels = dtype == np.uint8 and destination.options.values is None
    return "pixels" if are_pixels and may_take_camera_bytes(destination) else dtype


def refuse_raw_type(held: object, destination: Destination) -> None:
    """Refuse --raw-type for a file that states its own type, unless it may be meant for another input."""
    if destination.options.raw_type not in (None, str(held)) and len(destination.runner.inputs) == 1:
        raise InputError(f"--raw-type would have no effect, since it holds {held}, not raw bytes")


def _named_type(name: str) -> np.dtype[Any]:
    try:
        dtype = np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        raise InputError(f"--raw-type takes a type such as int8 or float32, not {quoted(name)}") from None
    require_numbers(dtype)
    return dtype


def _block(array: ArrayReader, destination: Destination) -> Block:
    if not (destination.takes_names and array.dtype.kind in "SU" and array.nbytes):
        require_numbers(array.dtype)
    if not array.is_transposed:
        return Block(array.shape, array.dtype, array.read)
    destination.check_size(array.nbytes)
    return in_memory(array.read(math.prod(array.shape)).reshape(array.shape, order="F"), array.dtype)
