"""NumPy's .npy and .npz formats, a piece at a time. Nothing is ever unpickled.

NumPy parses and writes the headers. `numpy.load` itself does not serve: it reads an archive's member whole,
and for a folder of small files it spends most of its time parsing the same header again.
"""

from __future__ import annotations

import io
import math
import os
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from tokenize import TokenError
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from circlet.errors import InputError, printable, quoted
from circlet.pal.ir.views import Array

if TYPE_CHECKING:
    import zipfile

Shape = tuple[int, ...]

_MAX_HEADER = 10_000


class ArrayReader:
    """The array in a .npy stream of `nbytes`, read from first element to last."""

    def __init__(self, stream: IO[bytes], nbytes: int) -> None:
        start = stream.read(8)
        if not start.startswith(b"\x93NUMPY") or len(start) < 8:
            raise InputError("it is not a .npy array" if start else "it is empty")
        length = stream.read(2 if start[6] == 1 else 4)
        header = length + stream.read(min(int.from_bytes(length, "little"), _MAX_HEADER))
        self.shape, self.is_transposed, self.dtype = _parse_header(header, start[6])
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        held = nbytes - len(start) - len(header)
        if held != self.nbytes and not self.dtype.hasobject:
            cause = "it is cut off" if held < self.nbytes else "more follows its first array"
            raise InputError(
                f"{cause}: {self.dtype} {list(self.shape)} takes {self.nbytes:,} bytes, not {held:,}"
            )
        self._stream = stream

    def read(self, count: int) -> Array:
        """The next elements, in the order of the file: column-major if `is_transposed`."""
        return read_elements(self._stream, self.dtype, count)


def read_elements(stream: IO[bytes], dtype: np.dtype[Any], count: int) -> Array:
    data = stream.read(count * dtype.itemsize)
    if len(data) != count * dtype.itemsize:
        raise InputError("it is cut off")
    # Any byte but 0 is true, and generated code relies on true being 1.
    return np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)


# A folder's files mostly share one header, and parsing it costs more than reading them.
@lru_cache(maxsize=64)
def _parse_header(header: bytes, version: int) -> tuple[Shape, bool, np.dtype[Any]]:
    parse = np.lib.format.read_array_header_1_0 if version == 1 else np.lib.format.read_array_header_2_0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about files from Python 2, which are read all the same
            shape, is_transposed, dtype = parse(io.BytesIO(header))
    except (ValueError, TypeError, SyntaxError, IndexError, RecursionError, TokenError) as error:
        raise InputError(f"its .npy header is damaged: {printable(str(error))[:200]}") from None
    if len(shape) > 32 or any(not 0 <= dim < 2**48 for dim in shape):
        raise InputError(f"its .npy header has an impossible shape, {list(shape)}")
    return tuple(map(int, shape)), is_transposed, dtype


class NpzReader:
    """The arrays in an open archive. Several can be read at the same time."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}

    def open(self, key: str) -> ArrayReader:
        if key not in self.members:
            raise InputError(f"it has no array {quoted(key)}")
        member = self.members[key]
        if member.flag_bits & 1:
            raise InputError("it is encrypted")
        return ArrayReader(_Member(self._archive, member), member.file_size)  # type: ignore[arg-type]


class _Member:
    def __init__(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        with _archive_errors():
            self._stream = archive.open(member)

    def read(self, nbytes: int) -> bytes:
        with _archive_errors():
            return self._stream.read(nbytes)


@contextmanager
def open_npz(path: str) -> Iterator[NpzReader]:
    import zipfile

    with open(path, "rb") as file:
        with _archive_errors():
            archive = zipfile.ZipFile(file)
        with archive:
            yield NpzReader(archive)


@contextmanager
def _archive_errors() -> Iterator[None]:
    import zipfile

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError) as error:
        raise InputError(
            f"it is not a whole .npz archive: {printable(str(error)) or 'it is cut off'}"
        ) from None


def header(dtype: np.dtype[Any], shape: Shape) -> bytes:
    """The start of a .npy file. NumPy pads it so that its length does not depend on the first dimension."""
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return stream.getvalue()


class NpzWriter:
    """Writes arrays that grow side by side. A zip takes one member at a time, so they wait in a spool."""

    def __init__(self, archive: zipfile.ZipFile, spool: IO[bytes]) -> None:
        self._archive, self._spool = archive, spool
        self._growing: dict[str, tuple[np.dtype[Any], list[int], list[tuple[int, int]]]] = {}
        """Each array's type, its shape so far, and the offset and size of its parts in the spool."""

    def write(self, key: str, array: Array) -> None:
        with self._member(key, array.dtype, array.shape) as member:
            member.write(array.tobytes())

    def append(self, key: str, stack: Array) -> None:
        """Add rows to an array. Their shape must not change until `flush`."""
        _, shape, parts = self._growing.setdefault(key, (stack.dtype, [0, *stack.shape[1:]], []))
        assert tuple(shape[1:]) == stack.shape[1:]
        shape[0] += len(stack)
        parts.append((self._spool.tell(), self._spool.write(stack.tobytes())))

    def flush(self) -> None:
        """Finish the arrays that were growing."""
        for key, (dtype, shape, parts) in self._growing.items():
            with self._member(key, dtype, tuple(shape)) as member:
                for offset, nbytes in parts:
                    self._spool.seek(offset)
                    member.write(self._spool.read(nbytes))
        self._growing.clear()
        self._spool.seek(0)

    def _member(self, key: str, dtype: np.dtype[Any], shape: Shape) -> IO[bytes]:
        import zipfile

        # A ZipInfo has a fixed date, so equal arrays give equal files.
        member = self._archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True)
        member.write(header(dtype, shape))
        return member


@contextmanager
def create_npz(file: IO[bytes]) -> Iterator[NpzWriter]:
    import tempfile
    import zipfile

    # Beside the file, because the folder for temporary files is often in memory.
    with (
        zipfile.ZipFile(file, "w") as archive,
        tempfile.TemporaryFile(dir=os.path.dirname(file.name)) as spool,
    ):
        writer = NpzWriter(archive, spool)
        yield writer
        writer.flush()


def require_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise InputError("it holds Python objects, which are never unpickled; save an array of numbers")
    if dtype.kind not in "biuf":
        raise InputError(f"it holds {dtype}, not plain numbers")
