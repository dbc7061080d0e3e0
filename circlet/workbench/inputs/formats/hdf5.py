"""Reads ONE's HDF5 datasets, where /value/<sample>/<input> is one array, and plain HDF5 arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from circlet.errors import InputError, printable, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.files.npy import require_numbers
from circlet.workbench.inputs.blocks import Block, File, flat_reader, one_sample
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.formats.arrays import raw_form, refuse_raw_type

_ELEMENTS_AT_ONCE = 2**18
_METADATA_CACHE_BYTES = 2**19


def read_hdf5(file: File, destination: Destination) -> Iterator[Block]:
    with _hdf5_errors(), h5py.File(file.path, "r") as root:
        if file.key is None and isinstance(root.get("value"), h5py.Group):
            _shrink_cache(root)
            yield from _records(root["value"], destination)
            return
        key = file.key or destination.choose(
            [name for name in root if isinstance(root[name], h5py.Dataset)], None
        )
        dataset = root.get(key)
        if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
            raise InputError(f"it has no array named {quoted(key)}")
        if not (destination.takes_names and h5py.check_string_dtype(dataset.dtype)):
            require_numbers(dataset.dtype)
        refuse_raw_type(dataset.dtype, destination)
        yield Block(dataset.shape, dataset.dtype, flat_reader(_slices(dataset, destination)))


def _shrink_cache(root: Any) -> None:
    """Each sample's metadata is read once, but HDF5 would answer the misses by caching ever more of it."""
    config = root.id.get_mdc_config()
    config.set_initial_size = True
    config.initial_size = config.min_size = config.max_size = _METADATA_CACHE_BYTES
    root.id.set_mdc_config(config)


def _records(samples: Any, destination: Destination) -> Iterator[Block]:
    count, is_raw = len(samples), "rawData" in samples.attrs
    held, wanted = len(samples["0"]) if count else 0, len(destination.runner.inputs)
    if count and held != wanted and not (held == 1 and destination.is_sole):
        raise InputError(f"its samples have {held} input(s), but the model takes {wanted}")
    position = destination.position if held == wanted else 0
    stored = None
    for sample in range(count):
        # When samples are small, h5py's objects cost more than the data: hence the low-level calls.
        dataset = h5py.h5d.open(samples.id, b"%d/%d" % (sample, position))
        shape, type = dataset.shape or (), dataset.get_type()
        if stored is None or not stored.equal(type):
            stored, element = type, dataset.dtype
            require_numbers(element)
            if not is_raw:
                refuse_raw_type(element, destination)
            memory_type = h5py.h5t.py_create(element)
        destination.check_size(math.prod(shape) * element.itemsize)
        array = np.zeros(shape, element)
        dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array, memory_type)
        if is_raw:
            dtype, shape = raw_form(array.nbytes, destination)
            array = np.frombuffer(array.tobytes(), dtype).reshape(shape)
        yield one_sample(array, array.dtype, count)


def _slices(dataset: Any, destination: Destination) -> Iterator[Array]:
    row = math.prod(dataset.shape[1:])
    destination.check_size(row * dataset.dtype.itemsize)
    step = max(_ELEMENTS_AT_ONCE // max(row, 1), 1)
    with _hdf5_errors():
        if not dataset.shape:
            yield np.asarray(dataset[()])
        for start in range(0, dataset.shape[0] if dataset.shape else 0, step):
            part = dataset[start : start + step]
            yield part.astype(bytes) if part.dtype.hasobject else part  # strings of any length


@contextmanager
def _hdf5_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"it is not a whole HDF5 dataset: {printable(str(error))}") from None
