"""Finds a model's bytes, and says what they are if they are not a model."""

from __future__ import annotations

import os
import re
import stat
from typing import TYPE_CHECKING

from circlet.errors import InputError, ModelError, printable, quoted
from circlet.limits import Limits
from circlet.schema.enums import IDENTIFIERS
from circlet.schema.model import Format

if TYPE_CHECKING:
    from circlet.schema.c_arrays import CArray

Source = str | os.PathLike[str] | bytes | bytearray | memoryview

_CONVERT = "convert it to .tflite or .circle first"
_DOWNLOAD = "the download probably fetched a page or an error message instead of the raw file"
_NO_MODEL = "holds something else; a model compiled to code, as by Edge Impulse's EON, cannot be read"
_SIGNATURES: dict[bytes | tuple[bytes, ...], str] = {
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to fetch the model itself",
    (b"/annex/objects/", b".git/annex/"): "a git-annex pointer; run `git annex get` to fetch the model",
    b"\x1f\x8b": "gzip-compressed; unpack it first",
    b"\x89HDF": f"an HDF5 file, such as a Keras .h5 model; {_CONVERT}",
    b"GGUF": f"a GGUF model; {_CONVERT}",
    b"\x93NUMPY": "a NumPy array; the model comes before its inputs",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04\x95", b"\x80\x05\x95"): f"a Python pickle; {_CONVERT}",
}
_ZIP = b"PK\x03\x04"
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
"""PowerShell's redirection writes UTF-16."""
# ONNX has no magic number, but starts with its IR version and then one of these fields.
_ONNX_SECOND_FIELDS = (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x32", b"\x3a", b"\x42")


def read_source(source: Source, limits: Limits = Limits()) -> bytes:  # noqa: B008 - immutable
    """The bytes of a model, given as they are, in a C array, or in an nnpackage folder or archive.

    The path "FILE:NAME" picks one of several arrays in C source.
    """
    data, name = _contents(source)
    if name is None and data[4:8] in IDENTIFIERS.values():
        return data
    # MediaPipe puts two bytes in front, to align the models in a bundle.
    if name is None and _ZIP in (data[:4], data[2:6]):
        from circlet.schema.packages import model_in_archive

        return model_in_archive(data, limits)
    found = _model_in_c_source(data, name)
    return found[1] if found else data


def is_on_disk(source: Source) -> bool:
    """Whether the source is a named file. Bytes, a pipe or a nameless file may hold a decrypted model."""
    if not isinstance(source, str | os.PathLike):
        return False
    status = os.stat(split_key(os.fspath(source))[0])
    return not stat.S_ISFIFO(status.st_mode) and status.st_nlink > 0


def model_array(source: Source) -> CArray | None:
    """The C array that `read_source` takes the model from. None if the model is in another form."""
    found = _model_in_c_source(*_contents(source))
    return found[0] if found else None


def split_key(text: str) -> tuple[str, str | None]:
    """The two parts of "FILE:KEY". Either may hold ":" too, so the file that exists decides."""
    if not os.path.exists(text):
        for colon in re.finditer(":", text):
            if os.path.isfile(text[: colon.start()]):
                return text[: colon.start()], text[colon.end() :]
    return text, None


def identify(data: bytes) -> Format:
    """The format of a model file."""
    for format, identifier in IDENTIFIERS.items():
        if data[4:8] == identifier:
            return format
    raise ModelError(f"not a circle or tflite model: the file is {_describe(data)}")


def _contents(source: Source) -> tuple[bytes, str | None]:
    """The file's bytes, and the name of the array that was picked from it."""
    if isinstance(source, str | os.PathLike):
        path, name = split_key(os.fspath(source))
        return _read_file(_model_in_folder(path) if os.path.isdir(path) else path), name
    if isinstance(source, bytes | bytearray | memoryview):
        # A copy of mutable memory, so that nothing can change a model once it has been checked.
        return source if type(source) is bytes else memoryview(source).tobytes(), None
    raise InputError(f"a model is a path or a file's bytes, not {type(source).__name__}")


def _model_in_c_source(data: bytes, name: str | None) -> tuple[CArray, bytes] | None:
    """The C array that holds the model, and its bytes. None if `data` is no C source."""
    from circlet.schema.c_arrays import find_arrays

    text = data.decode("utf-16" if data.startswith(_UTF16_MARKS) else "utf-8-sig", errors="replace")
    if "\0" in text or text.lstrip().startswith("<"):
        if name is not None:
            raise ModelError(f"the file is no C source, so it has no array {quoted(name)} to pick")
        return None
    arrays = list(find_arrays(text))
    if name is not None and name not in (names := [array.name for array in arrays]):
        held = ", ".join(map(quoted, names[:8])) or "none"
        raise ModelError(f"the C source has no array {quoted(name)}; it defines {held}")
    models, others = [], []
    for array in arrays:
        if name in (None, array.name):
            try:
                models.append((array, _model_bytes(array)))
            except InputError as error:
                others.append((len(array.initializer), array.name, str(error)))
    if len(models) > 1:
        names = [array.name for array, _ in models]
        remedy = (
            f"pick one as FILE:{printable(names[0])}"
            if len(set(names)) == len(names)
            else "only `#if 0` and `#if 1` are followed, so keep one definition of each name"
        )
        raise ModelError(
            f"the C source holds {len(names)} models ({', '.join(map(quoted, names[:8]))}); {remedy}"
        )
    if models:
        return models[0]
    _, largest, reason = max(others, default=(0, "", ""))  # the largest was meant to be the model
    if largest:
        raise ModelError(f"not a circle or tflite model: {reason}")
    if re.search(r"\bextern\b[^;\n]{0,200}\[", text):
        raise ModelError(
            "this C header only declares its arrays; give the source file that defines the model"
        )
    return None


def _model_bytes(array: CArray) -> bytes:
    values = array.values()
    if not values.any():
        raise InputError(f"{array.label} is empty; the model's bytes have yet to be pasted into it")
    is_bytes = values.dtype.kind == "i" and -128 <= values.min() <= values.max() < 256
    if not is_bytes or values[4:8].astype("B").tobytes() not in IDENTIFIERS.values():
        raise InputError(f"{array.label} {_NO_MODEL}")
    return values.astype("B").tobytes()


def _describe(data: bytes) -> str:
    if not data:
        return "empty"
    for signature, description in _SIGNATURES.items():
        if data.startswith(signature):
            return description
    text = data[:256].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        return f"an HTML or XML page; {_DOWNLOAD}"
    if data[0] == 8 and data[2:3] in _ONNX_SECOND_FIELDS:
        return f"an ONNX model or another protocol buffer; {_CONVERT}"
    if len(data) < 8:
        return f"cut off after {len(data)} bytes"
    if text and all(32 <= byte < 127 or byte in b"\t\r\n" for byte in text):
        return f"text that starts with {quoted(data[:40].decode(errors='replace'))}"
    return f"marked {data[4:8]!r} at byte 4, where a model has b'CIR0' or b'TFL3'"


def _read_file(path: str) -> bytes:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
            raise ModelError(f"cannot read {quoted(path)}: it is a device, not a file")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ModelError(f"cannot read {quoted(path)}: {error.strerror}") from error
    except ValueError as error:
        raise ModelError(f"cannot read {quoted(path)}: {printable(str(error))}") from error


def _model_in_folder(folder: str) -> str:
    """The path of the model that an nnpackage's manifest names."""
    from circlet.schema.packages import MANIFEST, named_model

    manifest = os.path.join(folder, MANIFEST)
    if not os.path.isfile(manifest):
        raise ModelError(f"{quoted(folder)} is a folder, but no nnpackage: it has no {MANIFEST}")
    name = named_model(_read_file(manifest), quoted(manifest))
    root = os.path.join(os.path.realpath(folder), "")
    path = os.path.realpath(os.path.join(root, name))
    if not path.startswith(root):
        raise ModelError(f"{quoted(manifest)} names {quoted(name)}, which lies outside the package")
    if not os.path.isfile(path):
        raise ModelError(f"{quoted(manifest)} names {quoted(name)}, but there is no such file")
    return path
