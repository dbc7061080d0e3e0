"""Reads .npy, .npz and raw files."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from circlet.errors import InputError, quoted
from circlet.workbench.inputs.binding import File
from circlet.workbench.inputs.blocks import Block, Target, in_memory, require_numbers
from circlet.workbench.inputs.fitting import try_fit
from circlet.workbench.npy import ArrayReader, open_npz, read_elements

_BUFFER_BYTES = 4096
"""Stating a size spares `open` its questions to the system, which count in a folder of small files."""


def read_npy(file: File, target: Target) -> Iterator[Block]:
    with open(file.path, "rb", _BUFFER_BYTES) as stream:
        yield _block(ArrayReader(stream, os.fstat(stream.fileno()).st_size), target)


def read_npz(file: File, target: Target) -> Iterator[Block]:
    with open_npz(file.path) as archive:
        yield _block(archive.open(target.choose(list(archive.members), file.key)), target)


def read_raw(file: File, target: Target) -> Iterator[Block]:
    with open(file.path, "rb", _BUFFER_BYTES) as stream:
        dtype, shape = raw_form(os.fstat(stream.fileno()).st_size, target)
        yield Block(shape, "typed", partial(read_elements, stream, dtype))


def raw_form(nbytes: int, target: Target) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type and shape of bare bytes. Only a stated type tells four int8 samples from one in float32."""
    info, options = target.info, target.options
    is_stated = options.raw_type is not None or (info.quantization is not None and options.values is not None)
    is_real = info.quantization is not None and options.values == "real"
    dtype = _named_type(options.raw_type or ("float32" if is_real else info.dtype.name))
    size, (count, odd) = math.prod(info.shape), divmod(nbytes, dtype.itemsize)
    if not odd and count == size:
        return dtype, (1, *info.shape) if options.stack else info.shape
    if is_stated and not odd and count:
        if not options.stack and (layout := try_fit((count,), target, is_sample=True)):
            return dtype, layout.shape
        if size and count % size == 0:
            return dtype, (count // size, *info.shape)
    raise InputError(
        f"it has {nbytes:,} bytes, but one {dtype} sample of shape {list(info.shape)} for {target.label} has "
        f"{size * dtype.itemsize:,}"
        + (
            ""
            if is_stated
            else f"; for several samples or another type, pass --raw-type, as in --raw-type {dtype}"
        )
    )


def _named_type(name: str) -> np.dtype[Any]:
    try:
        dtype = np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        raise InputError(f"--raw-type takes a type such as int8 or float32, not {quoted(name)}") from None
    require_numbers(dtype)
    return dtype


def _block(array: ArrayReader, target: Target) -> Block:
    require_numbers(array.dtype)
    if not array.is_transposed:
        return Block(array.shape, "typed", array.read)
    target.check_size(array.nbytes)
    return in_memory(array.read(math.prod(array.shape)).reshape(array.shape, order="F"), "typed")
