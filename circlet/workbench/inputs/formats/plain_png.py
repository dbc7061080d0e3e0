"""Hands the plainest PNG files straight to Pillow's decoder.

For a small picture, `Image.open` spends several times as long in Python as decoding takes, and a data set has
tens of thousands of them.
"""

from __future__ import annotations

import struct
import zlib

from PIL import Image

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB"}
"""By the header's bit depth, colour type, compression, filter method and interlacing."""
_PLAIN_CHUNKS = {b"IHDR", b"IDAT", b"IEND", b"bKGD", b"cHRM", b"gAMA", b"pHYs", b"sRGB", b"tIME"}
"""Other chunks may turn the picture, or add transparency or frames."""
_LARGEST_BYTES = 2**16
_LARGEST_PIXELS = 2**18


def decode_plain_png(path: str) -> Image.Image | None:
    """The picture, if it is a small, whole PNG of 8-bit gray or RGB that holds nothing but its pixels."""
    with open(path, "rb", buffering=0) as file:
        data = file.read(_LARGEST_BYTES)
    if not data.startswith(_START) or (mode := _MODES.get(data[24:29])) is None:
        return None
    size, parts, start, kind = struct.unpack_from(">II", data, 16), [], 8, b""
    while kind != b"IEND":
        end = start + 8 + int.from_bytes(data[start : start + 4], "big")
        kind, checksum = data[start + 4 : start + 8], data[end : end + 4]
        if kind not in _PLAIN_CHUNKS or checksum != zlib.crc32(data[start + 4 : end]).to_bytes(4, "big"):
            return None
        if kind == b"IDAT":
            parts.append(data[start + 8 : end])
        start = end + 4
    if not 0 < size[0] * size[1] <= _LARGEST_PIXELS:
        return None
    return Image.frombytes(mode, size, b"".join(parts), "zip", mode)
