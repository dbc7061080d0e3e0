"""Finds a model's bytes, and says what they are if they are not a model."""

import os
import stat

from circlet.errors import ModelError, printable, quoted
from circlet.schema.codes import IDENTIFIERS
from circlet.schema.model import Format

Source = str | os.PathLike[str] | bytes | bytearray | memoryview

_CONVERT = "convert it to .tflite or .circle first"
_DOWNLOAD = "the download probably fetched a page or an error message instead of the raw file"
_SIGNATURES: dict[bytes | tuple[bytes, ...], str] = {
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to fetch the model itself",
    (b"/annex/objects/", b".git/annex/"): "a git-annex pointer; run `git annex get` to fetch the model",
    b"PK\x03\x04": f"a zip archive; unpack it or, if it is a Keras or PyTorch model, {_CONVERT}",
    b"\x1f\x8b": "gzip-compressed; unpack it first",
    b"\x89HDF": f"an HDF5 file, such as a Keras .h5 model; {_CONVERT}",
    b"GGUF": f"a GGUF model; {_CONVERT}",
    b"\x93NUMPY": "a NumPy array; the model comes before its inputs",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04\x95", b"\x80\x05\x95"): f"a Python pickle; {_CONVERT}",
}
# ONNX has no magic number, but starts with its IR version and then one of these fields.
_ONNX_SECOND_FIELDS = (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x32", b"\x3a", b"\x42")


def read_source(source: Source) -> bytes:
    """The bytes of a model given as bytes, a file or an nnpackage folder."""
    if not isinstance(source, str | os.PathLike):
        # A copy of mutable memory, so that nothing can change a model once it has been checked.
        return source if type(source) is bytes else memoryview(source).tobytes()
    path = os.fspath(source)
    return _read_file(_packaged_model(path) if os.path.isdir(path) else path)


def identify(data: bytes) -> Format:
    """The format of a model file."""
    for format, identifier in IDENTIFIERS.items():
        if data[4:8] == identifier:
            return format
    raise ModelError(f"not a circle or tflite model: the file is {_describe(data)}")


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


def _packaged_model(folder: str) -> str:
    """The path of the model that an nnpackage's manifest names."""
    import json

    manifest = os.path.join(folder, "metadata", "MANIFEST")
    if not os.path.isfile(manifest):
        raise ModelError(f"{quoted(folder)} is a folder, but no nnpackage: it has no metadata/MANIFEST")
    try:
        contents = json.loads(_read_file(manifest))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{quoted(manifest)} is not valid JSON: {printable(str(error))}") from error
    models = contents.get("models") if isinstance(contents, dict) else None
    if not (isinstance(models, list) and models and isinstance(models[0], str) and models[0].isprintable()):
        raise ModelError(f'{quoted(manifest)} names no model under "models"')
    if len(models) > 1:
        raise ModelError(f"{quoted(folder)} packages {len(models)} models; give the path of one of them")
    root = os.path.join(os.path.realpath(folder), "")
    path = os.path.realpath(os.path.join(root, models[0]))
    if not path.startswith(root):
        raise ModelError(f"{quoted(manifest)} names {quoted(models[0])}, which lies outside the package")
    if not os.path.isfile(path):
        raise ModelError(f"{quoted(manifest)} names {quoted(models[0])}, but there is no such file")
    return path
